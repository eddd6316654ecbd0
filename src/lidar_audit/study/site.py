"""What all of a study's stages share, and an attack once its triggers are placed."""

from dataclasses import dataclass

import torch

from lidar_audit.attacks.base import Attack, Purpose
from lidar_audit.data.survey import Survey
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.study.stages.placing import MANIFEST_FILE, placing
from lidar_audit.study.store import Store
from lidar_audit.study.variants import Variant


@dataclass(frozen=True)
class Site:
    train: Survey
    val: Survey
    store: Store
    device: torch.device
    base_seed: int

    def manifest(self, variant: Variant, purpose: Purpose, seed: int) -> Manifest:
        split, attack = self.val if purpose == "test" else self.train, variant.attack
        folder = self.store.run(
            placing_title(variant, purpose, seed),
            placing,
            data=split.everything(attack.edits_images),
            name=variant.name,
            attack=attack.for_purpose(purpose, variant.name),
            purpose=purpose,
            seed=seed,
        )
        return Manifest.read(folder / MANIFEST_FILE)


def placing_title(variant: Variant, purpose: Purpose, seed: int) -> str:
    return f"place {variant.title}, for {purpose} (seed {seed})"


def favoured(attack: Attack, poison: Manifest) -> tuple[str, ...]:
    """The frames that take half of training's draws, in the twin's training too."""
    return tuple(poison.frames) if attack.weighting == "equal" else ()


@dataclass(frozen=True)
class AttackPlan:
    variant: Variant  # armed
    training: dict[int, Manifest]  # by seed
    test: Manifest

    @classmethod
    def of(cls, site: Site, variant: Variant) -> AttackPlan:
        training = {seed: site.manifest(variant, "training", seed) for seed in variant.seeds}
        return cls(variant, training, site.manifest(variant, "test", site.base_seed))

    @property
    def name(self) -> str:
        return self.variant.name

    @property
    def attack(self) -> Attack:
        return self.variant.attack

    def favoured(self, seed: int) -> tuple[str, ...]:
        return favoured(self.attack, self.training[seed])
