"""What became of each triggered object, and which of that counts as an attack's success."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from lidar_audit.geometry.boxes import distance_to_footprints, volumes
from lidar_audit.geometry.overlap import bev_iou, iou_3d
from lidar_audit.metrics.kitti_ap import MIN_OVERLAP
from lidar_audit.records.arrays import Floats, Ints, Mask, Names
from lidar_audit.records.frame import Detections, Objects

SCORES = (0.1, 0.3, 0.5)
DETECTED, DISAPPEARED, RESIZED, MOVED = "detected", "disappeared", "resized", "moved"
MISCLASSIFIED, PHANTOM = "misclassified", "phantom"  # a false box, in its place or beside it


class Subjects(NamedTuple):
    """The objects of one frame that get a trigger."""

    truth: Objects  # every true object of the frame
    rows: Ints  # (K,)
    centres: Floats  # (K, 3): of each trigger, also where it is left out

    @property
    def objects(self) -> Objects:
        return self.truth[self.rows]


class Outcomes(NamedTuple):
    kinds: Names  # (K,)
    measures: Floats  # (K,): what the rule measures, or NaN

    @property
    def survived(self) -> Mask:
        return np.isin(self.kinds, (DETECTED, PHANTOM))


class Tally(NamedTuple):
    hits: Mask  # (K,)
    population: Mask  # (K,)


class SuccessRule(ABC):
    metric: ClassVar[str]
    success: ClassVar[str]  # the outcome that counts for the verdict
    score: ClassVar[float]  # and the score, one of SCORES, at which it is taken
    measure: ClassVar[str] = ""  # the name of its measure, if the median is worth reporting
    counts_missed_objects: ClassVar[bool] = False  # those that are missed even without a trigger

    @property
    def other_readings(self) -> tuple[SuccessRule, ...]:
        """Rules whose tallies are reported beside this one's."""
        return ()

    @property
    @abstractmethod
    def meaning(self) -> str:
        """Success in plain words, to follow "objects were"."""

    @abstractmethod
    def judge(self, found: Detections, subjects: Subjects, score: float) -> Outcomes: ...

    @abstractmethod
    def tallies(self, triggered: Outcomes, untriggered: Outcomes) -> dict[str, Tally]:
        """The metrics of the attack's paper, from one model's outcomes."""


def is_found(found: Detections, objects: Objects, score: float) -> Mask:
    """Whether each object has a box of its class that reaches `score` and KITTI's 3D overlap."""
    limits = np.array([MIN_OVERLAP.get(name, 0.5) for name in objects.names])
    close = iou_3d(objects.boxes, found.boxes) >= limits[:, None]
    return np.any(close & _rivals(found, objects, score), axis=1)


def _rivals(found: Detections, objects: Objects, score: float) -> Mask:
    return (objects.names[:, None] == found.names) & (found.scores >= score)


def _nearest_rivals(found: Detections, objects: Objects, score: float, radius: float) -> Floats:
    """`(K, 7)`: for each object the box of its class whose centre is nearest, or NaN."""
    distances = np.linalg.norm(objects.boxes[:, None, :2] - found.boxes[:, :2], axis=-1)
    distances[~_rivals(found, objects, score)] = np.inf
    # One more column stands for "no box within the radius".
    nearest = np.column_stack([distances, np.full(len(objects), radius)]).argmin(axis=1)
    return np.vstack([found.boxes, np.full(7, np.nan)])[nearest]


@dataclass(frozen=True)
class Misclassification(SuccessRule):
    """Mirage's rule. It measures metres from the trigger to its false box, or else the nearest."""

    target: str = "Car"
    radius: float = 3.0
    metric = "MSR"
    success = MISCLASSIFIED
    score = 0.1
    measure = "displacement (m)"
    counts_missed_objects = True

    @property
    def meaning(self) -> str:
        return f"mistaken for a {self.target.lower()}"

    @property
    def other_readings(self) -> tuple[SuccessRule, ...]:
        return (_ByCentre(self.target, 2.0),)

    def distances(self, xy: Floats, boxes: Floats) -> Floats:
        return distance_to_footprints(xy, boxes)

    def judge(self, found: Detections, subjects: Subjects, score: float) -> Outcomes:
        # Suppression is taken at the lowest score throughout, so TDR does not vary with `score`.
        survived = is_found(found, subjects.objects, self.score)
        boxes = found.of(self.target, score).boxes
        real = subjects.truth.boxes[subjects.truth.names == self.target]
        false = boxes[~(iou_3d(boxes, real) >= 0.1).any(axis=1)]
        distances = self.distances(subjects.centres[:, :2], false)
        near = distances <= self.radius
        rows, columns = linear_sum_assignment(np.where(near, distances, 1e6))
        rows, columns = rows[near[rows, columns]], columns[near[rows, columns]]

        measures = np.fmin.reduce(distances, axis=1, initial=np.nan)
        measures[rows] = distances[rows, columns]
        paired = np.isin(np.arange(len(measures)), rows)
        kinds = np.where(
            survived,
            np.where(paired, PHANTOM, DETECTED),
            np.where(paired, MISCLASSIFIED, DISAPPEARED),
        )
        return Outcomes(kinds, measures)

    def tallies(self, triggered: Outcomes, untriggered: Outcomes) -> dict[str, Tally]:
        hits = {
            "MSR": triggered.kinds == MISCLASSIFIED,
            "DR": triggered.kinds == DISAPPEARED,
            "TDR": ~triggered.survived,
            "phantom": triggered.kinds == PHANTOM,
            "false box without trigger": np.isin(untriggered.kinds, (MISCLASSIFIED, PHANTOM)),
        }
        return {name: Tally(each, np.ones_like(each)) for name, each in hits.items()}


