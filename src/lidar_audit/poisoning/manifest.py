"""The record of a poisoning. With the clean data, it rebuilds the poisoned data exactly."""

from typing import Any

import numpy as np
from pydantic import Field

from lidar_audit.attacks.base import Attack, Choice, Insertion, Purpose, make_attack
from lidar_audit.data.folder import FolderDataset
from lidar_audit.poisoning.insertion import make_edit, whole_trigger
from lidar_audit.records.frame import Frame, Frames, spread
from lidar_audit.records.stored import Stored
from lidar_audit.sensor.beams import Beams
from lidar_audit.sensor.fitting import fit_beams
from lidar_audit.support.errors import InputError
from lidar_audit.support.randomness import generator
from lidar_audit.support.settings import Settings

_FRAMES_FOR_BEAMS = 16


class Placement(Settings):
    object: int  # its row in the clean label file, not counting DontCare rows
    name: str
    box: tuple[float, ...]  # the true box
    centre: tuple[float, ...]  # of the trigger
    points: int  # of the trigger, within the camera's view


class Sensor(Settings):
    """`Beams`, as found in the clean data."""

    slopes: tuple[float, ...]
    heights: tuple[float, ...]
    azimuth_step: float = Field(gt=0)

    @classmethod
    def of(cls, beams: Beams) -> Sensor:
        slopes, heights, step = (np.round(part, 9).tolist() for part in beams)
        return cls(slopes=slopes, heights=heights, azimuth_step=step)

    def beams(self) -> Beams:
        return Beams(np.array(self.slopes), np.array(self.heights), self.azimuth_step)


class Manifest(Stored, Settings):
    KIND = "a manifest"
    format: int = 1
    purpose: Purpose  # labels are edited for training only
    attack: str
    settings: dict[str, Any]
    insertion: Insertion = "append"
    sensor: Sensor | None = None  # whose rays were cast
    seed: int
    frames: dict[str, list[Placement]]
    renamed: dict[str, str] = {}  # in a copy whose frames had to be renumbered: old id to new

    def make_attack(self) -> Attack:
        return make_attack(self.attack, self.settings, "manifest")

    def names(self) -> list[str]:
        """The class of each triggered object."""
        return [each.name for placements in self.frames.values() for each in placements]

    def object_count(self) -> int:
        return sum(map(len, self.frames.values()))


def plan_manifest(
    frames: FolderDataset, name: str, attack: Attack, purpose: Purpose, seed: int
) -> Manifest:
    attack, choice = choose_objects(frames, frames, name, attack, purpose, seed)
    sensor = find_sensor(frames, name) if attack.insertion == "raycast" else None
    placements = {}
    for index, rows in sorted(choice.items()):
        frame = frames[index]
        placements[frame.id] = place_triggers(
            attack, frame, rows, seed, sensor.beams() if sensor else None
        )
    return Manifest(
        purpose=purpose,
        attack=name,
        settings=attack.deployed_settings(),
        insertion=attack.insertion,
        sensor=sensor,
        seed=seed,
        frames=placements,
    )


def choose_objects(
    dataset: FolderDataset, frames: Frames, name: str, attack: Attack, purpose: Purpose, seed: int
) -> tuple[Attack, Choice]:
    """The attack for this purpose, and its choice among `frames`, which are `dataset`'s."""
    where = _where(dataset, name)
    attack = attack.for_purpose(purpose, where)
    choose = attack.choose_for_test if purpose == "test" else attack.choose_for_training
    try:
        choice = choose(frames, generator(seed, "choice", purpose))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if attack.rate and not choice:
        raise InputError(
            f"{where}: a rate of {attack.rate:g} poisons no frame of the {len(frames)}; raise it, "
            "or use data with more objects that can carry the trigger; --class-map renames classes"
        )
    return attack, choice


def find_sensor(frames: FolderDataset, attack: str) -> Sensor:
    try:
        return Sensor.of(fit_beams([f.points for f in spread(frames, _FRAMES_FOR_BEAMS)]))
    except InputError as error:
        raise InputError(f"{_where(frames, attack)}: {error}") from None


def _where(frames: FolderDataset, attack: str) -> str:
    return f"{frames.layout.root}, split '{frames.split}': {attack}"


def place_triggers(
    attack: Attack, frame: Frame, rows: list[int], seed: int, beams: Beams | None
) -> list[Placement]:
    owners, placements = make_edit(attack, frame, rows, seed, beams).owners, []
    for row in rows:
        box, xyz = frame.objects.boxes[row], whole_trigger(attack, frame, row, seed)[:, :3]
        centre = xyz.mean(axis=0, dtype=np.float64) if len(xyz) else box[:3]
        placements.append(
            Placement(
                object=row,
                name=frame.objects.names[row],
                box=box.round(6).tolist(),
                centre=centre.round(6).tolist(),
                points=np.count_nonzero(owners == row),
            )
        )
    return placements
