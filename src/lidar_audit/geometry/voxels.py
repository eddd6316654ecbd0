"""Sorting points into a regular grid."""

from typing import NamedTuple

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Ints


class Grid(NamedTuple):
    origin: tuple[float, float, float]  # the lowest corner, in metres
    cell: tuple[float, float, float]  # metres
    shape: tuple[int, int, int]  # cells along x, y and z


class Voxels(NamedTuple):
    of_point: Ints  # (N,): each point's voxel, or -1 if it was dropped
    cells: Ints  # (V, 3): x, y and z indices, in order of first appearance
    counts: Ints  # (V,): points kept


def voxelise(points: Floats, grid: Grid, max_points: int, max_voxels: int) -> Voxels:
    """Group `(N, 3+)` float32 points. Both caps keep whatever comes first in point order."""
    # float32, as in the frameworks whose checkpoints we load: it decides points on a boundary.
    origin, cell = np.array(grid.origin, np.float32), np.array(grid.cell, np.float32)
    return Voxels(*_voxelise(points, origin, cell, grid.shape, max_points, max_voxels))


@njit(cache=True)
def _voxelise(
    points: Floats,
    origin: Floats,
    cell: Floats,
    shape: tuple[int, int, int],
    max_points: int,
    max_voxels: int,
) -> tuple[Ints, Ints, Ints]:
    capacity = min(len(points), max_voxels)
    # A hash table, since a fine 3D grid has too many cells for a look-up array.
    slots = 4
    while slots < 2 * capacity:
        slots *= 2
    table = np.full(slots, -1, np.int32)
    keys = np.empty(capacity, np.int64)
    cells = np.empty((capacity, 3), np.int64)
    counts = np.zeros(capacity, np.int64)
    of_point = np.full(len(points), -1, np.int64)
    used = 0
    for i in range(len(points)):
        x = np.floor((points[i, 0] - origin[0]) / cell[0])
        y = np.floor((points[i, 1] - origin[1]) / cell[1])
        z = np.floor((points[i, 2] - origin[2]) / cell[2])
        if not (0 <= x < shape[0] and 0 <= y < shape[1] and 0 <= z < shape[2]):
            continue
        key = (int(z) * shape[1] + int(y)) * shape[0] + int(x)
        slot = (key * 2654435761 >> 15) & (slots - 1)
        while table[slot] >= 0 and keys[table[slot]] != key:
            slot = (slot + 1) & (slots - 1)
        if table[slot] < 0:
            if used == capacity:
                continue
            table[slot], keys[used] = used, key
            cells[used, 0], cells[used, 1], cells[used, 2] = x, y, z
            used += 1
        voxel = table[slot]
        if counts[voxel] < max_points:
            counts[voxel] += 1
            of_point[i] = voxel
    return of_point, cells[:used], counts[:used]
