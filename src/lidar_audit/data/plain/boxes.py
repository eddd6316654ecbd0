"""Lines of `x y z length width height yaw class`, in the LiDAR frame. Results add a score."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from lidar_audit.data.rows import DONT_CARE, read_objects
from lidar_audit.records.arrays import Floats, Names


def read_boxes(
    path: Path, class_map: Mapping[str, str], *, scored: bool = False
) -> tuple[Floats, Names]:
    """`(M, 7)`, or `(M, 8)` with scores, and the classes."""
    names, rows = read_objects(path, class_map, partial(_parse, scored=scored), name_at=7)
    return np.reshape(rows, (-1, 7 + scored)), names


def format_boxes(boxes: Floats, names: Names, scores: Floats | None = None) -> str:
    ends = [""] * len(names) if scores is None else [f" {score:.8f}" for score in scores]
    rows = (" ".join(map(str, box)) for box in boxes.round(6).tolist())
    return "".join(f"{row} {name}{end}\n" for row, name, end in zip(rows, names, ends, strict=True))


def _parse(name: str, fields: list[str], scored: bool) -> list[float]:
    if len(fields) != 7 + scored:
        layout = "x y z length width height yaw class" + " score" * scored
        raise ValueError(f"expected the {8 + scored} fields of '{layout}', not {len(fields) + 1}")
    values = list(map(float, fields))
    if name != DONT_CARE and min(values[3:6]) <= 0:
        raise ValueError("length, width and height must be above 0")
    return values
