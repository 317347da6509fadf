"""Time dimensions of an installed VBench. `compare` and `throughput` run this with that install's Python."""

import gc
import importlib
import json
import resource
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any


def peak_gigabytes(device: str) -> float:
    """Of the GPU's tensors, or else of the process."""
    if device == "cpu":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    import torch

    return torch.cuda.max_memory_allocated(device) / 2**30


def time_dimension(dimension: str, suite: str, device: str) -> dict[str, Any]:
    """Return the load time, the duration of each iteration of VBench's loop over `suite`, and the scores."""
    started = time.perf_counter()
    import torch

    module: Any = importlib.import_module(f"vbench.{dimension}")
    weights = importlib.import_module("vbench.utils").init_submodules([dimension], local=True)[dimension]
    timestamps = []

    def record_timestamps(videos: Iterable[Any], **_: Any) -> Iterator[Any]:
        # Each iteration ends by copying a score to the host, so no GPU work is pending at a timestamp.
        timestamps.append(time.perf_counter())
        for video in videos:
            yield video
            timestamps.append(time.perf_counter())

    module.tqdm = record_timestamps  # every dimension wraps its loop over the videos in this
    try:
        score, rows = getattr(module, f"compute_{dimension}")(suite, torch.device(device), weights)
    except ZeroDivisionError:  # color, when it leaves out every video
        score, rows = None, []
    return {
        "load": timestamps[0] - started,
        "seconds": timestamps[-1] - timestamps[0],
        "durations": [end - start for start, end in pairwise(timestamps)],
        "gigabytes": peak_gigabytes(device),
        "score": None if score is None else float(score),
        "values": {row["video_path"]: float(row["video_results"]) for row in rows},
    }


def main(dimensions: str, suite: str, device: str) -> dict[str, dict[str, Any]]:
    """Time each of the comma-separated `dimensions`, in one process as `vbench evaluate` does."""
    figures = {}
    for dimension in dimensions.split(","):
        figures[dimension] = time_dimension(dimension, suite, device)
        print(dimension, json.dumps(figures[dimension]), file=sys.stderr, flush=True)
        gc.collect()
    return figures


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
