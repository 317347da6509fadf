"""Quality, Semantic and Total, as the public leaderboard computes them."""

from collections.abc import Iterable, Mapping

from vbench.names import DIMENSIONS, QUALITY, SEMANTIC

# The raw scores that count as 0 and as 1. The other dimensions are taken as they are.
_RANGES = {
    "subject_consistency": (0.1462, 1.0),
    "background_consistency": (0.2615, 1.0),
    "temporal_flickering": (0.6293, 1.0),
    "motion_smoothness": (0.706, 0.9975),
    "scene": (0.0, 0.8222),
    "appearance_style": (0.0009, 0.2855),
    "temporal_style": (0.0, 0.364),
    "overall_consistency": (0.0, 0.364),
}
# Dimensions whose value for a video is a yes or no, or a fraction of frames, so that whole runs can score 0 or 1.
RATE_DIMENSIONS = frozenset(
    {"dynamic_degree", "object_class", "multiple_objects", "human_action", "color", "spatial_relationship", "scene"}
)
TOTALS = {"Total Score": DIMENSIONS, "Quality Score": QUALITY, "Semantic Score": SEMANTIC}


def _share_of_total(dimension: str) -> float:
    """Quality is four fifths of the Total, and dynamic_degree counts half as much as its six peers."""
    if dimension in SEMANTIC:
        return 0.2 / len(SEMANTIC)
    return 0.8 * (0.5 if dimension == "dynamic_degree" else 1) / (len(QUALITY) - 0.5)


def normalised(dimension: str, score: float) -> float:
    low, high = _RANGES.get(dimension, (0.0, 1.0))
    return (score - low) / (high - low)


def shares(dimensions: Iterable[str]) -> dict[str, float]:
    """The dimensions' weights in the Total, scaled to add up to 1."""
    weights = {dimension: _share_of_total(dimension) for dimension in dimensions}
    return {dimension: weight / sum(weights.values()) for dimension, weight in weights.items()}


def combined(scores: Mapping[str, float], dimensions: Iterable[str]) -> float:
    return sum(share * normalised(dimension, scores[dimension]) for dimension, share in shares(dimensions).items())


def totals(scores: Mapping[str, float]) -> dict[str, float]:
    """Those of the three totals that lack no dimension."""
    return {name: combined(scores, parts) for name, parts in TOTALS.items() if scores.keys() >= set(parts)}
