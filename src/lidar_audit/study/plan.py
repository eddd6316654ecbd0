"""A study with its settings resolved and its inputs checked, before any time goes on training."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from lidar_audit.attacks import ATTACKS
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.formats import folder_layout
from lidar_audit.data.survey import Survey
from lidar_audit.defences import DEFENCES
from lidar_audit.detectors import MODELS
from lidar_audit.study.axes import require_few
from lidar_audit.study.defence_plan import DefencePlan, trusted_frames
from lidar_audit.study.spec import EXTERNAL, StudySpec
from lidar_audit.study.triggers import SurrogateTraining
from lidar_audit.study.variants import Variant, require_feasible, resolve_attacks, with_files
from lidar_audit.study.victims import VictimPlan
from lidar_audit.support import plugins


@dataclass(frozen=True, eq=False)
class CellPlan:
    victim: str
    variant: Variant
    defence: DefencePlan | None = None
    rehearsed: Variant | None = None  # another attack, for a defence that learns from one


@dataclass(frozen=True)
class StudyPlan:
    name: str  # its source
    spec: StudySpec
    train: Survey
    val: Survey
    victims: dict[str, VictimPlan | None]  # none for an external one
    cells: list[CellPlan]  # The defended ones come after all others.
    surrogates: dict[Variant, SurrogateTraining]
    triggered_frames: dict[int, int]  # of val, by the id of an attack's table
    trusted: tuple[str, ...]

    @classmethod
    def of(cls, spec: StudySpec, name: str, simulate: Callable[[], Path]) -> StudyPlan:
        victims = {
            v.known_as: None if v.model == EXTERNAL else VictimPlan.of(v, name) for v in spec.victim
        }
        attacks = resolve_attacks(spec, name)
        defences = [DefencePlan.of(entry, name) for entry in spec.defence]
        require_few(
            sum(v.aims_at(victim) for v, victim in product(attacks, victims)) * (1 + len(defences)),
            name,
        )

        train, val = _survey_splits(Path(spec.data.path or simulate()), spec)
        for own in filter(None, victims.values()):
            val.require_within(own.bounds, own.classes, own.name)
        attacks = list(with_files(attacks, train, spec))
        triggered_frames = require_feasible(attacks, victims, train, val, name)
        cells, defended = [], []
        for victim, plan in victims.items():
            aimed = [variant for variant in attacks if variant.aims_at(victim)]
            cells += [CellPlan(victim, variant) for variant in aimed]
            for defence in defences:
                defence.require_fit(plan, aimed, name)
                defended += [
                    CellPlan(victim, each, defence, defence.rehearsed(each, aimed))
                    for each in aimed
                    if defence.meets(each)
                ]
        trusted = trusted_frames(train, spec.trusted, spec.base_seed, name) if defences else ()
        images = any(victim and victim.uses_images for victim in victims.values())
        if images or any(variant.attack.edits_images for variant in attacks):
            for split in (train, val):
                split.require_images()
        surrogates = _surrogates(attacks, train, spec.base_seed, name)
        return cls(
            name, spec, train, val, victims, cells + defended, surrogates, triggered_frames, trusted
        )

    @property
    def gpus_each(self) -> int:
        """The most that one training run takes."""
        recipes = [r for v in self.victims.values() if v for r in (v.training, v.fine_tuning)]
        recipes += [r for each in self.surrogates.values() for r, _ in each.recipes()]
        return max((recipe.processes for recipe in recipes if recipe), default=1)


def modules_of(spec: StudySpec) -> set[str]:
    """Those of the study's models, attacks and defences."""
    parts = [part for entry in spec.defence for part in entry.parts or [entry]]
    named = [(v.model, MODELS, "model") for v in spec.victim if v.model != EXTERNAL]
    named += [(attack.name, ATTACKS, "attack") for attack in spec.attack]
    named += [(part.name, DEFENCES, "defence") for part in parts]
    return {plugins.locate(*each).partition(":")[0] for each in named}


def _survey_splits(path: Path, spec: StudySpec) -> tuple[Survey, Survey]:
    layout = folder_layout(path.absolute(), spec.data)  # Workers have other working folders.
    layout.require_clean()
    datasets = [FolderDataset(layout, split) for split in (spec.data.train, spec.data.val)]
    datasets[0].require_labels()
    train, val = map(Survey.of, datasets)
    train.require_apart(val)
    return train, val


def _surrogates(
    attacks: list[Variant], train: Survey, seed: int, where: str
) -> dict[Variant, SurrogateTraining]:
    distinct: dict[tuple[str, str], SurrogateTraining] = {}
    found = {}
    for variant in attacks:
        if attack := variant.to_optimise:
            if (key := (attack.surrogate.model_dump_json(), attack.target)) not in distinct:
                distinct[key] = SurrogateTraining.of(
                    attack, train, seed, f"{where}: attack {variant.name}"
                )
            found[variant] = distinct[key]
    return found
