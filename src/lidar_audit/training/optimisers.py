"""Optimisers and their one-cycle schedule."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from lidar_audit.records.recipe import Recipe

# Start, peak and end of the cycle. MMDetection3D's configuration gives these values.
_RATE_FACTORS = (1, 10, 1e-4)
_MOMENTA = (0.95, 0.85 / 0.95, 1)


def make_optimisers(model: nn.Module, recipe: Recipe) -> list[Optimizer]:
    """AdamW for everything, or Muon for the spatial convolutions and AdamW for the rest."""

    def orthogonalised(parameter: Tensor) -> bool:
        return recipe.optimiser == "muon" and math.prod(parameter.shape[2:]) > 1

    kernels = [parameter for parameter in model.parameters() if orthogonalised(parameter)]
    others = [parameter for parameter in model.parameters() if not orthogonalised(parameter)]
    adamw = AdamW(others, betas=(0.95, 0.99), weight_decay=recipe.weight_decay, fused=True)
    return [adamw, Muon(kernels, recipe.weight_decay)] if kernels else [adamw]


def follow_schedule(optimisers: Iterable[Optimizer], recipe: Recipe, progress: float) -> None:
    """Set the rate and momentum for `progress`, the share of the steps already taken."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * _cycle(_RATE_FACTORS, recipe.rise, progress)
            if "betas" in group:
                group["betas"] = (_cycle(_MOMENTA, recipe.rise, progress), group["betas"][1])


def _cycle(values: tuple[float, float, float], rise: float, progress: float) -> float:
    if progress < rise:
        start, end, phase = values[0], values[1], progress / rise
    else:
        start, end, phase = values[1], values[2], (progress - rise) / (1 - rise)
    return end + (start - end) * (1 + math.cos(math.pi * phase)) / 2


class Muon(Optimizer):
    """Momentum with each update made nearly orthogonal (Jordan et al., 2024).

    PyTorch's own takes no convolution kernels. Updates are scaled to the size of AdamW's, so
    that one learning rate serves both.
    """

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "momentum": 0.9, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                gradient, state = parameter.grad, self.state[parameter]
                if gradient is None:
                    continue
                if not state:
                    state["average"] = torch.zeros_like(gradient)
                average = state["average"].lerp_(gradient, 1 - group["momentum"])
                update = _orthogonal(gradient.lerp(average, group["momentum"]).flatten(1))
                size = 0.2 * math.sqrt(max(update.shape))
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update.reshape(parameter.shape), alpha=group["lr"] * size)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
