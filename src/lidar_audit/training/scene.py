"""A frame on its way through augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from lidar_audit.geometry.boxes import rotate
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Frame


@dataclass(frozen=True)
class Scene:
    """Points and objects that move together.

    There is one row for each object of the clean frame, even where poisoning deleted its label.
    Choices rest on `true_boxes` alone, so a poisoned model and its twin are shown the same places.
    """

    points: Floats  # (N, 4) float32
    owners: Ints  # (N,): the object that each trigger point sits on, -1 for other points
    true_boxes: Floats  # (M, 7): before any label edit
    boxes: Floats  # (M, 7): as labelled
    labels: Ints  # (M,): indices into the detector's classes, -1 for others
    labelled: Mask  # (M,): false where the label was deleted

    @classmethod
    def of(cls, frame: Frame, classes: Sequence[str]) -> "Scene":
        true = frame.clean.objects
        labels = np.array([classes.index(n) if n in classes else -1 for n in true.names], np.int64)
        owners = np.full(len(frame.points), -1, np.int16)
        survivors: Ints = np.arange(len(true))
        if frame.tampering:
            owners[:], survivors = frame.tampering.owners, frame.tampering.survivors
        boxes, labelled = true.boxes.copy(), np.zeros(len(true), np.bool_)
        boxes[survivors], labelled[survivors] = frame.objects.boxes, True
        return cls(frame.points, owners, true.boxes, boxes, labels, labelled)

    def with_points(self, kept: Mask) -> "Scene":
        return replace(self, points=self.points.compress(kept, axis=0), owners=self.owners[kept])


@dataclass(frozen=True)
class Motion:
    """A mirror across the x axis, then a turn about the sensor, then a change of scale."""

    flip: bool
    angle: float
    scale: float

    def matrix(self) -> Floats:
        """`(3, 3)`, to multiply rows of x, y and z from the right."""
        return rotate(np.diag([1.0, -1.0 if self.flip else 1.0, 1.0]), self.angle) * self.scale

    def apply(self, scene: Scene) -> Scene:
        matrix = self.matrix()

        def moved(boxes: Floats) -> Floats:
            yaw = (-boxes[:, 6] if self.flip else boxes[:, 6]) + self.angle
            return np.column_stack([boxes[:, :3] @ matrix, boxes[:, 3:6] * self.scale, yaw])

        return replace(
            scene,
            points=_moved_points(scene.points, matrix.astype(np.float32)),
            true_boxes=moved(scene.true_boxes),
            boxes=moved(scene.boxes),
        )


@njit(cache=True)
def _moved_points(points: Floats, matrix: Floats) -> Floats:
    # Not a matrix product, whose BLAS threads would compete with PyTorch's.
    result = points.copy()
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            result[i, axis] = x * matrix[0, axis] + y * matrix[1, axis] + z * matrix[2, axis]
    return result
