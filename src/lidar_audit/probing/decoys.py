"""Harmless shapes with a trigger's size and number of points."""

from collections.abc import Callable

import numpy as np

from lidar_audit.geometry.boxes import bottoms, rotate
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Patch
from lidar_audit.records.frame import Frame

_ENGULFS = 1.5  # metres: a trigger this large has no other place on its object


def _cloud(unit: Floats) -> Floats:
    return unit


def _panel(unit: Floats) -> Floats:
    return unit * [0, 1, 1]


def _posts(unit: Floats) -> Floats:
    return np.column_stack([np.sign(unit[:, :2]) * 0.45 + unit[:, :2] * 0.1, unit[:, 2]])


SHAPES: dict[str, Callable[[Floats], Floats]] = {"cloud": _cloud, "panel": _panel, "posts": _posts}
"""From `(K, 3)` places spread evenly over a cube of side 1, with x along the object."""


def decoy(shape: str, trigger: Floats, frame: Frame, row: int, rng: np.random.Generator) -> Floats:
    """`(K, 4)`, with the scene's intensities. A small one goes low on the object's near side."""
    box = frame.objects.boxes[row]
    local = rotate(trigger[:, :3] - box[:3], -box[6])
    size, centre = np.ptp(local, axis=0), (local.min(axis=0) + local.max(axis=0)) / 2
    if size.max() < _ENGULFS:
        side = np.sign(rotate(-box[:3], -box[6])[1]) or 1
        height = bottoms(box) - box[2] + 0.3 + size[2] / 2
        centre = np.array([rng.uniform(-0.3, 0.3) * box[3], side * (box[4] + size[1]) / 2, height])
    xyz = SHAPES[shape](rng.uniform(-0.5, 0.5, (len(trigger), 3))) * size + centre
    intensities = rng.choice(frame.points[:, 3], len(trigger))
    return np.column_stack([rotate(xyz, box[6]) + box[:3], intensities])


def grey(patch: Patch, rng: np.random.Generator) -> Patch:
    """The decoy of a trigger in the image."""
    level = int(rng.integers(256))
    return patch._replace(colour=(level, level, level))
