"""Resizing, cropping and normalising, with torchvision's arithmetic."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models.layers import as_rows, from_rows, sent
from vbench.video.source import Pixels

Size = tuple[int, int]  # height, width
Statistics = tuple[tuple[float, float, float], tuple[float, float, float]]

IMAGENET: Statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP: Statistics = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def size_of(frame: Pixels) -> Size:
    return frame.shape[0], frame.shape[1]


def with_short_side(size: Size, side: int) -> Size:
    height, width = size
    return (side, int(side * width / height)) if height <= width else (int(side * height / width), side)


def scaled(size: Size, factor: float) -> Size:
    return int(factor * size[0]), int(factor * size[1])


def upload(frames: Sequence[Pixels], device: torch.device) -> Tensor:
    """(T, 3, H, W) bytes, laid out channels-last."""
    shape = len(frames), *frames[0].shape
    batch = torch.empty(shape, dtype=torch.uint8, device="cpu", pin_memory=device.type == "cuda")
    np.stack(frames, out=batch.numpy())
    return sent(batch, device).permute(0, 3, 1, 2)


def resized(frames: Sequence[Pixels], size: Size, mode: str, device: torch.device, antialias: bool = False) -> Tensor:
    """(T, 3, *size) floats on the 0-255 scale, neither rounded nor clamped."""
    if size == size_of(frames[0]):
        return upload(frames, device).float()
    # One frame at a time stays in the CPU's cache, and spares a full-size float copy of the batch.
    groups = [[frame] for frame in frames] if device.type == "cpu" else [frames]
    return torch.cat([F.interpolate(upload(g, device).float(), size, mode=mode, antialias=antialias) for g in groups])


def centre_crop(images: Tensor, side: int) -> Tensor:
    """A side that is one short, from rounding, gains a row of zeros at its end."""
    top, left = (max(0, round((length - side) / 2)) for length in images.shape[-2:])
    crop = images[..., top : top + side, left : left + side]
    return F.pad(crop, (0, side - crop.shape[-1], 0, side - crop.shape[-2])) if min(crop.shape[-2:]) < side else crop


def normalised(images: Tensor, statistics: Statistics) -> Tensor:
    mean, deviation = sent(statistics, images.device).repeat(1, images.shape[-1])
    return from_rows((as_rows(images) / 255).sub_(mean).div_(deviation), 3)


def centred_padding(size: Sequence[int], multiple: int) -> tuple[int, int, int, int]:
    """Left, right, top and bottom, with the odd pixel at the end."""
    rows, columns = (-length % multiple for length in size)
    return columns // 2, columns - columns // 2, rows // 2, rows - rows // 2


def patches(images: Tensor, side: int) -> Tensor:
    """(B, 3, H, W) to (B, rows, columns, 3 * side * side). Pixels past the last whole patch are dropped."""
    return images.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3)
