"""Optimisers and their schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

from lidar_audit.detectors.base import Detector
from lidar_audit.records.recipe import Recipe

# Start, peak and end of the cycle. MMDetection3D's configuration gives these values.
_RATE_FACTORS = (1, 10, 1e-4)
_LATER_MOMENTA = (0.85 / 0.95, 1)
_MAX_MOMENTUM = 1 - 1e-6  # Any nearer rounds to 1 in float32, where CUDA's AdamW divides by zero.
_COSINE_END = 1e-5 / 0.003


def make_optimisers(detector: Detector, recipe: Recipe) -> list[Optimizer]:
    """Muon takes the hidden weights alone, and leaves the rest to AdamW."""
    hidden = set(detector.hidden_weights() if recipe.optimiser == "muon" else ())
    trained = [parameter for parameter in detector.parameters() if parameter.requires_grad]
    if recipe.optimiser == "sgd":
        return [SGD(trained, momentum=0.9, weight_decay=recipe.weight_decay)]
    kernels, others = ([p for p in trained if (p in hidden) == side] for side in (True, False))
    adamw = AdamW(others, betas=recipe.betas, weight_decay=recipe.weight_decay, fused=True)
    return [adamw, Muon(kernels, recipe.weight_decay)] if kernels else [adamw]


def follow_schedule(optimisers: Iterable[Optimizer], recipe: Recipe, step: int, steps: int) -> None:
    """Set the rate and momentum of one step, counted from 0."""
    progress = step / steps
    factor = {
        "cycle": _cycle(_RATE_FACTORS, recipe.rise, progress),
        "cosine": _cycle((1, 1, _COSINE_END), 0, progress),
        "steps": 0.1 ** sum(progress >= drop for drop in recipe.drops),
    }[recipe.schedule]
    if step < recipe.warm_up_steps:
        factor *= 0.1 + 0.9 * step / recipe.warm_up_steps
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * factor
            if "betas" in group and recipe.schedule == "cycle":
                momenta = (recipe.betas[0], *_LATER_MOMENTA)
                momentum = min(_cycle(momenta, recipe.rise, progress), _MAX_MOMENTUM)
                group["betas"] = (momentum, recipe.betas[1])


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
