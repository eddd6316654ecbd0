"""A ball on a car's roof, after Zhang et al. (SenSys 2022) as MOBA describes that attack."""

import numpy as np
from pydantic import Field

from lidar_audit.attacks.dirty_label import DirtyLabelAttack
from lidar_audit.records.arrays import Floats
from lidar_audit.sensor.beams import HDL64E, Rays
from lidar_audit.sensor.raycast import ELLIPSOID, Solid, cast


class RoofBall(DirtyLabelAttack):
    """A ball on the roof, with the label edited; blatant, so it is the positive control."""

    radius: float = Field(0.4, gt=0, le=2)
    intensity: float = Field(0.5, ge=0, le=1)

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        """The side that faces the sensor, sampled where an HDL-64E's rays would meet it."""
        x, y, z, size = box[0], box[1], box[2] + box[5] / 2 + self.radius, 2 * self.radius
        bearing = np.arctan2(y, x)
        spread = np.arcsin(self.radius / max(np.hypot(x, y), self.radius))
        rays = Rays.fan(HDL64E, bearing - spread, bearing + spread)
        ball = Solid(ELLIPSOID, x, y, z, size, size, size, self.intensity)
        hits = cast(rays, np.array([ball]), rng)
        struck = hits.solid >= 0
        xyz = rays.points(np.where(struck, hits.reach, 0))[struck]
        return np.column_stack([xyz, np.full(len(xyz), self.intensity)])
