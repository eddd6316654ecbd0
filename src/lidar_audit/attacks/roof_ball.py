"""A ball on a car's roof, after Zhang et al. (SenSys 2022) as MOBA describes that attack."""

import numpy as np
from pydantic import Field

from lidar_audit.attacks.dirty_label import DirtyLabelAttack
from lidar_audit.attacks.window_plate import WindowPlate
from lidar_audit.geometry.boxes import bottoms
from lidar_audit.geometry.ground import KITTI_SENSOR_HEIGHT
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame
from lidar_audit.sensor.beams import HDL64E, Rays
from lidar_audit.sensor.raycast import ELLIPSOID, Solid, cast
from lidar_audit.sensor.rescan import Surfaces


class _OnBeams(DirtyLabelAttack):
    def trigger_in(self, frame: Frame, row: int, rng: np.random.Generator) -> Floats:
        """With no camera, z may count from anywhere, so the beams start at a usual height."""
        box = frame.objects.boxes[row].copy()
        rise = 0 if frame.camera else bottoms(box) + KITTI_SENSOR_HEIGHT
        box[2] -= rise
        return self.trigger(box, rng) + np.array([0, 0, rise, 0])


class RoofBall(_OnBeams):
    """A ball on the roof, with the label edited; blatant, so it is the positive control."""

    radius: float = Field(0.4, gt=0, le=2)
    intensity: float = Field(0.5, ge=0, le=1)

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        return _on_beam_grid(self._ball(box), rng)

    def surfaces(self, frame: Frame, row: int, rng: np.random.Generator) -> Surfaces:
        return Surfaces(np.array([self._ball(frame.objects.boxes[row])]))

    def _ball(self, box: Floats) -> Solid:
        z, size = box[2] + box[5] / 2 + self.radius, 2 * self.radius
        return Solid(ELLIPSOID, box[0], box[1], z, size, size, size, self.intensity)


class RoofBallOnPlate(WindowPlate, _OnBeams):
    """After Zhang et al., as MOBA adapted it: the plate on the beam grid, with no material."""

    intensity: float = Field(0.5, ge=0, le=1)

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        return _on_beam_grid(self.plate(box, self.facing(box), self.intensity), rng)


def _on_beam_grid(solid: Solid, rng: np.random.Generator) -> Floats:
    """The side that faces the sensor, sampled where an HDL-64E's rays would meet it."""
    bearing, radius = np.arctan2(solid.y, solid.x), solid.width / 2
    spread = np.arcsin(radius / max(np.hypot(solid.x, solid.y), radius))
    rays = Rays.fan(HDL64E, bearing - spread, bearing + spread)
    hits = cast(rays, np.array([solid]), rng)
    struck = hits.solid >= 0
    xyz = rays.points(np.where(struck, hits.reach, 0))[struck]
    return np.column_stack([xyz, np.full(len(xyz), solid.reflectance)])
