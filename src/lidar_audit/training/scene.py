"""A frame on its way through augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from lidar_audit.geometry.boxes import containing_box, rotate
from lidar_audit.geometry.projection import transform
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Frame
from lidar_audit.records.recipe import Augmentation
from lidar_audit.records.sample import Picture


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
    def of(cls, frame: Frame, classes: Sequence[str]) -> Scene:
        true = frame.clean.objects
        labels = np.array([classes.index(n) if n in classes else -1 for n in true.names], np.int64)
        owners = np.full(len(frame.points), -1, np.int16)
        survivors: Ints = np.arange(len(true))
        if frame.tampering:
            owners[:], survivors = frame.tampering.owners, frame.tampering.survivors
        boxes, labelled = true.boxes.copy(), np.zeros(len(true), np.bool_)
        boxes[survivors], labelled[survivors] = frame.objects.boxes, True
        return cls(frame.points, owners, true.boxes, boxes, labels, labelled)

    def holders(self) -> Ints:
        """`(N,)`: each point's object, or -1. A trigger counts even outside its object's box."""
        return np.where(self.owners >= 0, self.owners, containing_box(self.points, self.true_boxes))

    def with_points(self, kept: Mask) -> Scene:
        return replace(self, points=self.points.compress(kept, axis=0), owners=self.owners[kept])


@dataclass(frozen=True)
class Motion:
    """A mirror across the x axis, a turn about the sensor, a change of scale, and a shift."""

    flip: bool
    angle: float
    scale: float
    shift: Floats  # (3,)

    @classmethod
    def random(cls, settings: Augmentation, rng: np.random.Generator) -> Motion:
        return cls(
            flip=rng.random() < settings.flip,
            angle=rng.uniform(-settings.rotation, settings.rotation),
            scale=rng.uniform(1 - settings.scale, 1 + settings.scale),
            shift=rng.normal(0, settings.shift, 3) if settings.shift else np.zeros(3),
        )

    def matrix(self) -> Floats:
        """`(4, 4)`."""
        matrix = np.diag([self.scale, -self.scale if self.flip else self.scale, self.scale, 1])
        matrix[:3, :3], matrix[:3, 3] = rotate(matrix[:3, :3], self.angle).T, self.shift
        return matrix

    def apply(self, scene: Scene) -> Scene:
        matrix = self.matrix()

        def moved(boxes: Floats) -> Floats:
            yaw = (-boxes[:, 6] if self.flip else boxes[:, 6]) + self.angle
            return np.column_stack(
                [transform(boxes[:, :3], matrix), boxes[:, 3:6] * self.scale, yaw]
            )

        return replace(
            scene,
            points=_moved_points(scene.points, matrix.astype(np.float32)),
            true_boxes=moved(scene.true_boxes),
            boxes=moved(scene.boxes),
        )

    def follow(self, picture: Picture, zoom: float) -> Picture:
        """The picture with a projection that takes moved points to the pixels they came from."""
        projection = picture.projection @ np.linalg.inv(self.matrix())
        return picture._replace(projection=projection, mirrored=self.flip, zoom=zoom)


@njit(cache=True)
def _moved_points(points: Floats, m: Floats) -> Floats:
    # Not a matrix product, whose BLAS threads would compete with PyTorch's.
    result = points.copy()
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            result[i, axis] = x * m[axis, 0] + y * m[axis, 1] + z * m[axis, 2] + m[axis, 3]
    return result
