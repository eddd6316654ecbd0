"""Checks for triggers that obey the sensor: what few objects of a class carry, and some share."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from lidar_audit.geometry.cells import cluster_means
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.scanning.checks.base import Check, DoesNotApplyError, Spots, needed
from lidar_audit.scanning.sample import Sample
from lidar_audit.scanning.scene import Scene
from lidar_audit.scanning.surroundings import Surroundings, surroundings

# Every box is stretched to this half size, and its surroundings are cut into cells.
_HALF, _CELL, _CELLS_A_SIDE = np.array([1.95, 0.8, 0.75]), 0.4, 16
_CELLS = _CELLS_A_SIDE**3
_LEAST_OBJECTS = 50  # of different sizes
_DOUBTED = 0.2  # the share of objects, oddest first, that does not count towards what is usual
_MOST_SURPRISE = 2
_ODD, _MOST_ODD = 0.5, 200  # the share of the limit from which an object's marks are remembered
_SAME_PLACE = 0.1  # metres
_RECURRING = 4  # the weight of a mark that other odd objects have too
_MOST_MARKS = 100
_NO_INTENSITY = "the scans have no intensities"
_RESTING = 0.45  # metres between a box's top and the lowest return of a thing that rests on it
_LOOSE = 0.3  # Any other thing counts this much, as branches and signs often hang near objects.


class Marks(NamedTuple):
    """One object's marked points."""

    name: str
    size: bytes  # One road user is labelled again and again, always at one size.
    cells: Ints  # (K,)
    areas: Floats  # (K,)
    places: Floats  # (K, 3), in the scan's frame
    looks: Floats  # (K, 4): place on the object and intensity, in units within which two match


