"""ViTDet-B and its feature pyramid."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models import pixels
from vbench.models.layers import attend, join_heads
from vbench.models.transformer import Block, heads_of, timm_block
from vbench.models.weights import Weights

_WINDOW = 14
_GLOBAL_BLOCKS = (2, 5, 8, 11)


@dataclass
class _GridBlock(Block):
    """Attends within windows, or over the whole grid, with a learned term for each row and column offset."""

    row_offsets: Tensor
    column_offsets: Tensor
    padding_qkv: Tensor | None  # what a zero token projects to; None in a global block

    def mix(self, qkv: Tensor, queries: int, causal: bool) -> Tensor:
        if self.padding_qkv is None:
            return self._attend(qkv)
        batch, height, width, _ = qkv.shape
        rows, columns = -(-height // _WINDOW), -(-width // _WINDOW)
        # The padding takes part in the attention, but need not go through the projection.
        padded = self.padding_qkv.to(qkv.dtype).expand(batch, rows * _WINDOW, columns * _WINDOW, -1).clone()
        padded[:, :height, :width] = qkv
        windows = padded.view(batch, rows, _WINDOW, columns, _WINDOW, -1).transpose(2, 3).flatten(0, 2)
        mixed = self._attend(windows).view(batch, rows, columns, _WINDOW, _WINDOW, -1).transpose(2, 3)
        return mixed.reshape(batch, rows * _WINDOW, columns * _WINDOW, -1)[:, :height, :width]

    def _attend(self, qkv: Tensor) -> Tensor:
        batch, height, width, _ = qkv.shape
        query, key, value = heads_of(qkv.flatten(1, 2))
        grid = query.float().unflatten(2, (height, width))
        by_row = torch.einsum("bnhwc,hkc->bnhwk", grid, _relative(self.row_offsets, height)).contiguous()
        by_column = torch.einsum("bnhwc,wkc->bnhwk", grid, _relative(self.column_offsets, width)).contiguous()
        mixed = []
        # A head at a time, because the bias is as large as the attention matrix.
        for head in (slice(index, index + 1) for index in range(query.shape[1])):
            bias = (by_row[:, head, ..., None] + by_column[:, head, ..., None, :]).view(batch, 1, height * width, -1)
            mixed.append(attend(query[:, head], key[:, head], value[:, head], bias))
        return join_heads(torch.cat(mixed, dim=1)).view(batch, height, width, -1)


def _relative(table: Tensor, length: int) -> Tensor:
    """(query, key, width): the table's entry for each offset along one axis."""
    stretched = F.interpolate(table.T[None], 2 * length - 1, mode="linear")[0].T
    places = torch.arange(length, device=table.device)
    return stretched[places[:, None] - places + length - 1]


def _block(w: Weights, windowed: bool) -> _GridBlock:
    return _GridBlock(
        **vars(timm_block(w)),
        row_offsets=w["attn.rel_pos_h"],
        column_offsets=w["attn.rel_pos_w"],
        padding_qkv=w["attn.qkv.bias"] if windowed else None,
    )


class _Neck:
    def __init__(self, w: Weights, name: str) -> None:
        self.stages = [(w.conv_of(w[f"{name}_conv{i}.weight"]), w.norm(f"{name}_norm{i}", 1e-5)) for i in (1, 2)]

    def __call__(self, x: Tensor) -> Tensor:
        for conv, norm in self.stages:
            x = norm(conv(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return x


class Backbone:
    def __init__(self, w: Weights) -> None:
        vit = w / "bottom_up"
        self.embed = vit.linear("patch_embed.proj")
        self.positions = vit["pos_embed"][0, 1:].T.reshape(1, -1, 14, 14)
        self.blocks = [_block(vit / "blocks" / index, index not in _GLOBAL_BLOCKS) for index in range(12)]
        self.enlarge = w.conv_of(w["fpn_stride_16_8.weight"], stride=2, padding=0, transposed=True)
        self.necks = [_Neck(w, f"fpn_stride{stride}") for stride in (8, 16, 32)]
        self.to_p6, self.to_p7 = w.conv("top_block.p6", stride=2), w.conv("top_block.p7", stride=2)

    def __call__(self, images: Tensor) -> list[Tensor]:
        """Five levels of 256 channels, at strides 8 to 128."""
        x = self.embed(pixels.patches(images, 16))
        x = x + F.interpolate(self.positions, x.shape[1:3], mode="bicubic").permute(0, 2, 3, 1)
        for block in self.blocks:
            x = block(x)
        x = x.permute(0, 3, 1, 2)
        p3, p4, p5 = (neck(y) for neck, y in zip(self.necks, (self.enlarge(x), x, F.max_pool2d(x, 2)), strict=True))
        p6 = self.to_p6(p5)
        return [p3, p4, p5, p6, self.to_p7(p6.relu())]
