"""Merged sweeps of a 32-beam sensor on a moving car: a stand-in for nuScenes."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from lidar_audit.data.simulated.returns import Returns, sweep
from lidar_audit.data.simulated.street import Street
from lidar_audit.geometry.ground import KITTI_SENSOR_HEIGHT
from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.records.frame import Frame, Objects
from lidar_audit.sensor.beams import HDL32E
from lidar_audit.sensor.raycast import COLUMN
from lidar_audit.support.randomness import generator

_HALF_VIEW = np.radians(50)  # Nothing stands beside or behind the car.
_RISE = 1.84 - KITTI_SENSOR_HEIGHT  # metres by which nuScenes mounts its sensor higher
_BEAMS = HDL32E._replace(heights=HDL32E.heights + _RISE)
_SECONDS_PER_SWEEP = 0.05
_TOP_SPEED = 12.0  # metres a second
_DARKER = 0.2  # nuScenes' median intensity is 0.05 of full scale


@dataclass(frozen=True)
class SimulatedSweeps:
    """Frames that are made when they are asked for. Only the sensor moves."""

    frames: int
    sweeps: int
    seed: int

    def __len__(self) -> int:
        return self.frames

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(self.frames))

    def __getitem__(self, index: int) -> Frame:
        rng = generator(self.seed, "sweeps", index)
        scalars = Random(int(rng.integers(1 << 62)))
        street = Street.random(scalars)
        names, boxes, solids = street.populate(scalars)
        stride = rng.uniform(0, _TOP_SPEED) * _SECONDS_PER_SWEEP
        parts = [
            sweep(street, solids, _BEAMS, _HALF_VIEW, rng, behind=k * stride)
            for k in range(self.sweeps)
        ]
        points = np.concatenate([part.points for part in parts])
        points[:, 2] -= _RISE
        points[:, 3] *= _DARKER
        boxes[:, 2] -= _RISE
        labelled = (names != "") & _struck(parts[0], solids, len(boxes))
        objects = Objects(boxes, names, np.zeros(len(boxes), np.int64))[labelled]
        name = f"{index:06d}"
        return Frame(name, points, objects, None, name, street.plane - [0, 0, _RISE])


def _struck(returns: Returns, solids: Floats, bodies: int) -> Mask:
    return np.isin(np.arange(bodies), solids[returns.solid[returns.solid >= 0], COLUMN.body])
