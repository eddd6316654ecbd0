"""Sparse 3D convolution: gather the rows that meet each kernel tap, multiply, and sum."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn
from torch.nn import functional

from lidar_audit.records.arrays import Ints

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
    """Which input row meets which output row, as pairs in the order of the kernel's taps."""

    inputs: Tensor  # (P,)
    outputs: Tensor  # (P,)
    per_tap: list[int]
    by_input: tuple[Tensor, Tensor]  # the pairs sorted by row, and where each row's start
    by_output: tuple[Tensor, Tensor]

    @classmethod
    def between(cls, source: Sites, target: Sites, kernel: Kernel, device: torch.device) -> Rules:
        """With `target` the same as `source`, the convolution is a submanifold one."""
        inputs, outputs, per_tap = _pairs(source.keys, source.shape, target.cells(), *kernel)

        def moved(array: Ints) -> Tensor:
            return torch.from_numpy(array).to(device)

        def bags(rows: Ints, count: int) -> tuple[Tensor, Tensor]:
            order, starts = _sort_by_row(rows, count)
            return moved(order), moved(starts)

        return cls(
            *(moved(inputs), moved(outputs), per_tap.tolist()),
            *(bags(inputs, len(source.keys)), bags(outputs, len(target.keys))),
        )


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
    @staticmethod
    def forward(context: Any, rows: Tensor, taps: Tensor, rules: Rules) -> Tensor:
        context.save_for_backward(rows, taps)
        context.rules = rules
        return _multiply_and_sum(rows.index_select(0, rules.inputs), taps, rules, rules.by_output)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (rows, taps), rules = context.saved_tensors, context.rules
        arriving = gradients[0].index_select(0, rules.outputs)
        gathered = rows.index_select(0, rules.inputs)
        parts = zip(gathered.split(rules.per_tap), arriving.split(rules.per_tap), strict=True)
        for_taps = torch.stack([inputs.T @ outputs for inputs, outputs in parts])
        if not context.needs_input_grad[0]:
            return None, for_taps, None
        return _multiply_and_sum(arriving, taps.mT, rules, rules.by_input), for_taps, None


def _multiply_and_sum(
    pairs: Tensor, taps: Tensor, rules: Rules, bags: tuple[Tensor, Tensor]
) -> Tensor:
    products = pairs.new_empty(len(pairs), taps.shape[2])
    parts = zip(pairs.split(rules.per_tap), taps, products.split(rules.per_tap), strict=True)
    for part, tap, product in parts:
        torch.mm(part, tap, out=product)
    # Quicker than index_add, and its sums come out the same on every run and device.
    return functional.embedding_bag(bags[0], products, bags[1], mode="sum")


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


@njit(cache=True)
def _sort_by_row(rows: Ints, count: int) -> tuple[Ints, Ints]:
    ends = np.zeros(count, np.int32)
    for row in rows:
        ends[row] += 1
    ends[:] = np.cumsum(ends)
    order = np.empty(len(rows), np.int32)
    for pair in range(len(rows) - 1, -1, -1):
        ends[rows[pair]] -= 1
        order[ends[rows[pair]]] = pair
    return order, ends
