"""Convolution on a mostly empty map, computing each distinct neighbourhood about once.

Most of a bird's-eye map is empty, and a network's response to emptiness is the same everywhere
but near the border. So a map is kept as a table of rows and, for each cell, the number of its
row. Cells with the same rows around them share an output row. The result is the dense one.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from lidar_audit.records.arrays import Ints

_PADDING, _EMPTY = 0, 1  # the first two rows: beyond the border, and far from anything
_CHUNK = 1 << 18  # gathered values at a time, to stay within a core's cache


class IndexedMap(NamedTuple):
    rows: Tensor  # (R, C)
    of_cell: Ints  # (H, W) int32: each cell's row

    @classmethod
    def scatter(cls, features: Tensor, cells: Ints, height: int, width: int) -> IndexedMap:
        """A zero map with `(P, C)` features at the flat `(P,)` cells."""
        index = np.full(height * width, _EMPTY, np.int32)
        index[cells] = np.arange(2, len(cells) + 2)
        rows = torch.cat([features.new_zeros(2, features.shape[1]), features])
        return cls(rows, index.reshape(height, width))

    def convolve(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> IndexedMap:
        """A 3 x 3 convolution with padding 1, batch norm in eval mode, and ReLU."""
        scale, shift = _as_affine(norm)
        weight = conv.weight.permute(0, 2, 3, 1).flatten(1) * scale[:, None]
        return self._filtered(weight, shift, conv.stride[0])

    def convolve_volume(self, conv: nn.Conv3d, norm: nn.BatchNorm3d) -> IndexedMap:
        """The same in 3D, where a row holds a column's layers one after another."""
        scale, shift = _as_affine(norm)
        padding = (int(conv.padding[0]),) * 2
        layers = torch.eye(self.rows.shape[1] // conv.in_channels)
        # Which layer each tap of the kernel reads, for each layer of the output.
        reads = nn.functional.pad(layers, padding).unfold(1, 3, conv.stride[0])
        weight = torch.einsum("lmz,oczyx,o->moyxlc", reads, conv.weight, scale)
        return self._filtered(weight.flatten(2).flatten(0, 1), shift.repeat(len(weight)), 1)

    def normalised(self, norm: nn.BatchNorm3d) -> IndexedMap:
        """Batch norm in eval mode and ReLU, on each layer of a column."""
        scale, shift = _as_affine(norm)
        rows = torch.addcmul(shift, self.rows.unflatten(1, (-1, len(scale))), scale).relu_()
        rows[_PADDING] = 0
        return IndexedMap(rows.flatten(1), self.of_cell)

    def _filtered(self, weight: Tensor, shift: Tensor, stride: int) -> IndexedMap:
        """`weight` is `(out, 9 * C)`."""
        index, taps = _neighbourhoods(self.of_cell, stride)
        rows = self.rows.new_empty(len(taps), len(weight))
        step = max(_CHUNK // weight.shape[1], 512)
        for part, out in zip(torch.from_numpy(taps).split(step), rows.split(step), strict=True):
            patches = self.rows.index_select(0, part.flatten()).view(len(part), -1)
            torch.addmm(shift, patches, weight.T, out=out).relu_()
        rows[_PADDING] = 0
        return IndexedMap(rows, index)

    def upsample(self, conv: nn.ConvTranspose2d, norm: nn.BatchNorm2d) -> IndexedMap:
        """A transposed convolution whose kernel is its stride, batch norm, and ReLU."""
        stride, (height, width) = conv.stride[0], self.of_cell.shape
        scale, shift = _as_affine(norm)
        weight = (conv.weight.permute(0, 2, 3, 1) * scale).flatten(1)
        rows = torch.addmm(shift.repeat(stride**2), self.rows, weight).relu_()
        within = np.arange(stride**2, dtype=np.int32).reshape(1, stride, 1, stride)
        index = self.of_cell[:, None, :, None] * stride**2 + within
        return IndexedMap(rows.view(-1, len(scale)), index.reshape(height * stride, width * stride))


def _as_affine(norm: nn.BatchNorm2d | nn.BatchNorm3d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return scale, norm.bias - norm.running_mean * scale


@njit(cache=True)
def _neighbourhoods(index: Ints, stride: int) -> tuple[Ints, Ints]:
    """The output's index, and the `(R, 9)` input rows that each output row reads."""
    padded = np.full((index.shape[0] + 2, index.shape[1] + 2), _PADDING, np.int32)
    padded[1:-1, 1:-1] = index
    height, width = (index.shape[0] - 1) // stride + 1, (index.shape[1] - 1) // stride + 1
    result = np.empty((height, width), np.int32)
    taps = np.empty((height * width + 3, 9), np.int32)
    taps[_PADDING], taps[_EMPTY] = _PADDING, _EMPTY
    busy = np.empty(padded.shape[1], np.int32)
    used = 2
    for y in range(height):
        top = y * stride
        for x in range(len(busy)):
            busy[x] = (
                (padded[top, x] ^ _EMPTY)
                | (padded[top + 1, x] ^ _EMPTY)
                | (padded[top + 2, x] ^ _EMPTY)
            )
        for x in range(width):
            left = x * stride
            if not (busy[left] | busy[left + 1] | busy[left + 2]):
                result[y, x] = _EMPTY
                continue
            # Along the border, a cell reads the same rows as the one before it or above it.
            before, above = result[y, x - 1] if x else _EMPTY, result[y - 1, x] if y else _EMPTY
            like_before = like_above = True
            for k in range(9):
                taps[used, k] = row = padded[top + k // 3, left + k % 3]
                like_before &= row == taps[before, k]
                like_above &= row == taps[above, k]
            result[y, x] = before if like_before else above if like_above else used
            used += not (like_before or like_above)
    return result, taps[:used]
