"""OpenCV's DIS optical flow, which stands for both RAFT and AMT in the lite profile."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from vbench.video.source import Pixels

# Flow is found with this short side, the one for which VBench states its thresholds.
_SHORT_SIDE = 256


class Dis:
    def __init__(self) -> None:
        self._finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def motion(self, frames: Sequence[Pixels], share: float) -> list[float]:
        """For each frame and the next, the mean of the longest `share` of the flow's vectors, in pixels."""
        means = []
        for first, second in pairwise(map(_small_grey, frames)):
            lengths = np.hypot(*self._flow(first, second, frames[0]).reshape(-1, 2).T)
            count = int(len(lengths) * share)
            means.append(float(np.partition(lengths, -count)[-count:].mean()))
        return means

    def between(self, frames: Sequence[Pixels]) -> list[Pixels]:
        """The frame between each frame and the next: both warped half-way, and averaged."""
        height, width = frames[0].shape[:2]
        places = np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
        middles = []
        for (earlier, first), (later, second) in pairwise((frame, _small_grey(frame)) for frame in frames):
            half = (self._flow(first, second, earlier) - self._flow(second, first, earlier)) / 4
            half = cv2.resize(half, (width, height))
            middle = cv2.addWeighted(_read_at(earlier, places - half), 0.5, _read_at(later, places + half), 0.5, 0)
            middles.append(np.asarray(middle, np.uint8))
        return middles

    def _flow(self, first: np.ndarray, second: np.ndarray, frame: Pixels) -> np.ndarray:
        """On the small grid, but in the pixels of `frame`."""
        flow = self._finder.calc(first, second, None)  # type: ignore[call-overload]
        return flow * np.float32(min(frame.shape[:2]) / _SHORT_SIDE)


def _small_grey(frame: Pixels) -> np.ndarray:
    factor = _SHORT_SIDE / min(frame.shape[:2])
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    return cv2.resize(
        grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    )


def _read_at(frame: Pixels, places: np.ndarray) -> np.ndarray:
    return cv2.remap(frame, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
