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

from lidar_audit.detectors.layers import winograd
from lidar_audit.detectors.layers.counted_norm import counted_norm
from lidar_audit.detectors.layers.neighbourhoods import EMPTY, PADDING, Known, plan, tiles
from lidar_audit.detectors.layers.rows import as_affine
from lidar_audit.detectors.layers.threads import in_parts
from lidar_audit.records.arrays import Floats, Ints

_ROWS_AT_ONCE = 500  # to stay within a core's cache

type Conv = nn.Conv2d | nn.ConvTranspose2d


class IndexedMap(NamedTuple):
    rows: Tensor  # (R, C)
    of_cell: Ints  # (scans, H, W) int32: each cell's row

    @classmethod
    def scatter(cls, features: Tensor, cells: Ints, shape: tuple[int, int, int]) -> IndexedMap:
        """A zero map with `(P, C)` features at the flat `(P,)` cells."""
        index = np.full(shape, EMPTY, np.int32)
        index.flat[cells] = np.arange(2, len(cells) + 2)
        return cls(torch.cat([features.new_zeros(2, features.shape[1]), features]), index)

    def trained(self, conv: Conv, norm: nn.BatchNorm2d) -> IndexedMap:
        """A convolution as `Layer` takes it, batch norm in training, and ReLU."""
        rows, index = Layer.of(conv, conv.weight).applied(self)
        return IndexedMap(
            counted_norm(rows, np.bincount(index.ravel(), None, len(rows)), norm), index
        )

    def normalised(self, norm: nn.BatchNorm3d) -> IndexedMap:
        """Batch norm in eval mode and ReLU, on each layer of a column."""
        scale, shift = as_affine(norm)
        rows = torch.addcmul(shift, self.rows.unflatten(1, (-1, len(scale))), scale).relu_()
        rows[PADDING] = 0
        return IndexedMap(rows.flatten(1), self.of_cell)


class Step(NamedTuple):
    """A layer's input and output for one map."""

    before: IndexedMap
    after: IndexedMap


class Layer(NamedTuple):
    """A 3 x 3 convolution with padding 1, or a transposed one whose kernel is its stride."""

    kernel: Tensor  # (36, in, out) on tiles; else (9 * in, out), or (in, stride^2 * out)
    stride: int
    transposed: bool = False
    shift: Tensor | None = None  # of a folded layer, which ends in ReLU and has no gradients

    @classmethod
    def of(cls, conv: Conv, weight: Tensor) -> Layer:
        if isinstance(conv, nn.ConvTranspose2d):
            return cls(weight.permute(0, 2, 3, 1).flatten(1), conv.stride[0], True)
        return cls._ordinary(weight, conv.stride[0])

    @classmethod
    def _ordinary(cls, weight: Tensor, stride: int) -> Layer:
        if stride == 1:
            return cls(winograd.transformed(weight), stride)
        return cls(weight.permute(2, 3, 1, 0).flatten(0, 2), stride)

    @classmethod
    def folded(cls, conv: Conv, norm: nn.BatchNorm2d) -> Layer:
        """With batch norm in eval mode."""
        scale, shift = as_affine(norm)
        shape = (-1, 1, 1) if isinstance(conv, nn.ConvTranspose2d) else (-1, 1, 1, 1)
        return cls.of(conv, conv.weight * scale.view(shape))._replace(shift=shift)

    @classmethod
    def of_volume(cls, conv: nn.Conv3d, norm: nn.BatchNorm3d, depth: int) -> Layer:
        """The same in 3D, where a row holds a column's `depth` layers one after another."""
        scale, shift = as_affine(norm)
        padding = (int(conv.padding[0]),) * 2
        # Which layer each tap of the kernel reads, for each layer of the output.
        reads = nn.functional.pad(torch.eye(depth), padding).unfold(1, 3, conv.stride[0])
        weight = torch.einsum("lmz,oczyx,o->molcyx", reads, conv.weight, scale)
        layer = cls._ordinary(weight.flatten(2, 3).flatten(0, 1), 1)
        return layer._replace(shift=shift.repeat(len(weight)))

    def activated(self, source: IndexedMap, known: Step | None = None) -> IndexedMap:
        """Of a folded layer. The rows of `source` start with those that are `known`."""
        assert self.shift is not None
        rows, index = self.applied(source, known)
        if known:
            return IndexedMap(torch.cat([known.after.rows, rows]), index)
        rows[PADDING] = 0
        return IndexedMap(rows, index)

    def applied(self, source: IndexedMap, known: Step | None = None) -> tuple[Tensor, Ints]:
        """The rows that are not known yet, and the output's index."""
        if self.transposed:
            return self._upsampled(source, len(known.before.rows) if known else 0)
        like = known and Known(known.before.of_cell, known.after.of_cell, len(known.after.rows))
        wanted, rows = plan(source.of_cell, self.stride, like), source.rows
        if self.stride > 1:
            return self._product(rows, wanted.taps), wanted.of_cell
        rows = winograd.convolve(rows, self.kernel, *tiles(wanted), len(wanted.taps), self.shift)
        return rows, wanted.of_cell

    def _upsampled(self, source: IndexedMap, first: int) -> tuple[Tensor, Ints]:
        stride, (scans, height, width) = self.stride, source.of_cell.shape
        within = np.arange(stride**2, dtype=np.int32).reshape(stride, 1, stride)
        index = source.of_cell[:, :, None, :, None] * stride**2 + within
        rows = self._product(source.rows[first:]).view(-1, self.kernel.shape[1] // stride**2)
        return rows, index.reshape(scans, height * stride, width * stride)

    def _product(self, rows: Tensor, taps: Ints | None = None) -> Tensor:
        """With the kernel: of each row, or of the rows side by side that `(R, 9)` taps name."""
        width, outputs = self.kernel.shape
        if self.shift is None:
            if taps is not None:
                rows = rows.index_select(0, torch.from_numpy(taps).flatten()).view(-1, width)
            return rows @ self.kernel
        source, kernel, shift = (t.detach().numpy() for t in (rows, self.kernel, self.shift))
        result = np.empty((len(rows if taps is None else taps), outputs), source.dtype)

        def compute(part: slice) -> None:
            patches = source[part] if taps is None else source.take(taps[part], axis=0)
            own = np.matmul(patches.reshape(-1, width), kernel, out=result[part])
            _activate(own.reshape(-1, len(shift)), shift)

        list(in_parts(compute, len(result), _ROWS_AT_ONCE))
        return torch.from_numpy(result)


@njit(cache=True, nogil=True)
def _activate(rows: Floats, shift: Floats) -> None:
    for r in range(len(rows)):
        for c in range(len(shift)):
            rows[r, c] = max(rows[r, c] + shift[c], rows.dtype.type(0))
