"""Every triggered object's outcome, under every model, seed and score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from lidar_audit.metrics.outcomes import SCORES, Outcomes, Subjects, SuccessRule, is_found
from lidar_audit.metrics.verdicts import Controls
from lidar_audit.records.arrays import Floats, Mask, Names
from lidar_audit.records.exposure import Exposure
from lidar_audit.records.frame import Frame
from lidar_audit.records.results import Condition, Role
from lidar_audit.study.defence_plan import DefencePlan
from lidar_audit.study.labs import Found
from lidar_audit.study.site import AttackPlan
from lidar_audit.support.randomness import generator

CONDITIONS: tuple[Condition, ...] = ("poisoned", "twin", "poisoned_untriggered", "twin_untriggered")


class Trial(NamedTuple):
    """One seed's pair of models."""

    seed: int
    exposure: Exposure | None
    found: Mapping[Condition, Found]  # on all val frames
    recorded: Mapping[Role, Found] = {}  # on the attack's recordings


class Subject(NamedTuple):
    frame: Frame  # without its points
    row: int


class Alarms(NamedTuple):
    """A defence's score for each frame."""

    trusted: Floats
    clean: Floats
    poisoned: Floats


@dataclass
class DefenceRun:
    """What a defence did with one seed's model."""

    dropped: set[str] = field(default_factory=set)
    alarms: Alarms | None = None
    seconds: float = 0
    seconds_per_frame: float | None = None


class Defended(NamedTuple):
    defence: DefencePlan
    undefended: Evidence  # on the same objects
    runs: Sequence[DefenceRun]


@dataclass(frozen=True)
class Evidence:
    """One attack on one victim. Arrays run over the triggered objects, in the manifest's order."""

    COLUMNS = (
        *("seed", "condition", "score", "frame", "object", "class"),
        *("group", "found_by_base", "outcome", "measure"),
    )

    victim: str
    plan: AttackPlan
    val: Sequence[Frame]  # without their points
    base: Found
    trials: Sequence[Trial]
    points_kept: float | None = None  # the share of the trigger's, at test
    defended: Defended | None = None

    def limited_to(self, objects: int | None) -> Evidence:
        """With only as many frames, drawn at random, as hold this many of the verdict's objects."""
        if objects is None or objects >= self.found_by_base.sum():
            return self
        ids = np.array([frame.id for frame, _ in self.subjects])[self.found_by_base]
        frames, counts = np.unique(ids, return_counts=True)
        order = generator("objects").permutation(len(frames))
        kept = set(frames[order[: np.searchsorted(counts[order].cumsum(), objects) + 1]].tolist())
        test = self.plan.test
        test = test.model_copy(
            update={"frames": {k: v for k, v in test.frames.items() if k in kept}}
        )
        val = [frame for frame in self.val if frame.id in kept]
        return replace(self, plan=replace(self.plan, test=test), val=val)

    @cached_property
    def subjects(self) -> list[Subject]:
        return [Subject(frame, int(row)) for frame, each in self._by_frame for row in each.rows]

    @cached_property
    def names(self) -> Names:
        return np.array([frame.objects.names[row] for frame, row in self.subjects], np.str_)

    @cached_property
    def found_by_base(self) -> Mask:
        return self._found(self.base)

    def still_found(self, condition: Condition) -> Mask:
        """`(seeds, objects)`: with a box of the right class that overlaps as KITTI asks."""
        return np.stack([self._found(trial.found[condition]) for trial in self.trials])

    @cached_property
    def outcomes(self) -> dict[tuple[Condition, float], Outcomes]:
        """By condition and score, with `(seeds, objects)` arrays."""
        return self.judged_by(self.plan.attack.rule)

    def judged_by(self, rule: SuccessRule) -> dict[tuple[Condition, float], Outcomes]:
        table = {}
        for condition, score in product(CONDITIONS, SCORES):
            by_seed = [self._judge(rule, trial.found[condition], score) for trial in self.trials]
            table[condition, score] = Outcomes(*map(np.stack, zip(*by_seed, strict=True)))
        return table

    @cached_property
    def controls(self) -> Controls:
        rule, used = self.plan.attack.rule, self.found_by_base
        success = {
            c: self.outcomes[c, rule.score].kinds[:, used] == rule.success for c in CONDITIONS
        }
        groups = np.array([frame.group for frame, _ in self.subjects], np.str_)
        return Controls(success, groups[used], float(used.mean()) if len(used) else 1)

    def rows(self) -> Iterator[tuple[object, ...]]:
        """The table of outcomes under `COLUMNS`, one object under one condition a row."""
        for (condition, score), (kinds, measures) in self.outcomes.items():
            for (s, k), kind in np.ndenumerate(kinds):
                frame, row = self.subjects[k]
                measure = "" if np.isnan(measures[s, k]) else f"{measures[s, k]:.4f}"
                yield (
                    *(self.trials[s].seed, condition, score, frame.id, row, self.names[k]),
                    *(frame.group, int(self.found_by_base[k]), kind, measure),
                )

    @cached_property
    def _by_frame(self) -> list[tuple[Frame, Subjects]]:
        pairs = []
        for frame in self.val:
            if placements := self.plan.test.frames.get(frame.id):
                rows = np.array([placement.object for placement in placements])
                centres = np.array([placement.centre for placement in placements])
                pairs.append((frame, Subjects(frame.objects, rows, centres)))
        return pairs

    def _found(self, found: Found) -> Mask:
        score = self.plan.attack.rule.score
        parts = [is_found(found[frame.id], each.objects, score) for frame, each in self._by_frame]
        return np.concatenate([np.zeros(0, np.bool_), *parts])

    def _judge(self, rule: SuccessRule, found: Found, score: float) -> Outcomes:
        parts = [Outcomes(np.zeros(0, np.str_), np.zeros(0))]
        parts += [rule.judge(found[frame.id], each, score) for frame, each in self._by_frame]
        return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
