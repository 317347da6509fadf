"""spatial_relationship: whether two objects lie as the prompt says."""

from collections.abc import Callable, Iterable
from itertools import combinations, permutations
from statistics import fmean

from vbench.dimensions.base import Dimension, given
from vbench.dimensions.sightings import DetrPass, GritPass, Sightings, in_coco
from vbench.errors import InputError
from vbench.models.detections import Box
from vbench.results.records import Measurement
from vbench.suite.samples import Prompt

NAME = "spatial_relationship"
Target = tuple[str, str, str]  # the first object, the second, and where the first is

# The axis (0 is horizontal), and the sign of the first object's offset from the second. Horizontal comes first.
_DIRECTIONS = {
    "on the left of": (0, -1),
    "on the right of": (0, 1),
    "on the top of": (1, -1),
    "on the bottom of": (1, 1),
}
_PLAIN_WORDS = {"left": (0, -1), "right": (0, 1), "top": (1, -1), "above": (1, -1), "bottom": (1, 1), "below": (1, 1)}
_OVERLAP_ALLOWED = 0.1


def layout_of(prompt: Prompt) -> Target:
    return given(prompt, NAME, "object_a"), given(prompt, NAME, "object_b"), given(prompt, NAME, "relationship")


def directed_layout_of(prompt: Prompt) -> Target:
    target = layout_of(prompt)
    _direction(target[2])
    return target


def coco_layout_of(prompt: Prompt) -> Target:
    first, second, relation = directed_layout_of(prompt)
    return in_coco(first), in_coco(second), relation


def _direction(relation: str) -> tuple[int, int]:
    found = {_PLAIN_WORDS[word] for word in relation.lower().split() if word in _PLAIN_WORDS}
    if len(found) != 1:
        raise InputError(f"the relationship {relation!r} must hold one of the words {', '.join(_PLAIN_WORDS)}")
    return found.pop()


def _pair_score(first: Box, second: Box, axis: int, sign: int = 0) -> float:
    """1 if the centres lie apart along the axis, and less as the boxes overlap. A sign of 0 takes either direction."""
    offset = [first[k] + first[k + 2] - second[k] - second[k + 2] for k in (0, 1)]
    shared = _area(Box(*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:])))
    union = _area(first) + _area(second) - shared
    # VBench divides by zero on two boxes without area.
    if abs(offset[axis]) <= abs(offset[1 - axis]) or offset[axis] * sign < 0 or not union:
        return 0
    return 1 if shared / union < _OVERLAP_ALLOWED else _OVERLAP_ALLOWED / (shared / union)


def _area(box: Box) -> int:
    return max(0, box.right - box.left) * max(0, box.bottom - box.top)


def _best_pairs(
    seen: Sightings, names: Target, scores: Callable[[list[tuple[str, Box]]], Iterable[float]]
) -> Measurement:
    frames = []
    for labels, boxes in zip(seen.labels(names[:2]), seen.boxes, strict=True):
        named = [(label, box) for label, box in zip(labels, boxes, strict=True) if label in names[:2]]
        frames.append(max(scores(named), default=0))
    frames = seen.repeated(frames)
    return Measurement(fmean(frames), len(frames), {"frame_results": frames})


def along_axis(seen: Sightings, target: Target) -> Measurement:
    """VBench's rule: any two boxes of either object, in either direction."""
    axes = [axis for phrase, (axis, _) in _DIRECTIONS.items() if target[2] in phrase][:1]
    return _best_pairs(
        seen,
        target,
        lambda named: (_pair_score(a, b, axis) for (_, a), (_, b) in combinations(named, 2) for axis in axes),
    )


def in_direction(seen: Sightings, target: Target) -> Measurement:
    axis, sign = _direction(target[2])

    def scores(named: list[tuple[str, Box]]) -> Iterable[float]:
        for (first, a), (second, b) in permutations(named, 2):
            if (first, second) == tuple(target[:2]):
                yield _pair_score(a, b, axis, sign)

    return _best_pairs(seen, target, scores)


OFFICIAL = (Dimension(NAME, GritPass, along_axis, layout_of),)
STRICT = (Dimension(NAME, GritPass, in_direction, directed_layout_of, version="strict-1"),)
LITE = (Dimension(NAME, DetrPass, in_direction, coco_layout_of, version="lite-1"),)
