"""Result files that any detector wrote."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from lidar_audit.data.kitti.labels import SCORE, Labels, read_labels, read_rows
from lidar_audit.data.kitti.layout import ALL, Layout, stems
from lidar_audit.records.camera import Camera
from lidar_audit.records.frame import Detections
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text

Missing = Literal["error", "skip", "empty"]
"""What to make of a frame without a result file."""


def read_detections(path: Path, camera: Camera, class_map: Mapping[str, str]) -> Detections:
    """KITTI results, or lines of `x y z length width height yaw class score` in the LiDAR frame."""
    first_line = read_text(path).strip().partition("\n")[0]
    if len(first_line.split()) >= 15:
        labels = read_labels(path, class_map, scored=True)
        boxes = labels.boxes(np.linalg.inv(camera.from_lidar))
        found = Detections(boxes, labels.values[:, SCORE], labels.names)
    else:
        names, rows = read_rows(path, class_map, _parse_plain_box, name_at=7)
        values = np.reshape(rows, (-1, 8))
        found = Detections(values[:, :7], values[:, 7], names)
    if (found.boxes[:, 3:6] <= 0).any() or ((found.scores < 0) | (found.scores > 1)).any():
        raise InputError(f"{path}: sizes must be above 0, and scores from 0 to 1")
    return found[np.argsort(-found.scores, kind="stable")]


def _parse_plain_box(name: str, fields: list[str]) -> list[float]:
    if len(fields) != 8:
        raise ValueError(
            "expected KITTI's 16 fields, or the 9 of 'x y z length width height yaw class score'"
        )
    return list(map(float, fields))


def read_pairs(
    labels: Path, results: Path, split: str | None, missing: Missing, class_map: Mapping[str, str]
) -> tuple[list[Labels], list[Labels]]:
    """`labels` is a folder of label files, or a data set that holds one."""
    for folder in (labels, results):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
    labels = next(
        (p for p in (labels / "training/label_2", labels / "label_2") if p.is_dir()), labels
    )
    answered = set(stems(results, ".txt"))
    if not answered:
        raise InputError(f"{results}: holds no .txt result files")
    ids = _frames_to_score(labels, answered, split)

    if unanswered := [frame_id for frame_id in ids if frame_id not in answered]:
        if missing == "error" or len(unanswered) == len(ids):
            raise InputError(
                f"{results / unanswered[0]}.txt: no such file; {len(unanswered)} of {len(ids)} "
                "frames have no results; give --split, --missing skip or --missing empty"
            )
        if missing == "skip":
            ids = [frame_id for frame_id in ids if frame_id in answered]
    return (
        [read_labels(labels / f"{frame_id}.txt", class_map) for frame_id in ids],
        [
            read_labels(results / f"{frame_id}.txt", class_map, scored=True)
            if frame_id in answered
            else Labels.none()
            for frame_id in ids
        ],
    )


def _frames_to_score(labels: Path, answered: set[str], split: str | None) -> list[str]:
    """The named split; else the shortest list that holds every result; else all labelled frames."""
    layout = Layout.around(labels.absolute().parent)
    if split and split != ALL:
        return layout.ids(split)
    labelled = stems(labels, ".txt")
    if strays := sorted(answered - set(labelled)):
        raise InputError(f"{labels / strays[0]}.txt: no such file, but this frame has results")
    lists = [labelled] if split else [*layout.labelled_splits().values(), labelled]
    return min((ids for ids in lists if answered <= set(ids)), key=len)
