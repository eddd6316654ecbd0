"""Casting a LiDAR's rays at simple solids and at the ground."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.sensor.beams import Rays

BLOCK, ELLIPSOID, POST, WHEEL = range(4)
"""A post is a cylinder about the solid's own z axis, and a wheel one about its y axis."""


class Solid(NamedTuple):
    shape: int
    x: float
    y: float
    z: float
    length: float
    width: float
    height: float
    reflectance: float
    yaw: float = 0
    pitch: float = 0  # leans the top towards the solid's own x
    taper: float = 0  # blocks: the share of the length lost at the top; the width loses a third
    bevel: float = 0  # blocks: how far the upright edges are cut off, 0..1
    solidity: float = 1  # the chance that a ray returns here, rather than passing through
    roughness: float = 0  # metres that a return may lie beneath the surface
    body: int = 0  # the object that this is part of; a body's solids follow one another


COLUMN = SimpleNamespace(**{name: index for index, name in enumerate(Solid._fields)})
"""Where each field lies in a table of solids."""


class Hits(NamedTuple):
    reach: Floats  # (B, C): level distance to the nearest return; infinite where there is none
    solid: Ints  # (B, C): the solid that gave it, or -1
    unobstructed: Ints  # per body: the rays that would hit it if no other solid stood in the way


def cast(
    rays: Rays, solids: Floats, rng: np.random.Generator, ground: Floats | None = None
) -> Hits:
    """`solids` has one `Solid` a row. `ground` is each ray's `(B, C)` reach without them."""
    ground = np.full(rays.cos.shape, np.inf) if ground is None else ground
    return Hits(*_cast(*rays.beams[:2], *rays[1:], solids, ground, rng))


@njit(cache=True)
def meet(heights: Floats, slopes: Floats, azimuths: Floats, solids: Floats) -> tuple[Floats, Ints]:
    """For each of `(R,)` rays: the reach to the nearest opaque solid, and which; or inf and -1."""
    reach, nearest = np.full(len(slopes), np.inf), np.full(len(slopes), -1, np.int64)
    cos, sin = np.cos(azimuths), np.sin(azimuths)
    for index, solid in enumerate(solids):
        m, radius = _to_unit_shape(solid), np.sqrt(np.square(solid[4:7]).sum()) / 2
        for ray in range(len(slopes)):
            if abs(solid[1] * sin[ray] - solid[2] * cos[ray]) > radius:
                continue
            enter, leave = _crossing(solid, m, heights[ray], cos[ray], sin[ray], slopes[ray])
            if 0 < enter <= leave and enter < reach[ray]:
                reach[ray], nearest[ray] = enter, index
    return reach, nearest


@njit(cache=True)
def ground_reach(slopes: Floats, origins: Floats, reaches: Floats, profiles: Floats) -> Floats:
    """`(B, C)` reach to the ground, whose height is given as `(C, K)` at `(K,)` reaches."""
    result = np.full((len(slopes), len(profiles)), np.inf)
    for column, heights in enumerate(profiles):
        k = 1
        for beam in range(len(slopes) - 1, -1, -1):  # A higher beam lands farther out.
            while k < len(reaches) and origins[beam] + slopes[beam] * reaches[k] > heights[k]:
                k += 1
            if k == len(reaches):
                break
            before = origins[beam] + slopes[beam] * reaches[k - 1] - heights[k - 1]
            after = origins[beam] + slopes[beam] * reaches[k] - heights[k]
            step = reaches[k] - reaches[k - 1]
            result[beam, column] = reaches[k - 1] + step * before / (before - after)
    return result


@njit(cache=True, nogil=True)
def _cast(
    slopes: Floats,
    origins: Floats,
    azimuths: Floats,
    cos: Floats,
    sin: Floats,
    solids: Floats,
    ground: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Ints, Ints]:
    reach = ground.copy()
    nearest = np.full(reach.shape, -1, np.int32)
    last_body = np.full(reach.shape, -1, np.int32)
    unobstructed = np.zeros(int(solids[-1, -1]) + 1 if len(solids) else 0, np.int64)
    for index, solid in enumerate(solids):
        solidity, roughness, body = solid[12], solid[13], int(solid[14])
        m = _to_unit_shape(solid)
        first, last, lowest, highest = _extent(solid, azimuths)
        for beam, slope in enumerate(slopes):
            if not lowest <= slope <= highest:
                continue
            for column in range(first, last):
                c, s = cos[beam, column], sin[beam, column]
                enter, leave = _crossing(solid, m, origins[beam], c, s, slope)
                if not 0 < enter <= leave or (solidity < 1 and rng.random() > solidity):
                    continue
                if roughness:
                    enter = min(enter + roughness * rng.random() ** 2, leave)
                if enter < ground[beam, column] and last_body[beam, column] != body:
                    last_body[beam, column] = body
                    unobstructed[body] += 1
                if enter < reach[beam, column]:
                    reach[beam, column], nearest[beam, column] = enter, index
    return reach, nearest, unobstructed


