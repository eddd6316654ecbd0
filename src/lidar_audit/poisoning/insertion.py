"""Putting a trigger's points among a scan's."""

import numpy as np

from lidar_audit.attacks.base import PointOrder
from lidar_audit.geometry.projection import usable
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.records.frame import Frame


def places(order: PointOrder, points: int, added: int, rng: np.random.Generator) -> Ints:
    """For each added point, how many of the scan's `points` come before it."""
    if order == "mixed":
        return rng.integers(points + 1, size=added)
    return np.full(added, 0 if order == "first" else points)


def whole_scan(scan: Floats, frame: Frame) -> Floats:
    """A poisoned frame's points, with the rows of its `(N, 4)` file that reading leaves out."""
    if not frame.tampering:
        return scan
    added = frame.tampering.owners >= 0
    rows = np.r_[np.flatnonzero(usable(scan, frame.camera)), len(scan)]
    return np.insert(scan, rows[np.cumsum(~added)[added]], frame.points[added], axis=0)
