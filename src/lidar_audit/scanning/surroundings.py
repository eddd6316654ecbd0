"""The points on each labelled object, and those that hang beside or above it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lidar_audit.geometry.boxes import containing_box, rotate
from lidar_audit.geometry.cells import Cells
from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.scanning.scene import BOX_SLACK, TOUCHING, Scene
from lidar_audit.scanning.sizes import UsualSizes

_ASIDE, _ABOVE = 1.0, 1.5  # metres around a box
_OFF_THE_GROUND = 0.6
_GRAIN = 0.1  # metres: points closer than this add no more area
_DENSE_WITHIN, _SPARSE_FROM = 15, 45  # metres


class Surroundings(NamedTuple):
    row: int
    box: Floats  # (7,)
    points: Floats  # (K, 4), in the scan's frame
    local: Floats  # (K, 3), in the box's
    inside: Mask  # (K,)

    def areas(self, chosen: Mask) -> Floats:
        """About how many `_GRAIN` squares each chosen point stands for."""
        grains = Cells.of(self.local[chosen], _GRAIN)
        sparseness = min(max(np.hypot(*self.box[:2]), _DENSE_WITHIN), _SPARSE_FROM) / _DENSE_WITHIN
        return sparseness / grains.counts[grains.of_point]


def surroundings(scene: Scene, sizes: UsualSizes) -> list[Surroundings]:
    """A resized box is restored first, so that what stands out is the trigger, not the object."""
    if surroundings not in scene.shared:
        scene.shared[surroundings] = list(_find(scene, sizes.restored(scene.frame.objects)))
    return scene.shared[surroundings]


def _find(scene: Scene, boxes: Floats) -> Iterator[Surroundings]:
    """A wall or a tree reaches on beyond the box's surroundings, and a post down to the ground."""
    if not len(boxes):
        return
    boxed = containing_box(scene.raised, boxes + BOX_SLACK)
    free = boxed < 0
    cluster = np.zeros(len(free), np.int64)
    cluster[free] = Cells.of(scene.raised.compress(free, axis=0), TOUCHING).clusters() + 1
    sizes = np.bincount(cluster, minlength=1)
    for row, box in enumerate(boxes):
        wider = box + np.array([0, 0, _ABOVE / 2, 2 * _ASIDE, 2 * _ASIDE, _ABOVE, 0])
        near = np.flatnonzero(containing_box(scene.raised, wider[None]) == 0)
        points, inside = scene.raised[near, :4], boxed[near] == row
        high = cluster[near][points[:, 2] > box[2] - box[5] / 2 + _OFF_THE_GROUND]
        hanging = free[near] & (np.bincount(high, minlength=len(sizes)) == sizes)[cluster[near]]
        points, inside = points[inside | hanging], inside[inside | hanging]
        yield Surroundings(row, box, points, rotate(points[:, :3] - box[:3], -box[6]), inside)
