"""appearance_style: CLIP's likeness of every frame to the name of a style."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from vbench.dimensions.base import Dimension, Pass, given
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt
from vbench.video.source import Pixels


class StylePass(Pass):
    needs = (catalog.CLIP_IMAGES, catalog.CLIP_TEXT)
    batch = 16

    def start(self) -> None:
        self.features: list[np.ndarray] = []

    def prepared(self, frame: Pixels) -> Pixels:
        return self.models.get(catalog.CLIP_IMAGES).shrunk(frame)

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.features.extend(self.models.get(catalog.CLIP_IMAGES).features(frames))


def style_of(prompt: Prompt) -> str:
    return given(prompt, "appearance_style", "appearance_style")


def likeness(seen: StylePass, style: str) -> Measurement:
    text = seen.models.get(catalog.CLIP_TEXT)
    wanted = text.feature(style)
    scores = [float((feature * wanted).sum()) * text.logit_scale / 100 for feature in seen.features]
    return Measurement(fmean(scores), len(scores), {"frame_results": scores, "cur_sim": scores[-1]})


OFFICIAL = (Dimension("appearance_style", StylePass, likeness, style_of),)
