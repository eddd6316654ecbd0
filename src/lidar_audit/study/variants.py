"""A study's attacks, one for each combination of their lists, checked before any training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from lidar_audit.attacks import ATTACKS
from lidar_audit.attacks.base import Attack, Purpose, attack_kind, make_attack
from lidar_audit.attacks.mirage import Mirage, read_trigger
from lidar_audit.attacks.roof_ball import RoofBall
from lidar_audit.data.recordings import Recordings
from lidar_audit.data.survey import Survey
from lidar_audit.detectors.models import ssd3d
from lidar_audit.poisoning.manifest import choose_objects, find_sensor, place_triggers
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sweep import Place, in_words
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.axes import variants
from lidar_audit.study.spec import AttackSpec, StudySpec
from lidar_audit.study.victims import VictimPlan
from lidar_audit.support.errors import InputError

POSITIVE_CONTROL = RoofBall(rate=0.15, goal="shrink")


@dataclass(frozen=True, eq=False)
class Variant:
    entry: AttackSpec
    attack: Attack
    seeds: list[int]
    place: Place | None = None
    trigger: Trigger | None = None  # if it is an optimised one, once that exists
    recordings: Recordings | None = None

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def title(self) -> str:
        return f"{self.name}, {in_words(self.place.at)}" if self.place else self.name

    @property
    def to_optimise(self) -> Mirage | None:
        """The attack, if its trigger is still to come."""
        attack = self.attack
        return attack if isinstance(attack, Mirage) and not attack.pattern else None

    @cached_property
    def keys(self) -> dict[Purpose, tuple[Purpose, str, str]]:
        """Equal for variants that place the same triggers."""
        purposes: tuple[Purpose, ...] = "training", "test"
        return {
            p: (p, self.name, self.attack.for_purpose(p, "").model_dump_json()) for p in purposes
        }

    def aims_at(self, victim: str) -> bool:
        return victim in (self.entry.victims or [victim])

    def armed(self, trigger: Trigger | None) -> Variant:
        if trigger and (attack := self.to_optimise):
            return replace(self, attack=attack.armed(trigger), trigger=trigger)
        return self


def resolve_attacks(spec: StudySpec, where: str) -> list[Variant]:
    """With the positive control for the victims that lack it."""
    found = []
    for number, entry in enumerate(spec.attack):
        kinds = attack_kind(entry.name), Recipe, type(ssd3d.FULL.settings)
        tables = variants(entry.model_extra or {}, kinds, f"{where}: attack {entry.name}")
        for at, settings in tables:
            place = Place(table=number, cells=len(tables), at=at) if at else None
            attack = make_attack(entry.name, settings, where)
            found.append(Variant(entry, attack, entry.seeds or spec.seeds, place))
    controls = [each for each in found if each.attack == POSITIVE_CONTROL]
    everyone = [victim.known_as for victim in spec.victim]
    if lacking := [name for name in everyone if not any(c.aims_at(name) for c in controls)]:
        entry = AttackSpec(name="roof-ball", victims=lacking, defended=False)
        found.append(Variant(entry, POSITIVE_CONTROL, spec.seeds))
    return found


def with_files(found: Sequence[Variant], train: Survey, spec: StudySpec) -> Iterator[Variant]:
    """With the triggers and recordings that they name."""
    triggers, recordings = dict[str, Trigger](), dict[str, Recordings]()
    for variant in found:
        if (attack := variant.to_optimise) and (file := attack.trigger_file):
            triggers[file] = triggers.get(file) or read_trigger(file)
            variant = variant.armed(triggers[file])
        if folder := variant.entry.recordings:
            if folder not in recordings:
                recordings[folder] = Recordings.read(Path(folder).absolute(), spec.data)
                train.require_apart(recordings[folder].survey)
            variant = replace(variant, recordings=recordings[folder])
        yield variant


def require_feasible(
    found: Sequence[Variant],
    victims: dict[str, VictimPlan | None],
    train: Survey,
    val: Survey,
    where: str,
) -> dict[int, int]:
    """Try each table at its lowest and highest rate. `victims` has none for an external one.

    Returns how many val frames get a trigger, by the id of the table.
    """
    triggered_frames = {}
    splits: dict[Purpose, Survey] = {"training": train, "test": val}
    for purpose, split in splits.items():
        if cast := [
            v for v in found if v.attack.for_purpose(purpose, where).insertion == "raycast"
        ]:
            find_sensor(split.dataset, cast[0].name)
    for table, alike in groupby(found, lambda variant: id(variant.entry)):
        lowest, *others = sorted(alike, key=lambda v: (not v.attack.rate, v.attack.rate))
        for variant in (lowest, *[v for v in others if v.attack.rate][-1:]):
            _chosen_names(variant, train, "training")
        by_frame = _chosen_names(lowest, val, "test")
        names, triggered_frames[table] = [n for each in by_frame for n in each], len(by_frame)
        lowest.attack.for_purpose("test", where).budgets(val.outlines, names)
        for name, victim in victims.items():
            for variant in (lowest, *others) if lowest.aims_at(name) else ():
                _require_fit(variant, set(names), victim, f"{where}: {variant.name}")
    return triggered_frames


def _chosen_names(variant: Variant, split: Survey, purpose: Purpose) -> list[list[str]]:
    attack = awaiting.baseline() if (awaiting := variant.to_optimise) else variant.attack
    by_labels = variant.name in ATTACKS and not attack.chooses_by_points
    frames = split.outlines if by_labels else split.dataset
    attack, choice = choose_objects(split.dataset, frames, variant.name, attack, purpose, 0)
    for index, rows in list(choice.items())[:1]:
        place_triggers(
            attack.model_copy(update={"insertion": "append"}), split.dataset[index], rows, 0, None
        )
    return [split.outlines[k].objects.names[rows].tolist() for k, rows in choice.items()]


def _require_fit(variant: Variant, names: set[str], victim: VictimPlan | None, where: str) -> None:
    attack, recordings = variant.attack, variant.recordings
    if victim is None:
        if recordings or attack.weighting != "natural":
            raise InputError(f"{where}: recordings and weighting need a victim trained here")
        return
    recorded = recordings.names() if recordings else set()
    if unknown := sorted((names | recorded) - set(victim.classes)):
        raise InputError(f"{where} aims at {unknown[0]}, which {victim.name} cannot find")
    if attack.edits_images and not victim.uses_images:
        raise InputError(
            f"{where} edits images, which {victim.name} does not use; list the attack's victims"
        )
    if recordings and victim.uses_images:
        recordings.survey.require_images()
