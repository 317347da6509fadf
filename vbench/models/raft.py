"""RAFT optical flow, reduced to what the dimensions ask of it: how far the fastest pixels move."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models import pixels
from vbench.models.correlation import Correlation, cell_positions
from vbench.models.layers import Conv, to_array
from vbench.models.residual_encoder import ResidualEncoder
from vbench.models.weights import Placement, Weights
from vbench.video.source import Pixels

_ITERATIONS = 20
_HIDDEN = 128


class _Gru:
    """One direction of the separable GRU. A third of its input is the context, whose share is computed once."""

    def __init__(self, w: Weights, direction: int) -> None:
        weight, bias = w.affine([f"conv{gate}{direction}" for gate in "zrq"])
        hidden, context, motion = weight.split(_HIDDEN, dim=1)
        gates, candidate = torch.cat([hidden, motion], dim=1).split(2 * _HIDDEN)
        self.gates, self.candidate = w.conv_of(gates), w.conv_of(candidate)
        self.from_context = w.conv_of(context, bias)

    def __call__(self, hidden: Tensor, motion: Tensor, context_share: Tensor) -> Tensor:
        for_gates, for_candidate = context_share.split(2 * _HIDDEN, dim=1)
        update, reset = self.gates(torch.cat([hidden, motion], dim=1)).add_(for_gates).sigmoid_().chunk(2, dim=1)
        candidate = self.candidate(torch.cat([reset * hidden, motion], dim=1)).add_(for_candidate)
        # tanh by way of the sigmoid, whose CPU kernel is several times faster.
        return torch.lerp(hidden, candidate.float().mul_(2).sigmoid_().mul_(2).sub_(1).to(hidden.dtype), update)


class Raft:
    def __init__(self, placement: Placement, checkpoint: Path) -> None:
        w = placement.open(checkpoint)
        self.device = placement.device
        self.encode, self.encode_context = ResidualEncoder(w / "fnet"), ResidualEncoder(w / "cnet", batch_norm=True)
        w /= "update_block"
        self.match_layers = w.conv("encoder.convc1"), w.conv("encoder.convc2")
        self.flow_layers = w.conv("encoder.convf1"), w.conv("encoder.convf2")
        self.to_motion = w.conv("encoder.conv")
        self.grus = _Gru(w / "gru", 1), _Gru(w / "gru", 2)
        self.step_layers = w.conv("flow_head.conv1"), w.conv("flow_head.conv2")
        self.mask_layers = w.conv("mask.0"), w.conv("mask.2")
        self._latest: tuple[Pixels, Tensor] | None = None

    def motion(self, frames: Sequence[Pixels], share: float) -> list[float]:
        """For each frame and the next, the mean of the longest `share` of the flow's vectors, in pixels."""
        lengths = torch.hypot(*self.flow(frames).flatten(2).unbind(1))
        return to_array(lengths.topk(int(lengths.shape[1] * share), sorted=False).values.mean(dim=1)).tolist()

    def flow(self, frames: Sequence[Pixels]) -> Tensor:
        """(pairs, 2, H, W) on the padded frames."""
        images = 2 * (pixels.upload(frames, self.device) / 255) - 1
        images = F.pad(images, pixels.centred_padding(images.shape[2:], 8), mode="replicate")
        features = self._features(frames, images)
        correlation = Correlation(features[:-1], features[1:], radius=4)
        hidden, context = self.encode_context(images[:-1]).chunk(2, dim=1)
        hidden, shares = hidden.tanh(), [gru.from_context(context.relu()) for gru in self.grus]
        cells = cell_positions(features)
        flow = cells.new_zeros(len(hidden), *cells.shape[1:]).contiguous(memory_format=torch.channels_last)
        for _ in range(_ITERATIONS):
            matches = _two(self.match_layers, correlation(cells + flow)).relu_()
            motion = self.to_motion(torch.cat([matches, _two(self.flow_layers, flow).relu_()], dim=1)).relu_()
            motion = torch.cat([motion, flow.to(motion.dtype)], dim=1)
            for gru, context_share in zip(self.grus, shares, strict=True):
                hidden = gru(hidden, motion, context_share)
            flow += _two(self.step_layers, hidden)
        return _upsampled(flow, _two(self.mask_layers, hidden).float() / 4)

    def _features(self, frames: Sequence[Pixels], images: Tensor) -> Tensor:
        """A call usually begins with the frame that the last one ended on."""
        known = [self._latest[1]] if self._latest and self._latest[0] is frames[0] else []
        features = torch.cat([*known, self.encode(images[len(known) :])])
        self._latest = frames[-1], features[-1:]
        return features


def _two(layers: tuple[Conv, Conv], x: Tensor) -> Tensor:
    return layers[1](layers[0](x).relu_())


def _upsampled(flow: Tensor, mask: Tensor) -> Tensor:
    """Each pixel is a learned mix of the nine coarse cells around it."""
    batch, _, height, width = flow.shape
    mix = mask.permute(0, 2, 3, 1).reshape(-1, 9, 64).softmax(dim=1)
    neighbours = F.unfold(8 * flow, 3, padding=1).mT.reshape(-1, 2, 9)
    return F.pixel_shuffle((neighbours @ mix).view(batch, height, width, -1).permute(0, 3, 1, 2), 8)
