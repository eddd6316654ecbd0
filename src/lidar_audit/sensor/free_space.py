"""Returns for which the sensor had no ray left."""

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.sensor.survey import Placed

_PARALLAX = 0.04  # metres: how far a laser may sit to one side of the axis
_BEYOND = 0.15  # metres, well above range noise
_ONE_RAY = 0.4  # azimuth steps; an HDL-64E sometimes fires again after half a step
_NO_GAP = 1.4  # azimuth steps between two returns that leave no ray between them


class BeamOrder:
    """`(N, 3+)` points, sorted by beam and then by azimuth."""

    def __init__(self, scan: Floats, placed: Placed) -> None:
        x, y, z = scan[:, :3].T.copy()
        turns = 10.0 * placed.beam + np.arctan2(y, x)
        self._order, self._placed = np.argsort(turns, kind="stable"), placed
        self._turns = turns[self._order]
        self._ranges = np.sqrt(x * x + y * y + z * z).clip(min=1)[self._order]

    def passed_through(self) -> Mask:
        """The points on both sides of which each ray of their beam went farther."""
        passed = np.zeros(len(self._order), np.bool_)
        passed[self._order] = _passed(self._turns, self._ranges, self._placed.beams.azimuth_step)
        return passed & self._placed.known

    def sharing_a_ray(self) -> Mask:
        """The nearer of two returns that one beam cannot have fired so soon after each other."""
        turned = np.diff(self._turns) + _PARALLAX * np.abs(np.diff(1 / self._ranges))
        firsts = np.flatnonzero(turned < _ONE_RAY * self._placed.beams.azimuth_step)
        one, other = self._order[firsts], self._order[firsts + 1]
        nearer = np.where(self._ranges[firsts] < self._ranges[firsts + 1], one, other)
        shared = np.zeros(len(self._order), np.bool_)
        shared[nearer] = self._placed.known[one] & self._placed.known[other]
        return shared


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
