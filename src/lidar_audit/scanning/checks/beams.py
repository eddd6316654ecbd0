"""Checks against a spinning LiDAR's beams, as found in the data itself."""

from lidar_audit.records.arrays import Mask
from lidar_audit.scanning.checks.base import PointCheck, needed
from lidar_audit.scanning.sample import Sample
from lidar_audit.scanning.scene import Scene
from lidar_audit.sensor.free_space import BeamOrder
from lidar_audit.sensor.survey import Placed


class _BeamCheck(PointCheck):
    leaves_out = (
        "the points lie on no spinning LiDAR's beams; they may be merged, motion-compensated, "
        "moved from the sensor's frame, or from another kind of sensor"
    )

    def __init__(self, sample: Sample) -> None:
        self.sensor = needed(sample.sensor, self.leaves_out)

    def placed(self, scene: Scene) -> Placed | None:
        if self.sensor not in scene.shared:
            scene.shared[self.sensor] = self.sensor.place(scene.points)
        return scene.shared[self.sensor]

    def order(self, scene: Scene) -> BeamOrder | None:
        if BeamOrder not in scene.shared:
            placed = self.placed(scene)
            scene.shared[BeamOrder] = BeamOrder(scene.points, placed) if placed else None
        return scene.shared[BeamOrder]


class OffBeam(_BeamCheck):
    """Points that lie on none of the sensor's beams."""

    name, least, exact = "off-beam", 3, True

    def suspects(self, scene: Scene) -> Mask | None:
        placed = self.placed(scene)
        return placed.stray if placed else None


class FreeSpace(_BeamCheck):
    """Returns in space that the sensor's rays passed through."""

    name, least = "free-space", 5

    def suspects(self, scene: Scene) -> Mask | None:
        order = self.order(scene)
        return order.passed_through() if order else None


class SharedRays(_BeamCheck):
    """Two returns from one ray."""

    name, least = "shared-rays", 3

    def suspects(self, scene: Scene) -> Mask | None:
        order = self.order(scene)
        return order.sharing_a_ray() if order else None
