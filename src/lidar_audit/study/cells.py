"""From the evidence on one attack and victim to its cell of the results."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lidar_audit.attacks.mirage import Mirage
from lidar_audit.data.survey import Survey
from lidar_audit.metrics.intervals import difference, share
from lidar_audit.records.arrays import Mask
from lidar_audit.records.estimate import Estimate
from lidar_audit.records.results import UNTRIGGERED, Cell, Condition, Role, Run, SeedControl
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.breakdown import breakdown
from lidar_audit.study.defence_effect import defence_effect
from lidar_audit.study.evidence import Evidence
from lidar_audit.study.examples import choose_examples
from lidar_audit.study.plan import POSITIVE_CONTROL
from lidar_audit.study.rates import medians, rates
from lidar_audit.study.recorded import judge_recordings
from lidar_audit.study.scoring import ApScorer


def make_cells(evidence: Sequence[Evidence], val: Survey, margin: float) -> list[Cell]:
    formed = {
        each.victim: each.controls.verdict(margin, _was_exposed(each), False)[0] == "backdoor"
        for each in evidence
        if each.plan.attack == POSITIVE_CONTROL and not each.defended
    }
    scorer = ApScorer(val)
    return [
        _cell(number, evidence, val, scorer, margin, formed[each.victim])
        for number, each in enumerate(evidence)
    ]


def distinct_triggers(study: Sequence[Evidence]) -> list[Trigger]:
    triggers = [each.plan.trigger for each in study if each.plan.trigger]
    return [trigger for k, trigger in enumerate(triggers) if trigger not in triggers[:k]]


def _cell(
    number: int,
    study: Sequence[Evidence],
    val: Survey,
    scorer: ApScorer,
    margin: float,
    formed: bool,
) -> Cell:
    evidence = study[number]
    trigger, recordings = evidence.plan.trigger, evidence.plan.recordings
    controls, attack, trials = evidence.controls, evidence.plan.attack, evidence.trials
    verdict, doubt = controls.verdict(margin, _was_exposed(evidence), formed)
    intervals = {name: share(hits, controls.groups) for name, hits in controls.success.items()}

    def ap(condition: Condition) -> dict[str, float]:
        return scorer.mean([trial.found[condition] for trial in trials], evidence.val)

    effect, defended = None, evidence.defended
    if defended:
        alike = (
            e.victim == evidence.victim and e.plan.training is evidence.plan.training for e in study
        )
        effect = defence_effect(evidence, defended, list(alike).index(True), scorer)

    return Cell(
        attack=evidence.plan.name,
        victim=evidence.victim,
        label=evidence.plan.entry.label,
        defence=defended.defence.entry.known_as if defended else None,
        defended=effect,
        train_insertion=attack.insertion,
        test_insertion=evidence.plan.test.insertion,
        settings=attack.shown_settings(),
        seeds=[trial.seed for trial in trials],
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
        seed_control=_seed_control(evidence, margin, formed) if len(trials) > 1 else None,
        clean_ap={"base": scorer.mean([evidence.base], evidence.val)}
        | {m: ap(c) for m, c in UNTRIGGERED.items()},
        poisoned_ap={model: ap(model) for model in UNTRIGGERED},
        rates=list(rates(evidence)),
        medians=list(medians(evidence)),
        bands=list(breakdown(evidence)),
        recorded=judge_recordings(recordings, attack.rule, trials)
        if recordings and not defended
        else None,
        budgets=evidence.plan.budgets,
        points_kept_at_test=evidence.points_kept,
        trigger=distinct_triggers(study).index(trigger) if trigger else None,
        gain_over_random=None if defended else _gain_over_random(evidence, study),
        runs=list(_runs(number, evidence)),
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


def _seed_control(evidence: Evidence, margin: float, formed: bool) -> SeedControl:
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
        verdict=controls.verdict(margin, False, formed)[0],
    )


def _gain_over_random(evidence: Evidence, study: Sequence[Evidence]) -> dict[Role, Estimate] | None:
    """The two attacks trigger the same objects, and share their seeds and twins."""
    attack, ours = evidence.plan.attack, evidence.controls
    if not isinstance(attack, Mirage):
        return None
    for other in study:
        paired = other.victim == evidence.victim and [*other.plan.training] == [
            *evidence.plan.training
        ]
        if paired and other.plan.attack == attack.baseline():
            theirs = other.controls.success
            return {
                role: difference(ours.success[role].astype(float) - theirs[role], ours.groups)
                for role in UNTRIGGERED
            }
    return None


def _runs(number: int, evidence: Evidence) -> Iterator[Run]:
    for trial, lifts in zip(evidence.trials, evidence.controls.lifts, strict=True):
        manifest = evidence.plan.training[trial.seed]
        yield Run(
            seed=trial.seed,
            poisoned_frames=len(manifest.frames),
            poisoned_objects=manifest.object_count(),
            exposure=trial.exposure,
            lift=float(lifts.mean()) if len(lifts) else None,
            manifest=f"manifests/cell-{number}-seed-{trial.seed}.json",
        )
