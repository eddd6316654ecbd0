"""Layers over tables with one row for each point or voxel."""

from itertools import pairwise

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


def group_max(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """`(count, C)` maxima of `(K, C)` values that are not negative, by their `(K,)` groups."""
    peaks = values.new_zeros(count, values.shape[1])
    return peaks.scatter_reduce(0, groups[:, None].expand_as(values), values, "amax")
