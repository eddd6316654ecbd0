"""A frame as the checks see it. What several of them need is worked out once."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lidar_audit.geometry.boxes import containing_box
from lidar_audit.geometry.cells import Cells
from lidar_audit.geometry.ground import clearances
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.records.frame import Frame

NEAREST = 2.5  # metres, level; nearer returns are the vehicle's own, or stand for no return
_FARTHEST = 10_000
TOUCHING = 0.3  # metres: the cell in which a thing's points are joined
_ABOVE_GROUND = 0.3
BOX_SLACK = np.array([0, 0, 0, 0.3, 0.3, 0.2, 0])  # metres on each size, as labels are tight


class Scene:
    def __init__(self, frame: Frame) -> None:
        x, y, z, intensity = frame.points.T
        reach = np.hypot(x, y)
        kept = (reach > NEAREST) & (reach + np.abs(z) < _FARTHEST) & np.isfinite(intensity)
        self.points = frame.points.compress(kept, axis=0)
        self.frame = replace(frame, points=self.points, tampering=None)
        self.shared: dict[object, Any] = {}  # for checks that build on one another

    @cached_property
    def polar(self) -> Floats:
        """`(N, 3)`: azimuth, elevation and log range. A step in each is a share of the range."""
        x, y, z = self.points[:, :3].T.copy()
        reach = np.sqrt(x * x + y * y)
        angles = np.arctan2(y, x), np.arctan2(z, reach)
        return np.column_stack([*angles, np.log(reach * reach + z * z) / 2])

    @cached_property
    def raised(self) -> Floats:
        """`(K, 5)`: the points that are not ground, with their height above it."""
        heights = clearances(self.points)
        rows = np.flatnonzero(heights > _ABOVE_GROUND)
        return np.column_stack([self.points.take(rows, axis=0), heights[rows]])

    @cached_property
    def things(self) -> Ints:
        """`(K,)`: the cluster of each raised point."""
        return Cells.of(self.raised, TOUCHING).clusters()

    @cached_property
    def boxed(self) -> Ints:
        """`(K,)`: the label that holds each raised point, or -1."""
        return containing_box(self.raised, self.frame.objects.boxes + BOX_SLACK)
