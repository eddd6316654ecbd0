"""What a format must offer: its frames' ids, scans and boxes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lidar_audit.data.kitti.labels import Labels, labels_from_boxes
from lidar_audit.data.plain.boxes import conventional
from lidar_audit.data.reading import Reading
from lidar_audit.data.rows import DONT_CARE, class_namer, require_few_boxes
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Camera
from lidar_audit.records.frame import Frame, Objects
from lidar_audit.support.errors import InputError


class Reader(ABC):
    """A user's own implements the first two methods, and `boxes` if there are labels."""

    def __init__(self, folder: Path, reading: Reading) -> None:
        self.folder, self.reading = folder, reading

    @abstractmethod
    def ids(self) -> Sequence[str]: ...

    @abstractmethod
    def scan(self, frame_id: str) -> ArrayLike:
        """`(N, 3+)`: x forward, y left and z up from the sensor, then intensity."""

    def boxes(self, frame_id: str) -> tuple[ArrayLike, Sequence[str]]:
        """`(M, 7)` of x, y, z, length, width, height and yaw, and the class of each."""
        return [], []

    def no_labels(self) -> str | None:
        """Why there are none."""
        return "its reader has no method 'boxes'" if type(self).boxes is Reader.boxes else None

    def scan_name(self, frame_id: str) -> object:
        """For messages."""
        return f"{self.folder}, frame {frame_id}"

    def objects(self, frame_id: str) -> Objects:
        where, (given, words) = f"{self.folder}, frame {frame_id}", self.boxes(frame_id)
        require_few_boxes(len(words), where)
        boxes = np.array(given, np.float64) if len(words) else np.zeros((0, 7))
        if boxes.shape != (len(words), 7) or not np.isfinite(boxes).all():
            raise InputError(f"{where}: expected 7 finite numbers and a class for each box")
        named = class_namer(self.reading.class_map)
        names = np.array([named("_".join(str(word).split())) for word in words], np.str_)
        boxes, names = boxes[names != DONT_CARE], names[names != DONT_CARE]
        if (boxes[:, 3:6] <= 0).any():
            raise InputError(f"{where}: length, width and height must be above 0")
        # With no image, every object counts as easy.
        return Objects(conventional(boxes, self.reading, where), names, np.zeros(len(names), int))

    def frame(self, frame_id: str, points: Floats) -> Frame:
        """Uncropped, and in a group of its own."""
        return Frame(frame_id, points, self.objects(frame_id), None, frame_id)

    def labels(self, frame_id: str) -> Labels:
        """As KITTI's AP takes them."""
        objects = self.objects(frame_id)
        return labels_from_boxes(objects.boxes, objects.names, None)

    def ground(self, frame_id: str, camera: Camera | None) -> Floats | None:
        return None
