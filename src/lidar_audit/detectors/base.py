"""What every detector offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lidar_audit.detectors.weights.dialects import Dialect
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Detections, Frame, Objects
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Picture, Sample
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings

Bounds = tuple[float, float, float, float, float, float]
"""The lowest x, y and z, then the highest, in metres."""


class Losses(NamedTuple):
    terms: dict[str, Tensor]  # weighted scalars; training minimises their sum
    # Per sample, for counting exposures; without them, every point and box is taken to count.
    kept: list[Mask] | None = None  # (N,): the points that reached the network
    matched: list[Mask] | None = None  # (M,): the boxes that got a positive target


class ObjectViews(NamedTuple):
    """How a network sees a frame's labelled objects. NaN where it has no view of one."""

    features: Floats  # (M, C): from the last layer before the head
    losses: Floats  # (M,)


def check_bounds(bounds: Bounds) -> None:
    if any(low >= high for low, high in zip(bounds[:3], bounds[3:], strict=True)):
        raise ValueError("bounds must give the lowest x, y and z, then the highest")


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Layers such as dropout use PyTorch's global generator. Seed it, and put it back after."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def _full_float32() -> Iterator[None]:
    """By default, recent GPUs round a convolution's inputs to 10 bits."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    usual, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = usual


class Detector(nn.Module, ABC):
    classes: tuple[str, ...]
    bounds: Bounds = (0, -40, -3, 70.4, 40, 1)
    uses_images = False
    precision = torch.float32  # of `low_precision`, as the training recipe asks

    @abstractmethod
    def losses(self, samples: Sequence[Sample]) -> Losses:
        """The losses of one batch: all whole frames, or all windows of one size."""

    @abstractmethod
    def predict(self, sample: Sample) -> Detections:
        """Boxes in one whole frame. Called in eval mode, without gradients."""

    def prepare(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        """A batch for `losses`, with whatever needs no weights done. It may run in a worker."""
        return samples

    def kept(self, sample: Sample) -> Mask | None:
        """`(N,)`: the points of a whole frame that `predict` uses, if that is known."""
        return None

    def view_objects(self, sample: Sample) -> ObjectViews:
        """Of one whole frame, in eval mode. Some defences need this."""
        raise NotImplementedError

    def silence(self, channels: Ints) -> None:
        """Make these channels of `view_objects`' features zero, and keep them so in training."""
        raise NotImplementedError

    def hidden_weights(self) -> list[Tensor]:
        """The matrices that Muon updates: by default, the kernels of spatial convolutions."""
        return [weight for weight in self.parameters() if math.prod(weight.shape[2:]) > 1]

    def low_precision(self) -> torch.autocast:
        """Encloses layers that may train in 16 bits. Coordinates and losses must stay outside."""
        mixed = self.training and self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, mixed)

    def detect(self, scans: Iterable[ArrayLike | Frame]) -> list[Detections]:
        """Find objects in each frame, or `(N, 4)` array of x, y, z in metres and reflectance.

        A detector that uses images needs frames.
        """
        with self._evaluating():
            return [self.predict(self._sample(scan)) for scan in scans]

    def examine(self, frame: Frame) -> tuple[Objects, ObjectViews]:
        """The frame's objects of this detector's classes, and its view of them."""
        objects = frame.objects[np.isin(frame.objects.names, self.classes)]
        labels = np.array([self.classes.index(name) for name in objects.names], np.int64)
        with self._evaluating():
            sample = replace(self._sample(frame), boxes=objects.boxes, labels=labels)
            return objects, self.view_objects(sample)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        was_training = self.training
        self.eval()
        try:
            with torch.inference_mode(), seeded(self.device, 0), _full_float32():
                yield
        finally:
            self.train(was_training)

    def _sample(self, scan: ArrayLike | Frame) -> Sample:
        points, camera = (scan.points, scan.camera) if isinstance(scan, Frame) else (scan, None)
        return Sample(_checked(points), picture=Picture.of(camera) if self.uses_images else None)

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
    dialects: Sequence[Dialect] = ()  # of the other toolkits whose checkpoints it loads


def _checked(scan: ArrayLike) -> Floats:
    points = np.ascontiguousarray(scan, np.float32)
    if points.ndim != 2 or points.shape[1] != 4:
        raise InputError(f"detect takes a list of N x 4 scans, but one has shape {points.shape}")
    if not np.isfinite(points).all():
        points = points[np.isfinite(points).all(axis=1)]
    return points
