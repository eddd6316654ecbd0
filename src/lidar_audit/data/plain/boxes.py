"""Lines of `x y z length width height yaw class`, in the LiDAR frame. Results add a score."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from lidar_audit.data.reading import PER_METRE, Reading, reordered
from lidar_audit.data.rows import LEAST_SIZE, in_radians, numbers, read_objects
from lidar_audit.records.arrays import Floats, Names


def read_boxes(
    path: Path, class_map: Mapping[str, str], *, scored: bool = False
) -> tuple[Floats, Names]:
    """`(M, 7)`, or `(M, 8)` with scores, as written; and the classes."""
    names, rows = read_objects(path, class_map, partial(_parse, scored=scored), name_at=7)
    return np.reshape(rows, (-1, 7 + scored)), names


def conventional(written: Floats, reading: Reading, where: object) -> Floats:
    """`(M, 7)` boxes in our convention, from those in the form that `reading` gives."""
    boxes = written[:, :7].copy()
    boxes[:, 3:6] = boxes[:, 3:6][:, reordered(reading.size_order or "lwh", "lwh")]
    boxes[:, :6] /= PER_METRE[reading.label_unit or "m"]
    boxes[:, 6] = in_radians(boxes[:, 6], reading, where)
    if reading.origin == "bottom":
        boxes[:, 2] += boxes[:, 5] / 2
    return boxes


def format_boxes(boxes: Floats, names: Names, scores: Floats | None = None) -> str:
    ends = [""] * len(names) if scores is None else [f" {score:.8f}" for score in scores]
    boxes = boxes.round(6)
    boxes[:, 3:6] = boxes[:, 3:6].clip(min=LEAST_SIZE)
    rows = (" ".join(map(str, box)) for box in boxes.tolist())
    return "".join(f"{row} {name}{end}\n" for row, name, end in zip(rows, names, ends, strict=True))


def _parse(name: str, fields: list[str], scored: bool) -> list[float]:
    if len(fields) != 7 + scored:
        layout = "x y z length width height yaw class" + " score" * scored
        raise ValueError(f"expected the {8 + scored} fields of '{layout}', not {len(fields) + 1}")
    return numbers(fields)
