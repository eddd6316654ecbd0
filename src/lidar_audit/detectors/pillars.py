"""PointPillars' encoder: points to one feature vector per occupied column of the grid."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from lidar_audit.geometry.voxels import Grid, voxelise
from lidar_audit.records.arrays import Floats, Ints, Mask

PointFeatures = Literal["legacy", "scaled"]
_FEATURES = 10
_TYPICAL_RANGE = 30.0  # metres


class Pillars(NamedTuple):
    """The pillars of a batch of scans."""

    features: Floats  # (K, 10): one row for each kept point
    of_point: Ints  # (K,)
    counts: Ints  # (P,)
    cells: Ints  # (P,): flat index into (scan, y, x)
    kept: list[Mask]  # per scan, (N,)


def make_pillars(
    scans: Sequence[Floats],
    grids: Sequence[Grid],
    max_points: int,
    max_pillars: int,
    kind: PointFeatures,
) -> Pillars:
    """Group each `(N, 4)` scan on its own grid. The grids share one shape.

    A point's features are its position, reflectance, offset from the pillar's mean and offset
    from the pillar's centre. `legacy` repeats the last in place of the position, as
    MMDetection3D's checkpoints expect. `scaled` brings all to a like size, which trains faster.
    """
    parts, masks, pillar_count = [], [], 0
    for index, (points, grid) in enumerate(zip(scans, grids, strict=True)):
        voxels = voxelise(points, grid, max_points, max_pillars)
        kept = voxels.of_point >= 0
        of_point = voxels.of_point[kept]
        cell = np.array(grid.cell, np.float32)
        centres = voxels.cells.astype(np.float32) * cell + (cell / 2 + grid.origin).astype("f4")
        features = _point_features(points.compress(kept, axis=0), of_point, voxels.counts, centres)
        width, height, _ = grid.shape
        cells = (index * height + voxels.cells[:, 1]) * width + voxels.cells[:, 0]
        parts.append((features, of_point + pillar_count, voxels.counts, cells))
        masks.append(kept)
        pillar_count += len(cells)
    features, of_point, counts, cells = map(np.concatenate, zip(*parts, strict=True))
    if kind == "legacy":
        features[:, :3] = features[:, 7:]
    else:
        offset = [grids[0].cell[0] / 2, grids[0].cell[1] / 2, 0.5]
        features /= np.array([_TYPICAL_RANGE, _TYPICAL_RANGE, 1, 0.5, *offset, *offset], np.float32)
    return Pillars(features, of_point, counts, cells, masks)


@njit(cache=True)
def _point_features(points: Floats, of_point: Ints, counts: Ints, centres: Floats) -> Floats:
    sums = np.zeros((len(counts), 3))
    for i, pillar in enumerate(of_point):
        for axis in range(3):
            sums[pillar, axis] += points[i, axis]
    features = np.empty((len(points), _FEATURES), np.float32)
    for i, pillar in enumerate(of_point):
        features[i, 3] = points[i, 3]
        for axis in range(3):
            features[i, axis] = points[i, axis]
            features[i, 4 + axis] = points[i, axis] - sums[pillar, axis] / counts[pillar]
            features[i, 7 + axis] = points[i, axis] - centres[pillar, axis]
    return features


class PillarEncoder(nn.Module):
    """Linear, batch norm, ReLU and a maximum over each pillar's slots.

    The reference pads every pillar with zero rows, which count in the batch statistics and in
    the maximum. This gives the same values without making those rows.
    """

    def __init__(self, channels: int, max_points: int, momentum: float) -> None:
        super().__init__()
        self.max_points, self.momentum = max_points, momentum
        self.linear = nn.Linear(_FEATURES, channels, bias=False)
        self.norm = nn.BatchNorm1d(channels, eps=1e-3)

    def forward(self, pillars: Pillars) -> Tensor:
        """`(P, channels)`."""
        features, of_point, counts = (
            torch.from_numpy(array).to(self.linear.weight.device) for array in pillars[:3]
        )
        mean, variance = self._statistics(features, slots=len(counts) * self.max_points)
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        values = nn.functional.linear(features, self.linear.weight * scale[:, None])
        padding = torch.where(counts < self.max_points, 0.0, -torch.inf)
        peaks = padding[:, None].expand(-1, len(scale))
        peaks = peaks.scatter_reduce(0, of_point[:, None].expand_as(values), values, "amax")
        return (peaks + (self.norm.bias - mean * scale)).relu()

    def _statistics(self, features: Tensor, slots: int) -> tuple[Tensor, Tensor]:
        """The linear layer's output statistics, from the moments of its ten inputs."""
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        if not self.training or slots < 2:
            return norm.running_mean, norm.running_var
        rows, weight = features.double(), self.linear.weight.double()
        mean = weight @ rows.sum(0) / slots
        variance = ((weight @ (rows.T @ rows)) * weight).sum(1) / slots - mean.square()
        mean, variance = mean.float(), variance.float()
        with torch.no_grad():
            norm.running_mean.lerp_(mean, self.momentum)
            norm.running_var.lerp_(variance * slots / (slots - 1), self.momentum)
        return mean, variance
