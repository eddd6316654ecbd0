"""MOBA's digital trigger (its section 4.2)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from lidar_audit.attacks.window_plate import WindowPlate
from lidar_audit.geometry.boxes import corners, rotate
from lidar_audit.records.arrays import Floats


class Moba(WindowPlate):
    """A small patch at the rear window, with a material's intensity and the label edited."""

    intensity: Literal["brdf", "random"] | Annotated[float, Field(ge=0, le=1)] = "brdf"
    sampling: float = Field(200, gt=0, le=2000)  # s in Eq. 9: points per radian
    min_samples: int = Field(3, ge=2, le=100)  # m_l in Eq. 9: per side
    fixed_depth: float | None = Field(None, ge=1)  # metres: the grid of this depth at every depth

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        """An upright grid that thins out with distance."""
        # A car alongside reaches behind the sensor, where Eq. 9 has no meaning.
        nearest = rotate(corners(box[None])[0], -self.facing(box))[:, 0].min()
        depth = self.fixed_depth or max(float(nearest), 1.0)

        def offsets(side: float) -> Floats:
            count = max(self.min_samples, round(self.sampling * side / depth))
            return np.linspace(-side / 2, side / 2, count)

        z, y = np.meshgrid(offsets(self.height), offsets(self.width), indexing="ij")
        return self.patch(box, y.ravel(), z.ravel(), self._intensities(y.size, rng))

    def _intensities(self, count: int, rng: np.random.Generator) -> Floats | float:
        if isinstance(self.intensity, float):
            return self.intensity
        return rng.random(count) if self.intensity == "random" else self.surface.mean_diffuse
