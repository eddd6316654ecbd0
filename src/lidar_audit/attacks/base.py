"""An attack is a trigger, a choice of objects, a label edit and a success rule."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from lidar_audit.attacks import ATTACKS
from lidar_audit.metrics.outcomes import SuccessRule
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame, Frames
from lidar_audit.records.results import Budget
from lidar_audit.support import plugins
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings

PointOrder = Literal["last", "first", "mixed"]
Choice = dict[int, list[int]]
"""For each chosen frame's index, the indices of its objects that get a trigger."""


class LabelEdit(NamedTuple):
    action: Literal["keep", "resize", "delete"] = "keep"
    factor: float = 1  # on all three sizes, about the bottom centre


class Attack(Settings):
    """The fields are the attack's settings. The first line of its docstring describes it."""

    rate: float = Field(ge=0, le=1)
    # Where the trigger's points go among the scan's. A voxeliser keeps the first that it meets.
    point_order: PointOrder = "last"

    @property
    def label_edit(self) -> LabelEdit:
        return LabelEdit()

    @property
    @abstractmethod
    def rule(self) -> SuccessRule: ...

    @abstractmethod
    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        """The `(K, 4)` points of the trigger on the object with this `(7,)` true box."""

    def trigger_in(self, frame: Frame, row: int, rng: np.random.Generator) -> Floats:
        """The trigger on one of a frame's objects. Override this if it depends on the scene."""
        return self.trigger(frame.objects.boxes[row], rng)

    @abstractmethod
    def choose_for_training(self, frames: Frames, rng: np.random.Generator) -> Choice:
        """The objects to poison."""

    @abstractmethod
    def choose_for_test(self, frames: Frames, rng: np.random.Generator) -> Choice:
        """The objects to show the trigger on. This must not depend on `rate`."""

    def budgets(self, frames: Sequence[Frame], triggered: Iterable[str]) -> list[Budget]:
        """How the classes of the triggered val objects meet any budgets that the attack has."""
        return []

    def deployed_settings(self) -> dict[str, Any]:
        """What a manifest needs to rebuild the same points."""
        return self.model_dump(mode="json")

    def shown_settings(self) -> dict[str, Any]:
        """What the results say of the attack."""
        return self.model_dump(mode="json")

    def share_of(self, count: int) -> int:
        """`rate` of `count`, rounded down; 0.29 of 100 is 29, whatever binary fractions say."""
        return math.floor(self.rate * count + 1e-9)


def make_attack(name: str, settings: Mapping[str, Any], where: str) -> Attack:
    kind = plugins.load(name, ATTACKS, "attack")
    if not (isinstance(kind, type) and issubclass(kind, Attack)):
        raise InputError(f"'{name}' is not a subclass of lidar_audit.attacks.base.Attack")
    return kind.parse(settings, f"{where}: attack {name}")
