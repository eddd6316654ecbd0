"""PointNet++'s step from many points to a few centres with richer features."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from lidar_audit.detectors.layers.rows import folded, group_max, perceptron
from lidar_audit.detectors.layers.searches import neighbours
from lidar_audit.support.settings import Settings


class Scale(Settings):
    radius: float = Field(gt=0)  # metres
    neighbours: int = Field(ge=1)
    channels: tuple[PositiveInt, ...] = Field(min_length=1)


class Cloud(NamedTuple):
    xyz: Tensor  # (B, N, 3)
    features: Tensor  # (B, N, C)


class Focus(NamedTuple):
    """The part of one scan that matters, as distances from above. For eval mode on a CPU."""

    place: Tensor  # (2,)
    moving: float  # the gradients of inputs beyond this are not wanted
    wanted: float = math.inf  # nor are outputs beyond this

    def distances(self, xyz: Tensor) -> Tensor:
        return torch.linalg.vector_norm(xyz.detach()[0, :, :2] - self.place, dim=1)


def take(values: Tensor, index: Tensor) -> Tensor:
    """`(B, ..., C)`: the rows of `(B, N, C)` values that a `(B, ...)` index names in each scan."""
    scans, count, channels = values.shape
    flat = index.flatten(1) + torch.arange(scans, device=index.device)[:, None] * count
    return values.reshape(-1, channels).index_select(0, flat.flatten()).view(*index.shape, channels)


class Grouping(nn.Module):
    """At each radius, a perceptron over a centre's neighbours and a maximum over them."""

    def __init__(
        self, channels: int, scales: Sequence[Scale], shells: bool, momentum: float
    ) -> None:
        """With `shells`, each radius leaves out what the one before it covers."""
        super().__init__()
        self.counts = np.array([scale.neighbours for scale in scales])
        self.outer = np.array([scale.radius for scale in scales], np.float32)
        self.radius = float(self.outer.max())
        self.inner = np.pad(self.outer[:-1], (1, 0)) * np.float32(shells)
        self.scales = nn.ModuleList(
            perceptron(3 + channels, *scale.channels, momentum=momentum, bias=True)
            for scale in scales
        )
        self.out_channels = sum(scale.channels[-1] for scale in scales)

    def forward(self, cloud: Cloud, centres: Tensor, focus: Focus | None = None) -> Tensor:
        """`(B * M, out_channels)` for `(B, M, 3)` centres."""
        index = neighbours(cloud.xyz, centres, self.inner, self.outer, self.counts)
        if centres.is_cpu and len(centres) == 1 and not self.training:
            return self._unpadded(cloud, centres, index, focus)
        pooled = []
        for layers, near in zip(self.scales, index, strict=True):
            offsets = take(cloud.xyz, near) - centres[:, :, None]
            rows = torch.cat([offsets, take(cloud.features, near)], dim=3).flatten(0, 2)
            for layer in list(layers.children())[:-1]:
                rows = layer(rows)
            # The last ReLU keeps the order of its inputs, so it can wait until after the maximum.
            pooled.append(_maximum(rows, near.shape[2]).relu())
        return torch.cat(pooled, dim=1)

    def _unpadded(
        self, cloud: Cloud, centres: Tensor, index: list[Tensor], focus: Focus | None
    ) -> Tensor:
        def pooled(chosen: Tensor | slice) -> Tensor:
            near = [each[0, chosen] for each in index]
            return _pooled(self.scales, near, cloud.xyz[0], cloud.features[0], centres[0, chosen])

        if focus is None:
            return pooled(slice(None))
        distances = focus.distances(centres)
        wanted, moving = distances <= focus.wanted, distances <= focus.moving + self.radius
        wanted[:1] = True  # A later centre with no neighbour reads the first.
        rows = centres.new_zeros(len(wanted), self.out_channels)
        with torch.no_grad():
            rows[wanted & ~moving] = pooled(wanted & ~moving)
        rows[wanted & moving] = pooled(wanted & moving)
        return rows


def _pooled(
    scales: nn.ModuleList, index: list[Tensor], xyz: Tensor, features: Tensor, centres: Tensor
) -> Tensor:
    """Spare slots repeat the first neighbour and cannot change a maximum, so they are skipped."""
    pooled = []
    for layers, near in zip(scales, index, strict=True):
        real = near != near[:, :1]
        real[:, 0] = True
        owners, points = real.nonzero()[:, 0], near[real]
        offsets = xyz.index_select(0, points) - centres.index_select(0, owners)
        (weight, bias), *later = folded(layers)
        # A point's features add the same to each of its centres.
        rows = nn.functional.linear(features, weight[:, 3:], bias).index_select(0, points)
        rows.addmm_(offsets, weight[:, :3].T)
        for weight, bias in later:
            rows = nn.functional.linear(rows.relu_(), weight, bias)
        pooled.append(group_max(rows, owners, len(centres)))
    return torch.cat(pooled, dim=1)


def _maximum(rows: Tensor, group: int) -> Tensor:
    """Over each run of `group` rows. As pooling, it is several times quicker than `max`."""
    maps = rows.view(1, -1, group, rows.shape[1]).permute(0, 3, 1, 2)
    return nn.functional.max_pool2d(maps, (1, group)).permute(0, 2, 3, 1).flatten(0, 2)
