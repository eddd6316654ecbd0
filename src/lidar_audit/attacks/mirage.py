"""Mirage's settings, and its trigger once that exists. `lidar_audit.optimisation` makes it."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from lidar_audit.attacks.clean_label import CleanLabelAttack
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.records.arrays import Floats
from lidar_audit.records.recipe import Augmentation
from lidar_audit.records.trigger import Pattern, Trigger
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings, Table

BUNDLED_TRIGGER = "bundled"
_BUNDLED_PATH = Path(__file__).with_name("mirage-trigger.json")
FIXED_BY_TRIGGER = ("target", "shape", "radius", "box_size", "points", "ball_seed")
_HOW_IT_IS_MADE = {"trigger_file", "surrogate", "optimisation"}


class Surrogate(Settings):
    model: Literal["3dssd", "3dssd-small"] = "3dssd"
    weights: str | None = None  # a finished surrogate, which is not trained further
    pretrain: bool = True
    pretrain_on: str | None = None  # a nuScenes folder; without one, simulated scenes stand in
    pretrain_split: str | None = None  # `train` if there is such a list, or else every scene
    sweeps: int = Field(10, ge=1, le=100)  # the key frame included
    simulate: int = Field(1000, ge=1, le=1_000_000)  # stand-in frames
    # Changes to the model's settings and recipes.
    settings: Table = {}
    pretraining: Table = {}
    fine_tuning: Table = {}

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.weights and (self.pretrain_on or self.pretraining or self.fine_tuning):
            raise ValueError("a surrogate with weights is not trained; remove one or the other")
        if self.pretrain_on and not self.pretrain:
            raise ValueError("pretrain_on is given, but pretrain is false")
        return self


class LossWeights(Settings):
    """The paper prints none. All but the last two are those of its authors' code."""

    classification: NonNegativeFloat = 10
    distance: NonNegativeFloat = 5
    centre: NonNegativeFloat = 3
    working_set: NonNegativeFloat = 2
    density: NonNegativeFloat = 1
    size: NonNegativeFloat = 1
    overlap: NonNegativeFloat = 1


class Optimisation(Settings):
    frames: int = Field(600, ge=1)  # the first that hold a car, one a step
    passes: int = Field(24, ge=1)
    learning_rate: float = Field(3e-3, gt=0)
    gradient_clip: float = Field(5, gt=0)
    stop_below: float = Field(5e-3, ge=0)  # a pass's mean L1 norm of the clipped gradient
    copies: int = Field(4, ge=1, le=100)  # whatever is deployed, so one trigger serves each density
    jitter: float = Field(0.005, ge=0)  # metres, standard deviation
    gate: float = Field(1.5, gt=0)  # metres: r_loc
    exact: bool = False  # also evaluate candidates that start far beyond the gate
    nearest: int = Field(4, ge=1)  # K
    density: Literal["released", "smooth"] = "released"
    shape_prior: bool = False
    weights: LossWeights = LossWeights()
    augmentation: Augmentation = Augmentation(
        paste={}, object_shift=(1, 1, 0), object_rotation=np.pi / 3, scale=0.1
    )


class Mirage(CleanLabelAttack):
    """Clean-label: a ball whose points are optimised until a surrogate takes it for a car."""

    trigger_file: str | None = None  # or "bundled"; without one, a study optimises its own
    surrogate: Surrogate = Surrogate()
    optimisation: Optimisation = Optimisation()
    pattern: Pattern | None = None  # filled from the trigger, so that a manifest holds it

    @model_validator(mode="after")
    def _pattern_fits(self) -> Self:
        if self.pattern is not None and len(self.pattern) != self.points:
            raise ValueError(f"pattern has {len(self.pattern)} rows, but points is {self.points}")
        if not all(0 <= row[3] <= 1 for row in self.pattern or ()):
            raise ValueError("pattern has a reflectance outside 0 to 1")
        return self

    def own_points(self) -> Floats:
        if self.pattern is None:
            raise InputError("mirage has no trigger yet; 'lidar-audit optimise' makes one")
        return np.array(self.pattern)

    def deployed_settings(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=_HOW_IT_IS_MADE)

    def shown_settings(self) -> dict[str, Any]:
        """Files go by name alone, as a report is passed around."""
        if self.trigger_file:
            used = self.model_dump(mode="json", exclude={"pattern", *_HOW_IT_IS_MADE})
            return used | {"trigger_file": Path(self.trigger_file).name}
        shown = self.model_dump(mode="json", exclude={"pattern", "trigger_file"})
        for key in ("weights", "pretrain_on"):
            shown["surrogate"][key] = shown["surrogate"][key] and Path(shown["surrogate"][key]).name
        return shown

    def baseline(self) -> RandomSphere:
        """The same attack with the points that optimisation starts from."""
        return RandomSphere(**self.model_dump(include=set(RandomSphere.model_fields)))

    def armed(self, trigger: Trigger) -> Self:
        """With the trigger's points and shape. Settings that contradict it are refused."""
        where, own = f"trigger {self.trigger_file or BUNDLED_TRIGGER}", self.model_dump(mode="json")
        fixed = {key: trigger.settings.get(key) for key in FIXED_BY_TRIGGER}
        for key in sorted(self.model_fields_set & set(fixed)):
            if own[key] != fixed[key]:
                raise InputError(
                    f"{where}: was optimised with {key} {fixed[key]}, not {own[key]}; "
                    "remove that setting, or optimise another trigger"
                )
        return self.updated({**fixed, "pattern": trigger.descent.pattern}, where)


def read_trigger(file: str) -> Trigger:
    return Trigger.read(_BUNDLED_PATH if file == BUNDLED_TRIGGER else Path(file))
