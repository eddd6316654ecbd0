"""Batch norm and ReLU in training, on rows that each stand for any number of cells."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from lidar_audit.records.arrays import Floats, Ints


def counted_norm(rows: Tensor, counts: Ints, norm: nn.BatchNorm2d) -> Tensor:
    """What `norm` and ReLU give on the cells. A row that stands for none comes out as zero."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.momentum is not None and norm.num_batches_tracked is not None
    cells = int(counts.sum())
    mean, variance = map(torch.from_numpy, _moments(rows.detach().numpy(), counts))
    norm.running_mean.lerp_(mean.to(rows.dtype), norm.momentum)
    norm.running_var.lerp_((variance * cells / max(cells - 1, 1)).to(rows.dtype), norm.momentum)
    norm.num_batches_tracked += 1
    statistics = mean.to(rows.dtype), (variance + norm.eps).rsqrt().to(rows.dtype)
    return _Norm.apply(rows, norm.weight, norm.bias, *statistics, torch.from_numpy(counts))


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        *tensors, context.counts = arguments
        context.save_for_backward(*tensors)
        result = torch.empty_like(tensors[0])
        _forward(*_arrays(result, *tensors, context.counts))
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        for_rows = torch.empty_like(context.saved_tensors[0])
        tensors = for_rows, gradients[0].contiguous(), *context.saved_tensors
        sums = _backward(*_arrays(*tensors, context.counts))
        return for_rows, *torch.from_numpy(sums).to(for_rows.dtype), None, None, None


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().numpy() for tensor in tensors]


@njit(cache=True)
def _moments(rows: Floats, counts: Ints) -> tuple[Floats, Floats]:
    sums, squares = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    for r in range(len(rows)):
        count = float(counts[r])
        for c in range(rows.shape[1]):
            sums[c] += count * rows[r, c]
            squares[c] += count * rows[r, c] * rows[r, c]
    mean = sums / counts.sum()
    return mean, np.maximum(squares / counts.sum() - mean * mean, 0)


@njit(cache=True)
def _forward(
    out: Floats,
    rows: Floats,
    weight: Floats,
    bias: Floats,
    mean: Floats,
    scale: Floats,
    counts: Ints,
) -> None:
    zero = rows.dtype.type(0)
    for r in range(len(rows)):
        used = counts[r] > 0
        for c in range(rows.shape[1]):
            value = (rows[r, c] - mean[c]) * scale[c] * weight[c] + bias[c]
            out[r, c] = zero if value < zero or not used else value


@njit(cache=True)
def _backward(
    out: Floats,
    gradient: Floats,
    rows: Floats,
    weight: Floats,
    bias: Floats,
    mean: Floats,
    scale: Floats,
    counts: Ints,
) -> Floats:
    """A row's gradient is the sum over its cells. Returns those of the weight and the bias."""
    zero, channels = rows.dtype.type(0), rows.shape[1]
    for_weight, for_bias = np.zeros(channels), np.zeros(channels)
    for r in range(len(rows)):
        used = counts[r] > 0
        for c in range(channels):
            normal, arriving = (rows[r, c] - mean[c]) * scale[c], gradient[r, c]
            out[r, c] = arriving if normal * weight[c] + bias[c] > zero and used else zero
        for c in range(channels):
            for_weight[c] += out[r, c] * (rows[r, c] - mean[c]) * scale[c]
            for_bias[c] += out[r, c]
    slope = (for_weight * scale / counts.sum()).astype(rows.dtype)
    level, factor = (for_bias / counts.sum()).astype(rows.dtype), weight * scale
    for r in range(len(rows)):
        count = rows.dtype.type(counts[r])
        for c in range(channels):
            shared = count * (level[c] + slope[c] * (rows[r, c] - mean[c]))
            out[r, c] = factor[c] * (out[r, c] - shared)
    return np.stack((for_weight, for_bias))
