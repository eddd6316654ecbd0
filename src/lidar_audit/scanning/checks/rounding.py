"""The check of a file's own precision."""

from lidar_audit.records.arrays import Mask
from lidar_audit.scanning.checks.base import PointCheck
from lidar_audit.scanning.scene import Scene
from lidar_audit.sensor.precision import Precision


class Rounding(PointCheck):
    """Values with more digits than the rest of their scan has."""

    name, least, exact = "rounding", 3, True
    leaves_out = "neither coordinates nor intensities are rounded"

    def suspects(self, scene: Scene) -> Mask | None:
        precision = Precision.of(scene.points)
        return precision.too_fine(scene.points) if any(precision) else None
