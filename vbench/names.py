"""The names of dimensions, profiles and modes, and how users may spell them."""

import difflib
import re
from collections.abc import Iterable, Sequence

from vbench.errors import InputError

# In the order of the public leaderboard's columns.
QUALITY = (
    "subject_consistency",
    "background_consistency",
    "temporal_flickering",
    "motion_smoothness",
    "dynamic_degree",
    "aesthetic_quality",
    "imaging_quality",
)
SEMANTIC = (
    "object_class",
    "multiple_objects",
    "human_action",
    "color",
    "spatial_relationship",
    "scene",
    "appearance_style",
    "temporal_style",
    "overall_consistency",
)
DIMENSIONS = QUALITY + SEMANTIC

PROFILES = ("official", "strict", "lite")
PRECISIONS = ("auto", "fp32", "half")
MODES = ("vbench_standard", "vbench_category", "custom_input", "long_vbench_standard", "long_custom_input")
IMAGING_MODES = ("longer", "shorter", "shorter_centercrop", "None")
CATEGORIES = ("animal", "architecture", "food", "human", "lifestyle", "plant", "scenery", "vehicles")

DEFAULT_CLIP_LENGTHS = "clip_length_mix.yaml"
# The public leaderboard scores videos of this length and more by the long protocol.
LONG_FROM_SECONDS = 5


def title(dimension: str) -> str:
    """The leaderboard's spelling."""
    return dimension.replace("_", " ")


def choose(kind: str, value: str, known: Sequence[str]) -> str:
    if value in known:
        return value
    nearest = difflib.get_close_matches(str(value), known, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise InputError(f"Unknown {kind} {value!r}.{hint} The choices are: {', '.join(known)}.")


def parse_dimensions(given: str | Iterable[str]) -> tuple[str, ...] | None:
    """Read names split by spaces or commas, in either spelling. None stands for "all"."""
    text = (given if isinstance(given, str) else " ".join(given)).lower()
    for dimension in DIMENSIONS:
        text = re.sub(dimension.replace("_", r"[\s-]+"), dimension, text)
    names = [choose("dimension", word, (*DIMENSIONS, "all")) for word in re.findall(r"[^\s,]+", text)]
    if not names:
        raise InputError("No dimension was named. Name one or more, or all.")
    return None if "all" in names else tuple(dict.fromkeys(names))
