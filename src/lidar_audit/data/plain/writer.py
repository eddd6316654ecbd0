"""Writing OpenPCDet's layout for custom data."""

import io

import numpy as np

from lidar_audit.data.plain.boxes import format_boxes
from lidar_audit.data.writer import Writer
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Objects


class PlainWriter(Writer):
    FILES = {"points": "points/{}.npy", "labels": "labels/{}.txt"}

    def write_points(self, frame_id: str, points: Floats) -> None:
        np.save(content := io.BytesIO(), points.astype("<f4"))
        self.unlinked("points", frame_id).write_bytes(content.getvalue())

    def write_objects(self, frame_id: str, objects: Objects) -> None:
        text = format_boxes(objects.boxes, objects.names)
        self.unlinked("labels", frame_id).write_bytes(text.encode())
