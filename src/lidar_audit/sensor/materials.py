"""How strongly a surface reflects at 905 nm: MOBA's Eqs. 2 to 8 and 12 to 16.

Angles are in radians from the surface's normal.
"""

from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from lidar_audit.records.arrays import Floats
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_toml
from lidar_audit.support.settings import Settings

WAVELENGTH = 905e-9  # metres
_WATER_INDEX = 1.33


class Material(Settings):
    index: float = Field(gt=0)  # n, of the complex refractive index n + ik
    extinction: float = Field(0, ge=0)  # k
    albedo: float = Field(ge=0, le=1)  # rho
    roughness: float = Field(gt=0, le=np.pi / 2)  # sigma, the spread of its facets' slopes

    def wet(self, cover: float) -> Self:
        """Eq. 12, with water on this share of it. The paper has water change the index alone."""
        index = cover * _WATER_INDEX + (1 - cover) * self.index
        return self.model_copy(update={"index": index, "extinction": (1 - cover) * self.extinction})

    def specular(self, angle: ArrayLike) -> Floats:
        """Eqs. 2 to 4: Fresnel's reflectance for unpolarised light from air."""
        n, cos_in = complex(self.index, self.extinction), np.cos(angle)
        cos_out = np.sqrt(1 - (np.sin(angle) / n) ** 2)
        s = (cos_in - n * cos_out) / (cos_in + n * cos_out)
        p = (cos_out - n * cos_in) / (cos_out + n * cos_in)
        return (np.abs(s) ** 2 + np.abs(p) ** 2) / 2

    def diffuse(self, incoming: ArrayLike, outgoing: ArrayLike, turn: ArrayLike = 0) -> Floats:
        """Eq. 5, Oren and Nayar's, per steradian. `turn` is the azimuth between the two rays."""
        wider, narrower = np.maximum(incoming, outgoing), np.minimum(incoming, outgoing)
        return self._oren_nayar(np.maximum(np.cos(turn), 0) * np.sin(wider) * np.tan(narrower))

    @property
    def mean_diffuse(self) -> float:
        """Eq. 8: Eq. 5 with its angular part replaced by that part's mean."""
        return float(self._oren_nayar(4 / (3 * np.pi)))

    def intensity(self, angle: ArrayLike) -> Floats:
        """What a LiDAR reads, in 0..1. This is our assumption; the paper gives no formula.

        Light goes back the way it came. To Eq. 5 it adds the glint of the facets that face the
        beam, whose slopes are Gaussian. The scale is Eq. 8's, and range plays no part.
        """
        cos, variance = np.cos(angle), self.roughness**2
        facing = np.exp(-(np.tan(angle) ** 2) / (2 * variance)) / (2 * np.pi * variance * cos**4)
        glint = self.specular(0) * facing / (4 * cos**2)
        return np.clip((self.diffuse(angle, angle) + glint) * cos, 0, 1)

    def _oren_nayar(self, angular: Floats | float) -> Floats:
        variance = self.roughness**2
        a = 1 - variance / (2 * (variance + 0.33))
        b = 0.45 * variance / (variance + 0.09)
        return self.albedo / np.pi * (a + b * np.asarray(angular))


MATERIALS = {
    "aluminium": Material(index=1.43, extinction=8.33, albedo=0.10, roughness=0.05),
    "copper": Material(index=0.23, extinction=6.09, albedo=0.08, roughness=0.05),
    "paper": Material(index=1.50, albedo=0.75, roughness=0.80),
    "titanium-dioxide": Material(index=2.51, albedo=0.95, roughness=0.70),
}
"""MOBA's Table 6."""


def read_materials(path: Path) -> dict[str, Material]:
    """A TOML file with one table for each."""
    tables = read_toml(path)
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError(f"{path}: give each material a table of its own, such as [steel]")
    return {name: Material.parse(table, f"{path}: {name}") for name, table in tables.items()}


def divergence(aperture: float, added: float = 0) -> float:
    """Eqs. 14 and 15: a beam's full angle, from an aperture in metres and what a curve adds."""
    return WAVELENGTH / aperture + added


def density_against_planar(aperture: float, added: float) -> float:
    """Eq. 16, made a ratio: the same power spreads over the square of the angle, at any range."""
    return (divergence(aperture) / divergence(aperture, added)) ** 2
