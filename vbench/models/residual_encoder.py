"""The residual network that takes a frame to an eighth of its size, in RAFT and in AMT."""

from collections.abc import Callable

from torch import Tensor

from vbench.models.layers import instance_norm
from vbench.models.weights import Weights

Layer = Callable[[Tensor], Tensor]


class _Residual:
    def __init__(self, w: Weights, stride: int, batch_norm: bool) -> None:
        strides = (1, stride, 1) if "conv3.weight" in w else (stride, 1)
        self.layers = [_normed(w, f"conv{i}", f"norm{i}", step, batch_norm) for i, step in enumerate(strides, 1)]
        self.shortcut = _normed(w, "downsample.0", "downsample.1", stride, batch_norm) if stride > 1 else None

    def __call__(self, x: Tensor) -> Tensor:
        y = x
        for layer in self.layers:
            y = layer(y).relu_()
        return y.add_(self.shortcut(x) if self.shortcut else x).relu_()


def _normed(w: Weights, name: str, norm: str, stride: int, batch_norm: bool) -> Layer:
    weight, bias = w.affine(name)
    if batch_norm:
        gain, shift = w.affine(norm)
        gain /= (w[f"{norm}.running_var"] + 1e-5).sqrt()
        bias = (bias - w[f"{norm}.running_mean"]) * gain + shift
        return w.conv_of(weight * gain.view(-1, 1, 1, 1), bias, stride=stride)
    conv = w.conv_of(weight, stride=stride)  # the norm would take the bias away again
    return lambda x: instance_norm(conv(x))


class ResidualEncoder:
    def __init__(self, w: Weights, batch_norm: bool = False) -> None:
        self.stem = _normed(w, "conv1", "norm1", 2, batch_norm)
        self.blocks = [
            _Residual(w / f"layer{stage}" / index, 2 if stage > 1 and index == 0 else 1, batch_norm)
            for stage in (1, 2, 3)
            for index in (0, 1)
        ]
        self.project = w.conv("conv2")

    def __call__(self, images: Tensor) -> Tensor:
        x = self.stem(images).relu_()
        for block in self.blocks:
            x = block(x)
        return self.project(x)
