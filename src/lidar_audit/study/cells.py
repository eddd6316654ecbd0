"""From the evidence on one attack and victim to its cell of the results."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from lidar_audit.data.kitti.labels import results_from_detections
from lidar_audit.data.survey import Survey
from lidar_audit.metrics.intervals import share
from lidar_audit.metrics.kitti_ap import kitti_ap
from lidar_audit.metrics.outcomes import SCORES
from lidar_audit.records.arrays import Mask
from lidar_audit.records.results import Cell, Condition, Rate, Run, SeedControl
from lidar_audit.study.evidence import Evidence
from lidar_audit.study.examples import choose_examples
from lidar_audit.study.labs import Found
from lidar_audit.study.plan import POSITIVE_CONTROL

_UNTRIGGERED: dict[Literal["poisoned", "twin"], Condition] = {
    "twin": "twin_untriggered",
    "poisoned": "poisoned_untriggered",
}


class ApScorer:
    """Moderate 3D AP40 by class on the val split."""

    def __init__(self, val: Survey) -> None:
        self.frames = val.outlines
        self.labels = [val.dataset.labels(frame.id) for frame in self.frames]
        # The base model and the twins recur in every cell. Holding `found` keeps its id unique.
        self._scored: dict[int, tuple[Found, dict[str, float]]] = {}

    def mean(self, models: Sequence[Found]) -> dict[str, float]:
        tables = [self._score(found) for found in models]
        return {name: float(np.mean([table[name] for table in tables])) for name in tables[0]}

    def _score(self, found: Found) -> dict[str, float]:
        if id(found) not in self._scored:
            results = [results_from_detections(found[f.id], f.camera) for f in self.frames]
            table = kitti_ap(self.labels, results)["ap40"]["3d"]
            self._scored[id(found)] = found, {name: ap["moderate"] for name, ap in table.items()}
        return self._scored[id(found)][1]


def make_cells(evidence: Sequence[Evidence], val: Survey, margin: float) -> list[Cell]:
    formed = {
        each.victim: each.controls.verdict(margin, _was_exposed(each), False)[0] == "backdoor"
        for each in evidence
        if each.plan.attack == POSITIVE_CONTROL
    }
    scorer = ApScorer(val)
    return [
        _cell(number, each, val, scorer, margin, formed[each.victim])
        for number, each in enumerate(evidence)
    ]


def _cell(
    number: int, evidence: Evidence, val: Survey, scorer: ApScorer, margin: float, formed: bool
) -> Cell:
    controls, attack, trials = evidence.controls, evidence.plan.attack, evidence.trials
    verdict, doubt = controls.verdict(margin, _was_exposed(evidence), formed)
    intervals = {name: share(hits, controls.groups) for name, hits in controls.success.items()}

    def ap(condition: Condition) -> dict[str, float]:
        return scorer.mean([trial.found[condition] for trial in trials])

    return Cell(
        attack=evidence.plan.name,
        victim=evidence.victim,
        settings=attack.model_dump(mode="json"),
        seeds=[trial.seed for trial in trials],
        positive_control=attack == POSITIVE_CONTROL,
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
        clean_ap={"base": scorer.mean([evidence.base])}
        | {m: ap(c) for m, c in _UNTRIGGERED.items()},
        poisoned_ap={model: ap(model) for model in _UNTRIGGERED},
        rates=list(_rates(evidence)),
        runs=list(_runs(number, evidence)),
        examples=choose_examples(evidence, val.dataset),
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


def _rates(evidence: Evidence) -> Iterator[Rate]:
    names, rule = evidence.names, evidence.plan.attack.rule
    classes = {str(name): names == name for name in np.unique(names)}
    if len(classes) > 1:
        classes["all"] = np.ones(len(names), np.bool_)
    for model, untriggered in _UNTRIGGERED.items():
        for score in SCORES:
            outcomes = evidence.outcomes[model, score], evidence.outcomes[untriggered, score]
            for metric, (hits, population) in rule.tallies(*outcomes).items():
                for name, of_class in classes.items():
                    counted = hits[population & of_class]
                    yield Rate(
                        metric=metric,
                        model=model,
                        score=score,
                        name=name,
                        hits=int(counted.sum()),
                        objects=len(counted),
                        share=float(counted.mean()) if len(counted) else None,
                    )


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
