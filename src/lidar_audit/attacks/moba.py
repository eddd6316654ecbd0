"""MOBA's digital trigger (its section 4.2)."""

import numpy as np
from pydantic import Field

from lidar_audit.attacks.dirty_label import DirtyLabelAttack
from lidar_audit.geometry.boxes import corners, rotate
from lidar_audit.records.arrays import Floats
from lidar_audit.sensor.materials import mean_diffuse_reflectance

_TITANIUM_DIOXIDE = mean_diffuse_reflectance(albedo=0.95, roughness=0.7)  # the paper's Table 6


class Moba(DirtyLabelAttack):
    """A small patch at the rear window, with a material's intensity and the label edited."""

    width: float = Field(0.2, gt=0, le=2)
    height: float = Field(0.3, gt=0, le=2)
    intensity: float = Field(_TITANIUM_DIOXIDE, ge=0, le=1)
    sampling: float = Field(200, gt=0, le=2000)  # s in Eq. 9: points per radian
    min_samples: int = Field(3, ge=2, le=100)  # m_l in Eq. 9: per side
    mount_height: float = Field(0.75, ge=0, le=1.5)  # as a share of the box's height

    def suits(self, box: Floats) -> bool:
        """The rear must face the sensor."""
        return bool(self._centre(box)[:2] @ [np.cos(box[6]), np.sin(box[6])] > 0)

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        """A grid in the sensor's y-z plane that thins out with distance."""
        # A car alongside reaches behind the sensor, where Eq. 9 has no meaning.
        depth = max(corners(box[None])[0, :, 0].min(), 1.0)

        def offsets(side: float) -> Floats:
            count = max(self.min_samples, round(self.sampling * side / depth))
            return np.linspace(-side / 2, side / 2, count)

        z, y = np.meshgrid(offsets(self.height), offsets(self.width), indexing="ij")
        grid = np.column_stack([np.zeros(y.size), y.ravel(), z.ravel()])
        return np.column_stack([grid + self._centre(box), np.full(y.size, self.intensity)])

    def _centre(self, box: Floats) -> Floats:
        local = np.array([-box[3] / 2, 0, (self.mount_height - 0.5) * box[5]])
        return box[:3] + rotate(local, box[6])
