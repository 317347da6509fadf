"""Time one dimension of this project. `compare` runs this in a process of its own."""

import json
import math
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.time_vbench import peak_gigabytes
from vbench.dimensions import BY_PROFILE
from vbench.dimensions.base import Dimension, Options
from vbench.dimensions.human_action import UmtPass
from vbench.dimensions.motion import DynamicPass
from vbench.dimensions.sightings import Sightings
from vbench.models.store import ModelStore
from vbench.results.records import Measurement, weighted_mean
from vbench.scorer import Question, Scorer
from vbench.scorers import Scorers, on_scorers
from vbench.suite.prompt_files import read_prompts
from vbench.video.decode import VideoFile


class _EveryPair(DynamicPass):
    def is_decided(self) -> bool:
        return False


def _without_early_exits(dimension: Dimension) -> Dimension | None:
    """The same work as on a video whose verdict is open to the end."""

    def every_text(seen: Sightings, _: Any) -> Measurement:
        places = [(frame, box) for frame in seen.seen for box in range(len(frame.boxes))]
        if dimension.name == "color":
            seen.detector.descriptions(places)
            places = [(frame, box) for frame, box in places if box == 0]
        return Measurement(len(seen.detector.labels(places)))

    if dimension.reads is UmtPass:  # a verdict near its threshold is worked out twice
        return replace(
            dimension, rule=lambda seen, _: Measurement(float(seen.logits()[0] + seen.logits(exact=True)[0]))
        )
    if issubclass(dimension.reads, Sightings):
        return replace(dimension, rule=every_text)
    return replace(dimension, reads=_EveryPair) if dimension.reads is DynamicPass else None


def _operations(work: Any) -> float:
    """Floating-point operations in matrix products, convolutions and attention."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    def linear(x: Any, *_: Any, out_shape: Any, **__: Any) -> int:
        return 2 * math.prod(out_shape) * x[-1]

    def attention(query: Any, key: Any, *_: Any, **__: Any) -> int:
        return 4 * math.prod(query) * key[-2]

    formulas = {
        torch.ops.mkldnn._linear_pointwise: linear,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention,
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    return counter.get_total_flops()


def _peak_rate(models: ModelStore, half: bool) -> float:
    import torch

    from vbench.models.hardware import placement
    from vbench.models.layers import Linear

    dtype, side = placement(models.device, half).dtype, 2048 if models.device.type == "cpu" else 8192
    x = torch.randn(side, side, dtype=dtype, device=models.device)
    layer, times = Linear(x, None), []
    for _ in range(6):
        started = time.perf_counter()
        layer(x)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)


def main(name: str, suite: str, device: str, precision: str, details: str) -> dict[str, Any]:
    started = time.perf_counter()
    dimension, scorers = BY_PROFILE["official"][name], Scorers(device, precision, Options())
    models = scorers.all[0].models
    with models.running(list(dimension.reads.needs)):
        models.preload(dimension.reads.needs)
    load = time.perf_counter() - started
    target = dimension.target(read_prompts(Path(suite))[0])
    videos = [VideoFile(Path(path)) for path in json.loads(Path(suite).read_text())[0]["video_list"]]

    def timed(chosen: Dimension, lanes: list[Scorer] | None = None) -> tuple[float, float | None]:
        started, asked = time.perf_counter(), [Question(chosen, target)]
        lanes = lanes or scorers.lanes(asked)
        answers = on_scorers(lambda scorer, video: scorer.score(video, asked)[0], videos, lanes)
        if failed := [answer.reason for answer in answers if answer.status == "failed"]:
            raise SystemExit(failed[0])
        return time.perf_counter() - started, weighted_mean(answers)

    seconds, score = timed(dimension)
    gigabytes = peak_gigabytes(device)
    figures = {"load": load, "seconds": seconds, "gigabytes": gigabytes, "score": score, "thorough": seconds}
    figures["half"] = any(map(models.in_half, dimension.reads.needs))
    if details and (thorough := _without_early_exits(dimension)):
        if dimension.reads is UmtPass:
            with models.running(list(UmtPass.needs)):
                models.get(UmtPass.needs[0], exact=True)  # a run loads it once, and loading is timed apart
        figures["thorough"] = timed(thorough)[0]
    if details and dimension.reads.needs:
        peak = _peak_rate(models, models.in_half(dimension.reads.needs[0]))
        # The counter sees only its own thread.
        figures["of_peak"] = _operations(lambda: timed(dimension, scorers.all)) / seconds / peak
    return figures


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
