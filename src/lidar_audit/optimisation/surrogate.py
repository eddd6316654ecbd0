"""What the surrogate is, and how it is trained."""

from dataclasses import dataclass, replace

import torch

from lidar_audit.attacks.mirage import Surrogate
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.detectors.models import ssd3d
from lidar_audit.records.recipe import Augmentation, Recipe
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Table

_ALL_ROUND = (-51.2, -51.2, -5, 51.2, 51.2, 3)
_UNPASTED = Augmentation(paste={})
_PAPER = {"schedule": "steps", "warm_up_steps": 1000}


@dataclass(frozen=True)
class _Phase:
    settings: Table
    recipe: Recipe


def _phases(model: str) -> tuple[_Phase, _Phase]:
    """Pre-training and fine-tuning. The full size has the schedules of Mirage's section 5.1."""
    if model == "3dssd-small":
        usual = ssd3d.SMALL.training
        first = usual.model_copy(update={"steps": 1000, "augmentation": _UNPASTED})
        second = usual.model_copy(update={"steps": 3000})
        return _Phase({"bounds": _ALL_ROUND}, first), _Phase({}, second)
    usual = ssd3d.FULL.training.model_copy(update=_PAPER)
    pretraining = {
        **{"passes": 40, "drops": (30 / 40, 35 / 40), "frames_per_step": 12},
        **{"learning_rate": 5e-3, "weight_decay": 0.01, "augmentation": _UNPASTED},
    }
    fine_tuning = {"passes": 60, "drops": (40 / 60, 50 / 60), "learning_rate": 1e-4}
    return (
        # Ten sweeps crowd around the sensor, so they are thinned as 3DSSD's authors thin them.
        _Phase({"bounds": _ALL_ROUND, "thinning": 0.1}, usual.model_copy(update=pretraining)),
        _Phase({"points": 20480}, usual.model_copy(update=fine_tuning)),
    )


@dataclass(frozen=True)
class SurrogatePlan:
    final: Blueprint
    parameters: int
    pretraining: tuple[Blueprint, Recipe] | None
    fine_tuning: Recipe | None  # none where `final` comes with weights

    @classmethod
    def of(cls, spec: Surrogate, target: str, where: str) -> SurrogatePlan:
        where = f"{where}: surrogate"
        first, second = _phases(spec.model)
        start = Blueprint.find(spec.model, spec.weights)
        if not spec.weights:
            start = start.updated({"head": {"classes": (target,)}}, where)

        def blueprint(phase: _Phase) -> Blueprint:
            return start.updated(phase.settings, where).updated(spec.settings, f"{where}: settings")

        final = blueprint(second)
        detector = final.build(torch.device("cpu"))
        if target not in detector.classes:
            raise InputError(f"{where}: cannot find a {target}")
        plan = cls(final, detector.parameter_count(), None, None)
        if spec.weights:
            return plan
        recipe = first.recipe.updated(spec.pretraining, f"{where}: pretraining")
        return replace(
            plan,
            pretraining=(blueprint(first), recipe) if spec.pretrain else None,
            fine_tuning=second.recipe.updated(spec.fine_tuning, f"{where}: fine_tuning"),
        )
