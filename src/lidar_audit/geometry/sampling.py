"""Choosing well-spread points, and the neighbours of each.

Points are kept in blocks that lie close together, and a block is skipped where its bounding box
shows that nothing in it can count. Rounding keeps that bound, so results are a full search's.
"""

import math

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Ints

_BLOCK = 64  # points


def within_ball(count: int, radius: float, rng: np.random.Generator) -> Floats:
    """`(count, 3)` random places, even throughout a ball about the origin."""
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * radius * np.cbrt(rng.random((count, 1)))


def farthest_points(rows: Floats, count: int) -> Ints:
    """Start at the first of `(N, D)` float32 rows, then always take the farthest from all taken."""
    return _farthest_points(rows, count, *_blocks(rows))


def neighbours(xyz: Floats, centres: Floats, inner: Floats, outer: Floats, counts: Ints) -> Ints:
    """`(M, sum(counts))`: for each centre and shell, its first points in index order.

    A point is in a shell at a distance from `inner` up to `outer`, or at none. Spare slots repeat
    the first hit, or hold 0 if there is none.
    """
    low, high = (np.square(radii).astype(np.float32) for radii in (inner, outer))
    return _neighbours(centres, low, high, counts, *_blocks(xyz))


def _blocks(rows: Floats) -> tuple[Ints, Floats, Floats]:
    """`(B, 64)` indices, their `(B, D, 64)` values, and the `(4, B)` least and most x and y."""
    strips = int(np.sqrt(len(rows) / _BLOCK)) + 1
    width = -(-len(rows) // (strips * _BLOCK)) * _BLOCK
    by_x = np.argsort(rows[:, 0])
    index = np.pad(by_x, (0, strips * width - len(rows)), "edge").reshape(strips, width)
    index = np.take_along_axis(index, np.argsort(rows[:, 1][index]), 1).reshape(-1, _BLOCK)
    values = rows.take(index, axis=0).mT.copy()
    return index, values, np.r_[values[:, :2].min(axis=2).T, values[:, :2].max(axis=2).T].copy()


@njit(cache=True, nogil=True)
def _farthest_points(rows: Floats, count: int, index: Ints, values: Floats, boxes: Floats) -> Ints:
    nearest = np.full(index.shape, np.inf, np.float32)
    squares, gaps = np.empty(_BLOCK, np.float32), np.empty(len(index), np.float32)
    # Floats that are not negative sort as their bits do, and an integer maximum vectorises.
    bits, gap_bits = nearest.view(np.int32), gaps.view(np.int32)
    ranks = (bits[:, 0].astype(np.int64) << 32) + 0xFFFFFFFF - index[:, 0]
    chosen = np.zeros(count, np.int64)
    for k in range(1, count):
        last = rows[chosen[k - 1]]
        _squared_gaps(boxes, last, gaps)
        for b in range(len(index)):
            if gap_bits[b] <= ranks[b] >> 32:
                _squared_distances(values[b], last, squares)
                for i in range(len(squares)):
                    nearest[b, i] = min(nearest[b, i], squares[i])
                rank = np.int64(0)
                for i in range(len(squares)):
                    rank = max(rank, (np.int64(bits[b, i]) << 32) + 0xFFFFFFFF - index[b, i])
                ranks[b] = rank
        best = np.int64(0)
        for b in range(len(ranks)):
            best = max(best, ranks[b])
        chosen[k] = 0xFFFFFFFF - (best & 0xFFFFFFFF)
    return chosen


@njit(cache=True, nogil=True)
def _neighbours(
    centres: Floats,
    low: Floats,
    high: Floats,
    counts: Ints,
    index: Ints,
    values: Floats,
    boxes: Floats,
) -> Ints:
    starts, reach = np.cumsum(counts) - counts, high.max()
    result = np.zeros((len(centres), counts.sum()), np.int64)
    squares, gaps = np.empty(_BLOCK, np.float32), np.empty(len(index), np.float32)
    hits = np.zeros((len(counts), len(index)), np.uint64)  # a bit for each point, which sorts them
    for m in range(len(centres)):
        _squared_gaps(boxes, centres[m], gaps)
        for b in range(len(index)):
            if gaps[b] < reach:
                _squared_distances(values[b], centres[m], squares)
                for i in range(_BLOCK):
                    square, point = squares[i], index[b, i]
                    for s in range(len(counts) if square < reach else 0):
                        inside = (square == 0) | ((low[s] <= square) & (square < high[s]))
                        hits[s, point >> 6] |= np.uint64(inside) << np.uint64(point & 63)
        for s in range(len(counts)):
            _first_set(hits[s], result[m, starts[s] : starts[s] + counts[s]])
        hits[:] = 0
    return result


@njit(cache=True, inline="always")
def _first_set(words: Ints, out: Ints) -> None:
    found = 0
    for w in range(len(words)):
        word = words[w]
        while word and found < len(out):
            rest = word & (word - np.uint64(1))  # without its lowest bit
            out[found], word = 64 * w + math.frexp(word - rest)[1] - 1, rest
            found += 1
    out[found:] = out[0]


@njit(cache=True, inline="always")
def _squared_gaps(boxes: Floats, centre: Floats, out: Floats) -> None:
    x, y, zero = centre[0], centre[1], np.float32(0)
    for b in range(len(out)):
        dx = max(boxes[0, b] - x, x - boxes[2, b], zero)
        dy = max(boxes[1, b] - y, y - boxes[3, b], zero)
        out[b] = dx * dx + dy * dy


@njit(cache=True, inline="always")
def _squared_distances(columns: Floats, centre: Floats, out: Floats) -> None:
    out[:] = 0
    for axis in range(len(columns)):
        value = centre[axis]
        for i in range(len(out)):
            out[i] += (columns[axis, i] - value) * (columns[axis, i] - value)