class _Usual:
    """Where the objects of one class have marks, and which marks the odd ones share."""

    def __init__(self, objects: Sequence[Marks], rare: float, limit: float) -> None:
        self._rare, self._limit = rare, limit
        distinct, trusted = (
            [np.unique(each.cells) for each in objects],
            np.ones(len(objects), np.bool_),
        )
        for _ in range(3):
            self._trusted = set(map(id, compress(objects, trusted)))
            self._counts = np.bincount(np.concatenate([*compress(distinct, trusted)]), None, _CELLS)
            scores = np.array([self._rarity(o).sum() if len(o.cells) else 0 for o in objects])
            trusted = scores <= np.quantile(scores, 1 - _DOUBTED)
        # On another sensor, honest objects may stand out more than on the one that set the limit.
        widening = max(1, 4 * float(np.quantile(scores, 0.6)))
        self._limit *= widening
        oddest = np.argsort(-scores, kind="stable")[
            : min(np.sum(scores > _ODD * widening), _MOST_ODD)
        ]
        odd = [objects[index] for index in oddest.tolist()]
        self._carriers = np.array([each.size for each in odd for _ in each.cells], np.object_)
        self._looks = KDTree(np.concatenate([np.zeros((0, 4)), *(each.looks for each in odd)]))
        self._witnesses = max(2, len(odd) // 20)

    def weights(self, marks: Marks) -> Floats:
        """Each point's part of the score."""
        weights = self._rarity(marks)
        if weights.sum() * _RECURRING > _ODD:
            matches = self._looks.query_ball_point(marks.looks, 1, np.inf)
            others = np.array([len(set(self._carriers[rows]) - {marks.size}) for rows in matches])
            weights[others >= self._witnesses] *= _RECURRING
        return weights

    def _rarity(self, marks: Marks) -> Floats:
        others = (self._counts[marks.cells] - (id(marks) in self._trusted)).clip(min=0)
        surprise = np.log(self._rare * len(self._trusted) / (others + 0.5)).clip(0, _MOST_SURPRISE)
        return marks.areas * surprise / self._limit


class _RareMarks(Check[list[Marks]]):
    rare: ClassVar[float]  # the share of a class's objects below which a mark surprises
    limit: ClassVar[float]

    def __init__(self, sample: Sample) -> None:
        self._sizes, self._same_intensity = sample.sizes, np.inf

    @abstractmethod
    def marked(self, around: Surroundings) -> tuple[Surroundings, Floats | float]:
        """The points that count, and how much."""

    def summarise(self, scene: Scene) -> list[Marks]:
        around, weights = self.marked(surroundings(scene, self._sizes))
        local, half = around.local(), around.boxes[around.owners, 3:6] / 2
        within = local.clip(-half, half)
        places = within / half * _HALF + local - within
        places[:, 1] = np.abs(places[:, 1])
        steps = (places // _CELL + _CELLS_A_SIDE // 2).astype(np.int64).clip(0, _CELLS_A_SIDE - 1)
        cells, areas = steps @ [_CELLS_A_SIDE**2, _CELLS_A_SIDE, 1], around.areas() * weights
        local[:, 2] += half[:, 2]  # from the ground
        looks = np.column_stack([local / _SAME_PLACE, around.points[:, 3] / self._same_intensity])
        marks, ends = [], np.searchsorted(around.owners, np.arange(len(around.boxes) + 1))
        for name, box, (start, end) in zip(
            scene.frame.objects.names.tolist(), around.boxes, pairwise(ends), strict=True
        ):
            rows = np.arange(start, end, step := (end - start) // _MOST_MARKS + 1)
            parts = cells[rows], areas[rows] * step, around.points[rows, :3], looks[rows]
            marks.append(Marks(name, box[3:6].tobytes(), *parts))
        return marks

    def learn(self, summaries: Sequence[list[Marks]]) -> None:
        classes = defaultdict(list)
        for marks in (marks for frame in summaries for marks in frame):
            classes[marks.name].append(marks)
        self._usual = {
            name: _Usual(objects, self.rare, self.limit)
            for name, objects in classes.items()
            if len({each.size for each in objects}) >= _LEAST_OBJECTS
        }
        if not self._usual:
            raise DoesNotApplyError(f"no class has {_LEAST_OBJECTS} labels of different sizes")

    def spots(self, summaries: Sequence[list[Marks]]) -> list[Spots]:
        return [np.reshape([*filter(len, map(self._spot, frame))], (-1, 4)) for frame in summaries]

    def _spot(self, marks: Marks) -> list[float]:
        if marks.name not in self._usual or not len(marks.cells):
            return []
        weights = self._usual[marks.name].weights(marks)
        score = float(weights.sum())
        return [*(weights @ marks.places / score), score] if score else []


class RareShape(_RareMarks):
    """Something above or beside an object, where few of its class have anything."""

    name, rare, limit = "rare-shape", 0.12, 70

    def marked(self, around: Surroundings) -> tuple[Surroundings, Floats]:
        around = around.only(~around.inside)
        local, half = around.local(), around.boxes[around.owners, 3:6] / 2
        above = (np.abs(local[:, :2]) < half[:, :2]).all(axis=1)
        carriers = around.owners[above & (local[:, 2] < half[:, 2] + _RESTING)]
        return around, np.where(above & np.isin(around.owners, carriers), 1, _LOOSE)


class RareIntensity(_RareMarks):
    """Bright returns on or near an object, where few of its class have any."""

    name, rare, limit = "rare-intensity", 0.05, 70

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self._bright = float(np.quantile(needed(sample.intensities, _NO_INTENSITY), 0.9))
        self._same_intensity = 0.03 * (self._bright or 1)

    def marked(self, around: Surroundings) -> tuple[Surroundings, float]:
        """White paint is bright all over, so a point must stand out from its object too."""
        intensity, paint = around.points[:, 3], np.zeros(len(around.boxes))
        own = intensity[around.inside]
        ends = np.searchsorted(around.owners[around.inside], np.arange(len(paint) + 1))
        for row, (start, end) in enumerate(pairwise(ends)):
            paint[row] = np.sort(own[start:end])[int(0.6 * (end - start))] if end > start else 0
        least = np.maximum(self._bright, paint + 0.45 * self._bright)
        return around.only(intensity > least[around.owners]), 1


class Saturation(Check[Spots]):
    """More saturated returns on or near an object than its lights and plates give."""

    name = "saturation"
    _LIMIT = 120  # in the unit of `Surroundings.areas`

    def __init__(self, sample: Sample) -> None:
        self._sizes = sample.sizes
        self._saturated = 0.95 * needed(sample.intensities, _NO_INTENSITY).max()

    def summarise(self, scene: Scene) -> Spots:
        around = surroundings(scene, self._sizes)
        around = around.only(around.points[:, 3] >= self._saturated)
        owner = np.unique(around.owners, return_inverse=True)[1]
        scores = np.bincount(owner, around.areas()) / self._LIMIT
        return np.column_stack([cluster_means(around.points[:, :3], owner), scores])

    def learn(self, summaries: Sequence[Spots]) -> None:
        usual = np.median([each[:, 3].max(initial=0) for each in summaries])
        self._scale = max(1, 5 * usual)

    def spots(self, summaries: Sequence[Spots]) -> list[Spots]:
        return [each / np.array([1, 1, 1, self._scale]) for each in summaries]
