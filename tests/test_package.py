"""The package as it is installed, and the example."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT
from vbench.results.reading import load_runs


def test_help_imports_nothing_heavy():
    script = "import sys; from vbench.cli import main\ntry: main(['evaluate', '--help'])\n"
    script += "finally: assert not {'torch', 'numpy', 'av'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT, capture_output=True)


def test_the_wheel_holds_every_file_and_runs_the_demo_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__", "*.egg-info", "build", "demo")
    )
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {str(path.relative_to(source)) for path in source.glob("vbench/**/*.*")} <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    script = "import sys, vbench.cli; assert 'site' in vbench.__path__[0].split('/'); sys.exit(vbench.cli.main())"
    command = [sys.executable, "-c", script, "evaluate", "--dimension", "subject_consistency", "--limit", "1"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "this is the demo" in done.stdout
    assert tmp_path.joinpath("results/report.html").exists()
    command = [sys.executable, "-m", "vbench2_beta_long.eval_long", "--help"]
    usage = subprocess.check_output(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    assert b"--sb_clip2clip_feat_extractor" in usage


@pytest.mark.large
def test_the_example_learns_to_flicker_less(vbench, tmp_path):
    example = ROOT / "examples/tiny_diffusion.py"
    subprocess.run([sys.executable, example, tmp_path], check=True, capture_output=True)
    flags = (
        "--generator",
        f"{example}:factory",
        "--full_json_dir",
        "demo",
        "--dimension",
        "temporal_flickering",
        "--limit",
        3,
    )
    for step in (10, 1200):
        assert vbench("evaluate", *flags, "--checkpoint", f"step_{step}.pt").code == 0
    early, late = (run.scores["temporal_flickering"] for run in load_runs("results"))
    assert late > early + 0.01
