"""Tiled data parallelism: a group's ranks denoise overlapping tiles of the latent, and blend them. It approximates."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from itertools import product
from typing import Any

import torch
from torch import Tensor

from vbench.errors import InputError
from vbench.generation.settings import Tiling
from vbench.group import Group

Tile = tuple[slice, ...]  # of the token grid, in time, height and width


def spans(size: int, count: int, overlap: int) -> list[slice]:
    length, longer = divmod(size + overlap * (count - 1), count)
    if count > 1 and length <= overlap:
        raise InputError(f"{count} tiles with an overlap of {overlap} do not fit {size} tokens. Lower --tile_overlap.")
    starts = [index * (length - overlap) + min(index, longer) for index in range(count)]
    return [slice(start, start + length + (index < longer)) for index, start in enumerate(starts)]


def ramps(size: int, count: int, overlap: int) -> list[tuple[slice, Tensor]]:
    """Each span with its weights, which fall off towards a neighbour and add up to 1 everywhere."""
    pieces, total = [], torch.zeros(size)
    for span in spans(size, count, overlap):
        rising = (torch.arange(1, span.stop - span.start + 1) / (overlap + 1)).clamp(max=1)
        flat = torch.ones_like(rising)
        pieces.append((span, (rising if span.start else flat) * (rising.flip(0) if span.stop < size else flat)))
        total[span] += pieces[-1][1]
    return [(span, weights / total[span]) for span, weights in pieces]


class Tiled:
    """Takes the place of a transformer's `forward`, so that the pipeline still sees its config and methods."""

    def __init__(self, transformer: Any, tiling: Tiling, group: Group, step: Callable[[], int]) -> None:
        self.transformer, self.plain = transformer, transformer.forward
        self.tiling, self.group, self.step = tiling, group, step

    def __call__(self, hidden_states: Tensor, **kwargs: Any) -> Any:
        if self.step() < self.tiling.start_step:
            return self.plain(hidden_states, **kwargs)
        layout = (_Volume if hidden_states.ndim == 5 else _Sequence)(self.transformer, hidden_states, kwargs)
        axes = [
            ramps(size, count, self.tiling.overlap) for size, count in zip(layout.grid, self.tiling.counts, strict=True)
        ]
        positions = None if self.tiling.local_positions else layout.positions()
        blended = layout.blank()  # in float64, so that the sum is the same however the tiles fall to the ranks
        for pieces in list(product(*axes))[self.group.rank :: self.group.size]:
            tile, weights = zip(*pieces, strict=True)
            prediction = self._predict(layout, tile, positions, kwargs)
            layout.add(blended, tile, prediction.float(), torch.einsum("t,h,w->thw", *weights).to(blended.device))
        return (self.group.add_up(blended).to(hidden_states.dtype),)

    def _predict(self, layout: "_Sequence", tile: Tile, positions: Any, kwargs: dict[str, Any]) -> Tensor:
        timestep = kwargs["timestep"]
        if timestep.ndim == 2 and timestep.shape[1] > 1:
            timestep = layout.tokens_in(tile, timestep)

        def global_positions(*_: Any) -> tuple[Tensor, ...]:
            return tuple(layout.tokens_in(tile, table) for table in positions)

        with self.transformer.rope.register_forward_hook(global_positions) if positions else nullcontext():
            return self.plain(**kwargs | layout.inputs(tile) | {"timestep": timestep, "return_dict": False})[0]


class _Sequence:
    """LTX's latent: (B, tokens, channels), with the grid in the arguments."""

    def __init__(self, transformer: Any, latent: Tensor, kwargs: dict[str, Any]) -> None:
        if kwargs.get("video_coords") is not None:
            raise InputError("--tiles does not work on a pipeline that places its own tokens.")
        self.transformer, self.latent, self.kwargs = transformer, latent, kwargs
        self.channels = transformer.proj_out.out_features

    @property
    def grid(self) -> list[int]:
        return [self.kwargs[name] for name in ("num_frames", "height", "width")]

    def tokens_in(self, tile: Tile, x: Tensor) -> Tensor:
        return x.unflatten(1, self.grid)[:, *tile].flatten(1, 3)

    def positions(self) -> Any:
        return self.transformer.rope(self.latent, *self.grid, self.kwargs.get("rope_interpolation_scale"))

    def inputs(self, tile: Tile) -> dict[str, Any]:
        frames, height, width = (span.stop - span.start for span in tile)
        return {
            "hidden_states": self.tokens_in(tile, self.latent),
            "num_frames": frames,
            "height": height,
            "width": width,
        }

    def blank(self) -> Tensor:
        return self.latent.new_zeros(*self.latent.shape[:2], self.channels, dtype=torch.float64)

    def add(self, blended: Tensor, tile: Tile, prediction: Tensor, weights: Tensor) -> None:
        blended.unflatten(1, self.grid)[:, *tile] += prediction.unflatten(1, weights.shape) * weights[..., None]


class _Volume(_Sequence):
    """Wan's latent: (B, channels, T, H, W), where a token is a patch of several cells."""

    @property
    def patch(self) -> list[int]:
        return self.transformer.config.patch_size

    @property
    def grid(self) -> list[int]:
        return [size // side for size, side in zip(self.latent.shape[2:], self.patch, strict=True)]

    def cells(self, tile: Tile) -> Tile:
        return tuple(slice(span.start * side, span.stop * side) for span, side in zip(tile, self.patch, strict=True))

    def positions(self) -> Any:
        return self.transformer.rope(self.latent)

    def inputs(self, tile: Tile) -> dict[str, Any]:
        return {"hidden_states": self.latent[:, :, *self.cells(tile)]}

    def blank(self) -> Tensor:
        channels = self.channels // math.prod(self.patch)
        return self.latent.new_zeros(len(self.latent), channels, *self.latent.shape[2:], dtype=torch.float64)

    def add(self, blended: Tensor, tile: Tile, prediction: Tensor, weights: Tensor) -> None:
        blended[:, :, *self.cells(tile)] += prediction * torch.kron(weights, weights.new_ones(tuple(self.patch)))
