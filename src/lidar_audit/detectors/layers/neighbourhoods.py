"""Which cells of an indexed map need a row of their own after a 3 x 3 convolution."""

from typing import NamedTuple

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Ints

PADDING, EMPTY = 0, 1  # the first two rows of every map: beyond the border, and far from anything
TILE = 4  # cells along a side


class Known(NamedTuple):
    """The same convolution of a like map, whose rows open the tables on both sides."""

    before: Ints  # (scans, H, W)
    after: Ints
    rows: int  # after


class Plan(NamedTuple):
    of_cell: Ints  # (scans, H, W) of the output
    # The rest describes the rows to compute, which are numbered from 0 here.
    taps: Ints  # (R, 9): the input rows that each reads
    cells: Ints  # (R, 3): the scan, y and x of a cell that has it, or -1 for none
    padded: Ints  # (scans, H + 2, W + 2): the input's index within a border


def plan(index: Ints, stride: int, known: Known | None = None) -> Plan:
    """For an int32 `index`. Without `known`, the rows to compute start with the first two."""
    padded = _bordered(index)
    if known:
        found = _distinct(padded, stride, _bordered(known.before), known.after.copy(), known.rows)
        return Plan(*found, padded)
    blank = np.full_like(padded, EMPTY)
    of_cell, taps, cells = _distinct(padded, stride, blank, _strided(blank, stride), 2)
    first = np.array([[PADDING] * 9, [EMPTY] * 9], np.int32)
    return Plan(of_cell, np.r_[first, taps], np.r_[np.full((2, 3), -1, np.int32), cells], padded)


def tiles(of: Plan) -> tuple[Ints, Ints]:
    """Squares of cells that cover the rows of a plan with stride 1.

    Returns the `(T, 6, 6)` input rows that each reads, and the `(T, 4, 4)` rows that it gives. A
    cell whose row comes from elsewhere has -1.
    """
    return _tiles(of.padded, of.taps, of.cells)


def _bordered(index: Ints) -> Ints:
    return np.pad(index, ((0, 0), (1, 1), (1, 1)), constant_values=PADDING)


def _strided(padded: Ints, stride: int) -> Ints:
    return padded[:, 1:-1:stride, 1:-1:stride].copy()


@njit(cache=True)
def _distinct(
    padded: Ints, stride: int, usual: Ints, result: Ints, first: int
) -> tuple[Ints, Ints, Ints]:
    """`result` is the output for the `usual` input. Cells that read anything else get new rows."""
    scans, height, width = result.shape
    taps, cells = np.empty((result.size + 1, 9), np.int32), np.empty((result.size, 3), np.int32)
    differs = np.empty(padded.shape[2], np.int32)
    used = 0
    for scan in range(scans):
        ours, theirs, out = padded[scan], usual[scan], result[scan]
        for y in range(height):
            top = y * stride
            for x in range(len(differs)):
                differs[x] = (
                    (ours[top, x] ^ theirs[top, x])
                    | (ours[top + 1, x] ^ theirs[top + 1, x])
                    | (ours[top + 2, x] ^ theirs[top + 2, x])
                )
            for x in range(width):
                left = x * stride
                if not (differs[left] | differs[left + 1] | differs[left + 2]):
                    continue
                # Along the border, a cell reads the same rows as the one before it or above it.
                before = max(out[y, x - 1] - first, -1) if x else -1
                above = max(out[y - 1, x] - first, -1) if y else -1
                like_before, like_above = before >= 0, above >= 0
                for k in range(9):
                    taps[used, k] = row = ours[top + k // 3, left + k % 3]
                    like_before &= row == taps[before, k]
                    like_above &= row == taps[above, k]
                out[y, x] = first + (before if like_before else above if like_above else used)
                if not (like_before or like_above):
                    cells[used, 0], cells[used, 1], cells[used, 2] = scan, y, x
                    used += 1
    return result, taps[:used], cells[:used]


@njit(cache=True)
def _tiles(padded: Ints, taps: Ints, cells: Ints) -> tuple[Ints, Ints]:
    scans, height, width = padded.shape
    numbers = np.full((scans, height // TILE + 1, width // TILE + 1), -1, np.int32)
    most = min(numbers.size + 2, len(cells))
    reads = np.full((most, TILE + 2, TILE + 2), PADDING, np.int32)
    gives = np.full((most, TILE, TILE), -1, np.int32)
    used = 0
    for row in range(len(cells)):
        scan, y, x = cells[row, 0], cells[row, 1], cells[row, 2]
        if scan < 0:
            reads[used], gives[used, 0, 0] = taps[row, 0], row
            used += 1
            continue
        number = int(numbers[scan, y // TILE, x // TILE])
        if number < 0:
            number = used
            numbers[scan, y // TILE, x // TILE] = used
            used += 1
            top, left = y - y % TILE, x - x % TILE
            for i in range(min(TILE + 2, height - top)):
                for j in range(min(TILE + 2, width - left)):
                    reads[number, i, j] = padded[scan, top + i, left + j]
        gives[number, y % TILE, x % TILE] = row
    return reads[:used], gives[:used]
