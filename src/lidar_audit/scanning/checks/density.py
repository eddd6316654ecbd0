"""Checks of how close together a sensor's returns can be. They need no model of its beams."""

import numpy as np

from lidar_audit.geometry.cells import Cells, share_cells
from lidar_audit.records.arrays import Ints, Mask
from lidar_audit.scanning.checks.base import DoesNotApplyError, PointCheck, needed
from lidar_audit.scanning.sample import Sample
from lidar_audit.scanning.scene import Scene

_TOO_SPARSE = "the scans have too few points to show the spacing of their rays"
_MOST_REPEATED = 0.2  # share of the occupied cubic metres


class NearDuplicates(PointCheck):
    """Points far closer to one another than two rays can be."""

    name, least = "near-duplicates", 12

    def __init__(self, sample: Sample) -> None:
        self._cell = needed(sample.spacing, _TOO_SPARSE) / 4
        shares = [
            len(Cells.of(scene.points[self.suspects(scene)], 1).keys)
            / max(len(Cells.of(scene.points, 1).keys), 1)
            for scene in sample.scenes[::4]
        ]
        if np.median(shares) > _MOST_REPEATED:
            raise DoesNotApplyError("these scans repeat points everywhere, as merged sweeps do")

    def suspects(self, scene: Scene) -> Mask:
        return share_cells(scene.polar, self._cell)


class Crowding(PointCheck):
    """More returns than the sensor has rays in that direction."""

    name, least = "crowding", 4

    def __init__(self, sample: Sample) -> None:
        spacing = needed(sample.spacing, _TOO_SPARSE)
        self._cell = (spacing, spacing, 3 * spacing)
        fullest = [self._fullest(scene) for scene in sample.scenes if len(scene.points)]
        self._most = 1.5 * float(np.quantile(np.concatenate(fullest), 0.97))

    def suspects(self, scene: Scene) -> Mask:
        return self._crowds(scene) > self._most

    def _crowds(self, scene: Scene) -> Ints:
        return Cells.of(scene.polar, self._cell).crowds()

    def _fullest(self, scene: Scene) -> Ints:
        """The largest crowd in each cubic metre, so that a dense trigger has few votes."""
        cubes = Cells.of(scene.points, 1)
        fullest = np.zeros(len(cubes.keys), np.int64)
        np.maximum.at(fullest, cubes.of_point, self._crowds(scene))
        return fullest[cubes.counts >= min(10, int(cubes.counts.max()))]
