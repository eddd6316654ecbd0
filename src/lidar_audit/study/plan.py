"""A study with its settings resolved and its inputs checked, before any time goes on training."""

from dataclasses import dataclass
from pathlib import Path

import torch

from lidar_audit.attacks.base import Attack, make_attack
from lidar_audit.attacks.roof_ball import RoofBall
from lidar_audit.data.kitti.dataset import KittiDataset
from lidar_audit.data.kitti.layout import Layout
from lidar_audit.data.recordings import Recordings
from lidar_audit.data.survey import Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest, plan_manifest
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.results import Budget, Victim
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.spec import AttackSpec, StudySpec, VictimSpec
from lidar_audit.support.errors import InputError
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
    from_scratch: bool

    @classmethod
    def of(cls, spec: VictimSpec, where: str) -> "VictimPlan":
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


@dataclass(frozen=True)
class AttackPlan:
    entry: AttackSpec
    attack: Attack
    training: dict[int, Manifest]  # by seed
    test: Manifest
    budgets: list[Budget]
    trigger: Trigger | None = None  # if it is an optimised one
    recordings: Recordings | None = None

    @classmethod
    def of(
        cls,
        entry: AttackSpec,
        attack: Attack,
        train: Survey,
        val: Survey,
        spec: StudySpec,
        trigger: Trigger | None = None,
    ) -> "AttackPlan":
        training = {
            seed: plan_manifest(train.dataset, entry.name, attack, "training", seed)
            for seed in entry.seeds or spec.seeds
        }
        test = plan_manifest(val.dataset, entry.name, attack, "test", spec.base_seed)
        budgets = test.make_attack().budgets(val.outlines, test.names())
        recordings = None
        if entry.recordings:
            recordings = Recordings.read(Path(entry.recordings), spec.data)
            train.require_apart(recordings.survey)
        return cls(entry, attack, training, test, budgets, trigger, recordings)

    @property
    def name(self) -> str:
        return self.entry.name

    def aims_at(self, victim: str) -> bool:
        return victim in (self.entry.victims or [victim])

    def favoured(self, seed: int) -> tuple[str, ...]:
        """The frames that take half of training's draws, in the twin's training too."""
        return tuple(self.training[seed].frames) if self.attack.weighting == "equal" else ()

    def require_fit(self, victim: VictimPlan | None, where: str) -> None:
        """`victim` is none for an external one."""
        where = f"{where}: {self.name}"
        if victim is None:
            if self.recordings or self.attack.weighting != "natural":
                raise InputError(f"{where}: recordings and weighting need a victim trained here")
            return
        names = set(self.test.names())
        recorded = self.recordings.names() if self.recordings else set()
        if unknown := sorted((names | recorded) - set(victim.classes)):
            raise InputError(f"{where} aims at {unknown[0]}, which {victim.name} cannot find")
        if self.attack.edits_images and not victim.uses_images:
            raise InputError(
                f"{where} edits images, which {victim.name} does not use; list the attack's victims"
            )
        if self.recordings and victim.uses_images:
            self.recordings.survey.require_images()


def resolve_attacks(spec: StudySpec, where: str) -> list[tuple[AttackSpec, Attack]]:
    """The study's attacks, one for each rate, and the positive control for victims that lack it."""
    attacks = [
        (entry, make_attack(entry.name, settings, where))
        for entry in spec.attack
        for settings in entry.variants()
    ]
    everyone = [victim.known_as for victim in spec.victim]
    controls = [
        entry.victims or everyone for entry, attack in attacks if attack == POSITIVE_CONTROL
    ]
    if lacking := [name for name in everyone if not any(name in each for each in controls)]:
        attacks.append(
            (AttackSpec(name="roof-ball", victims=lacking, defended=False), POSITIVE_CONTROL)
        )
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
