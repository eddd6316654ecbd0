"""Label and result files, and their boxes in the LiDAR frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lidar_audit.data.reading import PER_METRE, Reading, reordered
from lidar_audit.data.rows import DONT_CARE, LEAST_SIZE, in_radians, numbers, read_objects
from lidar_audit.geometry.boxes import bottoms, wrap_angle
from lidar_audit.geometry.projection import clip_to_image, image_areas, image_boxes, transform
from lidar_audit.records.arrays import Floats, Ints, Mask, Names
from lidar_audit.records.camera import Camera
from lidar_audit.records.frame import UNRATED, Detections, Objects

CAMERA_AXES = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], np.float64)
"""From the LiDAR frame to a camera's at the same place. Overlaps need no truer calibration."""
NO_ALPHA = -10

# Columns of `Labels.values`, in file order. The size is height, width, length; the place is the
# bottom centre in the camera frame.
TRUNCATION, OCCLUSION, ALPHA, HEADING, SCORE = 0, 1, 2, 13, 14
IMAGE_BOX, SIZE, PLACE = slice(3, 7), slice(7, 10), slice(10, 13)

# Easy, moderate and hard.
MIN_HEIGHT = (40, 25, 25)  # pixels
_MAX_OCCLUSION = (0, 1, 2)
_MAX_TRUNCATION = (0.15, 0.3, 0.5)
_EASY = (0, 0, NO_ALPHA, 0, 0, 100, 100)  # the columns before the size, where there is no image


@dataclass(frozen=True)
class Labels:
    """The rows of a label or result file."""

    names: Names  # (M,)
    values: Floats  # (M, 15); the score is 0 where the file has none

    @classmethod
    def none(cls) -> Labels:
        return cls(np.zeros(0, np.str_), np.zeros((0, 15)))

    @classmethod
    def joined(cls, frames: Sequence[Labels]) -> Labels:
        names, values = zip(*((rows.names, rows.values) for rows in frames), strict=True)
        return cls(np.concatenate(names), np.concatenate(values))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Ints | Mask) -> Labels:
        return Labels(self.names[rows], self.values[rows])

    def pixel_heights(self) -> Floats:
        _, top, _, bottom = self.values[:, IMAGE_BOX].T
        return np.abs(bottom - top)

    def distances(self) -> Floats:
        """Metres from above."""
        return np.hypot(*self.values[:, PLACE][:, ::2].T)

    def off_the_image(self) -> Labels:
        """With stand-ins by which every object is easy, and no DontCare regions."""
        rows = self[self.names != DONT_CARE]
        rows.values[:, : SIZE.start] = _EASY
        return rows

    def difficulty(self) -> Ints:
        """The easiest level that each row meets, or `UNRATED`."""
        meets = (
            (self.pixel_heights()[:, None] > MIN_HEIGHT)
            & (self.values[:, [OCCLUSION]] <= _MAX_OCCLUSION)
            & (self.values[:, [TRUNCATION]] <= _MAX_TRUNCATION)
        )
        return UNRATED - meets.sum(axis=1)

    def boxes(self, to_lidar: Floats) -> Floats:
        """`(M, 7)` boxes. Like other toolkits, this ignores the calibration's slight tilt."""
        boxes = np.column_stack(
            [
                transform(self.values[:, PLACE], to_lidar),
                self.values[:, SIZE][:, ::-1],
                wrap_angle(_facing(to_lidar[:3, 2]) - self.values[:, HEADING] - np.pi / 2),
            ]
        )
        boxes[:, 2] += boxes[:, 5] / 2
        return boxes

    def objects(self, camera: Camera) -> Objects:
        """Every row but the DontCare regions, in file order."""
        rows = self[self.names != DONT_CARE]
        return Objects(rows.boxes(np.linalg.inv(camera.from_lidar)), rows.names, rows.difficulty())


def _facing(forward: Floats) -> float:
    """The bearing of a camera's axis in the LiDAR frame, unless it looks about straight ahead."""
    bearing = float(np.arctan2(forward[1], forward[0]))
    return bearing if abs(bearing) > 0.1 else 0


