"""A 3 x 3 convolution with a quarter of the multiplications (Lavin and Gray, 2016).

A 6 x 6 tile and the kernel are each turned into the values of a polynomial at 36 places. There
the convolution is 36 matrix products, from which the 4 x 4 outputs are interpolated.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from lidar_audit.detectors.layers.threads import in_parts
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


def convolve(
    rows: Tensor, kernel: Tensor, reads: Ints, gives: Ints, count: int, shift: Tensor | None = None
) -> Tensor:
    """`(count, out)`, from `(R, in)` rows, a transformed kernel, and `neighbourhoods.tiles`.

    With `shift`, that is added and ReLU follows, and there are no gradients.
    """
    return _Convolution.apply(rows, kernel, reads, gives, count, shift)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        *tensors, reads, gives, count, shift = arguments
        context.save_for_backward(*tensors)
        context.tiles = reads, gives
        rows, kernel = (tensor.detach().numpy() for tensor in tensors)
        result = np.zeros((count, kernel.shape[2]), rows.dtype)
        added = None if shift is None else shift.detach().numpy()

        def compute(part: slice) -> None:
            _collect(_spread(rows, reads[part]) @ kernel, gives[part], result, added)

        list(in_parts(compute, len(reads), _TILES_AT_ONCE))
        return torch.from_numpy(result)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, kernel = (tensor.detach().numpy() for tensor in context.saved_tensors)
        gradient, (reads, gives) = gradients[0].contiguous().numpy(), context.tiles
        for_rows, for_kernel = np.zeros_like(rows), np.zeros_like(kernel)

        def compute(part: slice) -> tuple[slice, Floats, Floats]:
            arriving = _spread(gradient, gives[part])
            return part, _spread(rows, reads[part]).mT @ arriving, arriving @ kernel.mT

        # Tiles share the rows that they read, so one thread adds up.
        for part, of_kernel, of_rows in in_parts(compute, len(reads), _TILES_AT_ONCE):
            for_kernel += of_kernel
            _collect(of_rows, reads[part], for_rows, None)
        return torch.from_numpy(for_rows), torch.from_numpy(for_kernel), None, None, None, None


def _spread(rows: Floats, tiles: Ints) -> Floats:
    """`(36, T, C)` from the rows that `(T, n, n)` tiles name."""
    values = np.empty((_SIDE**2, len(tiles), rows.shape[1]), rows.dtype)
    _to_places(rows, tiles, _matrices(tiles.shape[1], rows.dtype)[0], values)
    return values


def _collect(values: Floats, tiles: Ints, rows: Floats, shift: Floats | None) -> None:
    """The transpose of `_spread`, added to `rows`."""
    _from_places(values, tiles, _matrices(tiles.shape[1], rows.dtype)[1], rows, shift)


def _powers(count: int) -> Floats:
    """`(6, count)`: from a polynomial's coefficients to its values."""
    return np.vstack([_PLACES[:, None] ** np.arange(count), np.eye(count)[-1]])


@cache
def _matrices(side: int, dtype: np.dtype) -> tuple[Matrix, Matrix]:
    """The `(6, side)` transform of a tile's inputs or outputs, and its transpose."""
    matrix = (np.linalg.inv(_powers(side)).T if side == _SIDE else _powers(side)).astype(dtype)
    return tuple(map(tuple, matrix)), tuple(map(tuple, matrix.T))


@njit(cache=True, nogil=True, fastmath={"contract"})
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


@njit(cache=True, nogil=True, fastmath={"contract"})
def _from_places(
    values: Floats, tiles: Ints, matrix: Matrix, rows: Floats, shift: Floats | None
) -> None:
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
                        if shift is None:
                            rows[row, c] += cell[c]
                        else:
                            rows[row, c] = max(cell[c] + shift[c], rows.dtype.type(0))


@njit(cache=True, inline="always")
def _mix(weights: tuple[np.floating, ...], lines: Floats, out: Floats) -> None:
    for k in range(len(out)):
        total = weights[0] * lines[0, k]
        for j in range(1, len(weights)):
            total += weights[j] * lines[j, k]
        out[k] = total
