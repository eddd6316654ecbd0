"""Guards that only change the scan's points."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy.spatial import KDTree

from lidar_audit.defences.base import Detect, Guard, Kit, Watch, Watched
from lidar_audit.geometry.cells import Cells
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame
from lidar_audit.support.randomness import generator


class Filter(Guard):
    @abstractmethod
    def filtered(self, points: Floats, rng: np.random.Generator) -> Floats:
        """`(K, 4)` from `(N, 4)`."""

    def wrap(self, detect: Detect, kit: Kit) -> Watch:
        def watch(frame: Frame) -> Watched:
            points = self.filtered(frame.points, generator(kit.seed, "filter", frame.id))
            return Watched(detect(replace(frame, points=points)))

        return watch


class OutlierRemoval(Filter):
    """Drops points that are unusually far from their nearest neighbours."""

    neighbours: int = Field(20, ge=1, le=1000)
    deviations: float = Field(2, ge=0)

    def gaps(self, xyz: Floats) -> Floats:
        return KDTree(xyz).query(xyz, self.neighbours + 1)[0][:, 1:].mean(axis=1)

    def filtered(self, points: Floats, rng: np.random.Generator) -> Floats:
        if len(points) <= self.neighbours:
            return points
        gaps = self.gaps(points[:, :3])
        return points[gaps <= gaps.mean() + self.deviations * gaps.std()]


class OutlierRemovalByRange(OutlierRemoval):
    """Outlier removal with each gap as a share of its range, so that far objects stay."""

    def gaps(self, xyz: Floats) -> Floats:
        return super().gaps(xyz) / np.linalg.norm(xyz, axis=1).clip(min=1)


class RandomSampling(Filter):
    """Keeps a random share of the points."""

    keep: float = Field(0.75, gt=0, le=1)

    def filtered(self, points: Floats, rng: np.random.Generator) -> Floats:
        return points[rng.random(len(points)) < self.keep]


class Quantisation(Filter):
    """Rounds coordinates to a grid, and keeps one point of those that then coincide."""

    step: float = Field(0.05, ge=0.001)  # metres
    merge: bool = True

    def filtered(self, points: Floats, rng: np.random.Generator) -> Floats:
        steps = np.rint(points[:, :3] / self.step)
        points = np.column_stack([steps * self.step, points[:, 3]])
        if not self.merge:
            return points
        return points[np.sort(np.unique(Cells.of(steps, 1).of_point, return_index=True)[1])]
