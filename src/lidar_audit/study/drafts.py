"""An attack's plan before its trigger is optimised, so that a fault shows before the long wait."""

from dataclasses import dataclass

import torch

from lidar_audit.attacks.base import Attack
from lidar_audit.attacks.mirage import Mirage, read_trigger
from lidar_audit.data.survey import Survey
from lidar_audit.study.plan import AttackPlan
from lidar_audit.study.spec import AttackSpec, StudySpec
from lidar_audit.study.store import Store
from lidar_audit.study.triggers import TriggerPlan


@dataclass(frozen=True)
class Draft:
    plan: AttackPlan  # with the random start in place of a trigger that is still to come
    awaiting: tuple[Mirage, TriggerPlan] | None = None

    @classmethod
    def of(
        cls,
        entry: AttackSpec,
        attack: Attack,
        train: Survey,
        val: Survey,
        spec: StudySpec,
        where: str,
    ) -> "Draft":
        if not isinstance(attack, Mirage) or attack.pattern:
            return cls(AttackPlan.of(entry, attack, train, val, spec))
        if attack.trigger_file:
            trigger = read_trigger(attack.trigger_file)
            return cls(AttackPlan.of(entry, attack.armed(trigger), train, val, spec, trigger))
        to_come = TriggerPlan.of(attack, train, spec.base_seed, f"{where}: attack {entry.name}")
        one_seed = spec.model_copy(update={"seeds": spec.seeds[:1]})
        return cls(AttackPlan.of(entry, attack.baseline(), train, val, one_seed), (attack, to_come))

    def finished(
        self, train: Survey, val: Survey, spec: StudySpec, store: Store, device: torch.device
    ) -> AttackPlan:
        if not self.awaiting:
            return self.plan
        attack, to_come = self.awaiting
        trigger = to_come.run(val, store, spec.base_seed, device)
        return AttackPlan.of(self.plan.entry, attack.armed(trigger), train, val, spec, trigger)
