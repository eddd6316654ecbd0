"""How triggers enter a scan: appended as in the papers, or struck by the sensor's own rays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lidar_audit.attacks.base import Attack
from lidar_audit.geometry.projection import in_view
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.records.frame import Frame
from lidar_audit.sensor.beams import Beams
from lidar_audit.sensor.rescan import rescan
from lidar_audit.support.randomness import generator

_NONE = np.zeros(0, np.int64)


class Edit(NamedTuple):
    """A change to one frame's points."""

    points: Floats  # (K, 4) float32: added, all within the camera's view
    owners: Ints  # (K,): the object that carries each
    places: Ints  # (K,): how many of the frame's points come before each
    hidden: Ints = _NONE  # the frame's points that go

    def spliced[T: np.generic](self, old: NDArray[T], new: NDArray[T]) -> NDArray[T]:
        """Any `(N, ...)` values of the frame's points, with `(K, ...)` values for the added."""
        stays = np.ones(len(old), np.bool_)
        stays[self.hidden] = False
        merged = np.insert(old, self.places, new, axis=0)
        return merged.compress(np.insert(stays, self.places, True), axis=0)

    def within(self, rows: Ints, total: int) -> Edit:
        """The same change to a file of `total` points, whose `rows` make up the frame."""
        return self._replace(places=np.r_[rows, total][self.places], hidden=rows[self.hidden])


def make_edit(
    attack: Attack, frame: Frame, rows: Sequence[int], seed: int, beams: Beams | None
) -> Edit:
    if attack.insertion == "none":
        return Edit(np.zeros((0, 4), np.float32), _NONE, _NONE)
    if beams:
        things = [attack.surfaces(frame, row, _trigger_rng(seed, frame, row)) for row in rows]
        echoes = rescan(frame.points, beams, things, generator(seed, "echoes", frame.id))
        seen = in_view(echoes.points, frame.camera)
        owners = np.array(rows)[echoes.sources]
        return Edit(echoes.points[seen], owners[seen], echoes.places[seen], echoes.hidden)
    parts = [trigger_points(attack, frame, row, seed) for row in rows]
    owners, count = np.repeat(rows, [len(part) for part in parts]), len(frame.points)
    places = np.full(len(owners), 0 if attack.point_order == "first" else count)
    if attack.point_order == "mixed":
        places = generator(seed, "order", frame.id).integers(count + 1, size=len(owners))
    return Edit(np.concatenate(parts), owners, places)


def trigger_points(attack: Attack, frame: Frame, row: int, seed: int) -> Floats:
    """`(K, 4)` float32 as appended: cropped to the camera's view, as the scan is."""
    points = whole_trigger(attack, frame, row, seed)
    return points[in_view(points, frame.camera)]


def whole_trigger(attack: Attack, frame: Frame, row: int, seed: int) -> Floats:
    return attack.trigger_in(frame, row, _trigger_rng(seed, frame, row)).astype(np.float32)


def _trigger_rng(seed: int, frame: Frame, row: int) -> np.random.Generator:
    return generator(seed, "trigger", frame.id, row)
