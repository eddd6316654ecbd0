"""Scanning and labelling random streets."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL.Image import Image

from lidar_audit.data.kitti.labels import IMAGE_BOX, OCCLUSION, Labels, labels_from_boxes
from lidar_audit.data.kitti.writer import KittiWriter
from lidar_audit.data.layout import SIMULATION_RECORD
from lidar_audit.data.rows import DONT_CARE
from lidar_audit.data.simulated.camera import CALIBRATION, CAMERA, photograph
from lidar_audit.data.simulated.returns import sweep
from lidar_audit.data.simulated.street import Street
from lidar_audit.geometry.projection import image_areas
from lidar_audit.records.arrays import Floats, Ints, Names
from lidar_audit.sensor.beams import HDL64E
from lidar_audit.sensor.raycast import COLUMN
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import track
from lidar_audit.support.randomness import generator

MAX_FRAMES = 1_000_000  # ids have six digits

_HALF_VIEW = np.radians(41)
_MIN_POINTS = 3  # an object with fewer becomes a DontCare region
_VAL_SHARE = 2 / 7


class Scan(NamedTuple):
    points: Floats  # (N, 4) float32, in the camera's view, in KITTI's order and rounding
    labels: Labels
    ground: Floats  # (3,): the plane about which the road undulates
    image: Image


def simulate_scan(seed: int, index: int) -> Scan:
    rng = generator(seed, "scene", index)
    scalars = Random(int(rng.integers(1 << 62)))  # much quicker for one number at a time
    street = Street.random(scalars)
    names, boxes, solids = street.populate(scalars)

    points, struck, hits = sweep(street, solids, HDL64E, _HALF_VIEW, rng, CAMERA)

    def per_body(struck: Ints) -> Ints:
        return np.bincount(
            solids[struck[struck >= 0], COLUMN.body].astype(int), minlength=len(boxes)
        )

    visible = per_body(hits.solid) / hits.unobstructed.clip(min=1)
    labels = _labels(names, boxes, visible, per_body(struck))
    return Scan(points, labels, street.plane, photograph(street, solids, rng))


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

    def write(index: int) -> None:
        points, labels, ground, image = simulate_scan(seed, index)
        writer.write_frame(ids[index], points, labels, CALIBRATION, CAMERA, ground, image)

    # Ray casting and compressing images let go of the interpreter's lock.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        try:
            for _ in track(pool.map(write, range(frames)), "simulating", frames):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
    train = frames - round(frames * _VAL_SHARE)
    writer.write_splits({"train": ids[:train], "val": ids[train:]})
    record = {"sensor": "HDL-64E", "frames": frames, "seed": seed}
    (folder / SIMULATION_RECORD).write_text(json.dumps(record) + "\n")
