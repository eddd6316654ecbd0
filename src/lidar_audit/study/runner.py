"""Running a study: which stages there are, and what each is given."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import torch

from lidar_audit.data.kitti.layout import Layout
from lidar_audit.data.survey import Content, Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.records.exposure import Exposure
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.results import Condition, Data, Results, Victim
from lidar_audit.study.cells import make_cells
from lidar_audit.study.evidence import Evidence, Found, Trial
from lidar_audit.study.plan import AttackPlan, VictimPlan, resolve_attacks, survey_splits
from lidar_audit.study.spec import StudySpec
from lidar_audit.study.stages.detection import detection, read_detections
from lidar_audit.study.stages.simulation import simulation
from lidar_audit.study.stages.training import EXPOSURE_FILE, MODEL_FILE, training
from lidar_audit.study.store import Store
from lidar_audit.support.errors import InputError


def run_study(
    spec: StudySpec, name: str, store: Store, device: torch.device
) -> tuple[Results, list[Evidence]]:
    """The results, and the evidence behind each of their cells. `name` is the study's source."""
    victims = [VictimPlan.of(victim, name) for victim in spec.victim]
    attacks = resolve_attacks(spec, name)
    path = spec.data.path or store.run(
        "simulate scenes", simulation, frames=spec.data.simulate, seed=spec.base_seed
    )
    train, val = survey_splits(Layout.find(path), spec)
    plans = [AttackPlan.of(*attack, train.dataset, val.dataset, spec) for attack in attacks]
    _require_known_classes(victims, plans, name)

    stages = _Stages(store, train.everything(), val.scans(), device)
    evidence = [each for victim in victims for each in _examine(victim, plans, val, spec, stages)]
    results = Results(
        version=version("lidar-audit"),
        study=Path(name).stem,
        device=device.type,
        base_seed=spec.base_seed,
        margin=spec.margin,
        data=_describe_data(train, val, spec),
        victims=[_describe_victim(victim) for victim in victims],
        cells=make_cells(evidence, val, spec.margin),
    )
    return results, evidence


@dataclass(frozen=True)
class _Stages:
    store: Store
    train: Content
    val: Content
    device: torch.device

    def fit(
        self,
        label: str,
        start: Blueprint,
        recipe: Recipe,
        seed: int,
        poison: Manifest | None = None,
    ) -> tuple[Blueprint, Exposure]:
        folder = self.store.run(
            f"train {label}",
            training,
            start=start,
            data=self.train,
            manifest=poison if poison and poison.frames else None,
            recipe=recipe,
            seed=seed,
            device=self.device,
        )
        exposure = Exposure.model_validate_json((folder / EXPOSURE_FILE).read_bytes())
        return replace(start, weights=folder / MODEL_FILE), exposure

    def detect(self, label: str, model: Blueprint, triggers: Manifest | None = None) -> Found:
        label = f"test {label}, {f'{triggers.attack} trigger' if triggers else 'no trigger'}"
        folder = self.store.run(
            label, detection, model=model, data=self.val, manifest=triggers, device=self.device
        )
        return read_detections(folder)


def _examine(
    victim: VictimPlan, plans: Sequence[AttackPlan], val: Survey, spec: StudySpec, stages: _Stages
) -> Iterator[Evidence]:
    base = victim.start
    if victim.training:
        base, _ = stages.fit(victim.name, base, victim.training, spec.base_seed)
    found_by_base = stages.detect(victim.name, base)

    trials: list[list[Trial]] = [[] for _ in plans]
    for seed in spec.seeds:
        twin_label = f"twin of {victim.name} (seed {seed})"
        twin, _ = stages.fit(twin_label, base, victim.fine_tuning, seed)
        twin_clean = stages.detect(twin_label, twin)
        for plan, of_plan in zip(plans, trials, strict=True):
            label = f"{victim.name} poisoned by {plan.name} (seed {seed})"
            model, exposure = stages.fit(label, base, victim.fine_tuning, seed, plan.training[seed])
            clean = stages.detect(label, model)
            found: dict[Condition, Found] = {
                "poisoned_untriggered": clean,
                "poisoned": {**clean, **stages.detect(label, model, plan.test)},
                "twin_untriggered": twin_clean,
                "twin": {**twin_clean, **stages.detect(twin_label, twin, plan.test)},
            }
            of_plan.append(Trial(seed, exposure, found))
    for plan, of_plan in zip(plans, trials, strict=True):
        yield Evidence(victim.name, plan, val.outlines, found_by_base, of_plan)


def _require_known_classes(
    victims: Sequence[VictimPlan], plans: Sequence[AttackPlan], where: str
) -> None:
    for plan in plans:
        names = {each.name for placements in plan.test.frames.values() for each in placements}
        for victim in victims:
            if unknown := sorted(names - set(victim.classes)):
                raise InputError(
                    f"{where}: {plan.name} aims at {unknown[0]}, which {victim.name} cannot find"
                )


def _describe_data(train: Survey, val: Survey, spec: StudySpec) -> Data:
    layout = val.dataset.layout
    rated = (frame.objects.names[frame.objects.difficulty <= 1].tolist() for frame in val.outlines)
    return Data(
        name=layout.root.resolve().name if spec.data.path else "simulated scenes",
        simulated=layout.simulated,
        train_frames=len(train.outlines),
        val_frames=len(val.outlines),
        val_groups=len({frame.group for frame in val.outlines}),
        val_objects=dict(sorted(Counter(name for names in rated for name in names).items())),
    )


def _describe_victim(victim: VictimPlan) -> Victim:
    start = victim.start
    return Victim(
        name=victim.name,
        model=start.name,
        parameters=victim.parameters,
        weights=start.weights.name if start.weights else None,
        settings=start.settings.model_dump(mode="json"),
        training=victim.training.model_dump(mode="json") if victim.training else None,
        fine_tuning=victim.fine_tuning.model_dump(mode="json"),
    )
