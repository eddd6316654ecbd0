"""The stages that come before a Mirage attack: its surrogate, and its trigger."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import torch

from lidar_audit.attacks.mirage import FIXED_BY_TRIGGER, Mirage, Surrogate
from lidar_audit.data.nuscenes.dataset import NuScenesDataset
from lidar_audit.data.reading import Reading
from lidar_audit.data.simulated.sweeps import SimulatedSweeps
from lidar_audit.data.survey import Content, Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.optimisation.surrogate import SurrogatePlan
from lidar_audit.records.frame import Frames
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.trigger import Origin, Trigger
from lidar_audit.study.fingerprint import source_digest
from lidar_audit.study.stages.training import MODEL_FILE, training
from lidar_audit.study.stages.trigger import checks, descent, read_checks, read_descent
from lidar_audit.study.store import Store

_STAND_IN = "simulated HDL-32E scenes"


def bearing_on_trigger(attack: Mirage) -> Mirage:
    """With only the settings that its trigger depends on, given the surrogate."""
    own = attack.model_dump(include={*FIXED_BY_TRIGGER, "sources", "height", "optimisation"})
    return Mirage(**own, copies=attack.optimisation.copies)


@dataclass(frozen=True)
class SurrogateTraining:
    """One surrogate, with its inputs checked."""

    spec: Surrogate
    plan: SurrogatePlan
    other_data: Content[Frames] | None  # to pre-train on
    car_frames: Survey

    @classmethod
    def of(cls, attack: Mirage, train: Survey, seed: int, where: str) -> SurrogateTraining:
        plan = SurrogatePlan.of(attack.surrogate, attack.target, where)
        other_data = _other_data(attack.surrogate, seed) if plan.pretraining else None
        return cls(attack.surrogate, plan, other_data, train.holding(attack.target))

    def recipes(self) -> list[tuple[Recipe, int]]:
        """Each with the number of frames that it trains on."""
        plan, found = self.plan, []
        if plan.pretraining and self.other_data:
            found.append((plan.pretraining[1], len(self.other_data.frames)))
        if plan.fine_tuning:
            found.append((plan.fine_tuning, len(self.car_frames.outlines)))
        return found

    def optimise(
        self,
        surrogate: Blueprint,
        attack: Mirage,
        val: Survey | None,
        store: Store,
        seed: int,
        device: torch.device,
    ) -> Trigger:
        attack = bearing_on_trigger(attack)
        common = {"surrogate": surrogate, "seed": seed, "device": device}
        frames = self.car_frames.holding(
            attack.target, most=attack.optimisation.frames
        ).everything()
        label = f"the {attack.shape} trigger"
        found = read_descent(
            store.run(f"optimise {label}", descent, data=frames, attack=attack, **common)
        )
        checked = []
        if val:
            armed = attack.model_copy(update={"pattern": found.pattern})
            folder = store.run(f"check {label}", checks, data=val.grouped(), attack=armed, **common)
            checked = read_checks(folder)
        settings = attack.model_dump(mode="json", include={*FIXED_BY_TRIGGER, "height"})
        settings["optimisation"] = attack.optimisation.model_dump(mode="json")
        return Trigger(
            version=version("lidar-audit"),
            settings=settings,
            origin=self._origin(seed),
            descent=found,
            checks=checked,
        )

    def run(self, store: Store, seed: int, device: torch.device) -> Blueprint:
        def fit(label: str, start: Blueprint, recipe: Recipe, data: Content[Frames]) -> Path:
            arguments = {"start": start, "data": data, "recipe": recipe, "manifest": None}
            return store.run(label, training, **arguments, seed=seed, device=device) / MODEL_FILE

        plan, weights = self.plan, self.plan.final.weights
        if plan.pretraining and self.other_data:
            weights = fit("pre-train the surrogate", *plan.pretraining, self.other_data)
        if plan.fine_tuning:
            start, cars = replace(plan.final, weights=weights), self.car_frames.everything()
            weights = fit("fine-tune the surrogate", start, plan.fine_tuning, cars)
        return replace(plan.final, weights=weights)

    def _origin(self, seed: int) -> Origin:
        spec, plan, layout = self.spec, self.plan, self.car_frames.dataset.layout
        other = Path(spec.pretrain_on).resolve().name if spec.pretrain_on else _STAND_IN
        return Origin(
            data=layout.name,
            simulated=layout.simulated,
            surrogate=spec.model,
            parameters=plan.parameters,
            weights=plan.final.weights.name if plan.final.weights else None,
            pretrained_on=other if self.other_data else None,
            stand_in=bool(self.other_data and not spec.pretrain_on),
            pretraining=plan.pretraining[1].model_dump(mode="json") if plan.pretraining else None,
            fine_tuning=plan.fine_tuning.model_dump(mode="json") if plan.fine_tuning else None,
            seed=seed,
        )


def _other_data(spec: Surrogate, seed: int) -> Content[Frames]:
    if spec.pretrain_on:
        real = NuScenesDataset(
            Path(spec.pretrain_on).absolute(), spec.pretrain_split, Reading(sweeps=spec.sweeps)
        )
        return Content(real, real.digest() + source_digest(NuScenesDataset.__module__))
    scenes = SimulatedSweeps(spec.simulate, spec.sweeps, seed)
    return Content(scenes, repr(scenes) + source_digest(SimulatedSweeps.__module__))
