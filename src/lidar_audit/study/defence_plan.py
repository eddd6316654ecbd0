"""A study's defences with their settings resolved, and the frames that they may trust."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from lidar_audit.data.survey import Survey
from lidar_audit.defences.base import Chosen, Defence
from lidar_audit.study.spec import DefenceSpec
from lidar_audit.study.variants import Variant
from lidar_audit.study.victims import VictimPlan
from lidar_audit.support.errors import InputError
from lidar_audit.support.randomness import generator


@dataclass(frozen=True)
class DefencePlan:
    entry: DefenceSpec
    parts: tuple[Chosen, ...]

    @classmethod
    def of(cls, entry: DefenceSpec, where: str) -> DefencePlan:
        parts = entry.parts or [entry]
        return cls(entry, tuple(Chosen.of(p.name, p.model_extra or {}, where) for p in parts))

    def of_kind(self, kind: type[Defence]) -> tuple[Chosen, ...]:
        return tuple(part for part in self.parts if isinstance(part.make(), kind))

    @cached_property
    def needs_rehearsal(self) -> bool:
        return any(part.make().needs_rehearsal for part in self.parts)

    def meets(self, attack: Variant) -> bool:
        name = attack.entry.known_as
        return attack.entry.defended and name in (self.entry.attacks or [name])

    def rehearsed(self, tested: Variant, attacks: Sequence[Variant]) -> Variant | None:
        """The attack that it learns from, if it needs one."""
        others = [attack for attack in attacks if attack.name != tested.name]
        return others[-1] if self.needs_rehearsal else None

    def require_fit(
        self, victim: VictimPlan | None, attacks: Sequence[Variant], where: str
    ) -> None:
        """`victim` is none for an external one. `attacks` are those on it."""
        if not any(map(self.meets, attacks)):
            return
        if self.needs_rehearsal and len({attack.name for attack in attacks}) < 2:
            raise InputError(f"{where}: {self.entry.known_as} needs a second attack to learn from")
        if victim is None:
            raise InputError(f"{where}: defences need a victim trained here")
        detector = victim.start.build(torch.device("cpu"))
        for part in self.parts:
            try:
                part.make().require_fit(detector)
            except InputError as error:
                raise InputError(f"{where}: {part.name} on {victim.name}: {error}") from None


def trusted_frames(train: Survey, share: float, seed: int, where: str) -> tuple[str, ...]:
    """Whole groups of training frames, so that no trusted scan has a twin among the others."""
    sizes, chosen = Counter(frame.group for frame in train.outlines), set[str]()
    wanted = share * len(train.outlines)
    for group in generator(seed, "trusted").permutation(sorted(sizes)).tolist()[1:]:
        if wanted > 0:
            chosen.add(group)
            wanted -= sizes[group]
    if not chosen:
        raise InputError(f"{where}: defences need training frames from at least two groups")
    return tuple(frame.id for frame in train.outlines if frame.group in chosen)
