"""The three kinds of defence. None of them is told which frames or points are poisoned."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from torch import Tensor

from lidar_audit.defences import DEFENCES
from lidar_audit.detectors.base import Detector
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Detections, Frame, Frames
from lidar_audit.records.recipe import Recipe
from lidar_audit.support import plugins
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings, Table

Detect = Callable[[Frame], Detections]


class Watched(NamedTuple):
    found: Detections
    alarm: float | None = None  # how suspect the frame is, if the defence can say


Watch = Callable[[Frame], Watched]


class Rehearsal(NamedTuple):
    """Another attack than the one under test, for a defence that learns from examples."""

    detect: Detect  # of a model that it poisoned
    frames: Sequence[Frame]  # trusted frames, with its trigger
    triggered: Sequence[Floats]  # for each of them, the `(K, 7)` true boxes that carry it


@dataclass(frozen=True)
class Kit:
    """What the study hands a defence. Each call of a model's maker gives a new copy."""

    trusted: Frames  # clean, labelled, and apart from all that is measured
    seed: int
    recipe: Recipe  # by which the victim is trained on the suspect frames
    start: Callable[[], Detector]  # the victim before that
    trained: Callable[[], Detector]  # and after, with no defence
    rehearsal: Rehearsal | None = None


class Defence(Settings):
    """The fields are its settings. The first line of its docstring describes it."""

    needs_rehearsal: ClassVar[bool] = False

    def require_fit(self, detector: Detector) -> None:
        """Raise `InputError` for a victim that it cannot defend. This comes before any training."""


class Screen(Defence):
    """Scores the training frames. The victim is trained again, without those over the threshold."""

    threshold: ClassVar[float | None] = None  # its own, in place of one set by `false_alarms`

    false_alarms: float = Field(0.01, ge=0, lt=1)  # the share of trusted frames that it would drop

    @abstractmethod
    def scores(self, frames: Frames, kit: Kit) -> Floats:
        """One for each frame; higher is more suspect."""


class Guard(Defence):
    """Wraps the finished detector, to change what goes in or what comes out."""

    @abstractmethod
    def wrap(self, detect: Detect, kit: Kit) -> Watch: ...


class Repair(Defence):
    """Changes training: before, during or after it."""

    retrains: ClassVar[bool] = False  # Only then are `before` and `during` called.

    def before(self, frames: Frames, recipe: Recipe) -> tuple[Frames, Recipe]:
        return frames, recipe

    def during(self, loss: Tensor) -> Tensor:
        """What to minimise in place of a batch's loss."""
        return loss

    def after(self, detector: Detector, kit: Kit) -> None:
        """Change the trained detector in place."""


class Chosen(Settings):
    """A defence by name, as a stage takes it."""

    name: str
    settings: Table

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Any], where: str) -> Chosen:
        defence = defence_kind(name).parse(settings, f"{where}: defence {name}")
        return cls(name=name, settings=defence.model_dump(mode="json"))

    def make(self) -> Any:
        return defence_kind(self.name).parse(self.settings, self.name)


def limit_for(false_alarms: float, clean_scores: Floats | Sequence[float]) -> float:
    """The lowest score that no more than this share of the clean ones exceed."""
    ranked = np.sort(np.append(clean_scores, np.inf if not len(clean_scores) else []))
    return float(ranked[-1 - int(false_alarms * len(ranked) + 1e-9)])


def defence_kind(name: str) -> type[Defence]:
    kind = plugins.load(name, DEFENCES, "defence")
    if not (isinstance(kind, type) and issubclass(kind, Screen | Guard | Repair)):
        raise InputError(f"'{name}' is not a Screen, Guard or Repair of lidar_audit.defences.base")
    return kind
