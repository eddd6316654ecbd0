"""Layers over tables with one row for each point or voxel."""

from itertools import batched, pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn import functional


class RowNorm(nn.BatchNorm1d):
    """Batch norm that falls back on its running statistics where a batch has too few rows."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and len(input) < 2:
            statistics = self.running_mean, self.running_var
            return functional.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)
        return super().forward(input)


def perceptron(
    *widths: int, momentum: float, eps: float = 1e-3, bias: bool = False
) -> nn.Sequential:
    """Linear, batch norm and ReLU from each width to the next."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs, bias), RowNorm(outputs, eps, momentum), nn.ReLU(True)]
    return nn.Sequential(*layers)


def as_affine(norm: nn.modules.batchnorm._BatchNorm) -> tuple[Tensor, Tensor]:
    """The scale and shift of batch norm in eval mode."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return scale, norm.bias - norm.running_mean * scale


def folded(layers: Any) -> list[tuple[Tensor, Tensor]]:
    """The weights and biases of a `perceptron` with biases, with its norms in eval mode."""
    result = []
    for linear, norm, _ in batched(layers, 3, strict=True):
        scale, shift = as_affine(norm)
        result.append((linear.weight * scale[:, None], linear.bias * scale + shift))
    return result


def group_max(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """`(count, C)` maxima of zero and the `(K, C)` values, by their `(K,)` groups."""
    peaks = values.new_zeros(count, values.shape[1])
    return peaks.scatter_reduce(0, groups[:, None].expand_as(values), values, "amax")
