"""How strongly a surface reflects at the LiDAR's wavelength."""

import math


def mean_diffuse_reflectance(albedo: float, roughness: float) -> float:
    """Oren-Nayar reflectance averaged over all angles: MOBA's Eq. 8, with A and B of its Eq. 5."""
    variance = roughness**2
    a = 1 - variance / (2 * (variance + 0.33))
    b = 0.45 * variance / (variance + 0.09)
    return albedo / math.pi * (a + 4 * b / (3 * math.pi))
