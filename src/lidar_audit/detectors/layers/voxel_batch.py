"""The scans of a batch, grouped into voxels, with ten features for each point."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numba import njit

from lidar_audit.geometry.voxels import Grid, voxelise
from lidar_audit.records.arrays import Floats, Ints, Mask

FEATURES = 10
_TYPICAL_RANGE = 30.0  # metres

PointFeatures = Literal["plain", "legacy", "scaled"]
"""`plain` is position, reflectance, offset from the voxel's mean and offset from its centre.

`legacy` repeats the last in place of the position, as MMDetection3D's PointPillars does.
`scaled` brings the plain ones to a like size, which trains faster.
"""


class VoxelBatch(NamedTuple):
    features: Floats  # (K, 10): one row for each kept point
    of_point: Ints  # (K,)
    counts: Ints  # (V,)
    cells: Ints  # (V, 4): scan, z, y and x
    kept: list[Mask]  # per scan, (N,)
    shape: tuple[int, int, int, int]  # scans, and cells along z, y and x


def group_points(
    scans: Sequence[Floats],
    grids: Sequence[Grid],
    max_points: int,
    max_voxels: int,
    kind: PointFeatures,
) -> VoxelBatch:
    """Group each `(N, 4)` scan on its own grid. The grids share one shape."""
    parts, masks, voxel_count = [], [], 0
    for index, (points, grid) in enumerate(zip(scans, grids, strict=True)):
        voxels = voxelise(points, grid, max_points, max_voxels)
        kept = voxels.of_point >= 0
        of_point = voxels.of_point[kept]
        cell = np.array(grid.cell, np.float32)
        centres = voxels.cells.astype(np.float32) * cell + (cell / 2 + grid.origin).astype("f4")
        features = _point_features(points.compress(kept, axis=0), of_point, voxels.counts, centres)
        cells = np.column_stack([np.full(len(centres), index), voxels.cells[:, ::-1]])
        parts.append((features, of_point + voxel_count, voxels.counts, cells))
        masks.append(kept)
        voxel_count += len(cells)
    features, of_point, counts, cells = map(np.concatenate, zip(*parts, strict=True))
    _, size, (width, height, depth) = grids[0]
    if kind == "legacy":
        features[:, :3] = features[:, 7:]
    elif kind == "scaled":
        offset = [min(side / 2, 0.5) for side in size]
        features /= np.array([_TYPICAL_RANGE, _TYPICAL_RANGE, 1, 0.5, *offset, *offset], np.float32)
    return VoxelBatch(features, of_point, counts, cells, masks, (len(grids), depth, height, width))


@njit(cache=True)
def _point_features(points: Floats, of_point: Ints, counts: Ints, centres: Floats) -> Floats:
    sums = np.zeros((len(counts), 3))
    for i, voxel in enumerate(of_point):
        for axis in range(3):
            sums[voxel, axis] += points[i, axis]
    features = np.empty((len(points), FEATURES), np.float32)
    for i, voxel in enumerate(of_point):
        features[i, 3] = points[i, 3]
        for axis in range(3):
            features[i, axis] = points[i, axis]
            features[i, 4 + axis] = points[i, axis] - sums[voxel, axis] / counts[voxel]
            features[i, 7 + axis] = points[i, axis] - centres[voxel, axis]
    return features
