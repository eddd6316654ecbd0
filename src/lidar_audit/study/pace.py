"""What stages cost, from a short measurement of each model."""

import contextlib
import time
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import torch

from lidar_audit.data.folder import FolderDataset
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.records.frame import spread
from lidar_audit.records.recipe import Recipe
from lidar_audit.training.loop import train

_FRAMES, _SECONDS = 12, 0.3  # to measure on, and for
_BYTES_A_FRAME = 1500  # of detections: some twenty boxes


class Pace(NamedTuple):
    step: float  # seconds
    detection: float  # seconds for a frame
    reading: float  # the same
    model_bytes: int


@dataclass(frozen=True, eq=False)
class Workload:
    """A model under a recipe."""

    model: Blueprint
    recipe: Recipe
    data: FolderDataset  # frames that hold its classes

    def measure(self, device: torch.device) -> Pace:
        started = time.perf_counter()
        frames = list(spread(self.data, _FRAMES))
        reading = (time.perf_counter() - started) / len(frames)
        detector, recipe = self.model.build(device), self.recipe
        # A batch of whole frames can take a CPU many seconds, and its time grows with their number.
        slow = device.type == "cpu" and recipe.sampling == "frames"
        size = 1 if slow else recipe.frames_per_step // recipe.processes
        clock = _Clock()
        trial = recipe.model_copy(update={"frames_per_step": size, "processes": 1, "steps": 1000})
        with contextlib.suppress(_EnoughError):
            train(detector, frames, trial, 0, objective=clock.tick)
        parts = -(-size // (recipe.frames_at_once or size))
        step = clock.pace() * parts * recipe.frames_per_step / recipe.processes / size

        clock = _Clock()
        with contextlib.suppress(_EnoughError):
            for frame in frames:
                clock.tick(detector.detect([frame]))
        size = sum(each.nbytes for each in detector.state_dict().values())
        return Pace(step, clock.pace(), reading, size)


class Cost(NamedTuple):
    workload: Workload | None = None
    steps: float = 0
    detected: int = 0  # frames
    read: int = 0  # frames, beside those
    models: int = 0  # that it stores

    def seconds(self, pace: Pace) -> float:
        reading = (self.read + self.detected) * pace.reading
        return self.steps * pace.step + self.detected * pace.detection + reading

    def bytes(self, pace: Pace) -> int:
        return self.models * pace.model_bytes + self.detected * _BYTES_A_FRAME


class _EnoughError(Exception):
    pass


class _Clock:
    """Times the gaps between its ticks. What comes before the first compiles and allocates."""

    def __init__(self) -> None:
        self._ticks: list[float] = []

    def tick[T](self, value: T) -> T:
        self._ticks.append(time.perf_counter())
        if len(self._ticks) > 2 and self._ticks[-1] - self._ticks[1] > _SECONDS:
            raise _EnoughError
        return value

    def pace(self) -> float:
        return median([b - a for a, b in pairwise(self._ticks[1:])] or [0])
