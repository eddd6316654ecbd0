"""Scanning and labelling random streets."""

import json
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from lidar_audit.data.kitti.calibration import camera_from
from lidar_audit.data.kitti.labels import DONT_CARE, IMAGE_BOX, OCCLUSION, Labels, labels_from_boxes
from lidar_audit.data.kitti.layout import SIMULATION_RECORD
from lidar_audit.data.kitti.writer import KittiWriter
from lidar_audit.data.simulated.street import Street
from lidar_audit.geometry.projection import image_areas, in_view
from lidar_audit.records.arrays import Floats, Ints, Names
from lidar_audit.sensor.beams import HDL64E, Rays
from lidar_audit.sensor.raycast import Solid, cast, ground_reach
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import track
from lidar_audit.support.randomness import generator

# A level camera with about the place and lens of KITTI's.
CALIBRATION = {
    "P2": np.array([[720.0, 0, 620, 0], [0, 720, 175, 0], [0, 0, 1, 0]]),
    "R0_rect": np.eye(3),
    "Tr_velo_to_cam": np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27]]),
}
CAMERA = camera_from(CALIBRATION)
MAX_FRAMES = 1_000_000  # ids have six digits

_HALF_VIEW = np.radians(41)
_MAX_REACH = 80.0
_PROFILE_REACHES = np.r_[0, np.geomspace(3, _MAX_REACH, 90)].astype(np.float32)
_RANGE_NOISE = 0.015  # metres
_MIN_POINTS = 3  # an object with fewer becomes a DontCare region
_VAL_SHARE = 2 / 7


class Scan(NamedTuple):
    points: Floats  # (N, 4) float32, in the camera's view, in KITTI's order and rounding
    labels: Labels
    ground: Floats  # (3,): the plane about which the road undulates


def simulate_scan(seed: int, index: int) -> Scan:
    rng = generator(seed, "scene", index)
    scalars = Random(int(rng.integers(1 << 62)))  # much quicker for one number at a time
    street = Street.random(scalars)
    names, boxes, solids = street.populate(scalars)

    rays = Rays.fan(HDL64E, -_HALF_VIEW, _HALF_VIEW, rng.random(len(HDL64E.slopes)))
    azimuths = rays.azimuths.astype(np.float32)[:, None]
    profiles = street.height(
        np.cos(azimuths) * _PROFILE_REACHES, np.sin(azimuths) * _PROFILE_REACHES
    )
    ground = ground_reach(HDL64E.slopes, HDL64E.heights, _PROFILE_REACHES, profiles)
    hits = cast(rays, solids, rng, ground)

    # KITTI's files go beam by beam, each starting straight ahead.
    order = np.roll(
        np.arange(hits.reach.size).reshape(hits.reach.shape), -np.count_nonzero(azimuths < 0), 1
    )
    reach = hits.reach.clip(max=_MAX_REACH) + rng.normal(0, _RANGE_NOISE, hits.reach.shape)
    xyz = rays.points(reach).reshape(-1, 3).round(3).astype(np.float32)
    returned = (hits.reach.ravel() < _MAX_REACH) & in_view(xyz, CAMERA)
    order = order.ravel()[returned[order.ravel()]]
    xyz, solid, reach = xyz.take(order, axis=0), hits.solid.ravel()[order], reach.ravel()[order]

    of_solids = solids[:, Solid._fields.index("reflectance")]
    reflectance = np.where(solid < 0, street.reflectance(xyz[:, 0], xyz[:, 1]), of_solids[solid])
    # Dark, distant surfaces lose the most returns, and the road at a grazing angle more still.
    lost = 0.03 + (reach / np.where(solid < 0, 45, 70 + 200 * reflectance)) ** 2
    kept = rng.random(len(order)) > lost
    reflectance = (reflectance + rng.normal(0, 0.05, len(order))).clip(0, 0.99).round(2)
    points = np.column_stack([xyz, reflectance.astype(np.float32)]).compress(kept, axis=0)

    def per_body(struck: Ints) -> Ints:
        return np.bincount(solids[struck[struck >= 0], -1].astype(int), minlength=len(boxes))

    visible = per_body(hits.solid) / hits.unobstructed.clip(min=1)
    return Scan(points, _labels(names, boxes, visible, per_body(solid[kept])), street.plane)


def _labels(names: Names, boxes: Floats, visible: Floats, points: Ints) -> Labels:
    labels = labels_from_boxes(boxes, np.where(points < _MIN_POINTS, DONT_CARE, names), CAMERA)
    labels.values[:, OCCLUSION] = np.digitize(visible, [0.85, 0.5])
    labels.values.round(2, out=labels.values)
    return labels[(names != "") & (image_areas(labels.values[:, IMAGE_BOX]) > 0)]


def write_scenes(folder: Path, frames: int, seed: int) -> None:
    """Fill an empty folder with a KITTI-layout data set. Two frames in seven go to val."""
    if not 2 <= frames <= MAX_FRAMES:
        raise InputError(f"frames must be from 2 to {MAX_FRAMES:,}, not {frames}")
    writer = KittiWriter(folder)
    ids = [f"{index:06d}" for index in range(frames)]
    for index, frame_id in enumerate(track(ids, "simulating", frames)):
        points, labels, ground = simulate_scan(seed, index)
        writer.write_frame(frame_id, points, labels, CALIBRATION, CAMERA, ground)
    train = frames - round(frames * _VAL_SHARE)
    writer.write_splits({"train": ids[:train], "val": ids[train:]})
    record = {"sensor": "HDL-64E", "frames": frames, "seed": seed}
    (folder / SIMULATION_RECORD).write_text(json.dumps(record) + "\n")
