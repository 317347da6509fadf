"""What the object dimensions need from a detector."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class DetectedFrame(Protocol):
    boxes: list[Box]  # best first


type Place[F: DetectedFrame] = tuple[F, int]  # a frame, and one of its boxes


class Detector(Protocol):
    def labels(self, places: Sequence[Place[Any]], among: Collection[str] | None = None) -> list[str]:
        """Exact for the boxes whose label is in `among`. Any other box may get any text outside it."""

    def descriptions(self, places: Sequence[Place[Any]]) -> list[str]: ...
