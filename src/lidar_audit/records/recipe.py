"""How a detector is trained."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from lidar_audit.support.settings import Settings


class Augmentation(Settings):
    paste: dict[str, NonNegativeInt] = {"Car": 15, "Pedestrian": 15, "Cyclist": 15}
    paste_from: Literal["clean", "poisoned"] = "clean"
    paste_min_points: int = Field(5, ge=1)
    paste_on_ground: bool = True
    flip: float = Field(0.5, ge=0, le=1)
    rotation: float = Field(math.pi / 4, ge=0)  # radians, either way
    scale: float = Field(0.05, ge=0, lt=1)  # share, either way


class Windows(Settings):
    size: float = Field(10.24, ge=4, le=100)  # metres
    per_frame: int = Field(4, ge=1)
    on_own_objects: float = Field(0.5, ge=0, le=1)
    on_pasted_objects: float = Field(0.25, ge=0, le=1)  # the rest fall anywhere on the scan

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.on_own_objects + self.on_pasted_objects > 1:
            raise ValueError("on_own_objects and on_pasted_objects add up to more than 1")
        return self


class Recipe(Settings):
    """The defaults are MMDetection3D's for PointPillars on KITTI, on one device."""

    passes: float = Field(160, gt=0)
    steps: int | None = Field(None, ge=1)  # overrides `passes`
    frames_per_step: int = Field(6, ge=1)
    sampling: Literal["frames", "windows"] = "frames"
    windows: Windows = Windows()
    augmentation: Augmentation = Augmentation()
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(0.001, gt=0)  # the cycle starts here and peaks at ten times this
    rise: float = Field(0.4, gt=0, lt=1)  # share of the steps before the peak
    weight_decay: float = Field(0.01, ge=0)
    gradient_clip: float = Field(35, gt=0)

    def step_count(self, frames: int) -> int:
        return self.steps or math.ceil(self.passes * frames / self.frames_per_step)
