"""CLIP's two towers, and what is built on them: the aesthetic predictor and ViCLIP."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from vbench.errors import VideoError
from vbench.models import pixels
from vbench.models.clip_tokens import END, tokenize
from vbench.models.layers import Floats, Linear, checked, sent, to_array, unit
from vbench.models.transformer import Block, after, all_tokens, class_token
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels

_SIDE = 224
_QUICK_GELU = 1.702


def _blocks(w: Weights, depth: int) -> list[Block]:
    return [_block(w / "transformer.resblocks" / index) for index in range(depth)]


def _block(w: Weights) -> Block:
    return Block(
        w.norm("ln_1", 1e-5),
        w.linear_of(w["attn.in_proj_weight"], w["attn.in_proj_bias"]),
        w.linear("attn.out_proj"),
        w.norm("ln_2", 1e-5),
        *quick_gelu_mlp(w / "mlp", "c_fc", "c_proj"),
    )


def quick_gelu_mlp(w: Weights, first: str, second: str) -> tuple[Linear, Linear]:
    """QuickGELU(x) is swish(1.702 x) / 1.702. With the factors in the weights, the fused swish kernel serves."""
    (expand, expand_bias), (reduce, reduce_bias) = w.affine(first), w.affine(second)
    return (
        w.linear_of(expand.mul_(_QUICK_GELU), expand_bias.mul_(_QUICK_GELU), "swish"),
        w.linear_of(reduce.div_(_QUICK_GELU), reduce_bias),
    )


class _VisionTower:
    def __init__(self, w: Weights, depth: int) -> None:
        self.device = w.placement.device
        self.patch = w["conv1.weight"].shape[-1]
        self.embed = w.linear_of(w["conv1.weight"])
        self.positions = w["positional_embedding"]
        self.first = w["class_embedding"] + self.positions[0]
        self.norm_in, self.norm_out = w.norm("ln_pre", 1e-5), w.norm("ln_post", 1e-5)
        self.blocks = _blocks(w, depth)
        self.projection = w["proj"]

    def crops(self, frames: Sequence[Pixels]) -> Tensor:
        size = pixels.with_short_side(pixels.size_of(frames[0]), _SIDE)
        return pixels.centre_crop(pixels.resized(frames, size, "bicubic", self.device), _SIDE)

    def tokens(self, crops: Tensor) -> Tensor:
        images = pixels.normalised(crops, pixels.CLIP)
        return self.embed(pixels.patches(images, self.patch).flatten(1, 2)) + self.positions[1:]

    def __call__(self, tokens: Tensor) -> Tensor:
        return self.norm_out(class_token(self.blocks, self.norm_in(after(self.first, tokens)))) @ self.projection


class ClipImages:
    """ViT-B/32."""

    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        self.tower = _VisionTower(placement.open(checkpoint) / "visual", depth=12)

    def features(self, frames: Sequence[Pixels]) -> Floats:
        return unit(self.tower(self.tower.tokens(self.tower.crops(frames))))

    @staticmethod
    def shrunk(frame: Pixels) -> Pixels:
        """By CLIP's own preprocessing, which antialiases."""
        height, width = pixels.with_short_side(pixels.size_of(frame), _SIDE)
        return np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BICUBIC))


class Aesthetic:
    """ViT-L/14 under LAION's linear head."""

    def __init__(self, placement: Placement, checkpoint: Path, head: Path) -> None:
        self.tower = _VisionTower(placement.open(checkpoint) / "visual", depth=24)
        w = placement.open(head)
        self.head = w["weight"], w["bias"]

    def features(self, frames: Sequence[Pixels]) -> Tensor:
        return F.normalize(checked(self.tower(self.tower.tokens(self.tower.crops(frames)))), dim=-1)

    def scores(self, frames: Sequence[Pixels]) -> Floats:
        """From 0 to 10."""
        return to_array(F.linear(self.features(frames), *self.head)[:, 0])


class _TextTower:
    """Always in fp32, since each text is encoded only once."""

    def __init__(self, w: Weights, vocabulary: Path) -> None:
        self.vocabulary = vocabulary
        self.words, self.positions = w["token_embedding.weight"], w["positional_embedding"]
        self.blocks = _blocks(w.in_fp32(), depth=12)
        self.norm, self.projection = w.norm("ln_final", 1e-5), w["text_projection"]
        self._known: dict[str, Floats] = {}

    def tokens(self, text: str) -> list[int]:
        return tokenize(text, self.vocabulary)

    def feature(self, text: str) -> Floats:
        if text not in self._known:
            # The attention is causal, so the padding after the end token need not be there.
            ids = sent(self.tokens(text), self.words.device)
            x = all_tokens(self.blocks, (self.words[ids] + self.positions[: len(ids)])[None], causal=True)
            self._known[text] = unit(self.norm(x[0, -1]) @ self.projection)
        return self._known[text]


class ClipText(_TextTower):
    def __init__(self, placement: Placement, checkpoint: Path, vocabulary: Path) -> None:
        w = placement.open(checkpoint)
        super().__init__(w, vocabulary)
        self.logit_scale = w["logit_scale"].exp().item()

    def tokens(self, text: str) -> list[int]:
        ids = super().tokens(text)
        if len(ids) > len(self.positions):
            raise VideoError(f"the text {text!r} has {len(ids)} tokens, and CLIP reads {len(self.positions)}")
        return ids


class ViClipText(_TextTower):
    def __init__(self, placement: Placement, checkpoint: Path, vocabulary: Path) -> None:
        super().__init__(placement.open(checkpoint) / "text_encoder", vocabulary)

    def tokens(self, text: str) -> list[int]:
        return [*super().tokens(text)[:-1][: len(self.positions) - 1], END]


class ViClipVideo:
    """ViT-L/14 over the patches of eight frames at once."""

    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        w = placement.open(checkpoint) / "vision_encoder"
        self.tower = _VisionTower(w, depth=24)
        self.times = w["temporal_positional_embedding"][0, :, None]

    def crop(self, frames: Sequence[Pixels]) -> list[Tensor]:
        return list(self.tower.crops(frames).clamp(0, 255).round())

    def feature(self, crops: Sequence[Tensor]) -> Floats:
        tokens = self.tower.tokens(torch.stack(list(crops))) + self.times
        return unit(self.tower(tokens.flatten(0, 1)[None]))[0]
