"""What a dimension is made of: a pass over the frames, a target from the prompt, and a rule that joins them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from vbench.assets.table import Asset
from vbench.errors import InputError, VideoError
from vbench.models.catalog import Model
from vbench.models.store import ModelStore
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt
from vbench.video.source import Pixels, VideoInfo


@dataclass(frozen=True)
class Options:
    imaging_mode: str = "longer"


class Pass(ABC):
    """What one model makes of one video. Dimensions that name the same pass share a single run of it."""

    needs: ClassVar[tuple[Model[Any], ...]] = ()
    options: ClassVar[tuple[str, ...]] = ()  # the fields of Options that it reads
    square: ClassVar[int | None] = None  # if set, the decoder squashes frames to this side
    batch: ClassVar[int] = 8  # the frames at a time that suit a CPU
    min_frames: ClassVar[int] = 1
    min_side: ClassVar[int] = 1

    def __init__(self, video: VideoInfo, models: ModelStore, chosen: Options) -> None:
        if video.frames < self.min_frames:
            raise VideoError(f"it has {video.frames} of the {self.min_frames} frames needed")
        if min(video.width, video.height) < self.min_side:
            raise VideoError(f"it is {video.width}x{video.height}, and each side must be at least {self.min_side}")
        self.video, self.models, self.chosen = video, models, chosen
        self.settled = False  # further frames cannot change the result
        self.start()

    @classmethod
    def for_video(cls, video: VideoInfo) -> "type[Pass]":
        """Another pass that gives the same result on this video, and so can be shared."""
        return cls

    @abstractmethod
    def start(self) -> None: ...

    def wanted(self) -> Sequence[int]:
        """The frames to feed, in rising order."""
        return range(self.video.frames)

    def prepared(self, frame: Pixels) -> Pixels:
        """Work on one frame that needs only the host. It runs on the decoder's thread, while the device is busy."""
        return frame

    @abstractmethod
    def feed(self, frames: Sequence[Pixels]) -> None:
        """Take the next frames. If the model raises, nothing may have changed: they may come again in halves."""


class SampledPass(Pass):
    """A pass over a fixed number of frames, each from the middle of an equal part of the video."""

    count: ClassVar[int] = 16

    def start(self) -> None:
        self.seen: list[Any] = []

    def indices(self) -> list[int]:
        edges = np.linspace(0, self.video.frames, min(self.count, self.video.frames) + 1).astype(int).tolist()
        middles = [(start + end - 1) // 2 for start, end in pairwise(edges)]
        return middles + middles[-1:] * (self.count - len(middles))

    def wanted(self) -> Sequence[int]:
        return sorted(set(self.indices()))

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.seen += self.look(frames)

    @abstractmethod
    def look(self, frames: Sequence[Pixels]) -> Sequence[Any]:
        """Something small for each frame."""

    def repeated(self, per_frame: Sequence[Any]) -> list[Any]:
        """One value for each wanted frame, spread over `indices`, where a frame may stand more than once."""
        by_index = dict(zip(self.wanted(), per_frame, strict=True))
        return [by_index[index] for index in self.indices()]


class NoTarget(InputError):
    """The prompt does not say what this dimension should look for."""


def no_target(prompt: Prompt) -> None:
    return None


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    reads: type[Pass]
    rule: Callable[[Any, Any], Measurement]  # of the finished pass and the target
    target: Callable[[Prompt], Any] = no_target  # a JSON value; runs before any work starts
    data: tuple[Asset, ...] = ()  # files that are not a model's
    # Names the computation in stored records. Change it with any change that moves a score.
    version: str = "official-1"

    @property
    def assets(self) -> tuple[Asset, ...]:
        return tuple(dict.fromkeys([*(asset for model in self.reads.needs for asset in model.assets), *self.data]))


def given(prompt: Prompt, dimension: str, key: str) -> str:
    """A value of VBench's `auxiliary_info`, which wraps some of them once more in the dimension's name."""
    value = prompt.auxiliary_info.get(dimension)
    while isinstance(value, dict):
        value = value.get(key, value.get(dimension))
    if value is None:
        raise NoTarget(f'give it "auxiliary_info": {{"{dimension}": {{"{key}": ...}}}} in a prompt file')
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"its {key} in auxiliary_info must be text, not {value!r}")
    return value


def share_of_frames(successes: Sequence[bool]) -> Measurement:
    count, frames = sum(successes), len(successes)
    return Measurement(count / frames, frames, {"success_frame_count": count, "frame_count": frames})
