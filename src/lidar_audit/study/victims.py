"""A study's victim, with its settings resolved."""

from dataclasses import dataclass

import torch

from lidar_audit.detectors.base import Bounds
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.results import Victim
from lidar_audit.study.spec import VictimSpec
from lidar_audit.training.pasting import ObjectBank


@dataclass(frozen=True)
class VictimPlan:
    name: str
    start: Blueprint
    training: Recipe | None  # none where `start` comes with weights
    fine_tuning: Recipe
    parameters: int
    classes: tuple[str, ...]
    bounds: Bounds
    uses_images: bool
    from_scratch: bool

    @classmethod
    def of(cls, spec: VictimSpec, where: str) -> VictimPlan:
        name = spec.known_as
        where = f"{where}: victim {name}"
        start = Blueprint.find(spec.model, spec.weights)
        start = start.updated(start.model.study_settings, where)
        start = start.updated(spec.settings, f"{where}: settings")
        training = start.model.training.updated(spec.training, f"{where}: training")
        fine_tuning = start.model.fine_tuning.updated(spec.fine_tuning, f"{where}: fine_tuning")
        detector = start.build(torch.device("cpu"))
        for recipe in (training, fine_tuning):
            ObjectBank(detector.classes, recipe.augmentation)  # It refuses unknown classes.
        return cls(
            name,
            start,
            None if start.weights else training,
            training if spec.from_scratch else fine_tuning,
            detector.parameter_count(),
            detector.classes,
            detector.bounds,
            detector.uses_images,
            spec.from_scratch,
        )

    def describe(self) -> Victim:
        return Victim(
            name=self.name,
            model=self.start.name,
            parameters=self.parameters,
            weights=self.start.weights.name if self.start.weights else None,
            settings=self.start.settings.model_dump(mode="json"),
            training=self.training.model_dump(mode="json") if self.training else None,
            fine_tuning=self.fine_tuning.model_dump(mode="json"),
            from_scratch=self.from_scratch,
        )
