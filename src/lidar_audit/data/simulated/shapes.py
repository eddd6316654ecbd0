"""Road users, and clutter that resembles them, made of simple solids.

Each stands on z = 0 at the origin and faces x.
"""

import math
from random import Random
from typing import NamedTuple

from lidar_audit.sensor.raycast import BLOCK, ELLIPSOID, POST, WHEEL, Solid

Point = tuple[float, float, float]
_GLASS_RETURNS = 0.12


class Body(NamedTuple):
    name: str  # the label's class; empty for clutter
    size: Point  # length, width and height of the box around it
    solids: list[Solid]


def car(rng: Random) -> Body:
    length = rng.triangular(3.1, 4.9, 3.9)
    size = (
        length,
        1.15 + 0.12 * length + rng.uniform(-0.1, 0.12),
        rng.triangular(1.35, 1.85, 1.45),
    )
    # The cabin's rear and front, as shares of the length: a saloon, a hatchback and an estate.
    cabin = rng.choice([(-0.38, 0.24), (-0.48, 0.26), (-0.49, 0.2)])
    return Body("Car", size, _vehicle(rng, size, cabin, rng.uniform(0.3, 0.5)))


def van(rng: Random) -> Body:
    length, width, height = size = (
        rng.uniform(4.8, 6),
        rng.uniform(1.85, 2.1),
        rng.uniform(2, 2.6),
    )
    hold = Solid(BLOCK, -0.17 * length, 0, 0.6 * height, 0.65 * length, width, 0.8 * height, 0.4)
    return Body("Van", size, [*_vehicle(rng, size, (-0.3, 0.38), 0.25), hold])


def _vehicle(rng: Random, size: Point, cabin: tuple[float, float], taper: float) -> list[Solid]:
    length, width, height = size
    paint = rng.choice([0.02, 0.1, 0.25, 0.45]) * rng.uniform(0.7, 1.3)
    floor, waist, wheel = rng.uniform(0.17, 0.26), height * rng.uniform(0.55, 0.64), 0.62
    bumper = (floor + waist) / 2
    middle, span, across = length * sum(cabin) / 2, length * (cabin[1] - cabin[0]), width * 0.93
    roof, roof_width = span * (1 - taper), across * (1 - taper / 3)
    hull = Solid(BLOCK, 0, 0, (floor + bumper) / 2, length, width, bumper - floor, paint, bevel=0.2)
    glass = Solid(BLOCK, middle, 0, (waist + height) / 2, span, across, height - waist, 0.03)
    solids = [
        hull,
        hull._replace(z=(bumper + waist) / 2, taper=rng.uniform(0.04, 0.14)),
        glass._replace(taper=taper, solidity=_GLASS_RETURNS),
        Solid(BLOCK, middle, 0, height - 0.04, roof, roof_width, 0.08, paint),
    ]
    for end in (-1, 1):
        solids.append(Solid(BLOCK, end * (length / 2 - 0.02), 0, 0.45, 0.04, 0.5, 0.11, 0.9))
        for side in (-1, 1):
            axle, track = end * 0.3 * length, side * (width / 2 - 0.1)
            foot = (middle + end * span / 2, side * across / 2, waist)
            top = (middle + end * roof / 2, side * roof_width / 2, height - 0.04)
            solids.append(Solid(WHEEL, axle, track, wheel / 2, wheel, 0.2, wheel, 0.05))
            solids.append(_limb(foot, top, 0.1, paint))
            seat = (middle + end * 0.4, side * 0.35, waist + 0.1)
            solids.append(Solid(ELLIPSOID, *seat, 0.2, 0.42, 0.6, 0.1))
    return solids


def pedestrian(rng: Random) -> Body:
    height, build = rng.triangular(1.4, 2, 1.75), rng.uniform(0.85, 1.25)
    stride, shirt, trousers = (
        rng.uniform(-0.38, 0.38),
        rng.uniform(0.1, 0.6),
        rng.uniform(0.05, 0.4),
    )
    hip, shoulder = 0.52 * height, 0.81 * height
    solids = [
        Solid(ELLIPSOID, 0, 0, 0.67 * height, 0.27 * build, 0.42 * build, 0.44 * height, shirt),
        Solid(ELLIPSOID, 0.02, 0, height - 0.12, 0.2, 0.17, 0.24, 0.3),
    ]
    for side in (-1, 1):
        foot, hand = (
            (side * stride, side * 0.1, 0.02),
            (-side * stride * 0.7, side * 0.26, hip - 0.1),
        )
        solids.append(_limb((0, side * 0.09, hip), foot, 0.15 * build, trousers))
        solids.append(_limb((0, side * 0.2 * build, shoulder), hand, 0.09, shirt))
    if rng.random() < 0.3:  # a rucksack
        solids.append(Solid(ELLIPSOID, -0.17, 0, 0.7 * height, 0.22, 0.32, 0.45, 0.15))
    return Body(
        "Pedestrian", (max(0.58, 2 * abs(stride) + 0.24), 0.56 + 0.08 * build, height), solids
    )


