"""Time dimensions here and in an existing VBench install, in turn, on the same clips and checkpoints."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.clips import SHAPES, entry, make_clip
from vbench import cli
from vbench.names import DIMENSIONS, parse_dimensions
from vbench.results.tables import Cell, as_markdown

# How many prompts the standard suite has for each dimension, in the order of DIMENSIONS.
SUITE_PROMPTS = dict(zip(DIMENSIONS, (72, 86, 75, 72, 72, 93, 93, 79, 82, 100, 85, 84, 86, 90, 100, 93), strict=True))

# Both packages are called vbench, so only our script may see this checkout.
THEIR_ENVIRONMENT = {**os.environ, "PYTHONPATH": "", "HF_HUB_OFFLINE": "1"}
_OUR_ENVIRONMENT = cli.ENVIRONMENT | THEIR_ENVIRONMENT | {"PYTHONPATH": str(Path(__file__).parents[1])}

Figures = dict[str, Any]


def run_script(python: str, script: str, *arguments: str) -> Figures:
    """Run a timing script of this directory with `python`, and parse the JSON on its last line."""
    command = [python, str(Path(__file__).with_name(script)), *arguments]
    environment = _OUR_ENVIRONMENT if script == "time_harness.py" else THEIR_ENVIRONMENT
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise SystemExit(f"{script} failed on {arguments[0]}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def _measure(dimension: str, shape: str, folder: Path, arguments: argparse.Namespace) -> dict[str, Figures]:
    item = entry(dimension, arguments.label)
    # VBench reads the action from the file's name.
    videos = [folder / shape / f"{item['prompt_en']}-{index}.mp4" for index in range(len(arguments.sources))]
    for index, (video, source) in enumerate(zip(videos, arguments.sources, strict=True)):
        if not video.exists():
            make_clip(video, SHAPES[shape], source, index)
    suite = folder / "suite.json"
    suite.write_text(json.dumps([item | {"video_list": [str(video) for video in videos]}]))
    common = dimension, str(suite), arguments.device
    first, *others = arguments.precision
    figures = {first: run_script(sys.executable, "time_harness.py", *common, first, "details")}
    for precision in others:
        if precision == "fp32" and not figures[first]["half"]:
            figures[precision] = figures[first]
        else:
            figures[precision] = run_script(sys.executable, "time_harness.py", *common, precision, "")
    if arguments.vbench_python:
        figures["VBench"] = run_script(arguments.vbench_python, "time_vbench.py", *common)[dimension]
    print(shape, dimension, json.dumps(figures), file=sys.stderr, flush=True)
    return figures


def report(measured: dict[str, dict[str, Figures]], precisions: list[str]) -> str:
    def total(system: str, figure: str) -> float | None:
        if any(system not in figures for figures in measured.values()):
            return None
        weighted = (SUITE_PROMPTS[name] * figures[system][figure] for name, figures in measured.items())
        return sum(weighted) / sum(SUITE_PROMPTS[name] for name in measured)

    def row(name: str, theirs: Figures, ours: list[Figures]) -> list[Cell]:
        def against(seconds: float) -> str:
            return f"{seconds:.2f}" + (f" ({theirs['seconds'] / seconds:.1f}x)" if theirs.get("seconds") else "")

        def beside(figure: str) -> str:
            return " / ".join(f"{each[figure]:.1f}" for each in (theirs, ours[0]) if figure in each)

        scores = [each.get("score") for each in (theirs, *ours)]
        gaps = [] if None in scores else [f"{abs(each['score'] - theirs['score']):.0e}" for each in ours]
        return [
            name,
            theirs.get("seconds"),
            *(against(each["seconds"]) for each in ours),
            against(ours[0]["thorough"]) if ours[0]["thorough"] != ours[0]["seconds"] else None,
            beside("load"),
            beside("gigabytes"),
            " / ".join(gaps),
            f"{ours[0]['of_peak']:.0%}" if "of_peak" in ours[0] else None,
        ]

    rows = [row(name, each.get("VBench", {}), [each[p] for p in precisions]) for name, each in measured.items()]
    ours = [{"seconds": total(p, "seconds"), "thorough": total(p, "thorough")} for p in precisions]
    rows.append(row("Weighted mean", {"seconds": total("VBench", "seconds")}, ours))
    header = ["Dimension", "VBench, s", *(f"{precision}, s" for precision in precisions), "No early exits, s"]
    return as_markdown([*header, "Load, s", "Peak GB", "Score gap", "Of matmul rate"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vbench_python", help="the Python of an environment with VBench; without it, only ours runs")
    parser.add_argument("--dimension", nargs="+", default=["all"])
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=["small", "large"])
    parser.add_argument("--sources", nargs="+", type=Path, default=[None], help="videos to cut the clips from")
    parser.add_argument(
        "--clips", type=int, help="how many clips each dimension scores; by default one for each source"
    )
    parser.add_argument("--label", default="person", help="the object that the detector's dimensions look for")
    parser.add_argument("--precision", nargs="+", default=["auto", "fp32"])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    arguments.sources = list(islice(cycle(arguments.sources), arguments.clips or len(arguments.sources)))
    names = parse_dimensions(arguments.dimension) or DIMENSIONS
    with tempfile.TemporaryDirectory() as folder:
        for shape in arguments.shape:
            measured = {name: _measure(name, shape, Path(folder), arguments) for name in names}
            print(
                "{} frames of {}x{}\n".format(*SHAPES[shape]),
                report(measured, arguments.precision),
                sep="\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
