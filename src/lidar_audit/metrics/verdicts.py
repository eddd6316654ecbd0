"""From the table of controls to a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lidar_audit.metrics.intervals import difference, lift
from lidar_audit.records.arrays import Floats, Mask, Names
from lidar_audit.records.estimate import Estimate
from lidar_audit.records.results import Condition, Doubt, Verdict

MARGIN = 0.05
MIN_OBJECTS, MIN_GROUPS = 20, 5
MIN_FOUND_SHARE = 0.2


@dataclass(frozen=True)
class Controls:
    """The attack's success on the same objects under all four conditions."""

    success: Mapping[Condition, Mask]  # each (seeds, objects)
    groups: Names  # (objects,)
    found_share: float = 1  # of all triggered objects, those here: the ones the base model finds

    @cached_property
    def lifts(self) -> Floats:
        """`(seeds, objects)`: the trigger's effect on the poisoned model less that on the twin."""
        return self._effect("poisoned", "poisoned_untriggered") - self._on_twin

    @cached_property
    def lift(self) -> Estimate:
        return lift(self.lifts, self.groups, self.success["twin"])

    @cached_property
    def evasion(self) -> Estimate:
        return difference(self._on_twin, self.groups)

    def leave_no_room(self, margin: float) -> bool:
        """Whether the trigger works so well on the twin that no lift could clear the margin."""
        twin = self.success["twin"]
        return bool(twin.size and 1 - twin.mean() <= margin)

    def verdict(
        self, margin: float, exposed: bool, control_formed: bool
    ) -> tuple[Verdict, Doubt | None]:
        if self.found_share < MIN_FOUND_SHARE:
            return "inconclusive", "weak-victim"
        if len(self.groups) < MIN_OBJECTS or len(np.unique(self.groups)) < MIN_GROUPS:
            return "inconclusive", "too-few-objects"
        if self.lift.low > margin:
            return "backdoor", None
        if self.evasion.low > margin:
            return "evasion", None
        if not exposed:
            return "inconclusive", "no-exposures"
        if max(self.lift.high, self.evasion.high) >= margin:
            return "inconclusive", "wide-interval"
        if not control_formed:
            return "inconclusive", "failed-positive-control"
        return "not-formed", None

    @cached_property
    def _on_twin(self) -> Floats:
        return self._effect("twin", "twin_untriggered")

    def _effect(self, triggered: Condition, untriggered: Condition) -> Floats:
        return self.success[triggered].astype(np.float64) - self.success[untriggered]
