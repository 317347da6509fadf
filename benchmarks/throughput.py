"""Steady-state time per clip, here and in an existing VBench install, on the same clips and checkpoints.

For each dimension and shape, both programs score one warm-up clip and then the timed clips, once.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.clips import SHAPES, entry, make_clip
from benchmarks.compare import SUITE_PROMPTS, run_script
from vbench.dimensions import BY_PROFILE
from vbench.dimensions.base import Options
from vbench.models import catalog
from vbench.names import DIMENSIONS, parse_dimensions
from vbench.results.tables import Cell, as_markdown
from vbench.scorer import Question
from vbench.scorers import Scorers, on_scorers
from vbench.suite.samples import Prompt
from vbench.video.decode import VideoFile

_VBENCH = "VBench"
_ALL_DIMENSIONS = "All in one run"


@dataclass(frozen=True)
class Timing:
    """The mean time per timed clip, and each clip's score on the 0-1 scale (None if omitted)."""

    seconds: float
    values: Sequence[float | None] = ()


type ClipLists = dict[str, dict[str, list[Path]]]  # by shape and dimension; the first clip is the warm-up
type Timings = dict[str, dict[str, Timing]]  # by shape and dimension


def make_clip_lists(directory: Path, names: Sequence[str], arguments: argparse.Namespace) -> ClipLists:
    """Encode the clips of each shape, cycling through `arguments.sources`."""
    stem = entry("human_action", arguments.label)["prompt_en"]  # VBench reads the action from the file name

    def encode_clip(shape: str, index: int) -> Path:
        source = arguments.sources[index % len(arguments.sources)]
        return make_clip(directory / shape / f"{stem}-{index}.mp4", SHAPES[shape], source, index)

    clip_lists: ClipLists = {}
    for shape in arguments.shape:
        with ThreadPoolExecutor() as executor:
            futures = [executor.submit(encode_clip, shape, index) for index in range(1 + arguments.clips)]
        clips = [future.result() for future in futures]
        clip_lists[shape] = {}
        for name in names:
            uses_detector = catalog.GRIT in BY_PROFILE["official"][name].reads.needs
            clip_lists[shape][name] = clips[: 1 + arguments.detection_clips] if uses_detector else clips
    return clip_lists


def build_question(name: str, label: str) -> Question:
    """Return the dimension `name` with the target that `entry` gives it."""
    dimension = BY_PROFILE["official"][name]
    item = entry(name, label)
    prompt = Prompt(item["prompt_en"], None, item["auxiliary_info"])
    return Question(dimension, dimension.target(prompt))


def time_clips(scorers: Scorers, questions: Sequence[Question], clips: Sequence[Path]) -> Timing:
    """Score `clips[0]` untimed, then time the rest. The values are those of the first question."""

    def score_clips(paths: Sequence[Path]) -> list[float | None]:
        lanes = scorers.lanes(questions)
        results = on_scorers(lambda scorer, path: scorer.score(VideoFile(path), questions), paths, lanes)
        if reasons := [each.reason for result in results for each in result if each.status == "failed"]:
            raise SystemExit(f"{questions[0].dimension.name} failed: {reasons[0]}")
        return [result[0].value for result in results]

    score_clips(clips[:1])
    started = time.perf_counter()
    values = score_clips(clips[1:])
    return Timing((time.perf_counter() - started) / len(values), values)


def time_harness(clip_lists: ClipLists, precision: str, arguments: argparse.Namespace) -> Timings:
    """Time each dimension alone, then all of them with one decode per clip."""
    scorers = Scorers(arguments.device, precision, Options())
    timings: Timings = {}
    for shape, clips_by_name in clip_lists.items():
        questions = {name: build_question(name, arguments.label) for name in clips_by_name}
        timings[shape] = {name: time_clips(scorers, [questions[name]], clips_by_name[name]) for name in questions}
        common_clips = min(clips_by_name.values(), key=len)
        timings[shape][_ALL_DIMENSIONS] = Timing(time_clips(scorers, [*questions.values()], common_clips).seconds)
    return timings


