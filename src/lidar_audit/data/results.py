"""Result files that any detector wrote."""

from pathlib import Path

import numpy as np

from lidar_audit.data.kitti.labels import (
    SCORE,
    format_labels,
    read_results,
    results_from_detections,
)
from lidar_audit.data.plain.boxes import conventional, format_boxes, read_boxes
from lidar_audit.data.reading import Reading
from lidar_audit.data.rows import split_lines
from lidar_audit.records.camera import Camera
from lidar_audit.records.frame import Detections
from lidar_audit.support.errors import InputError


def is_kitti_text(path: Path) -> bool | None:
    """Whether its lines are KITTI's, and not plain boxes. None if it has none."""
    return next((len(fields) > 9 for fields in split_lines(path) if fields), None)


def read_result_file(path: Path, camera: Camera | None, reading: Reading) -> Detections:
    """KITTI results, or lines of `x y z length width height yaw class score` in the LiDAR frame."""
    if not is_kitti_text(path):
        values, names = read_boxes(path, reading.class_map, scored=True)
        found = Detections(conventional(values, reading, path), values[:, 7], names)
    elif camera:
        rows = read_results(path, reading)
        boxes = rows.boxes(np.linalg.inv(camera.from_lidar))
        found = Detections(boxes, rows.values[:, SCORE], rows.names)
    else:
        raise InputError(
            f"{path}: KITTI's results need a camera; write 'x y z length width height yaw class "
            "score' in the LiDAR frame"
        )
    if (found.boxes[:, 3:6] <= 0).any() or ((found.scores < 0) | (found.scores > 1)).any():
        raise InputError(f"{path}: sizes must be above 0, and scores from 0 to 1")
    return found[np.argsort(-found.scores, kind="stable")]


def format_detections(found: Detections, camera: Camera | None) -> str:
    """KITTI's lines for those in the camera's view; with no camera, plain boxes."""
    if camera:
        return format_labels(results_from_detections(found, camera), scored=True)
    return format_boxes(found.boxes, found.names, found.scores)