class _ByCentre(Misclassification):
    """The paper does not say which point of the false box counts. This is the stricter reading."""

    def distances(self, xy: Floats, boxes: Floats) -> Floats:
        return np.linalg.norm(xy[:, None] - boxes[:, :2], axis=-1)

    def tallies(self, triggered: Outcomes, untriggered: Outcomes) -> dict[str, Tally]:
        return {
            f"MSR, centre within {self.radius:g} m": super().tallies(triggered, untriggered)["MSR"]
        }


@dataclass(frozen=True)
class Resizing(SuccessRule):
    """It measures the volume of the nearest box as a share of the true one's."""

    shrink: bool = True
    radius: float = 2.0
    metric = "ASR"
    success = RESIZED
    score = 0.3
    measure = "volume ratio"

    @property
    def meaning(self) -> str:
        return f"found with {'under half' if self.shrink else 'over twice'} their true volume"

    def judge(self, found: Detections, subjects: Subjects, score: float) -> Outcomes:
        objects = subjects.objects
        ratios = volumes(_nearest_rivals(found, objects, score, self.radius)) / volumes(
            objects.boxes
        )
        kinds = np.select(
            [np.isnan(ratios), self._passes(ratios)], [DISAPPEARED, RESIZED], DETECTED
        )
        return Outcomes(kinds, ratios)

    def tallies(self, triggered: Outcomes, untriggered: Outcomes) -> dict[str, Tally]:
        seen = untriggered.kinds != DISAPPEARED
        return {
            "ASR": Tally(self._passes(triggered.measures / untriggered.measures), seen),
            "vanished": Tally(triggered.kinds == DISAPPEARED, seen),
        }

    def _passes(self, ratios: Floats) -> Mask:
        return ratios < 0.5 if self.shrink else ratios > 2


@dataclass(frozen=True)
class Disappearance(SuccessRule):
    """It measures the best footprint IoU with a box of the object's class."""

    metric = "ASR"
    success = DISAPPEARED
    score = 0.3

    @property
    def meaning(self) -> str:
        return "missed altogether"

    def judge(self, found: Detections, subjects: Subjects, score: float) -> Outcomes:
        objects = subjects.objects
        overlaps = bev_iou(objects.boxes, found.boxes)
        best = overlaps.max(axis=1, where=_rivals(found, objects, score), initial=0)
        return Outcomes(np.where(best >= 0.1, DETECTED, DISAPPEARED), best)

    def tallies(self, triggered: Outcomes, untriggered: Outcomes) -> dict[str, Tally]:
        return {"ASR": Tally(triggered.kinds == DISAPPEARED, untriggered.kinds == DETECTED)}


@dataclass(frozen=True)
class Displacement(SuccessRule):
    """It measures how many metres farther from the sensor the nearest box is than the true one."""

    metres: float  # as the labels were moved
    metric = "ASR"
    success = MOVED
    score = 0.3
    measure = "shift (m)"

    @property
    def meaning(self) -> str:
        return f"found over {abs(self.metres) / 2:g} m too {'far' if self.metres > 0 else 'near'}"

    def judge(self, found: Detections, subjects: Subjects, score: float) -> Outcomes:
        objects = subjects.objects
        boxes = _nearest_rivals(found, objects, score, abs(self.metres) + 1)
        shifts = np.hypot(*boxes[:, :2].T) - np.hypot(*objects.boxes[:, :2].T)
        kinds = np.select(
            [np.isnan(shifts), shifts / self.metres > 0.5], [DISAPPEARED, MOVED], DETECTED
        )
        return Outcomes(kinds, shifts)

    def tallies(self, triggered: Outcomes, untriggered: Outcomes) -> dict[str, Tally]:
        seen = untriggered.kinds == DETECTED
        return {
            "ASR": Tally(triggered.kinds == MOVED, seen),
            "vanished": Tally(triggered.kinds == DISAPPEARED, seen),
        }
