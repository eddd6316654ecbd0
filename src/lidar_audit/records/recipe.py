"""How a detector is trained."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from lidar_audit.support.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]


class Augmentation(Settings):
    paste: dict[str, NonNegativeInt] = {"Car": 15, "Pedestrian": 15, "Cyclist": 15}
    paste_from: Literal["clean", "poisoned"] = "clean"
    paste_min_points: dict[str, PositiveInt] = {"Car": 5, "Pedestrian": 5, "Cyclist": 5}
    paste_on_ground: bool = True
    # Each object by itself: standard deviations in metres, and radians either way.
    object_shift: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0, 0, 0)
    object_rotation: float = Field(0, ge=0)
    clutter: float = Field(0, ge=0, le=1)  # the share of objects that get a random shape
    flip: float = Field(0.5, ge=0, le=1)
    rotation: float = Field(math.pi / 4, ge=0)  # radians, either way
    scale: float = Field(0.05, ge=0, lt=1)  # share, either way
    shift: float = Field(0, ge=0)  # standard deviation in metres
    image_zoom: tuple[PositiveFloat, PositiveFloat] = (1, 1)  # least and most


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
    frames_at_once: int | None = Field(None, ge=1)  # fewer save memory; gradients add up
    processes: int = Field(1, ge=1, le=64)  # that share each batch, with a GPU each
    precision: Literal["float32", "bfloat16", "float16"] = "float32"  # of the dense convolutions
    sampling: Literal["frames", "windows"] = "frames"
    windows: Windows = Windows()
    augmentation: Augmentation = Augmentation()
    optimiser: Literal["adamw", "muon", "sgd"] = "adamw"
    betas: tuple[Share, Share] = (0.95, 0.99)  # AdamW's; `cycle` moves the first
    # `cycle` rises to ten times the rate and falls to nearly nothing, `cosine` only falls, and
    # `steps` divides the rate by ten at each of `drops`.
    schedule: Literal["cycle", "cosine", "steps"] = "cycle"
    learning_rate: float = Field(0.001, gt=0)
    rise: float = Field(0.4, gt=0, lt=1)  # share of the steps before the cycle's peak
    drops: tuple[Share, ...] = ()  # shares of the steps
    warm_up_steps: int = Field(0, ge=0)  # from a tenth of the rate
    weight_decay: float = Field(0.01, ge=0)
    gradient_clip: float = Field(35, gt=0)

    @model_validator(mode="after")
    def _batch_divides(self) -> Self:
        if self.frames_per_step % self.processes:
            raise ValueError(
                f"frames_per_step must be a multiple of the {self.processes} processes"
            )
        return self

    def updated(self, changes: Mapping[str, Any], where: str) -> Self:
        """New `passes` are not overridden by inherited `steps`."""
        return super().updated(
            {"steps": None, **changes} if "passes" in changes else changes, where
        )

    def step_count(self, frames: int) -> int:
        return self.steps or math.ceil(self.passes * frames / self.frames_per_step)
