"""The points on each labelled object, and those that hang beside or above it."""

from typing import NamedTuple

import numpy as np
from numba import njit

from lidar_audit.geometry.boxes import containing_box, rotate
from lidar_audit.geometry.cells import Cells
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.scanning.scene import BOX_SLACK, TOUCHING, Scene
from lidar_audit.scanning.sizes import UsualSizes

_ASIDE, _ABOVE = 1.0, 1.5  # metres around a box
_OFF_THE_GROUND = 0.6
_GRAIN = 0.1  # metres: points closer than this add no more area
_DENSE_WITHIN, _SPARSE_FROM = 15, 45  # metres


class Surroundings(NamedTuple):
    """Of all of a frame's objects. A point near two of them has a row for each."""

    boxes: Floats  # (M, 7)
    owners: Ints  # (K,), ascending
    points: Floats  # (K, 4), in the scan's frame
    inside: Mask  # (K,)

    def only(self, chosen: Mask) -> Surroundings:
        rows = np.flatnonzero(chosen)
        return Surroundings(self.boxes, self.owners[rows], self.points[rows], self.inside[rows])

    def local(self) -> Floats:
        """`(K, 3)`, each in its box's frame."""
        boxes = self.boxes[self.owners]
        return rotate(self.points[:, :3] - boxes[:, :3], -boxes[:, 6])

    def areas(self) -> Floats:
        """`(K,)`: about how many `_GRAIN` squares each point stands for."""
        grains = Cells.of(self.points, _GRAIN)
        sparseness = (
            np.hypot(*self.boxes[:, :2].T).clip(_DENSE_WITHIN, _SPARSE_FROM) / _DENSE_WITHIN
        )
        return sparseness[self.owners] / grains.counts[grains.of_point]


def surroundings(scene: Scene, sizes: UsualSizes) -> Surroundings:
    """A resized box is restored first, so that what stands out is the trigger, not the object."""
    if surroundings not in scene.shared:
        boxes, raised = sizes.restored(scene.frame.objects), scene.raised
        boxed = containing_box(raised, boxes + BOX_SLACK)
        # A cluster that reaches into this margin reaches beyond the surroundings.
        wider = 2 * (_ASIDE + 2 * TOUCHING), 2 * (_ABOVE + 2 * TOUCHING)
        near = containing_box(raised, boxes + np.array([0, 0, 0, wider[0], wider[0], wider[1], 0]))
        rows = np.flatnonzero(near >= 0)
        raised, boxed = raised.take(rows, axis=0), boxed[rows]
        cluster = np.zeros(len(rows), np.int64)
        cluster[boxed < 0] = Cells.of(raised.compress(boxed < 0, axis=0), TOUCHING).clusters()
        owners, members = _belonging(raised, boxed, cluster, boxes)
        points = raised.take(members, axis=0)[:, :4]
        scene.shared[surroundings] = Surroundings(boxes, owners, points, boxed[members] >= 0)
    return scene.shared[surroundings]


@njit(cache=True, nogil=True)
def _belonging(points: Floats, boxed: Ints, cluster: Ints, boxes: Floats) -> tuple[Ints, Ints]:
    """Pairs of box and point. A wall or tree reaches on beyond, and a post down to the ground."""
    taken, pairs = np.zeros((len(boxes), len(points)), np.bool_), 0
    for k in range(len(boxes)):
        x, y, z, length, width, height, yaw = boxes[k]
        cos, sin, escapes = np.cos(yaw), np.sin(yaw), np.zeros(len(points), np.bool_)
        for i in range(len(points)):
            dx, dy, up = points[i, 0] - x, points[i, 1] - y, points[i, 2] - z + height / 2
            escapes[cluster[i]] |= (boxed[i] < 0) & (
                (abs(cos * dx + sin * dy) > length / 2 + _ASIDE)
                | (abs(cos * dy - sin * dx) > width / 2 + _ASIDE)
                | (up < _OFF_THE_GROUND)
                | (up > height + _ABOVE)
            )
        for i in range(len(points)):
            taken[k, i] = (boxed[i] == k) | ((boxed[i] < 0) & ~escapes[cluster[i]])
            pairs += taken[k, i]
    owners, rows, pairs = np.empty(pairs, np.int64), np.empty(pairs, np.int64), 0
    for k in range(len(boxes)):
        for i in range(len(points)):
            if taken[k, i]:
                owners[pairs], rows[pairs], pairs = k, i, pairs + 1
    return owners, rows
