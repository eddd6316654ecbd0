"""Points gathered in cubic cells: how crowded each one's surroundings are, and what touches."""

from typing import NamedTuple

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Ints, Mask

_BITS = 21  # for each axis, in a cell's key
_LIMIT = (1 << _BITS - 1) - 2
# The rows of three cells that, with a cell's own, hold one of each pair of its 26 neighbours.
_ROWS = np.array([(x << 2 * _BITS) + (y << _BITS) for x, y in ((0, 1), (1, -1), (1, 0), (1, 1))])


class Cells(NamedTuple):
    keys: Ints  # (V,), ascending
    of_point: Ints  # (N,)
    counts: Ints  # (V,)

    @classmethod
    def of(cls, xyz: Floats, size: float | tuple[float, float, float]) -> Cells:
        """The occupied cells of `(N, 3+)` finite points."""
        keys = _keys(xyz, np.ones(3) / size)
        return cls(*_gathered(keys, np.argsort(keys)))

    def crowds(self) -> Ints:
        """`(N,)`: the points in each point's cell and the 26 around it."""
        return _crowds(_touching(self.keys), self.counts)[self.of_point]

    def clusters(self) -> Ints:
        """`(N,)`: numbered from 0, with points of touching cells in one cluster."""
        return _clusters(_touching(self.keys), len(self.keys))[self.of_point]


def share_cells(xyz: Floats, size: float) -> Mask:
    """Which of `(N, 3+)` points are not alone in their cell. It is quickest where few are."""
    ranked = np.sort(keys := _keys(xyz, np.ones(3) / size))
    return np.isin(keys, ranked[1:][ranked[1:] == ranked[:-1]])


def cluster_means(values: Floats, cluster: Ints) -> Floats:
    """`(clusters, C)` from `(N, C)`."""
    sums = np.column_stack([np.bincount(cluster, column) for column in values.T])
    return sums / np.bincount(cluster)[:, None]


@njit(cache=True, nogil=True)
def _keys(xyz: Floats, scale: Floats) -> Ints:
    keys = np.zeros(len(xyz), np.int64)
    for i in range(len(xyz)):
        for axis in range(3):
            step = min(max(np.floor(xyz[i, axis] * scale[axis]), -_LIMIT), _LIMIT)
            keys[i] = (keys[i] << _BITS) + np.int64(step)
    return keys


@njit(cache=True, nogil=True)
def _gathered(keys: Ints, order: Ints) -> tuple[Ints, Ints, Ints]:
    distinct, of_point, counts = np.empty_like(keys), np.empty_like(keys), np.zeros_like(keys)
    cell = -1
    for i in order:
        cell += cell < 0 or keys[i] != distinct[cell]
        distinct[cell], of_point[i] = keys[i], cell
        counts[cell] += 1
    return distinct[: cell + 1], of_point, counts[: cell + 1]


@njit(cache=True, nogil=True)
def _touching(keys: Ints) -> Ints:
    """`(P, 2)`: every pair of neighbouring cells, once."""
    pairs, used = np.empty((13 * len(keys), 2), np.int32), 0
    for row in np.append(_ROWS, 0):
        first = 0
        for cell, key in enumerate(keys):
            while first < len(keys) and (keys[first] < key + row - 1 or first <= cell):
                first += 1
            other = first
            while other < len(keys) and keys[other] <= key + row + 1:
                pairs[used, 0], pairs[used, 1] = cell, other
                used, other = used + 1, other + 1
    return pairs[:used]


@njit(cache=True, nogil=True)
def _crowds(pairs: Ints, counts: Ints) -> Ints:
    crowds = counts.copy()
    for k in range(len(pairs)):
        crowds[pairs[k, 0]] += counts[pairs[k, 1]]
        crowds[pairs[k, 1]] += counts[pairs[k, 0]]
    return crowds


@njit(cache=True, nogil=True)
def _clusters(pairs: Ints, cells: int) -> Ints:
    """Union and find. A cell's parent never has a higher number, so one pass numbers them."""
    parent = np.arange(cells)
    for k in range(len(pairs)):
        a, b = np.int64(pairs[k, 0]), np.int64(pairs[k, 1])
        while parent[a] != parent[b]:
            if parent[a] < parent[b]:
                a, b = b, a
            above = parent[a]
            parent[a] = parent[b]
            a = above
    cluster, used = np.empty(cells, np.int64), 0
    for cell in range(cells):
        cluster[cell] = used if parent[cell] == cell else cluster[parent[cell]]
        used += parent[cell] == cell
    return cluster
