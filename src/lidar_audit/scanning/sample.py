"""What a few frames show of the sensor and the labels."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from lidar_audit.records.arrays import Floats
from lidar_audit.scanning.scene import Scene
from lidar_audit.scanning.sizes import UsualSizes
from lidar_audit.sensor.survey import SensorSurvey
from lidar_audit.support.errors import InputError

_SPACING_FRAMES, _LEAST_POINTS = 4, 1000


class Sample:
    def __init__(self, scenes: list[Scene]) -> None:
        self.scenes = scenes
        self.sizes = UsualSizes([scene.frame.objects for scene in scenes])

    @cached_property
    def sensor(self) -> SensorSurvey | None:
        """None where the points lie on no beams. Of several sensors, that of the middle frame."""
        scans = [scene.points for scene in self.scenes]
        for chosen in (scans, [scans[len(scans) // 2]])[: len(scans)]:
            try:
                return SensorSurvey(chosen)
            except InputError:
                continue
        return None

    @cached_property
    def spacing(self) -> float | None:
        """Radians between neighbouring returns on a surface that faces the sensor."""
        spacings = []
        full = [scene.polar for scene in self.scenes if len(scene.points) >= _LEAST_POINTS]
        for polar in full[:: len(full) // _SPACING_FRAMES + 1]:
            gaps = KDTree(polar, balanced_tree=False).query(polar[::8], 2)[0][:, 1]
            if gaps.any():
                spacings.append(np.quantile(gaps[gaps > 0], 0.3))
        return float(np.median(spacings)) if spacings else None

    @cached_property
    def intensities(self) -> Floats | None:
        """None where they are all the same."""
        values = np.concatenate([scene.points[:, 3] for scene in self.scenes])
        return values if len(values) and values.min() < values.max() else None
