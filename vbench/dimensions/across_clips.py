"""What the long protocol measures besides the clips: the likeness of their first frames, and a video's length."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from vbench import files
from vbench.assets import cache, table
from vbench.dimensions import consistency
from vbench.dimensions.base import Dimension, Pass
from vbench.errors import InputError
from vbench.models import catalog
from vbench.results.records import Measurement
from vbench.video.source import Pixels


class DinoV2BasePass(consistency.LikenessPass):
    needs = (catalog.DINOV2_BASE,)

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.subject.add(self.models.get(catalog.DINOV2_BASE).features(frames))


class DreamSimPass(consistency.LikenessPass):
    needs = (catalog.DREAMSIM,)

    def feed(self, frames: Sequence[Pixels]) -> None:
        self.background.add(self.models.get(catalog.DREAMSIM).features(frames))


class _NoFrames(Pass):
    def start(self) -> None:
        self.settled = True

    def feed(self, frames: Sequence[Pixels]) -> None:
        raise AssertionError("a settled pass is not fed")


@lru_cache
def _mapping(path: Path) -> np.ndarray:
    import yaml

    try:
        return np.array(sorted(yaml.safe_load(files.read_text(path)).items()), float).T
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        raise InputError(f"{path} is damaged. Delete it to download it again.") from None


def fused(in_clip: float, across: Measurement | None, dimension: Dimension) -> Measurement:
    """Half a clip's own score and half its video's, mapped onto the same scale. A lone clip has only its own."""
    if across and across.value is None:
        return across
    raw = mapped = (across and across.value) or 0.0
    if dimension.data:
        mapped = float(np.interp(raw, *_mapping(cache.fetch(dimension.data[0]))))
    details = {"inclip_score": in_clip, "clip2clip_score": raw, "mapped_clip2clip_score": mapped}
    return Measurement((in_clip + mapped) / 2 if mapped else in_clip, details=details)


SURVEY = Dimension("frames", _NoFrames, lambda seen, _: Measurement(seen.video.frames))
OFFICIAL = {
    "subject_consistency": Dimension(
        "subject_across_clips", DinoV2BasePass, consistency.subject, data=(table.SUBJECT_MAPPING,)
    ),
    "background_consistency": Dimension(
        "background_across_clips", DreamSimPass, consistency.background, data=(table.BACKGROUND_MAPPING,)
    ),
}
LITE = {dimension.name: dimension for dimension in consistency.LITE}
