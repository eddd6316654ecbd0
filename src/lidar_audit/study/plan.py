"""A study with its settings resolved and its inputs checked, before any time goes on training."""

from dataclasses import dataclass

import torch

from lidar_audit.attacks.base import Attack, make_attack
from lidar_audit.attacks.roof_ball import RoofBall
from lidar_audit.data.kitti.dataset import KittiDataset
from lidar_audit.data.kitti.layout import Layout
from lidar_audit.data.survey import Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest, plan_manifest
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.results import Budget, Victim
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.spec import StudySpec, VictimSpec
from lidar_audit.training.pasting import ObjectBank

POSITIVE_CONTROL = RoofBall(rate=0.15, goal="shrink")


@dataclass(frozen=True)
class VictimPlan:
    name: str
    start: Blueprint
    training: Recipe | None  # none where `start` comes with weights
    fine_tuning: Recipe
    parameters: int
    classes: tuple[str, ...]
    uses_images: bool

    @classmethod
    def of(cls, spec: VictimSpec, where: str) -> "VictimPlan":
        name = spec.name or spec.model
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
            fine_tuning,
            detector.parameter_count(),
            detector.classes,
            detector.uses_images,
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
        )


@dataclass(frozen=True)
class AttackPlan:
    name: str
    attack: Attack
    training: dict[int, Manifest]  # by seed
    test: Manifest
    budgets: list[Budget]
    trigger: Trigger | None = None  # if it is an optimised one

    @classmethod
    def of(
        cls,
        name: str,
        attack: Attack,
        train: Survey,
        val: Survey,
        spec: StudySpec,
        trigger: Trigger | None = None,
    ) -> "AttackPlan":
        training = {
            seed: plan_manifest(train.dataset, name, attack, "training", seed)
            for seed in spec.seeds
        }
        test = plan_manifest(val.dataset, name, attack, "test", spec.base_seed)
        triggered = (each.name for placements in test.frames.values() for each in placements)
        return cls(name, attack, training, test, attack.budgets(val.outlines, triggered), trigger)


def resolve_attacks(spec: StudySpec, where: str) -> list[tuple[str, Attack]]:
    """The study's attacks, one for each rate, and the positive control if it is not among them."""
    attacks = [
        (each.name, make_attack(each.name, settings, where))
        for each in spec.attack
        for settings in each.variants()
    ]
    if all(attack != POSITIVE_CONTROL for _, attack in attacks):
        attacks.append(("roof-ball", POSITIVE_CONTROL))
    return attacks


def survey_splits(layout: Layout, spec: StudySpec) -> tuple[Survey, Survey]:
    layout.require_clean()
    datasets = [
        KittiDataset(layout, split, spec.data) for split in (spec.data.train, spec.data.val)
    ]
    datasets[0].require_labels()
    train, val = map(Survey.of, datasets)
    train.require_apart(val)
    return train, val
