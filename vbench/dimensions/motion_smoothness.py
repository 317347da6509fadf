"""motion_smoothness: how well each odd frame can be predicted from its two neighbours."""

from collections.abc import Sequence
from typing import Any, ClassVar

from vbench.dimensions.base import Dimension
from vbench.dimensions.temporal_flickering import DifferencePass, mean_difference, steadiness
from vbench.models import catalog
from vbench.video.source import Pixels


class InterpolationPass(DifferencePass):
    needs: ClassVar[tuple[catalog.Model[Any], ...]] = (catalog.AMT,)
    min_frames = 3
    min_side = 113  # below this, the coarsest level of AMT's correlation is one cell and its output is NaN
    batch = 2

    def feed(self, frames: Sequence[Pixels]) -> None:
        frames = [*self.held, *frames]
        evens = frames[::2]
        if len(evens) > 1:
            predicted = self.models.get(self.needs[0]).between(evens)
            self.differences += map(mean_difference, predicted, frames[1::2])
        self.held = frames[2 * len(evens) - 2 :]


class LiteInterpolationPass(InterpolationPass):
    needs = (catalog.DIS,)
    min_side = 16


OFFICIAL = (Dimension("motion_smoothness", InterpolationPass, steadiness),)
LITE = (Dimension("motion_smoothness", LiteInterpolationPass, steadiness, version="lite-1"),)