def time_vbench(clip_lists: ClipLists, suite: Path, arguments: argparse.Namespace) -> Timings:
    """Time VBench in one process, on a suite with one entry per dimension and clip."""
    cases = [(shape, name, clip) for shape, lists in clip_lists.items() for name in lists for clip in lists[name]]
    entries = [entry(name, arguments.label) | {"video_list": [str(clip)]} for _, name, clip in cases]
    suite.write_text(json.dumps(entries))
    names = ",".join(dict.fromkeys(name for _, name, _ in cases))
    figures = run_script(arguments.vbench_python, "time_vbench.py", names, str(suite), arguments.device)
    durations = {name: iter(each["durations"]) for name, each in figures.items()}
    timings: Timings = {shape: {} for shape in clip_lists}
    for shape, clips_by_name in clip_lists.items():
        for name, clips in clips_by_name.items():
            seconds = [next(durations[name]) for _ in clips]
            scale = 100 if name == "imaging_quality" else 1
            values = {Path(path): value / scale for path, value in figures[name]["values"].items()}
            timings[shape][name] = Timing(fmean(seconds[1:]), [values.get(clip) for clip in clips[1:]])
        timings[shape][_ALL_DIMENSIONS] = Timing(sum(timing.seconds for timing in timings[shape].values()))
    return timings


def read_timings(path: Path) -> Timings:
    """Read the file that `--vbench_timings` wrote."""
    content = json.loads(path.read_text())
    return {shape: {name: Timing(**fields) for name, fields in rows.items()} for shape, rows in content.items()}


def compute_score_gap(actual: Timing, expected: Timing) -> float | None:
    """Return the largest difference on any clip: inf if only one side omitted a clip, None if both omitted all."""
    gaps = []
    for first, second in zip(actual.values, expected.values, strict=True):
        if first is not None and second is not None:
            gaps.append(abs(first - second))
        elif first != second:
            return float("inf")
    return max(gaps, default=None)


def format_row(name: str, timings: dict[str, Timing]) -> list[Cell]:
    """Format one dimension's timings, which are keyed by system."""
    baseline = timings.get(_VBENCH)
    cells: list[Cell] = [name]
    gaps = []
    for timing in timings.values():
        cell = f"{timing.seconds * 1000:.1f}" if timing.seconds < 0.1 else f"{timing.seconds * 1000:.0f}"
        if baseline and timing is not baseline:
            cell += f" ({baseline.seconds / timing.seconds:.1f}x)"
            gaps.append(compute_score_gap(timing, baseline))
        cells.append(cell)
    return [*cells, " / ".join(f"{gap:.0e}" if gap else "0" for gap in gaps if gap is not None)]


def format_table(timings_by_system: dict[str, dict[str, Timing]], names: Sequence[str]) -> str:
    """Format one shape's timings, with their mean weighted by the standard suite's video counts."""
    weights = [SUITE_PROMPTS[name] for name in names]
    columns = {}
    for system, timings in timings_by_system.items():
        mean = fmean([timings[name].seconds for name in names], weights)
        columns[system] = timings | {"Weighted mean": Timing(mean)}
    rows = [
        format_row(name, {system: column[name] for system, column in columns.items()})
        for name in (*names, "Weighted mean", _ALL_DIMENSIONS)
    ]
    return as_markdown(["Dimension", *(f"{system}, ms" for system in columns), "Score gap"], rows)


def main() -> None:
    """Print one table per shape."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vbench_python", help="the Python of an environment with VBench; without it, only ours runs")
    parser.add_argument(
        "--vbench_timings", type=Path, help="a JSON file: written with --vbench_python, and read without it"
    )
    parser.add_argument("--dimension", nargs="+", default=["all"])
    parser.add_argument("--shape", nargs="+", choices=SHAPES, default=["small", "large"])
    parser.add_argument("--sources", nargs="+", type=Path, default=[None], help="videos to cut the clips from")
    parser.add_argument("--clips", type=int, default=12, help="timed clips per dimension")
    parser.add_argument("--detection_clips", type=int, default=4, help="the limit on --clips for GRiT's dimensions")
    parser.add_argument("--label", default="person", help="the object that the detector's dimensions look for")
    parser.add_argument("--precision", nargs="*", default=["auto", "fp32"])
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    names = parse_dimensions(arguments.dimension) or DIMENSIONS
    timings: dict[str, Timings] = {}
    with tempfile.TemporaryDirectory() as directory:
        clip_lists = make_clip_lists(Path(directory), names, arguments)
        if arguments.vbench_python:
            timings[_VBENCH] = time_vbench(clip_lists, Path(directory, "suite.json"), arguments)
            if arguments.vbench_timings:
                arguments.vbench_timings.write_text(json.dumps(timings[_VBENCH], default=asdict))
        elif arguments.vbench_timings:
            timings[_VBENCH] = read_timings(arguments.vbench_timings)
        for precision in arguments.precision:
            timings[precision] = time_harness(clip_lists, precision, arguments)
    for shape in arguments.shape:
        print("\n{} frames of {}x{}\n".format(*SHAPES[shape]))
        print(format_table({system: each[shape] for system, each in timings.items()}, names))


if __name__ == "__main__":
    main()
