"""Time what users call, from start to finish, on small and large input. Needs the official profile's weights."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vbench
from benchmarks import clips
from benchmarks.clips import SHAPES
from benchmarks.compare import THEIR_ENVIRONMENT
from vbench.names import DIMENSIONS
from vbench.results import output
from vbench.results.records import Method, Record, Run
from vbench.suite.matching import match_suite
from vbench.suite.samples import Prompt
from vbench.video.encode import VideoWriter

Lines = Iterator[tuple[str, object]]

FLICKERING = "--dimension", "temporal_flickering"


@dataclass(frozen=True)
class Setup:
    source: Path | None
    vbench_python: str | None


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def make_clip(*arguments: Any) -> Path:
    """In another process, because a command's peak memory starts from this one's."""
    with ProcessPoolExecutor(1) as process:
        return process.submit(clips.make_clip, *arguments).result()


def run(*words: Any, codes: tuple[int, ...] = (0,), cores: set[int] | None = None, **options: Any) -> Cost:
    started = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        pin = (lambda: os.sched_setaffinity(0, cores)) if cores else None
        child = subprocess.Popen([*map(str, words)], stdout=log, stderr=log, preexec_fn=pin, **options)
        _, status, usage = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) not in codes:
            log.seek(0)
            raise SystemExit(log.read().decode())
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 2**20)


command = partial(run, sys.executable, "-m", "vbench")


def evaluate(videos: Any, *flags: Any, mode: str = "custom_input", cores: set[int] | None = None) -> Cost:
    fresh = tempfile.mkdtemp(dir=".")
    return command("evaluate", "--videos_path", videos, "--mode", mode, "--output_path", fresh, *flags, cores=cores)


def beside_vbench(setup: Setup, ours: Cost, work: str, videos: Any, *dimensions: str) -> str:
    if not setup.vbench_python:
        return str(ours)
    words = Path(__file__).with_name("run_vbench.py"), work, videos, tempfile.mkdtemp(dir="."), *dimensions
    theirs = run(setup.vbench_python, *words, env=THEIR_ENVIRONMENT)
    return f"{ours} | {theirs} | {theirs.seconds / ours.seconds:.1f}x"


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def small_cases(setup: Setup) -> Lines:
    clip = make_clip(Path("small/a-0.mp4"), SHAPES["small"], setup.source)
    yield "--help", command("--help")
    for state in ("first run", "all cached"):
        yield (
            f"subject_consistency, one short clip, {state}",
            evaluate(clip, "--dimension", "subject_consistency", "--output_path", "again"),
        )


def interfaces(setup: Setup) -> Lines:
    for shape in ("small", "large"):
        make_clip(Path(f"{shape}/a-0.mp4"), SHAPES[shape], setup.source)
        for work, mode in (("evaluate", "custom_input"), ("evaluate_long", "long_custom_input")):
            for name in ("temporal_flickering", "subject_consistency"):
                ours = evaluate(shape, "--dimension", name, mode=mode)
                yield f"{mode}, {name}, {shape}", beside_vbench(setup, ours, work, shape, name)
        yield f"Lite, its five quality dimensions, {shape}", evaluate(shape, "--profile", "lite")
        ours = command("static_filter", "--videos_path", shape, "--filter_scope", "all")
        yield f"static_filter, {shape}", beside_vbench(setup, ours, "static_filter", shape)


def in_python(setup: Setup) -> Lines:
    from vbench.models import catalog
    from vbench.models.store import ModelStore
    from vbench.video.decode import VideoFile

    store = ModelStore()
    for shape in ("small", "large"):
        clip = make_clip(Path(f"{shape}/a-0.mp4"), SHAPES[shape], setup.source)
        frames, bench = [frame.pixels() for frame in VideoFile(clip).frames()], vbench.VBench(None, "", f"api {shape}")
        taken = seconds(partial(bench.evaluate, clip, "a", [], ["subject_consistency"], mode="custom_input"))
        yield f"VBench.evaluate, subject_consistency, {shape}", f"{taken:.2f} s"
        with store.running([catalog.DINO]):
            features, batches = store.get(catalog.DINO).features, [frames[i : i + 4] for i in range(0, len(frames), 4)]
            model = min(seconds(partial(list, map(features, batches))) for _ in range(3))
        warm = min(seconds(partial(vbench.score, frames, "subject_consistency")) for _ in range(3))
        yield f"Warm vbench.score, {shape}", f"{warm:.2f} s, of which the model takes {model:.2f} s"


def memory(setup: Setup) -> Lines:
    clip = make_clip(Path("minute.mp4"), SHAPES["minute"], setup.source)
    yield "60 s of 1080p at 30 fps, flickering", evaluate(clip, *FLICKERING)
    clip = make_clip(Path("minute.mp4"), (480, 1920, 1080, 8), setup.source)
    both = "subject_consistency", "background_consistency"
    yield "60 s of 1080p at 8 fps, with both consistency scores", evaluate(clip, *FLICKERING, *both)


def long_videos(setup: Setup) -> Lines:
    others = "subject_consistency", "background_consistency", "motion_smoothness", "imaging_quality"
    for minutes, names in {1: (FLICKERING[1], *others), 10: (FLICKERING[1],)}.items():
        folder = make_clip(Path(f"{minutes}/a-0.mp4"), (minutes * 60 * 8, 512, 320, 8), setup.source).parent
        for name in names:
            ours = evaluate(folder, "--dimension", name, mode="long_custom_input")
            yield f"Long mode, {minutes} min, {name}", beside_vbench(setup, ours, "evaluate_long", folder, name)


def ranks(setup: Setup) -> Lines:
    for index in range(48):
        make_clip(
            Path(f"many/a-{index}.mp4"),
            (16 + index % 2, 512 - 2 * (index // 2 % 4), 320 - 2 * (index // 8), 8),
            setup.source,
            index,
        )
    for count in (1, 2):
        timing = evaluate("many", "--dimension", "subject_consistency", "--ngpus", count, cores=set(range(count)))
        yield f"48 clips, subject_consistency, {count} ranks of one core", timing


def scale(_: Setup) -> Lines:
    for count in (50_000, 500_000):
        directory = Path(f"names {count}")
        directory.mkdir()
        prompts = [Prompt(f"prompt {number} " + "of a long description " * 8) for number in range(count // 5)]
        for number in range(count):
            directory.joinpath(f"{prompts[number // 5].text[:100]}-{number % 5}.mp4").touch()
        times = [seconds(partial(match_suite, prompts, directory, {"scene": 5})) for _ in range(3)]
        yield f"Matching {count:,} cut names to a suite", f"{sorted(times)[1]:.2f} s"
    for count in (500, 5000):
        for number in range(count):
            with VideoWriter(Path(f"tiny {count}/{number // 5}-{number % 5}.mp4"), 8) as writer:
                for frame in np.random.default_rng(number).integers(0, 256, (2, 16, 16, 3), np.uint8):
                    writer.write(frame)
        yield f"Flickering, {count:,} tiny videos", evaluate(f"tiny {count}", *FLICKERING)


def gate(setup: Setup) -> Lines:
    clip, chance = make_clip(Path("large/a-0.mp4"), SHAPES["large"], setup.source), np.random.default_rng(0)
    for number in range(440):  # a file of its own for each thumbnail
        Path(f"{number}.mp4").symlink_to(clip)
    for size in (440, 4400):
        blanks = [
            Record(0, dimension=d, prompt=f"{d} {n // 5}", index=n % 5, video=f"{n % 440}.mp4")
            for d in DIMENSIONS
            for n in range(size)
        ]
        for name in "ab":
            records = [replace(record, value=chance.random()) for record in blanks]
            Path(f"{name}{size}").mkdir()
            made = Run(
                name, "official", "short", "custom", name, dict.fromkeys(DIMENSIONS, Method("a", {}, {}, True)), records
            )
            output.save(Path(f"{name}{size}"), made, [], named=True)
        gating = "gate", "--baseline", f"a{size}", "--candidate", f"b{size}"
        yield f"gate, {len(blanks):,} records", command(*gating, codes=(0, 1, 3))
        yield f"gate with its report, {len(blanks):,} records", command(*gating, "--report", "a.html", codes=(0, 1, 3))
        yield f"leaderboard, two runs of {len(blanks):,} records", command("leaderboard", f"a{size}", f"b{size}")


# in_python is last, because a child's peak memory starts from its parent's.
GROUPS = {
    group.__name__: group for group in (small_cases, interfaces, memory, long_videos, ranks, scale, gate, in_python)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--source", type=lambda text: Path(text).resolve(), help="a video to cut the clips from")
    parser.add_argument(
        "--vbench_python",
        type=os.path.abspath,
        help="the Python of an environment with VBench, to time its commands too",
    )
    arguments = parser.parse_args()
    for group in arguments.groups:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for what, figure in GROUPS[group](Setup(arguments.source, arguments.vbench_python)):
                print(f"| {what} | {figure} |", flush=True)
