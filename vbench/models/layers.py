"""The few operations that take nearly all the time, each on its fastest kernel.

Matrix products and convolutions run in their weights' type, which may be a half type. Norms and
residual sums stay in fp32.
"""

import math
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from vbench.errors import VideoError

Activation = Literal["none", "relu", "gelu", "swish"]
Floats = NDArray[np.float32]

# torch sends fp32 products to MKL, which on AMD processors reaches under half of oneDNN's rate.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "gelu": F.gelu, "swish": F.silu}
_LONG_SEQUENCE = 1000
_QUERIES_PER_BLOCK = 1024


class Linear(torch.nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, activation: Activation = "none") -> None:
        super().__init__()
        self.packed = _HAS_ONEDNN and weight.is_cpu
        self.dtype, self.activation = weight.dtype, activation
        self.matrix = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), None) if self.packed else weight
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self.packed:
            return _onednn_linear(x, self.matrix, self.bias, self.activation)
        x = F.linear(x, self.matrix, self.bias)
        return x if self.activation == "none" else _ACTIVATIONS[self.activation](x)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], "none" if activation == "gelu" else "")


def products(rows: Tensor, columns: Tensor) -> Tensor:
    """`rows @ columns.T`, for two large matrices."""
    return _onednn_linear(rows, columns.contiguous()) if _HAS_ONEDNN and rows.is_cpu else rows @ columns.T


def speed_up_linears(module: torch.nn.Module, dtype: torch.dtype) -> None:
    """Give a library's network our `Linear`."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                bias = None if child.bias is None else child.bias.detach().to(dtype)
                layer = Linear(child.weight.detach().to(dtype), bias)
                layer.register_forward_hook(lambda _, __, output: output.float())
                setattr(parent, name, layer)


@dataclass
class Conv:
    weight: Tensor
    bias: Tensor | None
    stride: int = 1
    padding: int | tuple[int, int] | None = None  # None keeps the size
    transposed: bool = False

    def __post_init__(self) -> None:
        self.weight = self.weight.contiguous(memory_format=torch.channels_last)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        padding = (self.weight.shape[2] // 2, self.weight.shape[3] // 2) if self.padding is None else self.padding
        return (F.conv_transpose2d if self.transposed else F.conv2d)(x, self.weight, self.bias, self.stride, padding)


@dataclass
class Norm:
    """A layer norm over the last axis or, with `groups`, a group norm over (B, C, H, W)."""

    weight: Tensor
    bias: Tensor
    eps: float
    groups: int = 0

    def __call__(self, x: Tensor) -> Tensor:
        if self.groups:
            return F.group_norm(x if x.is_cpu else x.float(), self.groups, self.weight, self.bias, self.eps)
        return F.layer_norm(x.float(), self.weight.shape, self.weight, self.bias, self.eps)


def as_rows(x: Tensor) -> Tensor:
    """(B, C, H, W) as (B, H, W * C). On the CPU, work on whole rows vectorises; work on a few channels does not."""
    return x.permute(0, 2, 3, 1).flatten(2)


def from_rows(rows: Tensor, channels: int) -> Tensor:
    return rows.unflatten(2, (-1, channels)).permute(0, 3, 1, 2)


def instance_norm(x: Tensor) -> Tensor:
    # A group norm keeps the channels-last layout, which F.instance_norm would undo.
    # On the CPU, its half kernel vectorises only from 16 channels.
    return F.group_norm(x.float() if x.is_cpu and x.shape[1] < 16 else x, x.shape[1])


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None, causal: bool = False) -> Tensor:
    """Scaled dot-product attention on (B, heads, tokens, width)."""
    # torch's fused CPU kernel is built on MKL too. The scores stay in fp32: in bf16 they double the drift.
    if _HAS_ONEDNN and query.is_cpu and not causal and min(query.shape[2], key.shape[2]) >= _LONG_SEQUENCE:
        return _attend_in_blocks(query, key, value, bias)
    mask = None if bias is None else bias.to(query.dtype)
    return F.scaled_dot_product_attention(query, key, value, mask, is_causal=causal)


def _attend_in_blocks(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    mixed, length = torch.empty_like(query, dtype=torch.float32), query.shape[2]
    size = math.ceil(length / math.ceil(length / _QUERIES_PER_BLOCK))
    for head in np.ndindex(query.shape[:2]):
        queries, keys, values = (x[head].contiguous().float() for x in (query, key, value))
        queries = queries * query.shape[3] ** -0.5
        for start in range(0, length, size):
            rows = slice(start, start + size)
            scores = _onednn_linear(queries[rows], keys)
            weights = (scores if bias is None else scores.add_(bias[head][rows])).softmax(-1)
            mixed[head][rows] = _onednn_linear(weights, values.T)
    return mixed


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def sent(values: Tensor | Sequence[Any], device: torch.device) -> Tensor:
    """Values from the host. From pinned memory, the copy joins a GPU's queue instead of waiting for it to empty."""
    tensor = torch.as_tensor(values, device="cpu")
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def checked(output: Tensor) -> Tensor:
    """Broken weights and overflow give NaN or zeros, which would pass for a score."""
    if output.numel() and not 0 < output.abs().max().item() < float("inf"):
        raise VideoError("the model's output is all zero or not finite")
    return output


def to_array(output: Tensor) -> Floats:
    return checked(output.float().cpu()).numpy()


def unit(features: Tensor) -> Floats:
    return to_array(F.normalize(features.float(), dim=-1))