def cyclist(rng: Random) -> Body:
    _, (length, width, _), solids = bicycle(rng)
    lean, back, pedal = rng.uniform(0.1, 0.7), rng.uniform(0.52, 0.66), rng.uniform(-0.17, 0.17)
    shirt, trousers = rng.uniform(0.1, 0.6), rng.uniform(0.05, 0.4)
    hip = (-0.22, 0.0, rng.uniform(0.9, 1.05))
    x, z = hip[0] + back * math.sin(lean), hip[2] + back * math.cos(lean)
    chest = ((hip[0] + x) / 2, 0, (hip[2] + z) / 2)
    solids += [
        Solid(ELLIPSOID, *chest, 0.28, 0.42, back + 0.2, shirt, pitch=lean),
        Solid(ELLIPSOID, x + 0.05, 0, z + 0.13, 0.22, 0.18, 0.24, 0.3),
    ]
    for side in (-1, 1):
        knee = (0.12, side * 0.15, 0.7 + side * pedal)
        solids += [
            _limb(hip, knee, 0.15, trousers),
            _limb(knee, (-0.03, side * 0.15, 0.28 + side * pedal), 0.11, trousers),
            _limb((x, side * 0.19, z - 0.05), (0.42, side * 0.25, 1.0), 0.08, shirt),
        ]
    return Body("Cyclist", (length, width, z + 0.25), solids)


def bicycle(rng: Random) -> Body:
    """With nobody on it, this is clutter."""
    wheel, axle, paint = rng.uniform(0.62, 0.72), rng.uniform(0.5, 0.58), rng.uniform(0.1, 0.5)
    crank, saddle, bars = (-0.05, 0.0, 0.3), (-0.22, 0.0, 0.9), (0.42, 0.0, 1.0)
    tubes = [(crank, saddle), (crank, bars), (saddle, bars), (bars, (axle, 0.0, wheel / 2))]
    solids = [_limb(start, end, 0.05, paint) for start, end in tubes]
    solids.append(Solid(BLOCK, *bars, 0.04, 0.56, 0.04, paint))
    for x in (-axle, axle):
        solids.append(Solid(WHEEL, x, 0, wheel / 2, wheel, 0.06, wheel, 0.1, solidity=0.35))
    return Body("", (2 * axle + wheel, 0.6, 1.05), solids)


def car_like(rng: Random) -> Body:
    """A skip or a clipped hedge."""
    size = (rng.uniform(2.5, 5), rng.uniform(1.2, 2), rng.uniform(1, 1.7))
    block = Solid(BLOCK, 0, 0, size[2] / 2, *size, rng.uniform(0.1, 0.5), taper=rng.uniform(0, 0.3))
    return Body("", size, [block if rng.random() < 0.5 else _leafy(block)])


def pedestrian_like(rng: Random) -> Body:
    """A ticket machine, a bin or a shrub."""
    size = (rng.uniform(0.25, 0.7), rng.uniform(0.25, 0.7), rng.uniform(0.9, 2))
    shape = rng.choice([BLOCK, POST, ELLIPSOID])
    solid = Solid(shape, 0, 0, size[2] / 2, *size, rng.uniform(0.1, 0.6))
    return Body("", size, [_leafy(solid) if shape == ELLIPSOID else solid])


def signpost(rng: Random) -> Body:
    height, thickness = rng.uniform(1.6, 4), rng.uniform(0.06, 0.2)
    pole = Solid(POST, 0, 0, height / 2, thickness, thickness, height, 0.3)
    return Body(
        "", (0.3, 0.6, height), [pole, Solid(BLOCK, 0, 0, height - 0.3, 0.04, 0.55, 0.55, 0.9)]
    )


def tree(rng: Random) -> Body:
    trunk, thickness, crown = rng.uniform(1.8, 3.2), rng.uniform(0.15, 0.55), rng.uniform(2, 5)
    solids = [
        Solid(POST, 0, 0, trunk / 2, thickness, thickness, trunk + 0.5, 0.3),
        _leafy(Solid(ELLIPSOID, 0, 0, trunk + crown / 2, crown, crown, crown, 0.3)),
    ]
    return Body("", (0.7, 0.7, trunk + crown), solids)


def frontage(rng: Random) -> Body:
    """A house, a wall or a long hedge. It reaches below ground, which may slope under it."""
    house = rng.random() < 0.55
    depth, height = (
        (6, rng.uniform(4, 9)) if house else (rng.uniform(0.3, 1), rng.uniform(0.8, 2.2))
    )
    size = (rng.uniform(6, 16), depth, height)
    block = Solid(BLOCK, 0, 0, height / 2 - 0.5, *size[:2], height + 1, rng.uniform(0.15, 0.5))
    return Body("", size, [block if house or rng.random() < 0.5 else _leafy(block)])


def _leafy(solid: Solid) -> Solid:
    return solid._replace(solidity=0.8, roughness=0.5)


def _limb(start: Point, end: Point, thickness: float, reflectance: float) -> Solid:
    x, y, z = ((a + b) / 2 for a, b in zip(start, end, strict=True))
    dx, dy, dz = (b - a for a, b in zip(start, end, strict=True))
    yaw, pitch = math.atan2(dy, dx), math.atan2(math.hypot(dx, dy), dz)
    return Solid(
        POST, x, y, z, thickness, thickness, math.dist(start, end), reflectance, yaw, pitch
    )
