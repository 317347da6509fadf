"""aesthetic_quality and imaging_quality: a model's opinion of each frame, averaged."""

from collections.abc import Sequence
from statistics import fmean

from vbench.dimensions.base import Dimension, Pass
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.video.source import Pixels


class _OpinionPass(Pass):
    batch = 4

    def start(self) -> None:
        self.scores: list[float] = []


class AestheticPass(_OpinionPass):
    needs = (catalog.AESTHETIC,)

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.scores += self.models.get(catalog.AESTHETIC).scores(frames).tolist()


class MusiqPass(_OpinionPass):
    needs = (catalog.MUSIQ,)
    options = ("imaging_mode",)

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.scores += self.models.get(catalog.MUSIQ).scores(frames, self.chosen.imaging_mode).tolist()


def aesthetic(seen: AestheticPass, _: None) -> Measurement:
    return Measurement(fmean(seen.scores) / 10)


def imaging(seen: MusiqPass, _: None) -> Measurement:
    # VBench's rows run to 100, though the dimension's score runs to 1.
    return Measurement(fmean(seen.scores) / 100, details={"video_results": fmean(seen.scores)})


OFFICIAL = Dimension("aesthetic_quality", AestheticPass, aesthetic), Dimension("imaging_quality", MusiqPass, imaging)
