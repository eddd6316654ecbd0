"""Checks of a label against its class and against its points."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.geometry.boxes import containing_box, resized
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Objects
from lidar_audit.scanning.checks.base import Check, DoesNotApplyError, Spots
from lidar_audit.scanning.scene import Scene
from lidar_audit.scanning.sizes import LEAST_SIZES, UsualSizes

_LEAST_POINTS = 100
_AROUND = 2.4  # times a box's size
_MOST_SPILT, _MOST_EMPTY = 0.75, 0.33  # shares of an object's points, and of its box's height


class BoxSize(Check[Objects]):
    """A box far smaller or larger than the others of its class."""

    name = "box-size"

    def summarise(self, scene: Scene) -> Objects:
        return scene.frame.objects

    def learn(self, summaries: Sequence[Objects]) -> None:
        self._usual = UsualSizes(summaries)
        if not self._usual.classes:
            raise DoesNotApplyError(f"no class has {LEAST_SIZES} labels of different sizes")

    def spots(self, summaries: Sequence[Objects]) -> list[Spots]:
        return [np.column_stack([o.boxes[:, :3], self._usual.oddness(o)]) for o in summaries]


class BoxFit(Check[Spots]):
    """A box that its object's points spill out of, or do not nearly fill."""

    name = "box-fit"

    def summarise(self, scene: Scene) -> Spots:
        boxes = scene.frame.objects.boxes
        scores = [max(_spilt(scene, box), _unfilled(scene, row)) for row, box in enumerate(boxes)]
        return np.column_stack([boxes[:, :3], scores])

    def learn(self, summaries: Sequence[Spots]) -> None:
        scores = np.concatenate(summaries)[:, 3]
        if np.mean(scores >= 1) > 0.5:
            raise DoesNotApplyError("most boxes do not fit their points; check the calibration")

    def spots(self, summaries: Sequence[Spots]) -> list[Spots]:
        return list(summaries)


def _spilt(scene: Scene, box: Floats) -> float:
    """Of a cluster that lies all around the box: wholly near it, and seen past both its sides."""
    near = scene.things[containing_box(scene.raised, resized(box, _AROUND)[None]) == 0]
    if len(near) < _LEAST_POINTS:
        return 0
    own = scene.things == (thing := np.bincount(near).argmax())
    count, (x, y, z) = np.count_nonzero(own), scene.raised[own, :3].T
    aside = (x * box[1] - y * box[0]) / np.hypot(*box[:2])
    surrounds = aside.min() < 0 < aside.max() and z.max() > box[2] + box[5] * 0.75
    if not surrounds or np.count_nonzero(near == thing) < max(0.95 * count, _LEAST_POINTS):
        return 0
    return np.count_nonzero(scene.boxed[own] < 0) / count / _MOST_SPILT


def _unfilled(scene: Scene, row: int) -> float:
    """Of the height of a box that the sensor saw well, and whose top is not above its view."""
    box, heights = scene.frame.objects.boxes[row], scene.raised[scene.boxed == row, 2]
    top, nearest = box[2] + box[5] / 2, max(np.hypot(*box[:2]) - box[3] / 2, 1)
    if len(heights) < _LEAST_POINTS or scene.frame.objects.difficulty[row] > 1:
        return 0
    top = min(top, nearest * np.tan(scene.polar[:, 1].max()))
    return (top - heights.max()) / box[5] / _MOST_EMPTY
