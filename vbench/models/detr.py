"""DETR, the detector of the lite profile. A box's description is the name of its pixels' colour."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert, clip_boxes_to_image
from transformers import DetrConfig, DetrForObjectDetection

from vbench.errors import InputError
from vbench.models import pixels
from vbench.models.colours import main_colour
from vbench.models.detections import Box, Place
from vbench.models.layers import checked, speed_up_linears
from vbench.models.weights import Placement
from vbench.video.source import Pixels

_SHORT_SIDE, _LONG_SIDE = 480, 1333  # the smallest scale of DETR's training, and its limit
_KEEP_ABOVE = 0.7


@dataclass
class DetrFrame:
    boxes: list[Box]
    labels: list[str]
    colours: list[str]


class Detr:
    def __init__(self, placement: Placement, checkpoint: Path, config: Path) -> None:
        self.device = placement.device
        settings = DetrConfig.from_json_file(config)
        settings.use_pretrained_backbone = False  # early releases of transformers 5 would download one, and discard it
        loaded: Any = DetrForObjectDetection.from_pretrained(
            config.parent, config=settings, local_files_only=True, output_loading_info=True
        )
        network, report = loaded
        if report["missing_keys"]:
            raise InputError(f"{checkpoint} lacks the tensor {min(report['missing_keys'])}.")
        self.network = network.to(self.device, memory_format=torch.channels_last).eval()
        speed_up_linears(self.network, placement.dtype)

    def predict(self, frames: Sequence[Pixels]) -> tuple[Tensor, Tensor]:
        """Each query's class logits, and its box as shares of the frame."""
        size = pixels.size_of(frames[0])
        small = pixels.scaled(size, min(_SHORT_SIDE / min(size), _LONG_SIDE / max(size)))
        images = pixels.resized(frames, small, "bilinear", self.device, antialias=True)
        output = self.network(pixel_values=pixels.normalised(images, pixels.IMAGENET))
        return checked(output.logits).cpu(), box_convert(output.pred_boxes.cpu(), "cxcywh", "xyxy")

    def detect(self, frames: Sequence[Pixels]) -> list[DetrFrame]:
        height, width = size = pixels.size_of(frames[0])
        logits, shares = self.predict(frames)
        confidences, classes = logits.softmax(dim=-1)[..., :-1].max(dim=-1)
        corners = shares * torch.tensor([width, height] * 2)
        found = []
        for frame, confidence, kinds, places in zip(frames, confidences, classes, corners, strict=True):
            kept = confidence.argsort(descending=True)[: int((confidence > _KEEP_ABOVE).sum())]
            boxes = [Box(*box) for box in clip_boxes_to_image(places[kept], size).round().long().tolist()]
            labels = [self.network.config.id2label[kind] for kind in kinds[kept].tolist()]
            found.append(DetrFrame(boxes, labels, [main_colour(frame, box) for box in boxes]))
        return found

    def labels(self, places: Sequence[Place[DetrFrame]], among: Collection[str] | None = None) -> list[str]:
        return [frame.labels[box] for frame, box in places]

    def descriptions(self, places: Sequence[Place[DetrFrame]]) -> list[str]:
        return [frame.colours[box] for frame, box in places]