def labels_from_boxes(boxes: Floats, names: Names, camera: Camera | None) -> Labels:
    """Rows for `(M, 7)` boxes, with occlusion and score at 0."""
    values = np.zeros((len(boxes), 15))
    values[:, SIZE] = boxes[:, 5:2:-1]
    from_lidar = camera.from_lidar if camera else CAMERA_AXES
    place = transform(np.column_stack([boxes[:, :2], bottoms(boxes)]), from_lidar)
    values[:, PLACE] = place
    values[:, HEADING] = heading = wrap_angle(_facing(from_lidar[2]) - boxes[:, 6] - np.pi / 2)
    if not camera:
        values[:, : SIZE.start] = _EASY
        return Labels(names, values)
    whole = image_boxes(boxes, camera)
    values[:, IMAGE_BOX] = seen = clip_to_image(whole, camera)
    values[:, TRUNCATION] = 1 - image_areas(seen) / image_areas(whole).clip(min=1e-9)
    values[:, ALPHA] = wrap_angle(heading - np.arctan2(place[:, 0], place[:, 2]))
    return Labels(names, values)


def results_from_detections(found: Detections, camera: Camera | None) -> Labels:
    """Result rows for the detections that show on the image, where alone KITTI has labels."""
    rows = labels_from_boxes(found.boxes, found.names, camera)
    rows.values[:, [TRUNCATION, OCCLUSION]] = -1
    rows.values[:, SCORE] = found.scores
    return rows[image_areas(rows.values[:, IMAGE_BOX]) > 0]


def read_labels(path: Path, reading: Reading) -> Labels:
    return _read(path, reading, scored=False)


def read_results(path: Path, reading: Reading) -> Labels:
    return _read(path, reading, scored=True)


def _read(path: Path, reading: Reading, scored: bool) -> Labels:
    names, rows = read_objects(path, reading.class_map, partial(_parse_row, scored=scored))
    values = np.array(rows).reshape(-1, 15)
    if reading.size_order:
        values[:, SIZE] = values[:, SIZE][:, reordered(reading.size_order, "hwl")]
    if reading.label_unit:
        values[:, SIZE.start : PLACE.stop] /= PER_METRE[reading.label_unit]
    values[:, HEADING] = in_radians(values[:, HEADING], reading, path)
    if reading.origin == "centre":
        values[:, PLACE.start + 1] += values[:, SIZE.start] / 2
    return Labels(names, values)


def _parse_row(name: str, fields: list[str], scored: bool) -> list[float]:
    count = len(fields) + 1
    if scored and count != 16:
        raise ValueError(f"a result has 16 fields, the last a score, but this has {count}")
    if count not in (15, 16):
        raise ValueError(f"a label has 15 fields, but this has {count}")
    values = numbers(fields)
    # Results may hold 2D boxes alone, with sizes of -1.
    if name != DONT_CARE and not scored and min(values[SIZE]) <= 0:
        raise ValueError("height, width and length must be above 0")
    return values if scored else [*values[:SCORE], 0]


def format_labels(labels: Labels, *, scored: bool = False) -> str:
    """The text of a file. Rows read from one of KITTI's own come back letter for letter."""
    lines = []
    for name, row in zip(labels.names, labels.values.tolist(), strict=True):
        if name == DONT_CARE:
            region = " ".join(map(_format_number, row[IMAGE_BOX]))
            lines.append(f"{name} -1 -1 -10 {region} -1 -1 -1 -1000 -1000 -1000 -10\n")
            continue
        row[SIZE] = [max(size, LEAST_SIZE) for size in row[SIZE]]
        fields = [name, _format_number(row[TRUNCATION]), str(round(row[OCCLUSION]))]
        fields += map(_format_number, row[ALPHA:SCORE])
        if scored:
            fields.append(f"{row[SCORE]:.8f}")
        lines.append(" ".join(fields) + "\n")
    return "".join(lines)


def _format_number(value: float) -> str:
    """Two decimals as in KITTI, and up to six where they hold something."""
    text = f"{value:.6f}"
    return text[:-4] + text[-4:].rstrip("0")
