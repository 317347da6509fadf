"""GRiT: finds boxes, then writes a class label or a description for each."""

from collections.abc import Collection, Sequence
from itertools import groupby
from pathlib import Path

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models import pixels
from vbench.models.detections import Box, Place
from vbench.models.grit.backbone import Backbone
from vbench.models.grit.boxes import Cascade, Proposals, pool
from vbench.models.grit.text import DESCRIBE, LABEL, TextDecoder
from vbench.models.weights import Placement
from vbench.video.source import Pixels

_BOXES_AT_ONCE = {"cpu": 24}


class GritFrame:
    """A frame's boxes, best first, and the features from which their texts are written on demand."""

    def __init__(self, pyramid: Sequence[Tensor], index: int, corners: Tensor, scores: Tensor) -> None:
        self.pyramid, self.index = pyramid, index  # the whole batch's features, and this frame's index in them
        self.corners, self.scores = corners, scores
        self.boxes = [Box(*box) for box in corners.long().tolist()]


class Grit:
    def __init__(self, placement: Placement, checkpoint: Path, vocabulary: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.backbone = Backbone(w / "backbone")
        self.propose = Proposals(w / "proposal_generator.centernet_head")
        self.refine = Cascade(w / "roi_heads")
        self.writer = TextDecoder(w / "roi_heads.text_decoder.textual", vocabulary)

    def prepare(self, frames: Sequence[Pixels], size: pixels.Size, opencv: bool = False) -> Tensor:
        if opencv:
            frames = [cv2.resize(frame, size[::-1], interpolation=cv2.INTER_LINEAR) for frame in frames]  # type: ignore[misc]
        images = pixels.resized(frames, size, "bilinear", self.device, antialias=True)
        return F.pad(pixels.normalised(images, pixels.IMAGENET), (0, -size[1] % 32, 0, -size[0] % 32))

    def detect(self, frames: Sequence[Pixels], size: pixels.Size, opencv: bool = False) -> list[GritFrame]:
        """At `size`, to which torch resizes the frames, or else OpenCV."""
        pyramid = self.backbone(self.prepare(frames, size, opencv))
        levels = [level.float().contiguous() for level in pyramid[:3]]
        detections = self.refine(levels, self.propose(pyramid), size)
        return [GritFrame(levels, index, *scored_boxes) for index, scored_boxes in enumerate(detections)]

    def labels(self, places: Sequence[Place[GritFrame]], among: Collection[str] | None = None) -> list[str]:
        """A label that cannot be one of `among` is left unfinished."""
        return self._write(places, LABEL, among)

    def descriptions(self, places: Sequence[Place[GritFrame]]) -> list[str]:
        return self._write(places, DESCRIBE, None)

    def _write(self, places: Sequence[Place[GritFrame]], task: int, among: Collection[str] | None) -> list[str]:
        step = _BOXES_AT_ONCE.get(self.device.type, 256)
        texts = []
        for start in range(0, len(places), step):
            texts += self.writer(pool_regions(places[start : start + step]), task, among)
        return texts


def pool_regions(places: Sequence[Place[GritFrame]]) -> Tensor:
    """Return the (boxes, 196, 256) input of the text decoder, pooling once per batch of frames."""
    regions = []
    for _, group in groupby(places, key=lambda place: id(place[0].pyramid)):
        members = list(group)
        frame_indices = torch.tensor([frame.index for frame, _ in members], device="cpu")
        corners = torch.stack([frame.corners[box] for frame, box in members])
        regions.append(pool(members[0][0].pyramid, frame_indices, corners, 14))
    return torch.cat(regions).flatten(2).mT
