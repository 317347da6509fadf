"""All-pairs correlation between two feature maps, read in windows: the core of RAFT and of AMT."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vbench.models.layers import products, sent

LEVELS = 4

# A volume grows with the square of the area: 67 GB at 4K. Past this many entries, each look-up computes its own part.
MAX_STORED = 1 << 28
# For a few look-ups on a CPU, that is quicker as soon as the volume outgrows the cache.
_MAX_CACHED = 1 << 22
_CELLS_PER_BAND = 512


def cell_positions(features: Tensor) -> Tensor:
    """(1, 2, H, W): the x and y of every cell."""
    rows, columns = (torch.arange(length, dtype=torch.float32, device=features.device) for length in features.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))[None]


class Correlation:
    def __init__(self, source: Tensor, target: Tensor, radius: int, few_lookups: bool = False) -> None:
        self.radius = radius
        self.most_stored = _MAX_CACHED if few_lookups and source.is_cpu else MAX_STORED
        self.source = source.float().flatten(2).mT * source.shape[1] ** -0.5  # (B, cells, C)
        # Pooling the target's features is the same as pooling the volume, and far cheaper.
        pooled = [F.avg_pool2d(target.float(), 2**level) if level else target.float() for level in range(LEVELS)]
        self.targets = [level.permute(0, 2, 3, 1) for level in pooled]  # (B, H, W, C)
        self.volumes = [self._stored(level) for level in self.targets]
        steps = torch.arange(-radius, radius + 1, dtype=torch.float32, device=source.device)
        # Whole rows of (x, y) pairs, since loops two elements long do not vectorise. x is the slow index.
        self.window = torch.cartesian_prod(steps, steps).flatten() + 0.5
        self.spread = torch.eye(2, device=source.device).repeat(1, len(steps) ** 2)
        self._scales: dict[torch.Size, Tensor] = {}

    def __call__(self, positions: Tensor) -> Tensor:
        """(B, 2, H, W) places in the target give (B, levels * window, H, W)."""
        batch, _, height, width = positions.shape
        centres = positions.flatten(2).mT
        windows = []
        for level, (target, volumes) in enumerate(zip(self.targets, self.volumes, strict=True)):
            places = centres / 2**level
            if volumes is None:
                windows.append(torch.cat([*map(self._in_bands, self.source, target, places)]))
            else:
                windows.append(self._sample(volumes, places.flatten(0, 1)))
        return torch.cat(windows, dim=1).view(batch, height, width, -1).permute(0, 3, 1, 2)

    def _stored(self, target: Tensor) -> Tensor | None:
        if self.source.shape[1] * target.shape[1] * target.shape[2] > self.most_stored:
            return None
        volumes = [*map(_volume, self.source, target)]
        return torch.cat(volumes) if len(volumes) > 1 else volumes[0]

    def _in_bands(self, source: Tensor, target: Tensor, centres: Tensor) -> Tensor:
        """Neighbouring cells look at a few rows of the target, so only those rows are multiplied."""
        windows = []
        size = _CELLS_PER_BAND * (1 if source.is_cpu else 8)  # each band waits for a GPU once
        for cells, places in zip(source.split(size), centres.split(size), strict=True):
            low, high = torch.stack(places[:, 1].nan_to_num().clamp(0, len(target) - 1).aminmax()).long().tolist()
            top = max(0, low - self.radius)
            band = target[top : high + self.radius + 2]
            windows.append(self._sample(_volume(cells, band), places - sent([0, top], places.device)))
        return torch.cat(windows)

    def _sample(self, volume: Tensor, centres: Tensor) -> Tensor:
        points, size = len(self.window) // 2, volume.shape[2:]
        if size not in self._scales:
            self._scales[size] = sent([2 / size[1], 2 / size[0]] * points, centres.device)
        grid = torch.addmm(self.window, centres, self.spread).mul_(self._scales[size]).sub_(1)
        # The same places as with aligned corners, which on a GPU would go to cuDNN and its limit on the batch.
        return F.grid_sample(volume, grid.view(-1, 1, points, 2), align_corners=False).flatten(1)


def _volume(cells: Tensor, target: Tensor) -> Tensor:
    return products(cells, target.flatten(0, 1)).view(-1, 1, *target.shape[:2])
