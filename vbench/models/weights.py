"""Build layers straight from a checkpoint's tensors, so that no network is ever initialised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vbench.errors import InputError
from vbench.models.checkpoints import read_tensors
from vbench.models.layers import Activation, Conv, Linear, Norm


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype = torch.float32  # of matrix products and convolutions

    def open(self, path: Path) -> "Weights":
        return Weights(read_tensors(path), path, self)


@dataclass(frozen=True)
class Weights:
    """The tensors under one prefix. `weights / "blocks.0"` goes a level down."""

    tensors: dict[str, Tensor]
    path: Path
    placement: Placement
    prefix: str = ""

    def __truediv__(self, name: str | int) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.tensors

    def __getitem__(self, name: str) -> Tensor:
        """An fp32 copy on the device, which holds nothing of the file open."""
        if name not in self:
            raise InputError(f"{self.path} lacks the tensor {self.prefix}{name}. Delete it to download it again.")
        return self.tensors[self.prefix + name].detach().to(self.placement.device, torch.float32, copy=True)

    def in_fp32(self) -> "Weights":
        return replace(self, placement=Placement(self.placement.device))

    def affine(self, names: str | Sequence[str]) -> tuple[Tensor, Tensor]:
        """A layer's weight and bias. Several layers with one input are stacked into one."""
        if isinstance(names, str):
            return self[f"{names}.weight"], self[f"{names}.bias"]
        weights, biases = zip(*map(self.affine, names), strict=True)
        return torch.cat(weights), torch.cat(biases)

    def linear(self, names: str | Sequence[str], activation: Activation = "none") -> Linear:
        return self.linear_of(*self.affine(names), activation)

    def linear_of(self, weight: Tensor, bias: Tensor | None = None, activation: Activation = "none") -> Linear:
        dtype = self.placement.dtype
        return Linear(weight.flatten(1).to(dtype), None if bias is None else bias.to(dtype), activation)

    def conv(self, names: str | Sequence[str], **geometry: Any) -> Conv:
        return self.conv_of(*self.affine(names), **geometry)

    def conv_of(self, weight: Tensor, bias: Tensor | None = None, **geometry: Any) -> Conv:
        dtype = self.placement.dtype
        return Conv(weight.to(dtype), None if bias is None else bias.to(dtype), **geometry)

    def norm(self, name: str, eps: float, groups: int = 0) -> Norm:
        return Norm(*self.affine(name), eps, groups)
