"""temporal_flickering: how little the pixels change from one frame to the next."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import cv2

from vbench.dimensions.base import Dimension, Pass
from vbench.results.records import Measurement
from vbench.video.source import Pixels


def mean_difference(first: Pixels, second: Pixels) -> float:
    return cv2.norm(first, second, cv2.NORM_L1) / first.size


class DifferencePass(Pass):
    """Collects mean absolute differences between frames, on the 0-255 scale."""

    min_frames = 2
    batch = 1

    def start(self) -> None:
        self.differences: list[float] = []
        self.held: list[Pixels] = []

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.differences += [mean_difference(*pair) for pair in pairwise([*self.held, *frames])]
        self.held = [frames[-1]]


def steadiness(seen: DifferencePass, _: None) -> Measurement:
    return Measurement((255 - fmean(seen.differences)) / 255)


OFFICIAL = (Dimension("temporal_flickering", DifferencePass, steadiness),)
