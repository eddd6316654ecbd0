"""One turn of a LiDAR in a street, with its noise and losses."""

from typing import NamedTuple

import numpy as np

from lidar_audit.data.simulated.street import MAX_REACH, PROFILE_REACHES, Street
from lidar_audit.geometry.projection import in_view
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.records.camera import Camera
from lidar_audit.sensor.beams import Beams, Rays
from lidar_audit.sensor.raycast import COLUMN, Hits, cast, ground_reach

_RANGE_NOISE = 0.015  # metres


class Returns(NamedTuple):
    points: Floats  # (N, 4) float32, in KITTI's order and rounding
    solid: Ints  # (N,): what each came from, or -1 for the ground
    hits: Hits  # of every ray, before any loss


def sweep(
    street: Street,
    solids: Floats,
    beams: Beams,
    half_view: float,
    rng: np.random.Generator,
    camera: Camera | None = None,
    behind: float = 0,
) -> Returns:
    """Scan from `behind` metres before the origin. Points are in the street's own frame."""
    rays = Rays.fan(beams, -half_view, half_view, rng.random(len(beams.slopes)))
    ground = ground_reach(*beams[:2], PROFILE_REACHES, street.profiles(rays.azimuths, -behind))
    shifted = solids.copy()
    shifted[:, COLUMN.x] += behind
    hits = cast(rays, shifted, rng, ground)

    # KITTI's files go beam by beam, each starting straight ahead.
    order = np.roll(
        np.arange(hits.reach.size).reshape(hits.reach.shape),
        -np.count_nonzero(rays.azimuths < 0),
        1,
    )
    reach = hits.reach.clip(max=MAX_REACH) + rng.normal(0, _RANGE_NOISE, hits.reach.shape)
    xyz = rays.points(reach).reshape(-1, 3).round(3).astype(np.float32)
    xyz[:, 0] -= behind
    returned = (hits.reach.ravel() < MAX_REACH) & in_view(xyz, camera)
    order = order.ravel()[returned[order.ravel()]]
    xyz, solid, reach = xyz.take(order, axis=0), hits.solid.ravel()[order], reach.ravel()[order]

    of_solids = solids[:, COLUMN.reflectance]
    reflectance = np.where(solid < 0, street.reflectance(xyz[:, 0], xyz[:, 1]), of_solids[solid])
    # Dark, distant surfaces lose the most returns, and the road at a grazing angle more still.
    lost = 0.03 + (reach / np.where(solid < 0, 45, 70 + 200 * reflectance)) ** 2
    kept = rng.random(len(order)) > lost
    reflectance = (reflectance + rng.normal(0, 0.05, len(order))).clip(0, 0.99).round(2)
    points = np.column_stack([xyz, reflectance.astype(np.float32)]).compress(kept, axis=0)
    return Returns(points, solid[kept], hits)
