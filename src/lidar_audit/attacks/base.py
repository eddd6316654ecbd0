"""An attack is a trigger, a choice of objects, a label edit and a success rule."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from lidar_audit.attacks import ATTACKS
from lidar_audit.geometry.boxes import along_sight, resized
from lidar_audit.metrics.outcomes import SuccessRule
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Patch
from lidar_audit.records.frame import Frame, Frames
from lidar_audit.records.results import Budget
from lidar_audit.sensor.raycast import COLUMN, ELLIPSOID, Solid
from lidar_audit.sensor.rescan import Surfaces
from lidar_audit.support import plugins
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings, Table

_FIXED_AT_TEST = ("rate", "goal", "target", "weighting", "at_test")

Purpose = Literal["training", "test"]
Insertion = Literal["append", "raycast", "none"]
Choice = dict[int, list[int]]
"""For each chosen frame's index, the indices of its objects that get a trigger."""


class LabelEdit(NamedTuple):
    action: Literal["keep", "resize", "move", "delete"] = "keep"
    factor: float = 1  # on all three sizes, about the bottom centre
    metres: float = 0  # away from the sensor, level

    def applied(self, box: Floats) -> Floats:
        return along_sight(resized(box, self.factor), self.metres)


class Attack(Settings):
    """The fields are the attack's settings. The first line of its docstring describes it."""

    edits_images: ClassVar[bool] = False
    chooses_by_points: ClassVar[bool] = False  # and not by labels and calibration alone

    rate: float = Field(ge=0, le=1)
    # Where the trigger's points go among the scan's. A voxeliser keeps the first that it meets.
    point_order: Literal["last", "first", "mixed"] = "last"
    insertion: Insertion = "append"
    reflector_radius: float = Field(0.03, gt=0, le=1)  # metres: of a point, for rays to meet it
    # With `equal`, half of training's draws are poisoned frames, as in MOBA's Eq. 10.
    weighting: Literal["natural", "equal"] = "natural"
    at_test: Table = {}  # settings that differ at test

    @model_validator(mode="after")
    def _test_settings_hold(self) -> Self:
        if fixed := sorted(set(self.at_test) & set(_FIXED_AT_TEST)):
            raise ValueError(f"at_test: {fixed[0]} cannot differ at test")
        return self

    def for_purpose(self, purpose: Purpose, where: str) -> Self:
        """Without what does not bear on it, so that sweeps share models and triggered val sets."""
        if purpose == "training":
            return self.model_copy(update={"at_test": {}})
        common = self.model_copy(update={"rate": 0.0, "weighting": "natural", "at_test": {}})
        return common.updated(self.at_test, f"{where}: at_test") if self.at_test else common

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

    def surfaces(self, frame: Frame, row: int, rng: np.random.Generator) -> Surfaces:
        """What the sensor's rays meet. By default each point becomes a small reflector."""
        points = self.trigger_in(frame, row, rng)
        size = 2 * self.reflector_radius
        solids = np.tile(Solid(ELLIPSOID, 0, 0, 0, size, size, size, 0), (len(points), 1))
        solids[:, [COLUMN.x, COLUMN.y, COLUMN.z, COLUMN.reflectance]] = points
        return Surfaces(solids)

    def image_patch(self, frame: Frame, row: int) -> Patch | None:
        """For an attack that `edits_images`."""
        return None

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


def attack_kind(name: str) -> type[Attack]:
    kind = plugins.load(name, ATTACKS, "attack")
    if not (isinstance(kind, type) and issubclass(kind, Attack)):
        raise InputError(f"'{name}' is not a subclass of lidar_audit.attacks.base.Attack")
    return kind


def make_attack(name: str, settings: Mapping[str, Any], where: str) -> Attack:
    attack = attack_kind(name).parse(settings, where := f"{where}: attack {name}")
    attack.for_purpose("test", where)  # A fault there must not wait for the end of training.
    return attack
