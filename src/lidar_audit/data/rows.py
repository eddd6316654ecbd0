"""Text files with one object to a line."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from lidar_audit.data.reading import Reading
from lidar_audit.records.arrays import Floats, Names
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text

MOST_BOXES = 2000
LEAST_SIZE = 1e-6  # that is written, so that it is read back as above 0
DONT_CARE = "DontCare"
KITTI_NAMES = (
    *("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc"),
    DONT_CARE,
)
_SPELLING = {name.lower(): name for name in KITTI_NAMES}
_MOST_BYTES = 1000 * MOST_BOXES


def class_namer(class_map: Mapping[str, str]) -> Callable[[str], str]:
    """From a class as written to its name here. Names compare without case."""
    if not class_map:
        return lambda word: _SPELLING.get(word.lower(), word)
    renamed = {old.lower(): _SPELLING.get(new.lower(), new) for old, new in class_map.items()}
    known = _SPELLING | renamed
    return lambda word: known.get(word.lower(), word)


def split_lines(path: Path) -> list[list[str]]:
    """The fields of each line. A blank line has none, and nor has a comment."""
    lines = read_text(path, _MOST_BYTES).splitlines()
    return [[] if line.startswith("#") else line.split() for line in lines]


def read_objects(
    path: Path,
    class_map: Mapping[str, str],
    parse: Callable[[str, list[str]], list[float]],
    name_at: int = 0,
) -> tuple[Names, list[list[float]]]:
    """Each line's class, and what `parse` makes of that and the line's other fields."""
    named, names, rows = class_namer(class_map), [], []
    for number, fields in enumerate(split_lines(path), 1):
        if fields:
            names.append(named(fields.pop(min(name_at, len(fields) - 1))))
            try:
                rows.append(parse(names[-1], fields))
                if not math.isfinite(sum(rows[-1])):
                    raise ValueError("a value is not a finite number")
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
    require_few_boxes(len(rows), path)
    return np.array(names, np.str_), rows


def numbers(fields: list[str]) -> list[float]:
    try:
        return list(map(float, fields))
    except ValueError as error:
        word = str(error).rpartition(": ")[2]
        raise ValueError(
            f"{word} is not a number; decimals take a point, and a class is one word"
        ) from None


def in_radians(angles: Floats, reading: Reading, where: object) -> Floats:
    if reading.angle_unit == "degrees":
        return np.radians(angles)
    if not reading.angle_unit and (most := np.abs(angles).max(initial=0)) > 4 * np.pi:
        raise InputError(
            f"{where}: has a heading of {most:g}; give --angle-unit degrees or, for results, "
            "--results-as angle_unit=degrees"
        )
    return angles


def require_few_boxes(count: int, where: object) -> None:
    if count > MOST_BOXES:
        raise InputError(f"{where}: holds {count:,} boxes, and the limit is {MOST_BOXES:,}")
