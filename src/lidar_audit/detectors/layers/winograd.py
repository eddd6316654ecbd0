"""A 3 x 3 convolution with a quarter of the multiplications (Lavin and Gray, 2016).

A 6 x 6 tile and the kernel are each turned into the values of a polynomial at 36 places. There
the convolution is 36 matrix products, from which the 4 x 4 outputs are interpolated.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from lidar_audit.records.arrays import Floats, Ints

# With infinity, six places. These round less in float32 than the usual 0, 1 and 2.
_PLACES = np.array([0, 0.625, -0.625, 1.5, -1.5])
_SIDE = len(_PLACES) + 1
_TILES_AT_ONCE = 250  # Not a power of two, which would put all 36 tables on the same cache lines.

type Matrix = tuple[tuple[np.floating, ...], ...]  # Numba unrolls loops over tuples.


def transformed(weight: Tensor) -> Tensor:
    """`(36, in, out)` from `(out, in, 3, 3)`."""
    powers = weight.new_tensor(_powers(3))
    taps = weight.permute(2, 3, 1, 0).reshape(9, -1)
    return (torch.kron(powers, powers) @ taps).view(-1, weight.shape[1], len(weight))


def convolve(rows: Tensor, kernel: Tensor, reads: Ints, gives: Ints, count: int) -> Tensor:
    """`(count, out)`, from `(R, in)` rows, a transformed kernel, and `neighbourhoods.tiles`."""
    return _Convolution.apply(rows, kernel, reads, gives, count)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, rows: Tensor, kernel: Tensor, reads: Ints, gives: Ints, count: int
    ) -> Tensor:
        context.save_for_backward(rows, kernel)
        context.tiles = reads, gives
        result = rows.new_zeros(count, kernel.shape[2])
        for own_reads, own_gives in _parts(reads, gives):
            _collect(_spread(rows, own_reads) @ kernel, own_gives, result)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, kernel), gradient = context.saved_tensors, gradients[0].contiguous()
        for_rows, for_kernel = torch.zeros_like(rows), torch.zeros_like(kernel)
        for reads, gives in _parts(*context.tiles):
            arriving = _spread(gradient, gives)
            for_kernel.baddbmm_(_spread(rows, reads).mT, arriving)
            _collect(arriving @ kernel.mT, reads, for_rows)
        return for_rows, for_kernel, None, None, None


def _parts(reads: Ints, gives: Ints) -> Iterator[tuple[Ints, Ints]]:
    count = len(reads) // _TILES_AT_ONCE + 1
    return zip(np.array_split(reads, count), np.array_split(gives, count), strict=True)


def _spread(rows: Tensor, tiles: Ints) -> Tensor:
    """`(36, T, C)` from the rows that `(T, n, n)` tiles name."""
    source, values = rows.detach().numpy(), rows.new_empty(_SIDE**2, len(tiles), rows.shape[1])
    _to_places(source, tiles, _matrices(tiles.shape[1], source.dtype)[0], values.numpy())
    return values


def _collect(values: Tensor, tiles: Ints, rows: Tensor) -> None:
    """The transpose of `_spread`, added to `rows`."""
    target = rows.numpy()
    _from_places(values.numpy(), tiles, _matrices(tiles.shape[1], target.dtype)[1], target)


def _powers(count: int) -> Floats:
    """`(6, count)`: from a polynomial's coefficients to its values."""
    return np.vstack([_PLACES[:, None] ** np.arange(count), np.eye(count)[-1]])


@cache
def _matrices(side: int, dtype: np.dtype) -> tuple[Matrix, Matrix]:
    """The `(6, side)` transform of a tile's inputs or outputs, and its transpose."""
    matrix = (np.linalg.inv(_powers(side)).T if side == _SIDE else _powers(side)).astype(dtype)
    return tuple(map(tuple, matrix)), tuple(map(tuple, matrix.T))


@njit(cache=True, fastmath={"contract"})
def _to_places(rows: Floats, tiles: Ints, matrix: Matrix, values: Floats) -> None:
    side, channels = len(matrix[0]), rows.shape[1]
    tile = np.empty((side, side * channels), rows.dtype)
    half = np.empty(side * channels, rows.dtype)
    for t in range(len(tiles)):
        for i in range(side):
            for j in range(side):
                row, part = tiles[t, i, j], tile[i, j * channels :]
                for c in range(channels):
                    part[c] = rows[row, c] if row >= 0 else 0
        for i in range(_SIDE):
            _mix(matrix[i], tile, half)
            for j in range(_SIDE):
                _mix(matrix[j], half.reshape(side, channels), values[i * _SIDE + j, t])


@njit(cache=True, fastmath={"contract"})
def _from_places(values: Floats, tiles: Ints, matrix: Matrix, rows: Floats) -> None:
    side, channels = len(matrix), rows.shape[1]
    tile = np.empty((_SIDE, _SIDE * channels), rows.dtype)
    half, cell = np.empty(_SIDE * channels, rows.dtype), np.empty(channels, rows.dtype)
    for t in range(len(tiles)):
        for i in range(_SIDE):
            for j in range(_SIDE):
                part = tile[i, j * channels :]
                for c in range(channels):
                    part[c] = values[i * _SIDE + j, t, c]
        for i in range(side):
            _mix(matrix[i], tile, half)
            for j in range(side):
                row = tiles[t, i, j]
                if row >= 0:
                    _mix(matrix[j], half.reshape(_SIDE, channels), cell)
                    for c in range(channels):
                        rows[row, c] += cell[c]


@njit(cache=True, inline="always")
def _mix(weights: tuple[np.floating, ...], lines: Floats, out: Floats) -> None:
    for k in range(len(out)):
        total = weights[0] * lines[0, k]
        for j in range(1, len(weights)):
            total += weights[j] * lines[j, k]
        out[k] = total
