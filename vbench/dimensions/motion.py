"""dynamic_degree and the static filter: whether enough pairs of frames show fast pixels."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar

from vbench.dimensions.base import Dimension, Pass
from vbench.errors import VideoError
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.video.source import Pixels

STATIC_FILTER = "static_filter"

# A flow within this share of its threshold is measured again in fp32.
_NEAR = 0.05


class _MotionPass(Pass):
    """Counts the pairs whose fastest pixels pass a threshold, until the verdict is settled."""

    needs: ClassVar[tuple[catalog.Model[Any], ...]] = (catalog.RAFT,)
    share: ClassVar[float]  # of the pixels
    speed: ClassVar[float]  # the threshold for a short side of 256
    min_frames = 2
    min_side = 121  # below this, the coarsest level of RAFT's correlation is one cell and its flow is NaN
    batch = 1
    enough: int

    def start(self) -> None:
        self.threshold = self.speed * min(self.video.width, self.video.height) / 256
        self.motions: list[float] = []
        self.fast_pairs = 0
        self.ends: list[Pixels] = []  # the first frame and the latest

    def feed(self, frames: Sequence[Pixels]) -> None:
        if not self.is_decided():
            for motion in self.measure([*self.ends[1:], *frames], self.threshold):
                if not self.is_decided():  # so that what is recorded does not depend on the batch
                    self.motions.append(motion)
                    self.fast_pairs += motion > self.threshold
        self.settled = self.is_settled()
        self.ends = [(self.ends or frames)[0], frames[-1]]

    def is_decided(self) -> bool:
        """Whether it is known if enough pairs are fast."""
        pairs_left = len(self.wanted()) - 1 - len(self.motions)
        return bool(self.motions) and not self.fast_pairs < self.enough <= self.fast_pairs + pairs_left

    def is_settled(self) -> bool:
        return self.is_decided()

    def measure(self, frames: Sequence[Pixels], threshold: float) -> list[float]:
        model = self.needs[0]
        motions = self.models.get(model).motion(frames, self.share) if len(frames) > 1 else []
        for pair, motion in enumerate(motions):
            if abs(motion - threshold) < _NEAR * threshold and self.models.needs_settling(model):
                (motions[pair],) = self.models.get(model, exact=True).motion(frames[pair : pair + 2], self.share)
        return motions


class DynamicPass(_MotionPass):
    share, speed = 0.05, 6

    def start(self) -> None:
        super().start()
        self.enough = round(len(self.wanted()) / 4)

    def wanted(self) -> Sequence[int]:
        return range(0, self.video.frames, max(1, round(self.video.fps / 8)))


class StaticPass(_MotionPass):
    share, speed = 0.02, 3

    def start(self) -> None:
        super().start()
        self.allowance = round(self.video.frames / 8)
        self.enough = self.allowance + 1

    def is_settled(self) -> bool:
        """A video that passes the count still needs its last frame, to compare with its first."""
        return self.fast_pairs >= self.enough


class _Lite(_MotionPass):
    needs = (catalog.DIS,)
    min_side = 16


class LiteDynamicPass(_Lite, DynamicPass):
    pass


class LiteStaticPass(_Lite, StaticPass):
    pass


def is_dynamic(seen: DynamicPass, _: None) -> Measurement:
    if not seen.motions:
        raise VideoError("at 8 frames a second it has only one frame")
    moving = seen.fast_pairs >= seen.enough
    # As a multiple of the threshold, over the pairs that it took to settle the verdict.
    motion = fmean(seen.motions) / seen.threshold
    return Measurement(float(moving), details={"video_results": moving, "motion": motion, "pairs": len(seen.motions)})


def is_static(seen: StaticPass, _: None) -> Measurement:
    limit = 2 * seen.allowance * seen.threshold
    still = seen.fast_pairs < seen.enough and max(seen.measure([*seen.ends[::-1], seen.ends[1]], limit)) <= limit
    return Measurement(float(still), details={"video_results": still})


OFFICIAL = Dimension("dynamic_degree", DynamicPass, is_dynamic), Dimension(STATIC_FILTER, StaticPass, is_static)
LITE = (
    Dimension("dynamic_degree", LiteDynamicPass, is_dynamic, version="lite-1"),
    Dimension(STATIC_FILTER, LiteStaticPass, is_static, version="lite-1"),
)
