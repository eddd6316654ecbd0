"""A random street: its ground, and what stands on it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from lidar_audit.data.simulated import shapes
from lidar_audit.data.simulated.shapes import Body
from lidar_audit.geometry.boxes import rotate
from lidar_audit.geometry.ground import KITTI_SENSOR_HEIGHT
from lidar_audit.geometry.overlap import free_standing
from lidar_audit.records.arrays import Floats, Names
from lidar_audit.sensor.raycast import COLUMN, Solid

MAX_REACH = 80.0
PROFILE_REACHES = np.r_[0, np.geomspace(3, MAX_REACH, 90)].astype(np.float32)
_OWN_CAR = np.array([[0, 0, 0, 7.0, 2.6, 2, 0]])
_GAP = 0.3  # metres between any two bodies

Placed = tuple[Body, float, float, float]
"""A body with its distance along the street, its offset to the left, and its turn."""


@dataclass(frozen=True)
class Street:
    heading: float
    offset: float  # of the middle line, to the sensor's left
    half_width: float
    kerb: float
    plane: Floats  # (3,): a, b and c in z = a x + b y + c
    waves: Floats  # (K, 4): amplitude, wave numbers in x and y, and phase

    @classmethod
    def random(cls, rng: Random) -> Street:
        half_width = rng.uniform(4.5, 9)
        waves = [
            (
                rng.uniform(0, amplitude),
                rng.gauss(0, number),
                rng.gauss(0, number),
                rng.uniform(0, 7),
            )
            for amplitude, number in ((0.25, 0.04), (0.06, 0.2), (0.015, 0.9))
        ]
        return cls(
            heading=rng.gauss(0, 0.12),
            offset=rng.uniform(0, half_width - 3.5),
            half_width=half_width,
            kerb=rng.uniform(0.03, 0.15),
            plane=np.array([rng.gauss(0, 0.006), rng.gauss(0, 0.01), -KITTI_SENSOR_HEIGHT]),
            waves=np.array(waves),
        )

    def across(self, x: Floats, y: Floats) -> Floats:
        """Metres to the left of the middle line."""
        return y * math.cos(self.heading) - x * math.sin(self.heading) - self.offset

    def height(self, x: Floats, y: Floats) -> Floats:
        a, b, c = self.plane.tolist()
        z = a * x + b * y + c + self.kerb * (np.abs(self.across(x, y)) > self.half_width)
        for amplitude, kx, ky, phase in self.waves.tolist():
            z += amplitude * (np.sin(kx * x + ky * y + phase) - math.sin(phase))
        return z

    def profiles(self, azimuths: Floats, forward: float = 0) -> Floats:
        """`(C, K)` ground heights at `PROFILE_REACHES` from a place `forward` of the sensor."""
        angles = azimuths.astype(np.float32)[:, None]
        return self.height(
            np.cos(angles) * PROFILE_REACHES + forward, np.sin(angles) * PROFILE_REACHES
        )

    def reflectance(self, x: Floats, y: Floats) -> Floats:
        across = np.abs(self.across(x, y))
        painted = (across < 0.07) & (x % 9 < 3)
        return 0.22 + 0.1 * (across > self.half_width) + 0.35 * painted

    def populate(self, rng: Random) -> tuple[Names, Floats, Floats]:
        """The bodies' `(M,)` names and `(M, 7)` boxes, and their solids, one a row."""
        bodies, along, across, turn = zip(*self._proposals(rng), strict=True)
        places = np.column_stack([along, np.add(across, self.offset), np.zeros(len(bodies))])
        places = rotate(places, self.heading)
        places[:, 2] = self.height(places[:, 0], places[:, 1])
        boxes = np.column_stack([places, [b.size for b in bodies], np.add(turn, self.heading)])
        kept = np.flatnonzero(
            free_standing(boxes + np.array([0, 0, 0, _GAP, _GAP, 0, 0]), _OWN_CAR)
        )
        boxes = boxes[kept]

        solids = np.array(
            [value for k in kept for s in bodies[k].solids for value in s], np.float64
        )
        solids = solids.reshape(-1, len(Solid._fields))
        body = np.arange(len(kept)).repeat([len(bodies[k].solids) for k in kept])
        solids[:, 1:4] = rotate(solids[:, 1:4], boxes[body, 6]) + boxes[body, :3]
        solids[:, COLUMN.yaw] += boxes[body, 6]
        solids[:, COLUMN.body] = body
        boxes[:, 2] += boxes[:, 5] / 2
        return np.array([bodies[k].name for k in kept]), boxes, solids

    def _proposals(self, rng: Random) -> Iterator[Placed]:
        """Where two bodies collide the later one stays, so road users come last."""
        edge, pavement = self.half_width, rng.uniform(2.5, 9)
        for side in (-1, 1):
            along = rng.uniform(0, 6)
            while along < 75:
                body = shapes.frontage(rng)
                length, depth, _ = body.size
                if rng.random() < 0.8:
                    setback = edge + pavement + rng.uniform(0, 3) + depth / 2
                    yield body, along + length / 2, side * setback, 0
                along += length + rng.uniform(0.5, 5)

        def scatter(
            make: Callable[[Random], Body],
            most: int,
            band: tuple[float, float],
            far: float,
            aligned: float,
        ) -> Iterator[Placed]:
            for _ in range(rng.randint(0, most)):
                side = rng.choice((-1, 1))
                turn = rng.gauss(0, 0.05) + (math.pi if side > 0 else 0)  # Traffic keeps right.
                if rng.random() > aligned:
                    turn = rng.uniform(-math.pi, math.pi)
                yield make(rng), rng.uniform(5, far), side * rng.uniform(*band), turn

        beside, parked = (edge + 0.4, edge + pavement - 0.4), (edge - 1.2, edge - 0.8)
        yield from scatter(shapes.tree, 8, beside, 65, 0)
        yield from scatter(shapes.signpost, 6, beside, 55, 0.7)
        yield from scatter(shapes.pedestrian_like, 7, beside, 45, 0)
        yield from scatter(shapes.bicycle, 2, beside, 35, 0.5)
        yield from scatter(shapes.car_like, 3, (edge - 1, edge + pavement), 50, 0.7)
        yield from scatter(shapes.van, 1, (1.5, edge), 55, 0.9)
        yield from scatter(shapes.car, 2, beside, 50, 0.2)
        yield from scatter(shapes.car, 5, parked, 55, 0.95)
        yield from scatter(shapes.car, 3, (1, edge - 2.8), 55, 0.85)
        yield from scatter(shapes.cyclist, 3, (edge - 3, edge + 1.5), 40, 0.75)
        yield from scatter(shapes.pedestrian, 4, (edge - 3, edge + pavement - 0.4), 38, 0.3)
