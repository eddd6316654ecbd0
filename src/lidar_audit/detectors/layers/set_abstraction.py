"""PointNet++'s step from many points to a few centres with richer features."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from lidar_audit.detectors.layers.rows import perceptron
from lidar_audit.geometry.sampling import neighbours
from lidar_audit.records.arrays import Ints
from lidar_audit.support.settings import Settings


class Scale(Settings):
    radius: float = Field(gt=0)  # metres
    neighbours: int = Field(ge=1)
    channels: tuple[PositiveInt, ...] = Field(min_length=1)


class Cloud(NamedTuple):
    xyz: Tensor  # (B, N, 3)
    features: Tensor  # (B, N, C)


def take(values: Tensor, index: Tensor) -> Tensor:
    """`(B, ..., C)`: the rows of `(B, N, C)` values that a `(B, ...)` index names in each scan."""
    scans, count, channels = values.shape
    flat = index.flatten(1) + torch.arange(scans, device=index.device)[:, None] * count
    return values.reshape(-1, channels).index_select(0, flat.flatten()).view(*index.shape, channels)


def for_each_scan(search: Callable[..., Ints], *batches: Tensor) -> Tensor:
    """Run a search, which has no gradient, on each scan of a batch, and stack its indices."""
    arrays = [np.ascontiguousarray(batch.detach().cpu(), np.float32) for batch in batches]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        found = np.stack(list(pool.map(search, *arrays)))
    return torch.from_numpy(found).to(batches[0].device)


class Grouping(nn.Module):
    """At each radius, a perceptron over a centre's neighbours and a maximum over them."""

    def __init__(
        self, channels: int, scales: Sequence[Scale], shells: bool, momentum: float
    ) -> None:
        """With `shells`, each radius leaves out what the one before it covers."""
        super().__init__()
        self.counts = np.array([scale.neighbours for scale in scales])
        self.outer = np.array([scale.radius for scale in scales], np.float32)
        self.inner = np.pad(self.outer[:-1], (1, 0)) * np.float32(shells)
        self.scales = nn.ModuleList(
            perceptron(3 + channels, *scale.channels, momentum=momentum, bias=True)
            for scale in scales
        )
        self.out_channels = sum(scale.channels[-1] for scale in scales)

    def forward(self, cloud: Cloud, centres: Tensor) -> Tensor:
        """`(B * M, out_channels)` for `(B, M, 3)` centres."""
        shells = self.inner, self.outer, self.counts
        index = for_each_scan(lambda xyz, at: neighbours(xyz, at, *shells), cloud.xyz, centres)
        pooled = []
        for layers, near in zip(self.scales, index.split(self.counts.tolist(), 2), strict=True):
            offsets = take(cloud.xyz, near) - centres[:, :, None]
            rows = torch.cat([offsets, take(cloud.features, near)], dim=3).flatten(0, 2)
            for layer in list(layers.children())[:-1]:
                rows = layer(rows)
            # The last ReLU keeps the order of its inputs, so it can wait until after the maximum.
            pooled.append(_maximum(rows, near.shape[2]).relu())
        return torch.cat(pooled, dim=1)


def _maximum(rows: Tensor, group: int) -> Tensor:
    """Over each run of `group` rows. As pooling, it is several times quicker than `max`."""
    maps = rows.view(1, -1, group, rows.shape[1]).permute(0, 3, 1, 2)
    return nn.functional.max_pool2d(maps, (1, group)).permute(0, 2, 3, 1).flatten(0, 2)
