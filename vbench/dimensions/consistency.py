"""subject_consistency and background_consistency: how like the previous frame and the first each frame is."""

from collections.abc import Sequence
from math import fsum

import numpy as np

from vbench.dimensions.base import Dimension, Pass
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.video.source import Pixels


class Likeness:
    """Keeps two cosines a frame, and of the features only the first and the latest."""

    def __init__(self) -> None:
        self.to_previous: list[float] = []
        self.to_first: list[float] = []
        self._ends: tuple[np.ndarray, np.ndarray] | None = None

    def add(self, features: np.ndarray) -> None:
        for feature in features.astype(np.float64):
            if self._ends:
                self.to_first.append(float((feature * self._ends[0]).sum()))
                self.to_previous.append(float((feature * self._ends[1]).sum()))
            self._ends = self._ends[0] if self._ends else feature, feature

    def total(self) -> float:
        return fsum(min(max(cosine, 0), 1) for cosine in [*self.to_previous, *self.to_first]) / 2


class LikenessPass(Pass):
    min_frames = 2

    def start(self) -> None:
        self.subject, self.background = Likeness(), Likeness()


class DinoPass(LikenessPass):
    needs = (catalog.DINO,)
    batch = 4

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.subject.add(self.models.get(catalog.DINO).features(frames))


class ClipPass(LikenessPass):
    needs = (catalog.CLIP_IMAGES,)
    batch = 16

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.background.add(self.models.get(catalog.CLIP_IMAGES).features(frames))


class DinoV2Pass(LikenessPass):
    needs = (catalog.DINOV2_SMALL,)
    batch = 4

    def feed(self, frames: Sequence[Pixels]) -> None:
        subject, background = self.models.get(catalog.DINOV2_SMALL).features(frames)
        self.subject.add(subject)
        self.background.add(background)


def subject(seen: LikenessPass, _: None) -> Measurement:
    frames = len(seen.subject.to_first)
    return Measurement(seen.subject.total() / frames, frames)


def background(seen: LikenessPass, _: None) -> Measurement:
    total, frames = seen.background.total(), len(seen.background.to_first)
    return Measurement(total / frames, frames, {"video_sim": total, "cnt_per_video": frames})


OFFICIAL = (
    Dimension("subject_consistency", DinoPass, subject),
    Dimension("background_consistency", ClipPass, background),
)
LITE = (
    Dimension("subject_consistency", DinoV2Pass, subject, version="lite-1"),
    Dimension("background_consistency", DinoV2Pass, background, version="lite-1"),
)
