"""Finding a sensor's beams from its scans, whatever the order of their points."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.sensor.beams import Beams
from lidar_audit.support.errors import InputError

ON_BEAM = 0.002  # metres in z; rounding to 1 mm leaves a point within half of that

_AROUND = 0.02  # metres in z: nearer than any other beam
_HEIGHTS = np.arange(-0.4, 0.4, 0.002)  # metres: where a beam may start
_SLOPE_BIN, _STEEPEST = 4e-4, 1.0
_NEAREST = 2.0  # metres; nearer returns are mostly the car's own
_FIRM_SPREAD = 0.3  # metres of reach
_POINTS = 60_000
_MAX_BEAMS, _MAX_MISSES = 256, 30
_LEAST_SUPPORT, _LEAST_EXPLAINED = 3e-4, 0.9  # shares of the points


def fit_beams(scans: Sequence[Floats], band: float = ON_BEAM) -> Beams:
    """From `(N, 3+)` scans. A beam is a straight line of height against level reach.

    Every point votes for the lines through it. The line with the most votes is refined and its
    points withdrawn, until no line has support. So stray points do no harm. A point is on a line
    within `band` metres of it.
    """
    xyz = np.concatenate([scan[:, :3] for scan in scans]).astype(np.float64)
    xyz = xyz[np.hypot(xyz[:, 0], xyz[:, 1]) > _NEAREST]
    xyz = xyz[:: len(xyz) // _POINTS + 1]
    reach, z = np.hypot(xyz[:, 0], xyz[:, 1]), xyz[:, 2].copy()
    votes = np.zeros((len(_HEIGHTS), round(2 * _STEEPEST / _SLOPE_BIN)), np.int32)
    _vote(votes, reach, z, _HEIGHTS, 1)
    least, lines, misses = max(_LEAST_SUPPORT * len(z), 10), list[Floats](), 0
    voting = np.ones(len(z), np.bool_)
    while len(lines) < _MAX_BEAMS and misses < _MAX_MISSES and votes.max() >= least:
        row, column = np.unravel_index(votes.argmax(), votes.shape)
        line = np.array([(column + 0.5) * _SLOPE_BIN - _STEEPEST, _HEIGHTS[row]])
        voters = voting & (np.abs(z - line[0] * reach - line[1]) <= reach * _SLOPE_BIN)
        line = _refined(line, reach, z, np.flatnonzero(voters), band)
        off = np.abs(z - line[0] * reach - line[1])
        members = off <= band
        # A beam stands out from its surroundings, as a line through scattered points does not.
        is_beam = members.sum() >= least + 2 * np.count_nonzero(~members & (off <= _AROUND))
        spent = members & voting if is_beam else voters
        _vote(votes, reach[spent], z[spent], _HEIGHTS, -1)
        voting &= ~spent
        if is_beam:
            lines.append(line)
            reach, z, voting = reach[~members], z[~members], voting[~members]
        misses += not is_beam

    lines = _settled(lines, xyz, least, band)
    slopes, heights = np.reshape(sorted(map(tuple, lines), reverse=True), (-1, 2)).T
    beams = Beams(slopes.copy(), heights.copy(), 0)
    explained = np.mean(nearest_beams(xyz, beams)[1] <= band) if lines else 0
    if explained < _LEAST_EXPLAINED or len(lines) == _MAX_BEAMS:
        raise InputError(
            "the scans' points do not lie on a spinning LiDAR's beams; they may be merged, "
            "motion-compensated or from another kind of sensor"
        )
    return beams._replace(azimuth_step=_azimuth_step(scans, beams, band))


def nearest_beams(points: Floats, beams: Beams) -> tuple[Ints, Floats]:
    """For each of `(N, 3+)` points: its beam, and how many metres above or below that it lies."""
    x, y, z = points[:, :3].astype(np.float64).T
    return _nearest(np.hypot(x, y), z.copy(), beams.slopes, beams.heights)


def _refined(line: Floats, reach: Floats, z: Floats, rows: Ints, band: float) -> Floats:
    """Least squares on ever nearer points. The vote settles a height that they leave open."""
    for width in (4 * band, 2 * band, band, band):
        design = np.column_stack([reach[rows], np.ones(len(rows))])
        normal = design.T @ design + 1e-2 * np.eye(2)
        line = line + np.linalg.solve(normal, design.T @ (z[rows] - design @ line))
        rows = np.flatnonzero(np.abs(z - line[0] * reach - line[1]) <= width)
    return line


def _settled(lines: list[Floats], xyz: Floats, least: float, band: float) -> list[Floats]:
    """Mend what goes wrong where a beam is seen mostly at one reach, as on a level road.

    A wrong line that the right one crosses is dropped. A line with no other reach to fix its
    height takes that of the nearest beam that has one.
    """
    reach, z = np.hypot(xyz[:, 0], xyz[:, 1]), xyz[:, 2]
    members = [np.abs(z - slope * reach - height) <= band for slope, height in lines]
    claims, firm, loose = np.sum(members, axis=0), [], []
    for line, own in zip(lines, members, strict=True):
        if np.count_nonzero(claims[own] == 1) < least:
            claims -= own
        elif np.ptp(np.percentile(reach[own], [1, 99])) < _FIRM_SPREAD:
            loose.append((reach[own].mean(), z[own].mean()))
        else:
            firm.append(_refined(line, reach, z, np.flatnonzero(own), band))
    known = np.array(firm or [np.zeros(2)])
    for at, level in loose:
        height = known[np.abs(known @ [at, 1] - level).argmin(), 1]
        firm.append(np.array([(level - height) / at, height]))
    return firm


def _azimuth_step(scans: Sequence[Floats], beams: Beams, band: float) -> float:
    """The mean gap between neighbouring returns of a beam, where none is missing between them."""
    parts = []
    for scan in scans:
        beam, off = nearest_beams(scan, beams)
        keys = 10 * beam + np.arctan2(scan[:, 1], scan[:, 0], dtype=np.float64)
        parts.append(np.diff(np.sort(keys[off <= band])))
    gaps = np.concatenate(parts)
    usual = np.median(gaps[gaps > 0])
    return float(gaps[np.abs(gaps - usual) < usual / 2].mean())


@njit(cache=True, nogil=True)
def _vote(votes: Ints, reach: Floats, z: Floats, heights: Floats, weight: int) -> None:
    for row, height in enumerate(heights):
        for i in range(len(z)):
            column = ((z[i] - height) / reach[i] + _STEEPEST) / _SLOPE_BIN
            if 0 <= column < votes.shape[1]:
                votes[row, int(column)] += weight


@njit(cache=True, nogil=True)
def _nearest(reach: Floats, z: Floats, slopes: Floats, heights: Floats) -> tuple[Ints, Floats]:
    beam, off = np.zeros(len(z), np.int64), np.full(len(z), np.inf)
    for b in range(len(slopes)):
        for i in range(len(z)):
            distance = abs(z[i] - heights[b] - slopes[b] * reach[i])
            beam[i] = b if distance < off[i] else beam[i]
            off[i] = min(distance, off[i])
    return beam, off
