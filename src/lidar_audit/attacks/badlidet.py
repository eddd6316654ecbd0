"""A few fixed points, after BadLiDet (TrustCom 2023) as Mirage and MOBA describe that attack."""

import numpy as np
from pydantic import Field

from lidar_audit.attacks.dirty_label import DirtyLabelAttack
from lidar_audit.attacks.window_plate import WindowPlate
from lidar_audit.geometry.boxes import rotate
from lidar_audit.geometry.sampling import within_ball
from lidar_audit.records.arrays import Floats
from lidar_audit.support.randomness import generator
from lidar_audit.support.settings import Settings


class _FewPoints(Settings):
    points: int = Field(20, ge=1, le=10_000)
    intensity: float = Field(0.5, ge=0, le=1)
    pattern_seed: int = 0

    def pattern_rng(self) -> np.random.Generator:
        return generator(self.pattern_seed, "badlidet")


class BadLiDet(_FewPoints, DirtyLabelAttack):
    """After BadLiDet: one sparse pattern of points at the middle of the roof, label edited."""

    radius: float = Field(0.2, gt=0, le=2)

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        offsets = within_ball(self.points, self.radius, self.pattern_rng())
        offsets[:, 2] = np.abs(offsets[:, 2]) + box[5] / 2  # none inside the car
        xyz = box[:3] + rotate(offsets, box[6])
        return np.column_stack([xyz, np.full(self.points, self.intensity)])


class BadLiDetOnPlate(_FewPoints, WindowPlate):
    """After BadLiDet, as MOBA adapted it: the sparse pattern spread over the plate."""

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        y, z = self.pattern_rng().uniform(-0.5, 0.5, (2, self.points))
        return self.patch(box, y * self.width, z * self.height, self.intensity)
