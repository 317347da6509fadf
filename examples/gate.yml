# A GitHub Actions workflow that gates a checkpoint. Copy it to .github/workflows/. docs/gate.md explains it.
name: Gate the checkpoint

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true # this project is expected at third_party/vbench-harness
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/vbench
          key: vbench-lite
      - run: pip install ./third_party/vbench-harness
      - name: Generate, score and gate
        run: >
          vbench evaluate --generator model.py:factory --checkpoint weights/latest.pt
          --full_json_dir ci --profile lite --baseline baseline --stop_early
          --junit results/gate.xml --markdown results/gate.md
      - name: Show the verdict
        if: ${{ !cancelled() }}
        run: cat results/gate.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: vbench
          path: |
            results
            !results/videos
