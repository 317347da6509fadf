"""scene: the share of Tag2Text's captions that hold every word of the scene."""

import re
from collections.abc import Sequence
from typing import Any

from vbench.dimensions.base import Dimension, SampledPass, given, share_of_frames
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt
from vbench.video.source import Pixels


class CaptionPass(SampledPass):
    needs = (catalog.TAG2TEXT,)
    square = 384
    batch = 16

    def look(self, frames: Sequence[Pixels]) -> Sequence[Any]:
        return self.models.get(catalog.TAG2TEXT).captions(frames)


class EarlyCaptionPass(CaptionPass):
    """VBench repeats its batch for the beams twice over, so that caption k describes frame k // 3."""

    def indices(self) -> list[int]:
        sampled = super().indices()
        return [sampled[slot // 3] for slot in range(self.count)]


def scene_of(prompt: Prompt) -> str:
    return given(prompt, "scene", "scene")


def as_substrings(seen: CaptionPass, scene: str) -> Measurement:
    return share_of_frames([all(word in caption for word in scene.split(" ")) for caption in seen.repeated(seen.seen)])


def as_words(seen: CaptionPass, scene: str) -> Measurement:
    return share_of_frames([_words(scene) <= _words(caption) for caption in seen.repeated(seen.seen)])


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


OFFICIAL = (Dimension("scene", EarlyCaptionPass, as_substrings, scene_of),)
STRICT = (Dimension("scene", CaptionPass, as_words, scene_of, version="strict-1"),)
