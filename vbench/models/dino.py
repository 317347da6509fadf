"""DINO ViT-B/16, DINOv2 ViT-B/14 for the long protocol, and DINOv2 ViT-S/14 for the lite profile."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from vbench.models import pixels
from vbench.models.layers import Floats, Linear, unit
from vbench.models.transformer import Block, after, all_tokens, class_token, timm_block
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels


class Embedding:
    """Patches of a frame of any shape, after a class token, with the square position table stretched over them."""

    def __init__(self, w: Weights, projection: str = "patch_embed.proj", positions: str = "pos_embed") -> None:
        self.patch = w[f"{projection}.weight"].shape[-1]
        self.project = w.linear(projection)
        table = w[positions][0]
        self.first = w["cls_token"].flatten() + table[0]
        self.side = math.isqrt(len(table) - 1)
        self.grid = table[1:].T.reshape(1, -1, self.side, self.side)
        self._latest = (0, 0), table

    def __call__(self, images: Tensor) -> Tensor:
        size = images.shape[2], images.shape[3]
        if self._latest[0] != size:
            self._latest = size, self._positions(size)
        return after(self.first, self.project(pixels.patches(images, self.patch).flatten(1, 2)) + self._latest[1])

    def _positions(self, size: pixels.Size) -> Tensor:
        grid = self.grid
        if size != (self.side * self.patch,) * 2:
            # DINO's 0.1 shifts the samples, even along an axis that keeps its length.
            factors = [(length // self.patch + 0.1) / self.side for length in size]
            grid = F.interpolate(grid, scale_factor=factors, mode="bicubic")
        return grid[0].flatten(1).T.contiguous()


class Dino:
    @staticmethod
    def block(w: Weights) -> Block:
        return timm_block(w)

    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.embed = Embedding(w)
        self.blocks = [self.block(w / "blocks" / index) for index in range(12)]
        self.norm = w.norm("norm", 1e-6)

    def prepare(self, frames: Sequence[Pixels]) -> Tensor:
        size = pixels.with_short_side(pixels.size_of(frames[0]), 224)
        return pixels.normalised(pixels.resized(frames, size, "bilinear", self.device), pixels.IMAGENET)

    def features(self, frames: Sequence[Pixels]) -> Floats:
        return unit(self.norm(class_token(self.blocks, self.embed(self.prepare(frames)))))


class DinoV2Base(Dino):
    @staticmethod
    def block(w: Weights) -> Block:
        return _scaled_block(w, w.linear("attn.qkv"), "attn.proj", ("ls1.gamma", "ls2.gamma"))

    def prepare(self, frames: Sequence[Pixels]) -> Tensor:
        size = pixels.with_short_side(pixels.size_of(frames[0]), 256)
        images = pixels.resized(frames, size, "bicubic", self.device, antialias=True)
        return pixels.normalised(pixels.centre_crop(images, 224), pixels.IMAGENET)


class DinoV2Small:
    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.embed = Embedding(w / "embeddings", "patch_embeddings.projection", "position_embeddings")
        self.blocks = [_hub_block(w / "encoder.layer" / index) for index in range(12)]
        self.norm = w.norm("layernorm", 1e-6)

    def prepare(self, frames: Sequence[Pixels]) -> Tensor:
        height, width = (14 * round(side / 14) for side in pixels.with_short_side(pixels.size_of(frames[0]), 224))
        images = pixels.resized(frames, (height, width), "bilinear", self.device, antialias=True)
        return pixels.normalised(images, pixels.IMAGENET)

    def features(self, frames: Sequence[Pixels]) -> tuple[Floats, Floats]:
        """The class token, which follows the subject, and the mean patch token, which the background fills."""
        tokens = self.norm(all_tokens(self.blocks, self.embed(self.prepare(frames))))
        return unit(tokens[:, 0]), unit(tokens[:, 1:].mean(dim=1))


def _hub_block(w: Weights) -> Block:
    qkv = (w / "attention.attention").linear(["query", "key", "value"])
    return _scaled_block(w, qkv, "attention.output.dense", ("layer_scale1.lambda1", "layer_scale2.lambda1"))


def _scaled_block(w: Weights, qkv: Linear, out: str, scales: tuple[str, str]) -> Block:
    """DINOv2's LayerScale goes into the weights before it."""

    def scaled(layer: str, scale: str) -> Linear:
        weight, bias = w.affine(layer)
        return w.linear_of(weight * w[scale][:, None], bias * w[scale])

    mlp = w.linear("mlp.fc1", "gelu"), scaled("mlp.fc2", scales[1])
    return Block(w.norm("norm1", 1e-6), qkv, scaled(out, scales[0]), w.norm("norm2", 1e-6), *mlp)
