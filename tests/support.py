"""Small inputs with known answers, and ways to start ranks."""

import csv
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import pytest

from vbench import files
from vbench.assets import cache
from vbench.cli import main
from vbench.generation.shapes import Defects, draw
from vbench.results.records import Method, Record, Run

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
CACHE = ROOT / ".cache" / "tests"
DEVICE = os.environ.get("VBENCH_TEST_DEVICE", "cpu")


def shared(relative):
    if not (path := SHARED / relative).exists():
        pytest.skip(f"needs ../shared/{relative}, which may not be committed")
    return path


def require(*assets):
    """Write the seeded stand-in for each checkpoint, and skip if a data file is not at hand."""
    from tests.parity import make_checkpoints

    for asset in assets:
        with files.lock(CACHE / "checkpoints"):  # two test processes may need the same one
            for file in [] if cache.path_of(asset).exists() else sorted(make_checkpoints.LAYOUTS.glob("*.json")):
                if (layout := json.loads(file.read_text()))["file"] == asset.name:
                    make_checkpoints.write(layout, 1, CACHE)
        if not cache.path_of(asset).exists():
            pytest.skip(f"needs {asset.name}, which may not be committed, in .cache/tests or ../shared/assets")


def steps(step=10, count=6, size=(48, 64)):
    """Grey frames that alternate by `step` levels, so that flickering is exactly `steady(step)`."""
    return [np.full((*size, 3), 100 + step * (index % 2), np.uint8) for index in range(count)]


def steady(step=10):
    return pytest.approx((255 - step) / 255, abs=1e-12)


def drawn(prompt="a red circle", count=8, size=(128, 160), seed=0, **defects):
    return list(draw(prompt, seed, count, size[1], size[0], Defects(**defects)))


def write(
    path, frames=None, fps=8, codec="libx264rgb", pixels="rgb24", options=None, times=None, before=None, **opening
):
    """Lossless by default. `before(container)` may add other streams first."""
    frames = steps() if frames is None else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", **opening) as container:
        finish = before(container) if before else None
        stream = container.add_stream(
            codec, Fraction(fps).limit_denominator(1001), {"qp": "0"} if options is None else options
        )
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        if finish:
            finish(stream)
        for index, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            if times:
                picture.pts, picture.time_base = times[index], Fraction(1, fps)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def write_suite(path, prompts, dimensions=("temporal_flickering",)):
    path.write_text(json.dumps([{"prompt_en": prompt, "dimension": list(dimensions)} for prompt in prompts]))
    return path


def make_run(values, name="run", profile="official", protocol="short", suite="custom", weights="a"):
    """`values` is {dimension: [a prompt's value, or its samples' values]}. None is a video that color left out."""
    records = [
        Record(
            value,
            1,
            status="omitted" if value is None else "scored",
            dimension=dimension,
            prompt=f"prompt {prompt}",
            index=index,
            video=f"{dimension}/prompt {prompt}-{index}.mp4",
        )
        for dimension, prompts in values.items()
        for prompt, samples in enumerate(prompts)
        for index, value in enumerate(samples if isinstance(samples, list) else [samples])
    ]
    methods = dict.fromkeys(values, Method("official-1", {"model": weights}, {}, True))
    return Run(name, profile, protocol, suite, name, methods, records)


def run_main(words, user_directory):
    """Run a command in this process, and then forget the modules that it imported from `user_directory`."""
    search_path, module_names, exit_function = list(sys.path), set(sys.modules), os._exit
    try:
        return main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code
    finally:
        for name in sys.modules.keys() - module_names:
            attributes = vars(sys.modules[name])
            if str(user_directory) in f"{attributes.get('__file__')} {attributes.get('__path__')}":
                del sys.modules[name]
        sys.path[:], os._exit = search_path, exit_function
        importlib.invalidate_caches()


def environment(**extra):
    return {**os.environ, "PYTHONPATH": str(ROOT), **{name: str(value) for name, value in extra.items()}}


def torchrun(ranks, *words, flags=("--standalone",), timeout=240, **extra):
    command = [sys.executable, "-m", "torch.distributed.run", *flags, f"--nproc_per_node={ranks}", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=environment(**extra))


def start_ranks(ranks, *words):
    """As torchrun would, but quicker, and with each process at hand."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    return [
        subprocess.Popen(
            [sys.executable, *map(str, words)],
            env=environment(**common, RANK=rank, LOCAL_RANK=rank),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
            text=True,
        )
        for rank in range(ranks)
    ]


def run_ranks(ranks, *words, codes=None):
    """Rank 0's output."""
    processes = start_ranks(ranks, *words)
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == (codes or [0] * ranks), "\n".join(outputs)
    return outputs[0]


def latest_results(folder):
    return json.loads(max(folder.glob("*_eval_results.json")).read_text())


def journal_keys(folder):
    """The keys of the complete lines that hold a score, and not a summary of frames."""
    keys = []
    for file in folder.glob("records/journal/*.jsonl"):
        for line in file.read_text().splitlines():
            with suppress(ValueError):
                if "frames_hash" not in (entry := json.loads(line))["measurement"]["details"]:
                    keys.append(entry["key"])
    return keys


def read_csv(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_vbench_results(directory, values, stem="results", videos="videos"):
    """A result file as VBench writes it. `values` is {dimension: [each prompt's score]}, with None for no row."""
    content = {}
    for dimension, scores in values.items():
        scale = 100 if dimension == "imaging_quality" else 1
        scored = {index: float(score) for index, score in enumerate(scores) if score is not None}
        rows = [{"video_path": f"{videos}/prompt {i}-0.mp4", "video_results": scale * scored[i]} for i in scored]
        content[dimension] = [float(np.mean(list(scored.values()))), rows]
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{stem}_eval_results.json"
    path.write_text(json.dumps(content))
    return path


@contextmanager
def serving(handler):
    handler.log_message = lambda *_: None
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
