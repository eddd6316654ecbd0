"""The simulated camera, and a coarse, flat-shaded image of what it sees."""

from functools import cache

import numpy as np
from PIL import Image

from lidar_audit.data.kitti.calibration import camera_from
from lidar_audit.data.simulated.street import PROFILE_REACHES, Street
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.sensor.beams import Beams, Rays
from lidar_audit.sensor.raycast import COLUMN, cast, ground_reach

# A level camera with about the place and lens of KITTI's.
_FOCAL, _CENTRE, _PLACE = 720.0, (620, 175), (0.27, 0.0, -0.08)
CALIBRATION = {
    "P2": np.array([[_FOCAL, 0, _CENTRE[0], 0], [0, _FOCAL, _CENTRE[1], 0], [0, 0, 1, 0]]),
    "R0_rect": np.eye(3),
    "Tr_velo_to_cam": np.array([[0, -1, 0, 0], [0, 0, -1, _PLACE[2]], [1, 0, 0, -_PLACE[0]]]),
}
CAMERA = camera_from(CALIBRATION)

_STEP = 0.005  # between rays, in radians and in slope: about four pixels
_SKY, _LEAF, _GLASS = (0.6, 0.8, 1.0), (0.15, 0.45, 0.15), (0.1, 0.15, 0.25)
_LEVELS = 6  # per colour channel; a palette makes the file quick to write
_PALETTE = (np.indices((_LEVELS,) * 3).reshape(3, -1).T * 255 // (_LEVELS - 1)).astype(np.uint8)


def photograph(street: Street, solids: Floats, rng: np.random.Generator) -> Image.Image:
    """Cast rays as a LiDAR at the camera's place would, and look each pixel up among them."""
    rays, ray_of_pixel = _rays()
    solids = solids.copy()
    solids[:, COLUMN.x] -= _PLACE[0]
    leafy = solids[:, COLUMN.roughness] > 0
    glass = ~leafy & (solids[:, COLUMN.solidity] < 0.2)
    solids[glass, COLUMN.solidity] = 1

    body = solids[:, COLUMN.body].astype(int)
    tints = rng.uniform(0.25, 1, (body.max(initial=0) + 1, 3))
    colours = tints[body] * (0.35 + 1.3 * solids[:, [COLUMN.reflectance]])
    colours[leafy], colours[glass] = _LEAF, _GLASS

    profiles = street.profiles(rays.azimuths, forward=_PLACE[0])
    hits = cast(rays, solids, rng, ground_reach(*rays.beams[:2], PROFILE_REACHES, profiles))
    reach = np.where(np.isfinite(hits.reach), hits.reach, 0).astype(np.float32)
    grey = street.reflectance(reach * rays.cos + _PLACE[0], reach * rays.sin) * 1.7
    index = np.select(
        [hits.solid >= 0, reach > 0],
        [_nearest(colours)[hits.solid], _nearest(np.ones(3)) // (_LEVELS - 1) * _level(grey)],
        _nearest(np.array(_SKY)),
    )
    image = Image.fromarray(index.astype(np.uint8).take(ray_of_pixel))
    image.putpalette(_PALETTE.tobytes())
    return image


def _level(values: Floats) -> Ints:
    return np.rint(values.clip(0, 1) * (_LEVELS - 1)).astype(np.int64)


def _nearest(colours: Floats) -> Ints:
    """The palette entries of `(..., 3)` colours in 0..1."""
    return np.dot(_level(colours), [_LEVELS**2, _LEVELS, 1])


@cache
def _rays() -> tuple[Rays, Ints]:
    width, height = CAMERA.size
    azimuths = np.arctan((_CENTRE[0] - np.arange(width) - 0.5) / _FOCAL)
    slopes = (_CENTRE[1] - np.arange(height)[:, None] - 0.5) / _FOCAL * np.cos(azimuths)
    rows = np.rint((slopes.max() - slopes) / _STEP).astype(np.int64)
    levels = slopes.max() - np.arange(rows.max() + 1) * _STEP
    beams = Beams(levels, np.full(len(levels), _PLACE[2]), _STEP)
    rays = Rays.fan(beams, azimuths.min(), azimuths.max())
    columns = np.rint((azimuths - rays.azimuths[0]) / _STEP).astype(np.int64)
    return rays, rows * len(rays.azimuths) + columns
