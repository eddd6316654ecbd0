"""KITTI's layout: labels in the frame of a camera, and only within its view."""

from pathlib import Path

import numpy as np
from PIL import Image

from lidar_audit.data.kitti.calibration import (
    Calibration,
    camera_from,
    likely_image_size,
    read_calibration,
    read_plane,
)
from lidar_audit.data.kitti.labels import IMAGE_BOX, Labels, read_labels
from lidar_audit.data.plain.reader import PlainReader
from lidar_audit.data.reading import Reading
from lidar_audit.data.rows import DONT_CARE
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Camera
from lidar_audit.records.frame import Frame, Objects
from lidar_audit.support.errors import InputError

ALL_ROUND = "label_all"
"""Where Waymo's converters put the objects of every camera, and those of none."""


class KittiReader(PlainReader):
    SCANS, LABELS = "velodyne", ("label_2", ALL_ROUND)

    def __init__(self, folder: Path, reading: Reading) -> None:
        super().__init__(folder, reading)
        self._calibrated = (folder / "calib").is_dir()
        all_round = bool(self.label_folder and self.label_folder.name == ALL_ROUND)
        self.has_camera = reading.camera and self._calibrated and not all_round
        self._has_planes = (folder / "planes").is_dir()

    def no_labels(self) -> str | None:
        uncalibrated = None if self._calibrated else "its labels need a calib folder"
        return super().no_labels() or uncalibrated

    def frame(self, frame_id: str, points: Floats) -> Frame:
        if not self.has_camera:
            return super().frame(frame_id, points)
        camera, labels = self.camera(frame_id), self._rows(frame_id)
        regions = labels.values[labels.names == DONT_CARE, IMAGE_BOX]
        return Frame(frame_id, points, labels.objects(camera), camera, frame_id, dont_care=regions)

    def objects(self, frame_id: str) -> Objects:
        if self.no_labels():
            return Objects.none()
        found = self._rows(frame_id).objects(camera_from(self.calibration(frame_id)))
        return Objects(found.boxes, found.names, np.zeros(len(found), np.int64))

    def labels(self, frame_id: str) -> Labels:
        return self._rows(frame_id) if self.has_camera else super().labels(frame_id)

    def ground(self, frame_id: str, camera: Camera | None) -> Floats | None:
        if not (camera and self._has_planes):
            return None
        return read_plane(self.folder / "planes" / f"{frame_id}.txt", camera)

    def calibration(self, frame_id: str) -> Calibration:
        return read_calibration(self.folder / "calib" / f"{frame_id}.txt")

    def camera(self, frame_id: str) -> Camera:
        calibration = self.calibration(frame_id)
        images = (self.folder / "image_2" / f"{frame_id}.{kind}" for kind in ("png", "jpg"))
        if not (path := next((image for image in images if image.exists()), None)):
            size = self.reading.image_size or likely_image_size(calibration)
            return camera_from(calibration, size)
        try:
            with Image.open(path) as image:
                return camera_from(calibration, image.size, path)
        except OSError:
            raise InputError(f"{path}: not a readable image") from None

    def _rows(self, frame_id: str) -> Labels:
        if self.no_labels():
            return Labels.none()
        return read_labels(self.label_file(frame_id), self.reading)
