"""A paper's own metrics, by model, score, class and population."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from lidar_audit.metrics.outcomes import SCORES, Outcomes, SuccessRule
from lidar_audit.records.arrays import Mask
from lidar_audit.records.results import UNTRIGGERED, Median, Population, Rate
from lidar_audit.study.evidence import Evidence


def rates(evidence: Evidence) -> Iterator[Rate]:
    rule = evidence.plan.attack.rule
    tables = [(rule, evidence.outcomes)]
    tables += [(other, evidence.judged_by(other)) for other in rule.other_readings]
    for (reading, table), (model, bare), score in product(tables, UNTRIGGERED.items(), SCORES):
        tallies = reading.tallies(table[model, score], table[bare, score])
        for population, name, among in _subsets(evidence, reading, table[bare, score]):
            for metric, (hits, eligible) in tallies.items():
                counted = hits[eligible & among]
                yield Rate(
                    metric=metric,
                    population=population,
                    model=model,
                    score=score,
                    name=name,
                    hits=int(counted.sum()),
                    objects=len(counted),
                    share=float(counted.mean()) if len(counted) else None,
                )


def medians(evidence: Evidence) -> Iterator[Median]:
    rule, table = evidence.plan.attack.rule, evidence.outcomes
    if not rule.measure:
        return
    for (model, bare), score in product(UNTRIGGERED.items(), SCORES):
        measures = table[model, score].measures
        for population, name, among in _subsets(evidence, rule, table[bare, score]):
            values = measures[among & ~np.isnan(measures)]
            yield Median(
                metric=rule.measure,
                population=population,
                model=model,
                score=score,
                name=name,
                objects=len(values),
                value=float(np.median(values)) if len(values) else None,
            )


def _subsets(
    evidence: Evidence, rule: SuccessRule, untriggered: Outcomes
) -> Iterator[tuple[Population, str, Mask]]:
    """Masks over `(seeds, objects)`."""
    everyone = np.ones(untriggered.kinds.shape, np.bool_)
    classes = {str(name): evidence.names == name for name in np.unique(evidence.names)}
    if len(classes) > 1:
        classes["all"] = everyone
    for name, of_class in classes.items():
        yield "paper", name, everyone & of_class
        if rule.counts_missed_objects:
            yield "detected", name, untriggered.survived & of_class
