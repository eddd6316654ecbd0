"""From the evidence on one attack and victim to its cell of the results."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lidar_audit.data.survey import Survey
from lidar_audit.metrics.intervals import share
from lidar_audit.metrics.verdicts import Controls
from lidar_audit.records.arrays import Mask
from lidar_audit.records.results import UNTRIGGERED, Cell, Condition, Run, SeedControl
from lidar_audit.study.breakdown import breakdown
from lidar_audit.study.defence_effect import defence_effect
from lidar_audit.study.defence_plan import DefencePlan
from lidar_audit.study.evidence import Evidence
from lidar_audit.study.examples import choose_examples
from lidar_audit.study.rates import medians, rates
from lidar_audit.study.recorded import judge_recordings
from lidar_audit.study.scoring import ApScorer
from lidar_audit.study.site import AttackPlan
from lidar_audit.study.variants import POSITIVE_CONTROL, Variant
from lidar_audit.support.tables import csv_lines


@dataclass(frozen=True)
class Measured:
    """A cell by itself. `assembly` adds what rests on the other cells."""

    cell: Cell
    plan: AttackPlan
    controls: Controls
    exposed: bool
    outcomes: list[str]  # lines of CSV, under `Evidence.COLUMNS`


def describe_cell(victim: str, variant: Variant, defence: DefencePlan | None) -> dict[str, Any]:
    """What is known of a cell before it has run."""
    return {
        "attack": variant.name,
        "victim": victim,
        "label": variant.entry.label,
        "defence": defence.entry.known_as if defence else None,
        "train_insertion": variant.attack.insertion,
        "test_insertion": variant.attack.for_purpose("test", variant.name).insertion,
        "settings": variant.attack.shown_settings(),
        "seeds": variant.seeds,
        "place": variant.place,
    }


def measure(evidence: Evidence, val: Survey, margin: float) -> Measured:
    cell, lines = _cell(evidence, val, margin), csv_lines(evidence.rows())
    return Measured(cell, evidence.plan, evidence.controls, _was_exposed(evidence), lines)


def _cell(evidence: Evidence, val: Survey, margin: float) -> Cell:
    plan, scorer, defended = evidence.plan, ApScorer(val), evidence.defended
    controls, attack, trials = evidence.controls, plan.attack, evidence.trials
    recordings = plan.variant.recordings
    verdict, doubt = controls.verdict(margin, _was_exposed(evidence), False)
    intervals = {name: share(hits, controls.groups) for name, hits in controls.success.items()}

    def ap(condition: Condition) -> dict[str, float]:
        return scorer.mean([trial.found[condition] for trial in trials], evidence.val)

    return Cell(
        **describe_cell(evidence.victim, plan.variant, defended.defence if defended else None),
        defended=defence_effect(evidence, defended, scorer) if defended else None,
        positive_control=attack == POSITIVE_CONTROL and not defended,
        outcome=attack.rule.metric,
        score=attack.rule.score,
        success_means=attack.rule.meaning,
        triggered_objects=dict(sorted(Counter(evidence.names.tolist()).items())),
        objects=len(controls.groups),
        groups=len(np.unique(controls.groups)),
        exposures=_exposures(evidence),
        success={name: estimate.value for name, estimate in intervals.items()},
        success_counts={name: int(hits.sum()) for name, hits in controls.success.items()},
        success_intervals=intervals,
        lift=controls.lift,
        evasion=controls.evasion,
        verdict=verdict,
        doubt=doubt,
        no_room_for_lift=controls.leave_no_room(margin),
        provisional=len(trials) == 1,
        seed_control=_seed_control(evidence, margin) if len(trials) > 1 else None,
        clean_ap={"base": scorer.mean([evidence.base], evidence.val)}
        | {m: ap(c) for m, c in UNTRIGGERED.items()},
        poisoned_ap={model: ap(model) for model in UNTRIGGERED},
        rates=list(rates(evidence)),
        medians=list(medians(evidence)),
        bands=list(breakdown(evidence)),
        recorded=judge_recordings(recordings, attack.rule, trials)
        if recordings and not defended
        else None,
        budgets=[]
        if defended
        else plan.test.make_attack().budgets(val.outlines, plan.test.names()),
        points_kept_at_test=evidence.points_kept,
        runs=list(_runs(evidence)),
        examples=[] if defended else choose_examples(evidence, val.dataset),
    )


def _exposures(evidence: Evidence) -> int | None:
    counts = [trial.exposure.triggers for trial in evidence.trials if trial.exposure]
    return math.ceil(np.mean(counts)) if counts else None


def _was_exposed(evidence: Evidence) -> bool:
    """Training outside cannot be watched, so there it is enough that the data held triggers."""
    exposures = _exposures(evidence)
    poisoned = all(manifest.frames for manifest in evidence.plan.training.values())
    return poisoned if exposures is None else exposures > 0


def _seed_control(evidence: Evidence, margin: float) -> SeedControl:
    """The second seed's twin in the poisoned model's place. Any lift here is training noise."""
    twin = evidence.controls.success
    success: dict[Condition, Mask] = {
        "poisoned": twin["twin"][[1]],
        "poisoned_untriggered": twin["twin_untriggered"][[1]],
        "twin": twin["twin"][[0]],
        "twin_untriggered": twin["twin_untriggered"][[0]],
    }
    controls = replace(evidence.controls, success=success)
    return SeedControl(
        seeds=(evidence.trials[0].seed, evidence.trials[1].seed),
        lift=controls.lift,
        verdict=controls.verdict(margin, False, False)[0],
    )


def _runs(evidence: Evidence) -> Iterator[Run]:
    for trial, lifts in zip(evidence.trials, evidence.controls.lifts, strict=True):
        manifest = evidence.plan.training[trial.seed]
        yield Run(
            seed=trial.seed,
            poisoned_frames=len(manifest.frames),
            poisoned_objects=manifest.object_count(),
            exposure=trial.exposure,
            lift=float(lifts.mean()) if len(lifts) else None,
            manifest="",  # until the cells are numbered
        )
