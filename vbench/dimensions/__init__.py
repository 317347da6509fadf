"""The dimensions of each profile. A dimension knows nothing of ranks, batches or output files."""

from collections.abc import Sequence

from vbench.dimensions import (
    across_clips,
    appearance_style,
    color,
    consistency,
    frame_quality,
    human_action,
    motion,
    motion_smoothness,
    objects,
    prompt_match,
    scene,
    spatial_relationship,
    temporal_flickering,
)
from vbench.dimensions.base import Dimension
from vbench.errors import InputError
from vbench.names import DIMENSIONS, PROFILES, choose


def _by_name(*groups: Sequence[Dimension]) -> dict[str, Dimension]:
    return {dimension.name: dimension for group in groups for dimension in group}


_OFFICIAL = _by_name(
    appearance_style.OFFICIAL,
    color.OFFICIAL,
    consistency.OFFICIAL,
    frame_quality.OFFICIAL,
    human_action.OFFICIAL,
    motion.OFFICIAL,
    motion_smoothness.OFFICIAL,
    objects.OFFICIAL,
    prompt_match.OFFICIAL,
    scene.OFFICIAL,
    spatial_relationship.OFFICIAL,
    temporal_flickering.OFFICIAL,
)
BY_PROFILE = {
    "official": _OFFICIAL,
    "strict": _OFFICIAL | _by_name(color.STRICT, scene.STRICT, spatial_relationship.STRICT),
    "lite": _by_name(
        color.LITE,
        consistency.LITE,
        motion.LITE,
        motion_smoothness.LITE,
        objects.LITE,
        spatial_relationship.LITE,
        temporal_flickering.OFFICIAL,
    ),
}
ACROSS_CLIPS = {"official": across_clips.OFFICIAL, "strict": across_clips.OFFICIAL, "lite": across_clips.LITE}


def select(profile: str, names: Sequence[str] | None) -> dict[str, Dimension]:
    """The named dimensions of a profile, or all that it has."""
    offered = BY_PROFILE[choose("profile", profile, PROFILES)]
    available = [name for name in DIMENSIONS if name in offered]
    if lacking := [name for name in names or () if name not in offered]:
        raise InputError(f"The {profile} profile lacks {', '.join(lacking)}. It has: {', '.join(available)}.")
    return {name: offered[name] for name in names or available}


def needed_by(profile: str, names: Sequence[str] | None) -> list[Dimension]:
    """The dimensions, with all else that a run of them may measure."""
    chosen = select(profile, names)
    filters = [BY_PROFILE[profile][motion.STATIC_FILTER]] if "temporal_flickering" in chosen else []
    return [*chosen.values(), *filters, *(each for name, each in ACROSS_CLIPS[profile].items() if name in chosen)]
