"""Returns for which the sensor had no ray left."""

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.sensor.survey import Placed

_PARALLAX = 0.04  # metres: how far a laser may sit to one side of the axis
_BEYOND = 0.15  # metres, well above range noise
_NO_GAP = 1.4  # azimuth steps between two returns that leave no ray between them


def passed_through(scan: Floats, placed: Placed) -> Mask:
    """Which of `(N, 3+)` points lie where, on both sides, each ray of their beam went farther."""
    x, y, z = scan[:, :3].T.copy()
    turns = 10.0 * placed.beam + np.arctan2(y, x)
    order, passed = np.argsort(turns, kind="stable"), np.zeros(len(scan), np.bool_)
    ranges = np.sqrt(x * x + y * y + z * z).clip(min=1)
    passed[order] = _passed(turns[order], ranges[order], placed.beams.azimuth_step)
    return passed & placed.known


@njit(cache=True, nogil=True)
def _passed(turns: Floats, ranges: Floats, step: float) -> Mask:
    passed = np.zeros(len(turns), np.bool_)
    for i in range(len(turns)):
        half, beyond = step + _PARALLAX / ranges[i], ranges[i] + _BEYOND
        first = i
        while first and turns[first - 1] > turns[i] - half - _NO_GAP * step:
            first -= 1
        covered = turns[i] - half  # as far as farther returns have followed one another
        for j in range(first, len(turns)):
            if turns[j] > covered + _NO_GAP * step or covered >= turns[i] + half:
                break
            if ranges[j] > beyond:
                covered = turns[j]
        passed[i] = covered >= turns[i] + half
    return passed
