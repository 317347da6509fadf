"""AMT-S frame interpolation: the frame half-way between two others.

Flows are kept as (B, 4, H, W): towards the earlier frame, then towards the later one.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models import pixels
from vbench.models.correlation import Correlation, cell_positions
from vbench.models.layers import as_rows, checked, from_rows
from vbench.models.residual_encoder import Layer, ResidualEncoder
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels

_CANDIDATES = 3
_SIDE_CHANNELS = 20


def _prelu(w: Weights, name: str) -> Layer:
    slopes = w[f"{name}.weight"].to(w.placement.dtype)

    def activate(x: Tensor) -> Tensor:
        rows = as_rows(x)
        return from_rows(F.prelu(rows.flatten(0, 1), slopes.repeat(x.shape[3])).view(rows.shape), x.shape[1])

    return activate


def _conv_prelu(w: Weights, stride: int = 1) -> Layer:
    conv, activate = w.conv("0", stride=stride), _prelu(w, "1")
    return lambda x: activate(conv(x))


def _leaky(x: Tensor) -> Tensor:
    return F.leaky_relu_(x, 0.1)


def _joined(parts: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    return torch.cat([part.to(dtype).contiguous(memory_format=torch.channels_last) for part in parts], dim=1)


def _rescaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else F.interpolate(x, scale_factor=factor, mode="bilinear")


def _rescaled_flow(flow: Tensor, factor: float) -> Tensor:
    return factor * _rescaled(flow, factor)


def _warped(both: Tensor, flows: Sequence[Tensor]) -> Tensor:
    """The earlier frames and then the later ones, read along each flow: (2 B, C, flows, H, W).

    It is one call because the CPU kernel runs in parallel only over the batch.
    """
    steps = torch.stack([torch.cat(flow.chunk(2, dim=1)) for flow in flows], dim=2).contiguous()
    places = steps.add_(cell_positions(both)[:, :, None])
    for axis, length in enumerate((both.shape[3], both.shape[2])):
        places[:, axis].mul_(2 / (length - 1)).sub_(1)
    grid = places.flatten(2, 3).permute(0, 2, 3, 1)
    return F.grid_sample(both.float(), grid, padding_mode="border", align_corners=True).unflatten(2, (len(flows), -1))


class _Decoder:
    """A residual block that works twice more on its last 20 channels, then a doubling of the size."""

    def __init__(self, w: Weights) -> None:
        self.dtype = w.placement.dtype
        self.enter, self.enlarge = _conv_prelu(w / 0), w.conv("2", stride=2, padding=1, transposed=True)
        w /= 1
        self.rounds = [(_conv_prelu(w / f"conv{index}"), _conv_prelu(w / f"conv{index + 1}")) for index in (1, 3)]
        self.close, self.activate = w.conv("conv5"), _prelu(w, "prelu")

    def __call__(self, *inputs: Tensor) -> Tensor:
        y = x = self.enter(_joined(inputs, self.dtype))
        for whole, side in self.rounds:
            y = whole(y)
            y[:, -_SIDE_CHANNELS:] = side(y[:, -_SIDE_CHANNELS:])
        return self.enlarge(self.activate(self.close(y).add_(x)))


class _Correction:
    """Adjusts a level's flows and features by how well the two frames match along the flows. It works at 1/8."""

    def __init__(self, w: Weights, zoom: int) -> None:
        def pair(first: str, second: str) -> Layer:
            inner, outer = w.conv(first), w.conv(second)
            return lambda x: outer(_leaky(inner(x)))

        self.zoom, self.dtype = zoom, w.placement.dtype
        self.read_matches, self.read_flow, self.merge = w.conv("convc1"), pair("convf1", "convf2"), w.conv("conv")
        self.trunk, self.for_features, self.for_flow = (
            pair(f"{n}.0", f"{n}.2") for n in ("gru", "feat_head", "flow_head")
        )

    def __call__(
        self, flow: Tensor, features: Tensor, matches_along: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        coarse = _rescaled_flow(flow, 1 / self.zoom)
        evidence = _leaky(torch.cat([self.read_matches(matches_along(coarse)), self.read_flow(coarse)], dim=1))
        state = self.trunk(
            _joined([_leaky(self.merge(evidence)), coarse, _rescaled(features, 1 / self.zoom)], self.dtype)
        )
        return (
            flow + _rescaled_flow(self.for_flow(state).float(), self.zoom),
            features + _rescaled(self.for_features(state), self.zoom),
        )


class Amt:
    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.encode = ResidualEncoder(w / "feat_encoder")
        levels = [w / f"encoder.pyramid{level}" for level in (1, 2, 3, 4)]
        self.pyramid = [(_conv_prelu(level / 0, stride=2), _conv_prelu(level / 1)) for level in levels]
        self.decoders = [_Decoder(w / f"decoder{level}.convblock") for level in (4, 3, 2, 1)]
        self.corrections = [_Correction(w / f"update{level}", zoom) for level, zoom in ((4, 1), (3, 2), (2, 4))]
        self.polish = _conv_prelu(w / "comb_block"), w.conv("comb_block.2")

    def between(self, frames: Sequence[Pixels]) -> list[Pixels]:
        """The frame between each frame and the next."""
        height, width = pixels.size_of(frames[0])
        left, _, top, _ = pixels.centred_padding((height, width), 16)
        levels = (self.predict(frames)[:, :, top : top + height, left : left + width] * 255).to(torch.uint8)
        return list(levels.permute(0, 2, 3, 1).contiguous().cpu().numpy())

    def predict(self, frames: Sequence[Pixels]) -> Tensor:
        """(pairs, 3, H, W) from 0 to 1, on the padded frames."""
        images = pixels.upload(frames, self.device) / 255
        images = F.pad(images, pixels.centred_padding(images.shape[2:], 16), mode="replicate")
        means = images.mean(dim=(1, 2, 3), keepdim=True)
        brightness = (means[:-1] + means[1:]) / 2
        both = torch.cat([images[:-1] - brightness, images[1:] - brightness])
        flow, last = self._decode(both)
        return checked(self._blend(both, flow, last, brightness)).clamp_(0, 1)

    def _decode(self, both: Tensor) -> tuple[Tensor, Tensor]:
        """The flows at half size, and the last decoder's output at full size."""
        earlier, later = self.encode(both).chunk(2)
        forwards, backwards = (Correlation(*pair, 3, few_lookups=True) for pair in ((earlier, later), (later, earlier)))
        cells = cell_positions(earlier)

        def matches_along(flow: Tensor) -> Tensor:
            return torch.cat([forwards(cells + 2 * flow[:, 2:]), backwards(cells + 2 * flow[:, :2])], dim=1)

        levels, x = [], both
        for shrink, refine in self.pyramid:
            x = refine(shrink(x))
            levels.append(x)
        earlier, later = levels.pop().chunk(2)
        output = self.decoders[0](earlier, later, torch.full_like(earlier[:, :1], 0.5))
        flow = None
        for correct, decode in zip(self.corrections, self.decoders[1:], strict=True):
            flow = output[:, :4].float() if flow is None else output[:, :4] + _rescaled_flow(flow, 2)
            flow, features = correct(flow, output[:, 4:], matches_along)
            output = decode(features, *_warped(levels.pop(), [flow])[:, :, 0].chunk(2), flow)
        assert flow is not None
        return flow, output

    def _blend(self, both: Tensor, flow: Tensor, last: Tensor, brightness: Tensor) -> Tensor:
        """Three candidates, each from its own flows, mask and residual; their mean, polished."""
        last = last.to(torch.float32, memory_format=torch.contiguous_format)
        fields = last.split([_CANDIDATES * width for width in (2, 2, 1, 3)], dim=1)
        back, ahead, masks, residuals = (field.unflatten(1, (_CANDIDATES, -1)) for field in fields)
        flows = torch.cat([back, ahead], dim=2).add_(_rescaled_flow(flow.contiguous(), 2)[:, None])
        earlier, later = _warped(both, flows.unbind(1)).transpose(1, 2).chunk(2)
        candidates = residuals.add_(brightness[:, None]).add_(torch.lerp(later, earlier, masks.sigmoid_()))
        return candidates.mean(dim=1).add_(self.polish[1](self.polish[0](candidates.flatten(1, 2))))
