"""KITTI's layout: labels in the frame of a camera, and only within its view."""

from pathlib import Path

import numpy as np
from PIL import Image

from lidar_audit.data.files import FrameFiles, child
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

BLANK = "lidar-audit blank"
"""A note in a PNG that only gives the size of the view."""
_ALL_ROUND = "label_all"
"""Where Waymo's converters put the objects of every camera, and those of none."""


def labelled_in_view(labels: Path | None, reading: Reading) -> bool:
    """Whether a folder of KITTI labels covers the camera's view alone."""
    return reading.camera and not (labels and labels.name == _ALL_ROUND)


class KittiReader(PlainReader):
    SCANS, LABELS = "velodyne", (_ALL_ROUND, "label_2")

    def __init__(self, folder: Path, reading: Reading) -> None:
        super().__init__(folder, reading)
        self._calibrations, self._planes = (
            FrameFiles(child(folder, name), ".txt") for name in ("calib", "planes")
        )
        self._images = [FrameFiles(child(folder, "image_2"), kind) for kind in (".png", ".jpg")]
        self._calibrated = self._calibrations.folder.is_dir()
        labels = self.label_files.folder if self.label_files else None
        self.has_camera = self._calibrated and labelled_in_view(labels, reading)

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
        if not (camera and self._planes.folder.is_dir()):
            return None
        return read_plane(self._planes[frame_id], camera)

    def calibration(self, frame_id: str) -> Calibration:
        return read_calibration(self._calibrations[frame_id])

    def camera(self, frame_id: str) -> Camera:
        calibration = self.calibration(frame_id)
        images = (files[frame_id] for files in self._images)
        if not (path := next((image for image in images if image.exists()), None)):
            size = self.reading.image_size or likely_image_size(calibration)
            return camera_from(calibration, size)
        try:
            with Image.open(path) as image:
                return camera_from(calibration, image.size, None if BLANK in image.info else path)
        except OSError:
            raise InputError(f"{path}: not a readable image") from None

    def _rows(self, frame_id: str) -> Labels:
        if self.no_labels():
            return Labels.none()
        return read_labels(self.label_file(frame_id), self.reading)