@njit(cache=True)
def _to_unit_shape(solid: Floats) -> Floats:
    """The `(3, 4)` map under which the solid spans -1..1 on each axis, a cylinder's being z."""
    cy, sy, cp, sp = np.cos(solid[8]), np.sin(solid[8]), np.cos(solid[9]), np.sin(solid[9])
    axes = ((cy * cp, sy * cp, -sp), (-sy, cy, 0.0), (cy * sp, sy * sp, cp))
    matrix = np.zeros((3, 4))
    for row, axis in enumerate((0, 2, 1) if solid[0] == WHEEL else (0, 1, 2)):
        for k in range(3):
            matrix[row, k] = axes[axis][k] * 2 / solid[4 + axis]
            matrix[row, 3] -= matrix[row, k] * solid[1 + k]
    return matrix


@njit(cache=True)
def _extent(solid: Floats, azimuths: Floats) -> tuple[int, int, float, float]:
    """Generous limits on the columns and slopes of the rays that can meet the solid."""
    x, y, z, length, width, height = solid[1:7]
    cos, sin = abs(np.cos(solid[9])), abs(np.sin(solid[9]))
    radius = np.hypot(length * cos + height * sin, width) / 2
    rise = (length * sin + height * cos) / 2 + 0.3  # The beams start a little above the origin.
    distance = np.hypot(x, y)
    if distance <= radius:
        return 0, len(azimuths), -np.inf, np.inf
    bearing, spread = np.arctan2(y, x), np.arcsin(radius / distance)
    first = max(int(np.searchsorted(azimuths, bearing - spread)) - 1, 0)
    last = int(np.searchsorted(azimuths, bearing + spread))
    near, far = distance - radius, distance + radius
    low, high = z - rise, z + rise
    return first, last, min(low / near, low / far), max(high / near, high / far)


@njit(cache=True, inline="always")
def _crossing(
    solid: Floats, m: Floats, height: float, cos: float, sin: float, slope: float
) -> tuple[float, float]:
    """The reaches at which a ray enters and leaves a solid. It misses if it leaves first."""
    shape, taper, bevel = int(solid[0]), solid[10], solid[11]
    x, y, z = m[0, 2] * height + m[0, 3], m[1, 2] * height + m[1, 3], m[2, 2] * height + m[2, 3]
    dx = m[0, 0] * cos + m[0, 1] * sin + m[0, 2] * slope
    dy = m[1, 0] * cos + m[1, 1] * sin + m[1, 2] * slope
    dz = m[2, 0] * cos + m[2, 1] * sin + m[2, 2] * slope
    span = _behind((-np.inf, np.inf), z - 1, dz)
    span = _behind(span, -z - 1, -dz)
    if shape == BLOCK:
        for side in (1.0, -1.0):
            span = _behind(span, side * x + taper * (z + 1) / 2 - 1, side * dx + taper * dz / 2)
            span = _behind(span, side * y + taper * (z + 1) / 6 - 1, side * dy + taper * dz / 6)
            span = _behind(span, side * (x + y) - 2 + bevel, side * (dx + dy))
            span = _behind(span, side * (x - y) - 2 + bevel, side * (dx - dy))
        return span
    if shape != ELLIPSOID:
        z = dz = 0.0
    a, b = dx * dx + dy * dy + dz * dz, x * dx + y * dy + z * dz
    discriminant = b * b - a * (x * x + y * y + z * z - 1)
    if discriminant <= 0:
        return np.inf, -np.inf
    root = np.sqrt(discriminant)
    return max(span[0], (-b - root) / a), min(span[1], (-b + root) / a)


@njit(cache=True)
def _behind(span: tuple[float, float], value: float, rate: float) -> tuple[float, float]:
    """The part of `span` where `value + rate * t` is at most 0."""
    if rate < 0:
        return max(span[0], -value / rate), span[1]
    if rate > 0:
        return span[0], min(span[1], -value / rate)
    return span if value <= 0 else (np.inf, -np.inf)
