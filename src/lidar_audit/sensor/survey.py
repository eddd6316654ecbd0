"""Placing any scan's points on the beams that a few scans showed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.sensor.beams import Beams
from lidar_audit.sensor.fitting import ON_BEAM, fit_beams, nearest_beams
from lidar_audit.support.errors import InputError

_COARSE = 0.008  # metres: how far off its beam rounding to 1 cm can put a point
_UNSEEN_ABOVE = np.radians(1.5)  # A beam just above the highest may have met nothing yet.
_MOST_STRAYS, _MOST_UNKNOWN = 0.5, 0.02  # shares of a scan that these beams can speak for


class Placed(NamedTuple):
    beams: Beams
    beam: Ints  # (N,): the nearest
    known: Mask  # (N,): within the part of the sensor's view whose beams were found
    stray: Mask  # (N,): known, and on no beam


class SensorSurvey:
    """Raises `InputError` if the `(N, 3+)` scans lie on no beams."""

    def __init__(self, scans: Sequence[Floats]) -> None:
        try:
            self.beams = fit_beams(scans)
        except InputError:
            self.beams = fit_beams(scans, _COARSE)
        xyz = np.concatenate([scan[:, :3] for scan in scans])
        beam, off = nearest_beams(xyz, self.beams)
        self.tolerance = max(ON_BEAM, 5 * float(np.median(off)))  # metres in z
        reach, on_beam = np.hypot(xyz[:, 0], xyz[:, 1]), off <= self.tolerance
        seen = (reach[on_beam & (beam == k)] for k in range(len(self.beams.slopes)))
        # (B, 2): the reaches between which each beam's line was borne out
        self._spans = np.array([np.percentile(each if len(each) else 0, [1, 99]) for each in seen])

    def place(self, scan: Floats) -> Placed | None:
        """A scan with other or further beams gets a survey of its own. None if it has no beams."""
        placed = self._placed(scan)
        misfit = np.count_nonzero(placed.stray) > _MOST_STRAYS * len(scan)
        if misfit or np.count_nonzero(~placed.known) > _MOST_UNKNOWN * len(scan):
            with suppress(InputError):
                own = SensorSurvey([scan])._placed(scan)
                return own._replace(stray=own.stray & (placed.stray | ~placed.known))
        return None if misfit else placed

    def _placed(self, scan: Floats) -> Placed:
        beam, off = nearest_beams(scan, self.beams)
        rows = np.flatnonzero(off > self.tolerance)
        (x, y, z), (near, far) = scan[rows, :3].T, self._spans[beam[rows]].T
        reach, slopes, heights = np.hypot(x, y), *self.beams[:2]
        # A line is less sure the farther it is followed past the points that fixed it.
        past = np.maximum(near - reach, reach - far).clip(min=0) / (far - near + 0.01)
        above = (z - heights[0]) / reach - slopes[0]
        unknown = (z < heights[-1] + slopes[-1] * reach) | ((above > 0) & (above < _UNSEEN_ABOVE))
        known, stray = np.ones(len(scan), np.bool_), np.zeros(len(scan), np.bool_)
        known[rows] = ~unknown
        stray[rows] = ~unknown & (off[rows] > self.tolerance * (1 + past))
        return Placed(self.beams, beam, known, stray)
