"""What every detector offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.records.frame import Detections
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Sample
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings

Bounds = tuple[float, float, float, float, float, float]
"""The lowest x, y and z, then the highest, in metres."""


class Losses(NamedTuple):
    terms: dict[str, Tensor]  # weighted scalars; training minimises their sum
    kept: list[Mask]  # per sample, (N,): the points that reached the network
    matched: list[Mask]  # per sample, (M,): the boxes that got a positive target


class Detector(nn.Module, ABC):
    classes: tuple[str, ...]
    bounds: Bounds

    @abstractmethod
    def losses(self, samples: Sequence[Sample]) -> Losses:
        """The losses of one batch: all whole frames, or all windows of one size."""

    @abstractmethod
    def predict(self, points: Floats) -> Detections:
        """Boxes in one `(N, 4)` float32 scan. Called in eval mode, without gradients."""

    def detect(self, scans: Iterable[ArrayLike]) -> list[Detections]:
        """Find objects in each `(N, 4)` scan of x, y, z in metres and reflectance in 0..1."""
        was_training = self.training
        self.eval()
        try:
            with torch.inference_mode():
                return [self.predict(_checked(scan)) for scan in scans]
        finally:
            self.train(was_training)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())


@dataclass(frozen=True)
class Model:
    """A kind of detector at one size, with the recipes that suit it."""

    summary: str
    build: Callable[[Any], Detector]  # takes `settings`
    settings: Settings
    training: Recipe
    fine_tuning: Recipe
    # Changes to `settings` without which an edited label would not be trained as written.
    study_settings: Mapping[str, Any] = field(default_factory=dict)
    # Key prefixes in another toolkit's checkpoints, and ours for the same tensors.
    foreign_prefixes: Mapping[str, str] = field(default_factory=dict)


def _checked(scan: ArrayLike) -> Floats:
    points = np.ascontiguousarray(scan, np.float32)
    if points.ndim != 2 or points.shape[1] != 4:
        raise InputError(f"detect takes a list of N x 4 scans, but one has shape {points.shape}")
    if not np.isfinite(points).all():
        points = points[np.isfinite(points).all(axis=1)]
    return points
