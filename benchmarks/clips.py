"""The clips and prompts that the benchmarks score."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from vbench.generation.shapes import Defects, draw
from vbench.video.decode import VideoFile
from vbench.video.encode import add_video_stream

# Frames, width, height and frame rate.
SHAPES = {"small": (16, 512, 320, 8), "large": (81, 832, 480, 16), "minute": (1800, 1920, 1080, 30)}


def make_clip(path: Path, shape: tuple[int, int, int, int], source: Path | None, seed: int = 0) -> Path:
    """An ordinary H.264 file, cut from `source` or else drawn. A source that is too short is played again."""
    count, width, height, fps = shape
    frames: Iterator[Any]
    if source is None:
        frames = cycle(draw("a red circle and a blue star", seed, min(count, 81), width, height, Defects()))
    else:
        frames = cycle(cv2.resize(frame.pixels(), (width, height)) for frame in VideoFile(source).frames())
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        options = {"crf": "18", "preset": "veryfast"}
        stream = add_video_stream(container, "libx264", options, "yuv420p", np.empty((height, width, 3), np.uint8), fps)
        for pixels in islice(frames, count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def entry(dimension: str, label: str) -> dict[str, Any]:
    """A suite entry that gives every dimension a target. `label` is the object to look for."""
    prompts = {"human_action": "A person is riding a bike", "color": f"a red {label}"}
    layout = {"object_a": label, "object_b": "dog", "relationship": "on the left of"}
    return {
        "prompt_en": prompts.get(dimension, "a toy boat drifting across a blue carpet"),
        "dimension": [dimension],
        "auxiliary_info": {
            "appearance_style": {"appearance_style": "pixel art"},
            "color": {"color": "red"},
            "multiple_objects": {"object": f"{label} and dog"},
            "object_class": {"object": label},
            "scene": {"scene": {"scene": "house"}},
            "spatial_relationship": {"spatial_relationship": layout},
        },
    }
