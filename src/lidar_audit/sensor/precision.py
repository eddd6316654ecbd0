"""How finely a scan's values are written."""

from typing import NamedTuple

import numpy as np

from lidar_audit.records.arrays import Floats, Mask

HALF_FLOAT = -1
_DECIMALS = (100, 1000, 10_000)
_LEAST_ROUNDED = 0.8  # share of a scan's values


class Precision(NamedTuple):
    """Steps to a unit, `HALF_FLOAT`, or 0 where values are not rounded."""

    place: int
    intensity: int

    @classmethod
    def of(cls, scan: Floats) -> Precision:
        sample = scan[:: len(scan) // 300 + 1]

        def steps(values: Floats, choices: tuple[int, ...]) -> int:
            shares = [np.mean(~_too_fine(values, each)) if len(values) else 0 for each in choices]
            # The coarsest that fits about as well as any: a tenth of finer values fit by chance.
            fitting = (
                c for c, share in zip(choices, shares, strict=True) if share > max(shares) - 0.05
            )
            return next(fitting) if max(shares) >= _LEAST_ROUNDED else 0

        # Zeros and ones fit every step, so they cannot tell one from another.
        intensity = sample[sample[:, 3] % 1 != 0, 3]
        if len(intensity) <= 0.05 * len(sample):
            return cls(
                steps(sample[:, :3].ravel(), _DECIMALS), 1 if (sample[:, 3] > 1).any() else 100
            )
        choices = (100, 255, 256, 1000, HALF_FLOAT, 10_000)
        return cls(steps(sample[:, :3].ravel(), _DECIMALS), steps(intensity, choices))

    def rounded(self, points: Floats) -> Floats:
        """`(K, 4)` float32."""
        parts = _rounded(points[:, :3], self.place), _rounded(points[:, 3], self.intensity)
        return np.column_stack(parts).astype(np.float32)

    def too_fine(self, points: Floats) -> Mask:
        x, y, z = _too_fine(points, self.place).T[:3]
        return x | y | z | _too_fine(points[:, 3], self.intensity)


def _rounded(values: Floats, steps: int) -> Floats:
    if steps == HALF_FLOAT:
        return values.clip(max=np.finfo(np.float16).max).astype(np.float16).astype(values.dtype)
    return np.rint(values * steps) / steps if steps else values


def _too_fine(values: Floats, steps: int) -> Mask:
    """Beyond the last places of a float32."""
    return np.abs(values - _rounded(values, steps)) > 3e-7 * np.abs(values)
