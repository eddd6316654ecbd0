"""Running a study: which stages there are, and what each is given."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import torch

from lidar_audit.data.formats import kitti_layout
from lidar_audit.data.survey import Survey
from lidar_audit.records.results import Condition, Data, Results, Role
from lidar_audit.study.cells import distinct_triggers, make_cells
from lidar_audit.study.defence_plan import DefencePlan, trusted_frames
from lidar_audit.study.defending import Defender
from lidar_audit.study.drafts import Draft
from lidar_audit.study.duration import announce_time
from lidar_audit.study.evidence import Evidence, Trial
from lidar_audit.study.external import ExternalLab
from lidar_audit.study.labs import Found, Lab, OwnLab
from lidar_audit.study.plan import AttackPlan, VictimPlan, resolve_attacks, survey_splits
from lidar_audit.study.spec import EXTERNAL, StudySpec
from lidar_audit.study.stages.simulation import simulation
from lidar_audit.study.store import Store


def run_study(
    spec: StudySpec, name: str, out: Path, store: Store, device: torch.device
) -> tuple[Results, list[Evidence]]:
    """The results, and the evidence behind each of their cells. `name` is the study's source."""
    own = {k: VictimPlan.of(v, name) for k, v in enumerate(spec.victim) if v.model != EXTERNAL}
    attacks = resolve_attacks(spec, name)
    defences = [DefencePlan.of(entry, name) for entry in spec.defence]
    path = spec.data.path or store.run(
        "simulate scenes", simulation, frames=spec.data.simulate, seed=spec.base_seed
    )
    train, val = survey_splits(kitti_layout(Path(path), spec.data), spec)
    drafts = [Draft.of(*attack, train, val, spec, name) for attack in attacks]
    for k, victim in enumerate(spec.victim):
        aimed = [draft.plan for draft in drafts if draft.plan.aims_at(victim.known_as)]
        for plan in aimed:
            plan.require_fit(own.get(k), name)
        for defence in defences:
            defence.require_fit(own.get(k), aimed, name)
    trusted = trusted_frames(train, spec.trusted, spec.base_seed, name) if defences else ()
    if any(v.uses_images for v in own.values()) or any(a.edits_images for _, a in attacks):
        for split in (train, val):
            split.require_images()
    if spec.scale:
        announce_time(list(own.values()), drafts, train, val, spec.seeds, device)
    plans = [draft.finished(train, val, spec, store, device) for draft in drafts]
    labs: list[Lab[Any]] = [
        OwnLab(own[k], train, val, store, device)
        if k in own
        else ExternalLab(victim.known_as, train, val, out)
        for k, victim in enumerate(spec.victim)
    ]

    evidence = [each for lab in labs for each in _examine(lab, plans, val, spec)]
    for lab in labs:  # Defended cells come after all others.
        if defences and isinstance(lab, OwnLab):
            attacked = [each for each in evidence if each.victim == lab.victim.name]
            defender = Defender(lab, attacked, trusted, spec.base_seed)
            pairs = product(defences, attacked)
            evidence += [defender.defend(each, d) for d, each in pairs if d.meets(each.plan)]
    results = Results(
        version=version("lidar-audit"),
        study=Path(name).stem,
        scale=spec.scale,
        device=device.type,
        base_seed=spec.base_seed,
        margin=spec.margin,
        data=_describe_data(train, val),
        victims=[lab.victim for lab in labs],
        cells=make_cells(evidence, val, spec.margin),
        triggers=distinct_triggers(evidence),
        waiting={lab.victim.name: lab.waiting for lab in labs if lab.waiting},
    )
    return results, evidence


def _examine(
    lab: Lab[Any], plans: Sequence[AttackPlan], val: Survey, spec: StudySpec
) -> list[Evidence]:
    """Every model and test of one victim. There is no evidence while results are awaited."""
    plans = [plan for plan in plans if plan.aims_at(lab.victim.name)]
    base = lab.base(spec.base_seed)
    found_by_base = lab.detect(base, None)
    twins = {}
    trials: list[list[Trial]] = [[] for _ in plans]
    for plan, of_plan in zip(plans, trials, strict=True):
        for seed, manifest in plan.training.items():
            favoured = plan.favoured(seed)
            if (seed, favoured) not in twins:
                twin, _ = lab.fine_tune(base, seed, None, favoured)
                twins[seed, favoured] = twin, lab.detect(twin, None)
            twin, twin_clean = twins[seed, favoured]
            model, exposure = lab.fine_tune(base, seed, manifest, favoured)
            clean = lab.detect(model, None)
            found: dict[Condition, Found] = {
                "poisoned_untriggered": clean,
                "poisoned": {**clean, **lab.detect(model, plan.test)},
                "twin_untriggered": twin_clean,
                "twin": {**twin_clean, **lab.detect(twin, plan.test)},
            }
            recorded: dict[Role, Found] = {}
            if plan.recordings and isinstance(lab, OwnLab):
                scans = plan.recordings.survey
                recorded = {
                    "poisoned": lab.detect_in(model, scans),
                    "twin": lab.detect_in(twin, scans),
                }
            of_plan.append(Trial(seed, exposure, found, recorded))
    if lab.waiting:
        return []
    return [
        Evidence(
            lab.victim.name, plan, val.outlines, found_by_base, of_plan, lab.points_kept(plan.test)
        )
        for plan, of_plan in zip(plans, trials, strict=True)
    ]


def _describe_data(train: Survey, val: Survey) -> Data:
    layout = val.dataset.layout
    rated = (frame.objects.names[frame.objects.difficulty <= 1].tolist() for frame in val.outlines)
    return Data(
        name=layout.name,
        simulated=layout.simulated,
        train_frames=len(train.outlines),
        val_frames=len(val.outlines),
        val_groups=len({frame.group for frame in val.outlines}),
        val_objects=dict(sorted(Counter(name for names in rated for name in names).items())),
    )
