"""What guards share that were made for classifiers: one detected box stands for one input."""

import numpy as np

from lidar_audit.geometry.boxes import containing_box, volumes
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Detections

CONFIDENT = 0.3
_AROUND = np.array([0, 0, 0.5, 2, 2, 1.2, 0])  # metres: room for a trigger on or beside the box
_SAME_PLACE = 2.0


def regions(points: Floats, boxes: Floats) -> Ints:
    """For each of `(N, 3+)` points, the first of `(D, 7)` boxes that it is in or near, or -1."""
    return containing_box(points, boxes + _AROUND)


def counterparts(boxes: Detections, found: Detections) -> Ints:
    """For each box, the nearest confident one that was found at its place, or -1."""
    gaps = np.linalg.norm(boxes.boxes[:, None, :2] - found.boxes[:, :2], axis=2)
    gaps[:, found.scores < CONFIDENT] = np.inf
    return np.column_stack([np.full(len(boxes), _SAME_PLACE), gaps]).argmin(axis=1) - 1


def alike(first: Detections, second: Detections) -> Mask:
    """Row by row: the same class, and a volume within a factor of two."""
    ratios = volumes(first.boxes) / volumes(second.boxes)
    return (first.names == second.names) & (ratios > 0.5) & (ratios < 2)
