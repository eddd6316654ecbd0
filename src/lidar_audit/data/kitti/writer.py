"""Writing a data set in the strict form that MMDetection3D and OpenPCDet can prepare."""

import io
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from lidar_audit.data.kitti.calibration import Calibration, format_calibration, format_plane
from lidar_audit.data.kitti.labels import Labels, format_labels
from lidar_audit.data.kitti.reader import BLANK
from lidar_audit.data.rows import DONT_CARE
from lidar_audit.data.scans import write_scan
from lidar_audit.data.writer import Writer
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Camera, open_image

_TESTING_PARTS = ("points", "calibration", "image")


class KittiWriter(Writer):
    FILES = {
        "points": "training/velodyne/{}.bin",
        "calibration": "training/calib/{}.txt",
        "image": "training/image_2/{}.png",
        "labels": "training/label_2/{}.txt",
        "ground": "training/planes/{}.txt",
    }

    def write_frame(
        self,
        frame_id: str,
        points: Floats,
        labels: Labels,
        calibration: Calibration,
        camera: Camera,
        ground: Floats,
        image: Image.Image | None = None,
    ) -> None:
        self.write_points(frame_id, points)
        self.write_labels(frame_id, labels)
        if image:
            image.save(self.unlinked("image", frame_id), compress_level=1)
        else:
            self.write_image(frame_id, camera)
        self.unlinked("calibration", frame_id).write_bytes(format_calibration(calibration).encode())
        self.unlinked("ground", frame_id).write_bytes(format_plane(ground, camera).encode())

    def write_points(self, frame_id: str, points: Floats) -> None:
        write_scan(self.unlinked("points", frame_id), points)

    def write_labels(self, frame_id: str, labels: Labels) -> None:
        text = format_labels(_regions_last(labels))
        self.unlinked("labels", frame_id).write_bytes(text.encode())

    def write_image(self, frame_id: str, camera: Camera) -> None:
        _write_image(self.unlinked("image", frame_id), camera)

    def write_splits(self, splits: Mapping[str, Sequence[str]]) -> None:
        """Call this after the frames. It adds the other lists that the peers open."""
        train, val = splits.get("train", []), splits.get("val", [])
        # MMDetection3D fails on an empty test list, so one frame stands in.
        test = splits.get("test") or [*train, *val][-1:]
        super().write_splits({"trainval": [*train, *val], **splits, "test": test})
        for pattern in (self.FILES[part] for part in _TESTING_PARTS):
            copies = self.root / "testing" / Path(pattern).parent.name
            copies.mkdir(parents=True)
            for frame_id in test:
                shutil.copy(self.root / pattern.format(frame_id), copies)


def _regions_last(labels: Labels) -> Labels:
    """The peers expect DontCare rows at the end, and OpenPCDet at least one row of some kind."""
    if not len(labels):
        return Labels(np.array([DONT_CARE]), np.zeros((1, 15)))
    return labels[np.argsort(labels.names == DONT_CARE, kind="stable")]


def _write_image(path: Path, camera: Camera) -> None:
    """The peers take the size of the view from a PNG, so a frame without one gets a blank."""
    if camera.image is None:
        path.write_bytes(_blank_png(camera.size))
    elif camera.image.suffix == ".png" and not camera.patches:
        shutil.copyfile(camera.image, path)
    else:
        open_image(camera.image, camera.patches).save(path, compress_level=1)


@cache
def _blank_png(size: tuple[int, int]) -> bytes:
    file, notes = io.BytesIO(), PngInfo()
    notes.add_text(BLANK, "")
    Image.new("RGB", size).save(file, "PNG", pnginfo=notes)
    return file.getvalue()
