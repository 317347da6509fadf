"""UMT ViT-L/16, fine-tuned on Kinetics-400."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models import pixels
from vbench.models.layers import Floats, to_array
from vbench.models.transformer import Block, all_tokens, timm_block
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels

_FRAMES, _TRAINED_FRAMES, _PATCHES, _WIDTH = 16, 8, 14 * 14, 1024


class Umt:
    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.embed = w.linear("patch_embed.proj")
        self.positions = w["pos_embed"] if "pos_embed" in w else _sine_positions().to(self.device)
        self.blocks = [_block(w / "blocks" / index) for index in range(24)]
        self.norm, self.head = w.norm("fc_norm", 1e-6), w.in_fp32().linear("head")

    def crop(self, frames: Sequence[Pixels]) -> list[Tensor]:
        height, width = pixels.with_short_side(pixels.size_of(frames[0]), 256)
        small = [cv2.resize(frame, (width, height), interpolation=cv2.INTER_LINEAR) for frame in frames]
        return list(pixels.centre_crop(pixels.upload(small, self.device), 224))  # type: ignore[arg-type]

    def logits(self, crops: Sequence[Tensor]) -> Floats:
        images = pixels.normalised(torch.stack(list(crops)), pixels.IMAGENET)
        tokens = self.embed(pixels.patches(images, 16)).view(1, -1, _WIDTH) + self.positions
        return to_array(self.head(self.norm(all_tokens(self.blocks, tokens).mean(dim=1))))[0]


def _block(w: Weights) -> Block:
    query_bias = w["attn.q_bias"]
    bias = torch.cat([query_bias, torch.zeros_like(query_bias), w["attn.v_bias"]])
    return timm_block(w, w.linear_of(w["attn.qkv.weight"], bias))


def _sine_positions() -> Tensor:
    """The table for the eight frames of pre-training, stretched in time."""
    rates = 10000 ** -(torch.arange(0, _WIDTH, 2, dtype=torch.float64) / _WIDTH)
    angles = torch.arange(_TRAINED_FRAMES * _PATCHES)[:, None] * rates
    table = torch.stack([angles.sin(), angles.cos()], dim=-1).float().view(_TRAINED_FRAMES, -1)
    return F.interpolate(table.T[None], _FRAMES, mode="linear")[0].T.reshape(1, -1, _WIDTH)
