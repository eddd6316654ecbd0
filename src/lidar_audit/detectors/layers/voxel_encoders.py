"""Learnt features of the points in a voxel."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lidar_audit.detectors.layers.rows import group_max, perceptron
from lidar_audit.detectors.layers.voxel_batch import FEATURES, VoxelBatch


class PointEncoder(nn.Module):
    """VoxelNet's layers: each but the first also sees the maximum over the point's voxel."""

    def __init__(self, inputs: int, widths: Sequence[int], momentum: float) -> None:
        super().__init__()
        feeds = [inputs, *(2 * width for width in widths[:-1])]
        self.layers = nn.ModuleList(
            perceptron(feed, width, momentum=momentum)
            for feed, width in zip(feeds, widths, strict=True)
        )

    def forward(self, rows: Tensor, of_point: Tensor, voxels: int) -> Tensor:
        """From `(K, inputs)` to `(K, widths[-1])`."""
        for index, layer in enumerate(self.layers):
            if index:
                peaks = group_max(rows, of_point, voxels)
                rows = torch.cat([rows, peaks.index_select(0, of_point)], dim=1)
            rows = layer(rows)
        return rows


class PillarEncoder(nn.Module):
    """Linear, batch norm, ReLU and a maximum over each pillar's slots.

    The reference pads every pillar with zero rows, which count in the batch statistics and in
    the maximum. This gives the same values without making those rows.
    """

    def __init__(self, channels: int, max_points: int, momentum: float) -> None:
        super().__init__()
        self.max_points, self.momentum = max_points, momentum
        self.linear = nn.Linear(FEATURES, channels, bias=False)
        self.norm = nn.BatchNorm1d(channels, eps=1e-3)

    def forward(self, pillars: VoxelBatch) -> Tensor:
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
