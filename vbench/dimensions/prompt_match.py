"""temporal_style and overall_consistency: ViCLIP's likeness of the video to its prompt. Only their prompts differ."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vbench.dimensions.base import Dimension, SampledPass
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt
from vbench.video.source import Pixels


class ViClipPass(SampledPass):
    needs = (catalog.VICLIP_VIDEO, catalog.VICLIP_TEXT)
    count = 8

    def look(self, frames: Sequence[Pixels]) -> Sequence[Any]:
        return self.models.get(catalog.VICLIP_VIDEO).crop(frames)

    @cached_property
    def feature(self) -> np.ndarray:
        return self.models.get(catalog.VICLIP_VIDEO).feature(self.repeated(self.seen))


def likeness(seen: ViClipPass, text: str) -> Measurement:
    return Measurement(float((seen.feature * seen.models.get(catalog.VICLIP_TEXT).feature(text)).sum()))


def text_of(prompt: Prompt) -> str:
    return prompt.literal or prompt.text


OFFICIAL = tuple(Dimension(name, ViClipPass, likeness, text_of) for name in ("temporal_style", "overall_consistency"))
