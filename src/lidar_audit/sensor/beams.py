"""The beams of a spinning LiDAR."""

from typing import NamedTuple

import numpy as np

from lidar_audit.records.arrays import Floats


class Beams(NamedTuple):
    """Each beam sweeps a cone, `z = height + slope * reach`, with `reach` measured level."""

    slopes: Floats  # (B,), from the top beam down
    heights: Floats  # (B,), metres above the frame's origin
    azimuth_step: float  # radians


class Rays(NamedTuple):
    """One ray for each beam and column."""

    beams: Beams
    azimuths: Floats  # (C,), ascending
    cos: Floats  # (B, C): of each ray's own azimuth, within one step of its column's
    sin: Floats

    @classmethod
    def fan(cls, beams: Beams, low: float, high: float, phases: Floats | None = None) -> Rays:
        """Rays between two azimuths. `(B,)` phases in 0..1 delay each beam by part of a step."""
        step = beams.azimuth_step
        azimuths = np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step
        delays = np.zeros(len(beams.slopes)) if phases is None else phases * step
        directions = np.exp(1j * delays)[:, None] * np.exp(1j * azimuths)
        return cls(beams, azimuths, directions.real.copy(), directions.imag.copy())

    def points(self, reach: Floats) -> Floats:
        """`(B, C, 3)` places at a `(B, C)` reach along each ray."""
        z = self.beams.heights[:, None] + self.beams.slopes[:, None] * reach
        return np.stack([reach * self.cos, reach * self.sin, z], axis=-1)


# A line fitted to each beam of one full KITTI scan. The two blocks of lasers sit at two heights.
# fmt: off
_HDL64E_DEGREES = [
    1.937, 1.574, 1.305, 0.872, 0.579, 0.181, -0.089, -0.452,
    -0.803, -1.201, -1.494, -1.833, -2.208, -2.547, -2.874, -3.236,
    -3.539, -3.936, -4.215, -4.588, -4.914, -5.251, -5.611, -5.958,
    -6.329, -6.676, -6.999, -7.287, -7.679, -8.058, -8.310, -8.711,
    -9.026, -9.573, -10.062, -10.471, -10.957, -11.599, -12.115, -12.562,
    -13.041, -13.485, -14.048, -14.598, -15.189, -15.657, -16.176, -16.554,
    -17.187, -17.730, -18.324, -18.796, -19.322, -19.737, -20.222, -20.788,
    -21.317, -21.935, -22.437, -22.856, -23.322, -23.973, -24.507, -25.000,
]
_HDL64E_MILLIMETRES = [
    209.1, 208.6, 208.2, 207.7, 207.3, 206.8, 206.5, 206.0,
    205.6, 205.1, 204.8, 204.4, 203.9, 203.6, 203.2, 202.9,
    202.5, 202.1, 201.8, 201.5, 201.1, 200.8, 200.5, 200.1,
    199.8, 199.5, 199.2, 199.0, 198.7, 198.3, 198.1, 197.8,
    125.8, 125.4, 125.0, 124.7, 124.4, 123.9, 123.6, 123.3,
    122.9, 122.7, 122.2, 121.9, 121.5, 121.3, 120.9, 120.7,
    120.3, 119.9, 119.7, 119.3, 119.2, 118.9, 118.5, 118.3,
    117.9, 117.6, 117.3, 117.1, 116.9, 116.8, 116.4, 116.1,
]
# fmt: on

HDL64E = Beams(
    slopes=np.tan(np.radians(_HDL64E_DEGREES)),
    heights=np.array(_HDL64E_MILLIMETRES) / 1000,
    azimuth_step=float(np.radians(0.18)),
)

HDL32E = Beams(
    slopes=np.tan(np.radians(np.linspace(10.67, -30.67, 32))),
    heights=np.zeros(32),
    azimuth_step=2 * np.pi / 1084,
)
