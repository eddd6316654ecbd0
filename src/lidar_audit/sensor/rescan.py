"""What a scan would have held, had some small solids stood in the scene."""

from typing import NamedTuple

import numpy as np

from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.sensor.beams import Beams
from lidar_audit.sensor.fitting import nearest_beams
from lidar_audit.sensor.materials import Material
from lidar_audit.sensor.precision import Precision
from lidar_audit.sensor.raycast import COLUMN, meet

RANGE_NOISE = 0.02  # metres, standard deviation: an HDL-64E's stated accuracy
_TURN = 2 * np.pi


class Surfaces(NamedTuple):
    solids: Floats  # one `Solid` a row
    # Without one, a solid gives its own reflectance. With one, it is a plate across its own x.
    material: Material | None = None


class Echoes(NamedTuple):
    """New returns, in the order in which they go into the scan."""

    points: Floats  # (K, 4) float32
    sources: Ints  # (K,): the `Surfaces` that each came from
    places: Ints  # (K,): how many of the scan's points come before it
    hidden: Ints  # the scan's points that they replace


def rescan(scan: Floats, beams: Beams, things: list[Surfaces], rng: np.random.Generator) -> Echoes:
    """Cast the `(N, 4)` scan's own rays, and those between them that had no return."""
    solids = np.concatenate([each.solids for each in things])
    if not len(solids):
        return Echoes(np.zeros((0, 4), np.float32), *np.zeros((3, 0), np.int64))
    of_point = nearest_beams(scan, beams)[0]
    bearings = np.arctan2(scan[:, 1], scan[:, 0], dtype=np.float64)
    beam, azimuth, row = _rays(of_point, bearings, beams, solids, rng)

    slopes, heights = beams.slopes[beam], beams.heights[beam]
    reach, solid = meet(heights, slopes, azimuth, solids)
    before = np.append(np.hypot(scan[:, 0], scan[:, 1]), np.inf)[row]
    hit = np.flatnonzero(reach < before)
    solid, row = solid[hit], row[hit]

    level = np.column_stack([np.cos(azimuth[hit]), np.sin(azimuth[hit]), slopes[hit]])
    stretch = np.linalg.norm(level, axis=1)
    xyz = level * (reach[hit] + rng.normal(0, RANGE_NOISE, len(hit)) / stretch)[:, None]
    xyz[:, 2] += heights[hit]
    sources = np.arange(len(things)).repeat([len(each.solids) for each in things])[solid]
    intensity = solids[solid, COLUMN.reflectance]
    facing = np.abs(np.cos(azimuth[hit] - solids[solid, COLUMN.yaw])) / stretch
    for index, (_, material) in enumerate(things):
        if material:
            intensity[sources == index] = material.intensity(np.arccos(facing[sources == index]))

    points = Precision.of(scan).rounded(np.column_stack([xyz, intensity]))
    keys, scan_keys = _file_keys(points, beam[hit]), _file_keys(scan, of_point)
    # A return takes the hidden one's place, unless rounding has moved it across straight ahead.
    in_place = np.abs(keys - np.append(scan_keys, np.inf)[row]) < np.pi
    places, order = np.where(in_place, row, _after_forerunner(keys, scan_keys)), np.argsort(keys)
    return Echoes(points[order], sources[order], places[order], row[row >= 0])


def _file_keys(points: Floats, beam: Ints) -> Floats:
    """What KITTI's files are sorted by: the beam, then the turn from straight ahead."""
    return _TURN * beam + np.arctan2(points[:, 1], points[:, 0], dtype=np.float64) % _TURN


def _rays(
    of_point: Ints, bearings: Floats, beams: Beams, solids: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats, Ints]:
    """The beam and azimuth of each ray near the solids, and its point in the scan or -1."""
    x, y = solids[:, COLUMN.x], solids[:, COLUMN.y]
    radii = np.linalg.norm(solids[:, COLUMN.length : COLUMN.height + 1], axis=1) / 2
    spreads = np.arcsin(radii / np.maximum(np.hypot(x, y), radii)) + beams.azimuth_step
    middle, step = np.arctan2(y.sum(), x.sum()), beams.azimuth_step

    def relative(angles: Floats) -> Floats:
        return (angles - middle + np.pi) % _TURN - np.pi

    centres = relative(np.arctan2(y, x))
    low, high = max((centres - spreads).min(), -np.pi), min((centres + spreads).max(), np.pi)
    angles, parts = relative(bearings), []
    for beam, phase in enumerate(rng.random(len(beams.slopes))):
        rows = np.flatnonzero(of_point == beam)
        rows = rows[np.argsort(angles[rows], kind="stable")]
        silent = _silent_rays(angles[rows], low, high, step, phase)
        azimuths = np.r_[angles[rows], silent]
        parts.append(
            [np.full(len(azimuths), beam), azimuths, np.r_[rows, np.full(len(silent), -1)]]
        )
    beam_of, azimuths, row = map(np.concatenate, zip(*parts, strict=True))
    near = (azimuths >= low) & (azimuths <= high)
    return beam_of[near], azimuths[near] + middle, row[near]


def _silent_rays(returned: Floats, low: float, high: float, step: float, phase: float) -> Floats:
    """Azimuths that fill the gaps between one beam's sorted returns, and go on past its ends."""
    first, last = (returned[0], returned[-1]) if len(returned) else (phase * step,) * 2
    before, beyond = (step * max(np.ceil(gap / step) + 1, 1) for gap in (first - low, high - last))
    posts = np.r_[first - before, returned, last + beyond]
    steps = np.maximum(np.round(np.diff(posts) / step), 1).astype(np.int64)
    counts = np.r_[0, steps.cumsum()]
    return np.interp(np.setdiff1d(np.arange(counts[-1]), counts), counts, posts)


def _after_forerunner(keys: Floats, scan_keys: Floats) -> Ints:
    """The place just after the scan's point that comes last before each key, or else the start."""
    order = np.argsort(scan_keys, kind="stable")
    return np.r_[-1, order][np.searchsorted(scan_keys[order], keys)] + 1
