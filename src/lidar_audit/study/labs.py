"""Where a victim's models are trained and run. A study asks the same things of any lab."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.survey import Content, Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.records.exposure import Exposure
from lidar_audit.records.frame import Detections
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.results import Victim
from lidar_audit.study.site import Site
from lidar_audit.study.stages.detection import detection, read_detections
from lidar_audit.study.stages.reach import reach, read_reach
from lidar_audit.study.stages.training import EXPOSURE_FILE, MODEL_FILE, training
from lidar_audit.study.victims import VictimPlan

Found = Mapping[str, Detections]
"""By frame id."""


class Lab[M](ABC):
    """`M` is whatever names a trained model in this lab."""

    def __init__(self, victim: Victim, site: Site) -> None:
        self.victim, self.site = victim, site

    @abstractmethod
    def base(self) -> M: ...

    @abstractmethod
    def fine_tune(
        self,
        base: M,
        seed: int,
        poison: Manifest | None,
        favoured: tuple[str, ...] = (),
        title: str = "",
    ) -> tuple[M, Exposure | None]:
        """A poisoned model or, without poison, the twin. `favoured` frames take half the draws.

        `title` names the poison in the log.
        """

    @abstractmethod
    def detect(self, model: M, triggers: Manifest | None) -> Found:
        """On all val frames or, with triggers, on at least those that get one."""

    def points_kept(self, triggers: Manifest) -> float | None:
        """The share of the triggers' points that reach the network at test, if it is known."""
        return None


class Trained(NamedTuple):
    label: str
    blueprint: Blueprint


def training_title(victim: str, poison: str | None, seed: int) -> str:
    return (f"{victim} poisoned by {poison}" if poison else f"twin of {victim}") + f" (seed {seed})"


def detection_title(model: str, attack: str | None) -> str:
    return f"test {model}, {attack or 'no'} trigger"


class OwnLab(Lab[Trained]):
    """Runs stages here, and keeps them in the store."""

    def __init__(self, plan: VictimPlan, site: Site) -> None:
        super().__init__(plan.describe(), site)
        self.plan, self.store, self.device = plan, site.store, site.device
        self.train = site.train.everything(plan.uses_images)
        self.val = site.val.scans(plan.uses_images)

    def base(self) -> Trained:
        name, start, recipe = self.plan.name, self.plan.start, self.plan.training
        seed = self.site.base_seed
        if self.plan.from_scratch:
            seed = -1 - seed  # or it would be the very twin of that seed
        return self._fit(name, start, recipe, seed, None)[0] if recipe else Trained(name, start)

    def fine_tune(
        self,
        base: Trained,
        seed: int,
        poison: Manifest | None,
        favoured: tuple[str, ...] = (),
        title: str = "",
    ) -> tuple[Trained, Exposure]:
        poison = poison if poison and poison.frames else None
        label = training_title(base.label, (title or poison.attack) if poison else None, seed)
        start, recipe = self.start_from(base), self.plan.fine_tuning
        return self._fit(label, start, recipe, seed, poison, favoured)

    def start_from(self, base: Trained) -> Blueprint:
        """What twins and poisoned models start as."""
        return replace(base.blueprint, weights=None) if self.plan.from_scratch else base.blueprint

    def detect(self, model: Trained, triggers: Manifest | None) -> Found:
        return read_detections(self.test(model, triggers))

    def test(self, model: Trained, triggers: Manifest | None) -> Path:
        label = detection_title(model.label, triggers.attack if triggers else None)
        return self._test(label, model, self.val, triggers)

    def detect_in(self, model: Trained, recordings: Survey) -> Found:
        scans = recordings.scans(self.plan.uses_images)
        return read_detections(self._test(f"test {model.label}, recordings", model, scans, None))

    def _test(
        self, label: str, model: Trained, data: Content[FolderDataset], triggers: Manifest | None
    ) -> Path:
        arguments = {"model": model.blueprint, "data": data, "manifest": triggers}
        return self.store.run(label, detection, **arguments, device=self.device)

    def points_kept(self, triggers: Manifest) -> float | None:
        label = f"count the {triggers.attack} points that reach {self.plan.name}"
        arguments = {"model": self.plan.start, "data": self.val, "manifest": triggers}
        return read_reach(self.store.run(label, reach, **arguments))

    def _fit(
        self,
        label: str,
        start: Blueprint,
        recipe: Recipe,
        seed: int,
        poison: Manifest | None,
        favoured: tuple[str, ...] = (),
    ) -> tuple[Trained, Exposure]:
        folder = self.store.run(
            f"train {label}",
            training,
            start=start,
            data=self.train,
            manifest=poison,
            recipe=recipe,
            seed=seed,
            favoured=favoured,
            device=self.device,
        )
        exposure = Exposure.model_validate_json((folder / EXPOSURE_FILE).read_bytes())
        return Trained(label, replace(start, weights=folder / MODEL_FILE)), exposure
