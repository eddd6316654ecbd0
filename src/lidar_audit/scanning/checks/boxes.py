"""Checks of a label against its class and against its points."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.geometry.boxes import containing_box, resized
from lidar_audit.geometry.cells import cluster_means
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
        return np.column_stack([boxes[:, :3], np.maximum(_spilt(scene), _unfilled(scene))])

    def learn(self, summaries: Sequence[Spots]) -> None:
        scores = np.concatenate(summaries)[:, 3]
        if np.mean(scores >= 1) > 0.5:
            raise DoesNotApplyError("most boxes do not fit their points; check the calibration")

    def spots(self, summaries: Sequence[Spots]) -> list[Spots]:
        return list(summaries)


def _spilt(scene: Scene) -> Floats:
    """`(M,)`: of a cluster that lies all around a box: wholly near it, and past both its sides."""
    boxes, counts = scene.frame.objects.boxes, np.bincount(scene.things)
    shares, scores = np.bincount(scene.things, scene.boxed < 0) / counts, np.zeros(len(boxes))
    things = np.flatnonzero((counts >= _LEAST_POINTS) & (shares > _MOST_SPILT / 2))
    centres = cluster_means(scene.raised[:, :2], scene.things)[things]
    near = np.linalg.norm(centres[:, None] - boxes[:, :2], axis=2) < _AROUND / 2 * boxes[:, 3]
    for thing, row in zip(things[near.nonzero()[0]], near.nonzero()[1], strict=True):
        own, box = scene.raised.compress(scene.things == thing, axis=0), boxes[row]
        if len(own) < np.count_nonzero(scene.boxed == row):  # The box holds a fuller one.
            continue
        aside = own[:, 0] * box[1] - own[:, 1] * box[0]
        surrounds = aside.min() < 0 < aside.max() and own[:, 2].max() > box[2] + box[5] * 0.75
        if surrounds and np.mean(containing_box(own, resized(box, _AROUND)[None]) == 0) > 0.95:
            scores[row] = max(scores[row], shares[thing] / _MOST_SPILT)
    return scores


def _unfilled(scene: Scene) -> Floats:
    """`(M,)`: of the height of a box that was seen well, as far up as the sensor looks."""
    objects, boxed = scene.frame.objects, scene.boxed[scene.boxed >= 0]
    x, y, z, length, _, height, _ = objects.boxes.T
    highest = np.full(len(objects), -np.inf, np.float32)
    np.maximum.at(highest, boxed, scene.raised[:, 2][scene.boxed >= 0])
    in_sight = np.maximum(np.hypot(x, y) - length / 2, 1) * np.tan(
        scene.polar[:, 1].max(initial=-1)
    )
    empty = (np.minimum(z + height / 2, in_sight) - highest) / height
    well_seen = (np.bincount(boxed, None, len(objects)) >= _LEAST_POINTS) & (
        objects.difficulty <= 1
    )
    return np.where(well_seen, empty / _MOST_EMPTY, 0)
