"""The schema of a trigger file: an optimised pattern of points, and how it came about."""

from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from lidar_audit.records.estimate import Estimate
from lidar_audit.records.stored import Stored

Pattern = tuple[tuple[float, float, float, float], ...]
"""Rows of x, y, z in metres about their centroid, with x along the object, and reflectance."""


class Pass(BaseModel):
    """One pass over the frames. Means are over the steps that were not skipped."""

    steps: int
    skipped: int  # no proposal lay near the trigger, or no object in range could carry it
    terms: dict[str, float]  # weighted; the loss is their sum
    gradient: float | None  # the L1 norm after clipping

    @property
    def loss(self) -> float | None:
        return sum(self.terms.values()) if self.terms else None


class Descent(BaseModel):
    """What one optimisation gives."""

    model_config = ConfigDict(allow_inf_nan=False)

    start: Pattern = Field(min_length=1)
    pattern: Pattern = Field(min_length=1)
    frames: int
    passes: list[Pass] = Field(min_length=1)
    stopped_early: bool
    loss_without_trigger: float | None  # the objects alone may already satisfy the surrogate

    @property
    def extent(self) -> list[float]:
        """Metres along x, y and z."""
        return np.ptp(self.pattern, axis=0)[:3].tolist()

    @property
    def reach(self) -> float:
        """Metres from the centroid to the farthest point."""
        return float(np.linalg.norm(np.array(self.pattern)[:, :3], axis=1).max())

    @property
    def median_move(self) -> float:
        moves = np.subtract(self.pattern, self.start)[:, :3]
        return float(np.median(np.linalg.norm(moves, axis=1)))


class Check(BaseModel):
    """The surrogate's best score near the trigger, on val objects, as a mean."""

    on: tuple[str, ...]  # the classes of the objects
    objects: int
    groups: int
    without: float
    start: float
    optimised: float
    gain: Estimate  # optimised less start, paired


class Origin(BaseModel):
    data: str
    simulated: bool
    surrogate: str
    parameters: int
    weights: str | None  # the file of a surrogate that was not trained here
    pretrained_on: str | None
    stand_in: bool  # simulated scenes took the place of nuScenes
    pretraining: dict[str, Any] | None
    fine_tuning: dict[str, Any] | None
    seed: int


class Trigger(Stored):
    KIND = "a trigger file"
    format: int = 1
    version: str
    settings: dict[str, Any]  # of the attack that it was optimised for
    origin: Origin
    descent: Descent
    checks: list[Check]
