"""The detector's pass, which the four object dimensions share. A box's text is written only when a rule asks."""

import json
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from vbench import files
from vbench.assets import cache, table
from vbench.dimensions.base import Pass, SampledPass
from vbench.errors import InputError
from vbench.models import catalog
from vbench.models.detections import Box, Detector
from vbench.video.source import Pixels, VideoInfo

Address = tuple[int, int]  # a frame and a box, by position
Enough = Callable[[list[str]], bool]  # given the texts of a frame's first boxes: is the frame decided?

_LARGE_SIDE = 768


class Sightings(SampledPass):
    batch = 1

    def start(self) -> None:
        super().start()
        self._labels: dict[Address, tuple[str, Collection[str]]] = {}

    @property
    def detector(self) -> Detector:
        return self.models.get(self.needs[0])

    @property
    def boxes(self) -> list[list[Box]]:
        return [frame.boxes for frame in self.seen]

    def labels(self, names: Collection[str], enough: Enough | None = None, most: int | None = None) -> list[list[str]]:
        """Each frame's labels, best box first, as far as `enough` or `most`. Only those in `names` are exact."""

        def read(addresses: list[Address]) -> list[str]:
            unread = [address for address in addresses if not self._knows(address, names)]
            for address, label in zip(unread, self.detector.labels(self._places(unread), names), strict=True):
                self._labels[address] = label, names
            return [self._labels[address][0] for address in addresses]

        return self._in_rounds([len(boxes[:most]) for boxes in self.boxes], read, enough)

    def descriptions(self, frames: Sequence[bool], enough: Enough) -> list[list[str]]:
        """The descriptions in the chosen frames, best box first, as far as `enough`."""
        counts = [len(boxes) * chosen for boxes, chosen in zip(self.boxes, frames, strict=True)]
        return self._in_rounds(counts, self.describe, enough)

    def describe(self, addresses: list[Address]) -> list[str]:
        return self.detector.descriptions(self._places(addresses))

    def _knows(self, address: Address, names: Collection[str]) -> bool:
        """A label that was read for other names is whole if it was one of them, and otherwise rules only those out."""
        if address not in self._labels:
            return False
        label, asked = self._labels[address]
        return label in asked or set(names) <= set(asked)

    def _places(self, addresses: list[Address]) -> list[tuple[Any, int]]:
        return [(self.seen[frame], box) for frame, box in addresses]

    @staticmethod
    def _in_rounds(
        counts: list[int], read: Callable[[list[Address]], list[str]], enough: Enough | None
    ) -> list[list[str]]:
        """Read the next boxes of all undecided frames together, half as many again each round."""
        texts: list[list[str]] = [[] for _ in counts]
        while addresses := [
            (frame, box)
            for frame, (count, known) in enumerate(zip(counts, texts, strict=True))
            if not (enough and enough(known))
            for box in range(len(known), min(count, len(known) * 3 // 2 + 1) if enough else count)
        ]:
            for (frame, _), text in zip(addresses, read(addresses), strict=True):
                texts[frame].append(text)
        return texts


class GritPass(Sightings):
    needs = (catalog.GRIT,)
    opencv = False

    def look(self, frames: Sequence[Pixels]) -> Sequence[Any]:
        height, width = frames[0].shape[:2]
        scale = 720 / min(height, width) if min(height, width) > _LARGE_SIDE else 1
        return self.models.get(catalog.GRIT).detect(frames, (int(scale * height), int(scale * width)), self.opencv)


class OpenCvGritPass(GritPass):
    """VBench's color shrinks large frames with OpenCV, and its other object dimensions with torchvision."""

    opencv = True

    @classmethod
    def for_video(cls, video: VideoInfo) -> type[Pass]:
        return cls if min(video.width, video.height) > _LARGE_SIDE else GritPass


class DetrPass(Sightings):
    needs = (catalog.DETR,)

    def look(self, frames: Sequence[Pixels]) -> Sequence[Any]:
        return self.models.get(catalog.DETR).detect(frames)


@lru_cache
def _coco_classes(config: Path) -> set[str]:
    return set(json.loads(files.read_text(config))["id2label"].values()) - {"N/A"}


def in_coco(name: str) -> str:
    if name not in _coco_classes(cache.fetch(table.DETR_CONFIG)):
        raise InputError(f"the lite profile knows only COCO's classes, and {name!r} is not one")
    return name
