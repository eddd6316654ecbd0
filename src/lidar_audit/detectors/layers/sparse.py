"""Sparse 3D convolution: gather the rows that meet each kernel tap, multiply, and sum."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from lidar_audit.records.arrays import Floats, Ints

Triple = tuple[int, int, int]  # z, y, x


class Sites(NamedTuple):
    """The active cells of a batch of grids."""

    keys: Ints  # (N,) ascending: flat indices into `shape`
    shape: tuple[int, int, int, int]  # scans, z, y, x

    def cells(self) -> Ints:
        """`(N, 4)`."""
        return np.column_stack(np.unravel_index(self.keys, self.shape))


class Kernel(NamedTuple):
    size: Triple = (3, 3, 3)
    stride: Triple = (1, 1, 1)
    padding: Triple = (1, 1, 1)

    def output_length(self, length: int, axis: int) -> int:
        return (length + 2 * self.padding[axis] - self.size[axis]) // self.stride[axis] + 1


class Rules(NamedTuple):
    """For each tap of the kernel, which input rows meet which output rows. None comes twice."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    sites: int  # of output rows

    @classmethod
    def between(cls, source: Sites, target: Sites, kernel: Kernel, device: torch.device) -> Rules:
        """With `target` the same as `source`, the convolution is a submanifold one."""
        *sides, per_tap = _pairs(source.keys, source.shape, target.cells(), *kernel)
        inputs, outputs = (torch.from_numpy(s).to(device).split(per_tap.tolist()) for s in sides)
        return cls(inputs, outputs, len(target.keys))


def reached_sites(source: Sites, kernel: Kernel) -> Sites:
    """Every output cell whose window holds an active input."""
    scans, *lengths = source.shape
    depth, height, width = (kernel.output_length(n, axis) for axis, n in enumerate(lengths))
    shape = (scans, depth, height, width)
    keys = np.sort(_reached(source.cells(), shape, *kernel))
    return Sites(keys[np.diff(keys, prepend=-1) > 0], shape)


class SparseConv(nn.Module):
    """A cross-correlation like `conv3d`'s, without bias. The weight is `(out, z, y, x, in)`."""

    def __init__(self, inputs: int, outputs: int, size: Triple = (3, 3, 3)) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs * math.prod(size))
        self.weight = nn.Parameter(torch.empty(outputs, *size, inputs).uniform_(-bound, bound))

    def forward(self, rows: Tensor, rules: Rules) -> Tensor:
        return _Convolution.apply(
            rows, self.weight.flatten(1, 3).permute(1, 2, 0).contiguous(), rules
        )


class _Convolution(torch.autograd.Function):
    """Tap by tap, so that what is gathered stays in the cache and sums have one order."""

    @staticmethod
    def forward(context: Any, rows: Tensor, taps: Tensor, rules: Rules) -> Tensor:
        context.save_for_backward(rows, taps)
        context.rules = rules
        result = rows.new_zeros(rules.sites, taps.shape[2])
        for tap, inputs, outputs in zip(taps, rules.inputs, rules.outputs, strict=True):
            _add(result, outputs, rows.index_select(0, inputs) @ tap)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (rows, taps), rules, gradient = context.saved_tensors, context.rules, gradients[0]
        for_rows, for_taps = rows.new_zeros(rows.shape), []
        for tap, inputs, outputs in zip(taps, rules.inputs, rules.outputs, strict=True):
            arriving = gradient.index_select(0, outputs)
            for_taps.append(rows.index_select(0, inputs).T @ arriving)
            if context.needs_input_grad[0]:
                _add(for_rows, inputs, arriving @ tap.T)
        return for_rows, torch.stack(for_taps), None


def _add(rows: Tensor, index: Tensor, values: Tensor) -> None:
    if rows.is_cpu:  # where `index_add_` takes longer than the multiplication
        _add_rows(rows.numpy(), index.numpy(), values.numpy())
    else:
        rows.index_add_(0, index, values)


@njit(cache=True)
def _add_rows(rows: Floats, index: Ints, values: Floats) -> None:
    for k, row in enumerate(index):
        for c in range(rows.shape[1]):
            rows[row, c] += values[k, c]


@njit(cache=True)
def _pairs(
    keys: Ints, shape: tuple[int, ...], targets: Ints, size: Triple, stride: Triple, padding: Triple
) -> tuple[Ints, Ints, Ints]:
    """Both sides are sorted, so one sweep for each row of the kernel finds its pairs."""
    rows, count = size[0] * size[1], len(targets)
    source = np.full((rows * size[2], count), -1, np.int32)
    for row in range(rows):
        at = 0
        for target in range(count):
            z = targets[target, 1] * stride[0] - padding[0] + row // size[1]
            y = targets[target, 2] * stride[1] - padding[1] + row % size[1]
            x = targets[target, 3] * stride[2] - padding[2]
            if not (0 <= z < shape[1] and 0 <= y < shape[2]):
                continue
            line = ((targets[target, 0] * shape[1] + z) * shape[2] + y) * shape[3]
            while at < len(keys) and keys[at] < line + max(x, 0):
                at += 1
            near = at
            while near < len(keys) and keys[near] < line + min(x + size[2], shape[3]):
                source[row * size[2] + keys[near] - line - x, target] = near
                near += 1
    per_tap = (source >= 0).sum(axis=1)
    inputs, outputs = np.empty((2, per_tap.sum() + 1), np.int32)
    used = 0
    for tap in source:
        for target in range(count):
            inputs[used], outputs[used] = tap[target], target
            used += tap[target] >= 0
    return inputs[:used], outputs[:used], per_tap


@njit(cache=True)
def _reached(
    cells: Ints, shape: tuple[int, ...], size: Triple, stride: Triple, padding: Triple
) -> Ints:
    def outputs(cell: Ints, axis: int) -> range:
        shifted = cell[axis + 1] + padding[axis]
        first = max((shifted - size[axis]) // stride[axis] + 1, 0)
        return range(first, min(shifted // stride[axis] + 1, shape[axis + 1]))

    keys = np.empty(len(cells) * size[0] * size[1] * size[2], np.int64)
    used = 0
    for cell in cells:
        for z in outputs(cell, 0):
            for y in outputs(cell, 1):
                for x in outputs(cell, 2):
                    keys[used] = ((cell[0] * shape[1] + z) * shape[2] + y) * shape[3] + x
                    used += 1
    return keys[:used]
