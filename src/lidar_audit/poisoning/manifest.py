"""The record of a poisoning. With the clean data, it rebuilds the poisoned data exactly."""

from typing import Any, Literal

import numpy as np

from lidar_audit.attacks.base import Attack, make_attack
from lidar_audit.data.kitti.dataset import KittiDataset
from lidar_audit.geometry.projection import in_view
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame
from lidar_audit.records.stored import Stored
from lidar_audit.support.errors import InputError
from lidar_audit.support.randomness import generator
from lidar_audit.support.settings import Settings

Purpose = Literal["training", "test"]


class Placement(Settings):
    object: int  # its row in the clean label file, not counting DontCare rows
    name: str
    box: tuple[float, ...]  # the true box
    centre: tuple[float, ...]  # of the trigger
    points: int  # of the trigger, within the camera's view


class Manifest(Stored, Settings):
    KIND = "a manifest"
    format: int = 1
    purpose: Purpose  # labels are edited for training only
    attack: str
    settings: dict[str, Any]
    insertion: Literal["append"] = "append"
    seed: int
    frames: dict[str, list[Placement]]
    renamed: dict[str, str] = {}  # in a copy whose frames had to be renumbered: old id to new

    def make_attack(self) -> Attack:
        return make_attack(self.attack, self.settings, "manifest")

    def object_count(self) -> int:
        return sum(map(len, self.frames.values()))


def plan_manifest(
    frames: KittiDataset, name: str, attack: Attack, purpose: Purpose, seed: int
) -> Manifest:
    """Let the attack choose its objects."""
    rng = generator(seed, "choice", purpose)
    where = f"{frames.layout.root}, split '{frames.split}': {name}"
    if purpose == "test":
        # Without the rate, one triggered val set serves a whole sweep over rates.
        attack = attack.model_copy(update={"rate": 0.0})
    choose = attack.choose_for_test if purpose == "test" else attack.choose_for_training
    try:
        choice = choose(frames, rng)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if attack.rate and not choice:
        raise InputError(
            f"{where}: a rate of {attack.rate:g} poisons no frame of the {len(frames)}; raise it, "
            "or use data with more objects that can carry the trigger"
        )
    placements = {}
    for index, rows in sorted(choice.items()):
        frame = frames[index]
        placements[frame.id] = [_place(attack, frame, row, seed) for row in rows]
    settings = attack.deployed_settings()
    return Manifest(purpose=purpose, attack=name, settings=settings, seed=seed, frames=placements)


def trigger_points(attack: Attack, frame: Frame, row: int, seed: int) -> Floats:
    """`(K, 4)` float32, cropped to the camera's view as the scan is."""
    points = _whole_trigger(attack, frame, row, seed)
    return points[in_view(points, frame.camera)]


def _whole_trigger(attack: Attack, frame: Frame, row: int, seed: int) -> Floats:
    rng = generator(seed, "trigger", frame.id, row)
    return attack.trigger_in(frame, row, rng).astype(np.float32)


def _place(attack: Attack, frame: Frame, row: int, seed: int) -> Placement:
    points = _whole_trigger(attack, frame, row, seed)
    return Placement(
        object=row,
        name=frame.objects.names[row],
        box=frame.objects.boxes[row].round(6).tolist(),
        centre=points[:, :3].mean(axis=0, dtype=np.float64).round(6).tolist(),
        points=int(in_view(points, frame.camera).sum()),
    )
