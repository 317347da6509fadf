"""MUSIQ: a transformer over 32-pixel patches of one image at three scales."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models import pixels
from vbench.models.layers import Conv, Floats, Norm, to_array
from vbench.models.transformer import after, class_token, timm_block
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels

_PATCH = 32
_LONG_SIDES = (224, 384)
_GRID = 10
_PATCHES_AT_ONCE = {"cpu": 64}  # so that their feature maps stay in the cache


class _PatchEncoder:
    """A ResNet stem and one bottleneck, with standardised weights."""

    def __init__(self, w: Weights) -> None:
        def stage(conv: str, norm: str, eps: float = 1e-4, **geometry: Any) -> tuple[Conv, Norm]:
            weight = w[f"{conv}.weight"]
            deviation, mean = torch.std_mean(weight, dim=(1, 2, 3), keepdim=True)
            return w.conv_of((weight - mean) / (deviation + 1e-5), **geometry), w.norm(norm, eps, groups=32)

        self.stem = stage("conv_root", "gn_root", 1e-6, stride=2, padding=0)
        self.shortcut = stage("block1.conv_proj", "block1.gn_proj")
        self.bottleneck = [stage(f"block1.conv{index}", f"block1.gn{index}") for index in (1, 2, 3)]

    def __call__(self, patches: Tensor) -> Tensor:
        def run(stage: tuple[Conv, Norm], x: Tensor) -> Tensor:
            return stage[1](stage[0](x))

        x = F.max_pool2d(run(self.stem, F.pad(patches, (2, 3, 2, 3))), 3, 2, ceil_mode=True).relu_()
        first, second, third = self.bottleneck
        y = run(third, run(second, run(first, x).relu_()).relu_())
        return y.add_(run(self.shortcut, x)).relu_().permute(0, 2, 3, 1).flatten(1)


class Musiq:
    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.encode, self.embed, self.head = _PatchEncoder(w), w.linear("embedding"), w.affine("head")
        w /= "transformer_encoder"
        self.first, self.scales = w["cls"], w["scaleembed_input.scale_emb"]
        self.positions = w["posembed_input.position_emb"].view(_GRID, _GRID, -1)
        layers = [w / f"transformer.encoderblock_{index}" for index in range(14)]
        self.blocks = [
            timm_block(layer, (layer / "attention").linear(["query", "key", "value"]), "attention.out")
            for layer in layers
        ]
        self.norm = w.norm("encoder_norm", 1e-6)

    def prepare(self, frames: Sequence[Pixels], mode: str) -> Tensor:
        """From 0 to 1. `mode` says which side is brought down to 512."""
        size = pixels.size_of(frames[0])
        side = max(size) if mode == "longer" else min(size)
        if mode == "None" or side <= 512:
            return pixels.upload(frames, self.device) / 255
        images = pixels.resized(frames, pixels.scaled(size, 512 / side), "bilinear", self.device)
        return (pixels.centre_crop(images, 512) if mode == "shorter_centercrop" else images) / 255

    def scores(self, frames: Sequence[Pixels], mode: str) -> Floats:
        """From 0 to 100."""
        full = (self.prepare(frames, mode) - 0.5) * 2
        sizes = [[round(length * (side / max(full.shape[2:]))) for length in full.shape[2:]] for side in _LONG_SIDES]
        views = [*(F.interpolate(full, size, mode="bicubic") for size in sizes), full]
        # The original pads the two small scales with masked tokens, which change nothing.
        tokens = torch.cat([self._tokens(view) + scale for view, scale in zip(views, self.scales, strict=True)], dim=1)
        return to_array(F.linear(self.norm(class_token(self.blocks, after(self.first, tokens))), *self.head)[:, 0])

    def _tokens(self, images: Tensor) -> Tensor:
        grid = pixels.patches(F.pad(images, pixels.centred_padding(images.shape[2:], _PATCH)), _PATCH)
        groups = grid.reshape(-1, 3, _PATCH, _PATCH).split(_PATCHES_AT_ONCE.get(self.device.type, 4096))
        tokens = torch.cat([self.embed(self.encode(group)) for group in groups]).unflatten(0, grid.shape[:3])
        cells = torch.arange(_GRID, dtype=torch.float32, device=self.device).view(1, 1, -1)
        rows, columns = (F.interpolate(cells, count).flatten().long() for count in grid.shape[1:3])
        return (tokens + self.positions[rows[:, None], columns]).flatten(1, 2)
