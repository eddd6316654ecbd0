"""Choosing well-spread points, and the neighbours of each."""

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Ints

_BLOCK = 64  # distances that are checked together for any hit


def within_ball(count: int, radius: float, rng: np.random.Generator) -> Floats:
    """`(count, 3)` random places, even throughout a ball about the origin."""
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * radius * np.cbrt(rng.random((count, 1)))


@njit(cache=True, nogil=True)
def farthest_points(rows: Floats, count: int) -> Ints:
    """Start at the first of `(N, D)` float32 rows, then always take the farthest from all taken."""
    columns = rows.T.copy()
    nearest = np.full(len(rows), np.inf, np.float32)
    squares = np.empty(len(rows), np.float32)
    # Floats that are not negative sort as their bits do, and an integer maximum vectorises.
    bits = nearest.view(np.int32)
    chosen = np.zeros(count, np.int64)
    for k in range(1, count):
        _squared_distances(columns, rows[chosen[k - 1]], squares)
        best = np.int64(0)
        for i in range(len(rows)):
            nearest[i] = min(nearest[i], squares[i])
        for i in range(len(rows)):
            best = max(best, (np.int64(bits[i]) << 32) - i)
        chosen[k] = -best & 0xFFFFFFFF
    return chosen


@njit(cache=True, nogil=True)
def neighbours(xyz: Floats, centres: Floats, inner: Floats, outer: Floats, counts: Ints) -> Ints:
    """`(M, sum(counts))`: for each centre and shell, its first points in index order.

    A point is in a shell at a distance from `inner` up to `outer`, or at none. Spare slots repeat
    the first hit, or hold 0 if there is none.
    """
    columns = xyz.T.copy()
    low, high = (inner * inner).astype(np.float32), (outer * outer).astype(np.float32)
    starts, reach = np.cumsum(counts) - counts, high.max()
    result = np.zeros((len(centres), counts.sum()), np.int64)
    squares = np.full((len(xyz) // _BLOCK + 1) * _BLOCK, np.inf, np.float32)
    blocks, found = squares.reshape(-1, _BLOCK), np.empty(len(counts), np.int64)
    for m in range(len(centres)):
        _squared_distances(columns, centres[m], squares)
        found[:] = 0
        for b in range(len(blocks)):
            hits = np.int32(0)
            for i in range(_BLOCK):
                hits |= np.int32(blocks[b, i] < reach)
            for i in range(_BLOCK if hits else 0):
                square = blocks[b, i]
                if square < reach:
                    for s in range(len(counts)):
                        if found[s] < counts[s] and (square == 0 or low[s] <= square < high[s]):
                            result[m, starts[s] + found[s]] = b * _BLOCK + i
                            found[s] += 1
        for s in range(len(counts)):
            result[m, starts[s] + found[s] : starts[s] + counts[s]] = result[m, starts[s]]
    return result


@njit(cache=True, nogil=True)
def _squared_distances(columns: Floats, centre: Floats, out: Floats) -> None:
    x, y, z = columns[0], columns[1], columns[2]
    cx, cy, cz = centre[0], centre[1], centre[2]
    for i in range(len(x)):
        out[i] = (x[i] - cx) * (x[i] - cx) + (y[i] - cy) * (y[i] - cy) + (z[i] - cz) * (z[i] - cz)
    for axis in range(3, len(columns)):
        column, value = columns[axis], centre[axis]
        for i in range(len(x)):
            out[i] += (column[i] - value) * (column[i] - value)
