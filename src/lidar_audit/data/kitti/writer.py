"""Writing a data set in the strict form that MMDetection3D and OpenPCDet can prepare."""

import csv
import io
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from lidar_audit.data.kitti.calibration import Calibration, format_calibration, format_plane
from lidar_audit.data.kitti.labels import DONT_CARE, Labels, format_labels
from lidar_audit.data.kitti.scans import write_scan
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Camera, open_image

_SUFFIXES = {"velodyne": "bin", "calib": "txt", "image_2": "png", "label_2": "txt", "planes": "txt"}
_TESTING_FOLDERS = ("velodyne", "calib", "image_2")


def _file(folder: str, frame_id: str) -> Path:
    return Path(folder, f"{frame_id}.{_SUFFIXES[folder]}")


class KittiWriter:
    def __init__(self, root: Path) -> None:
        self.root = root
        for side in ("training", "testing"):
            for folder in _TESTING_FOLDERS:
                (root / side / folder).mkdir(parents=True)
        for folder in ("training/label_2", "training/planes", "ImageSets"):
            (root / folder).mkdir()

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
        folder = self.root / "training"
        self.write_points(frame_id, points)
        self.write_labels(frame_id, labels)
        image_path = folder / _file("image_2", frame_id)
        if image:
            image.save(image_path, compress_level=1)
        else:
            _write_image(image_path, camera)
        texts = {
            "calib": format_calibration(calibration),
            "planes": format_plane(ground, camera),
        }
        for name, text in texts.items():
            (folder / _file(name, frame_id)).write_bytes(text.encode())

    def write_points(self, frame_id: str, points: Floats) -> None:
        write_scan(self._unlinked("velodyne", frame_id), points)

    def write_labels(self, frame_id: str, labels: Labels) -> None:
        text = format_labels(_regions_last(labels))
        self._unlinked("label_2", frame_id).write_bytes(text.encode())

    def write_image(self, frame_id: str, camera: Camera) -> None:
        _write_image(self._unlinked("image_2", frame_id), camera)

    def copy_labels(self, frame_id: str, source: Path) -> None:
        shutil.copyfile(source, self._unlinked("label_2", frame_id))

    def _unlinked(self, folder: str, frame_id: str) -> Path:
        """A path for a new file, so that nothing is written through a link."""
        path = self.root / "training" / _file(folder, frame_id)
        path.unlink(missing_ok=True)
        return path

    def link_frame(self, frame_id: str, other: Path) -> None:
        """Share a frame's files with another data set that this class wrote."""
        for folder in _SUFFIXES:
            file = "training" / _file(folder, frame_id)
            try:
                (self.root / file).hardlink_to(other / file)
            except OSError:  # Some file systems have no links.
                shutil.copyfile(other / file, self.root / file)

    def write_splits(self, splits: Mapping[str, Sequence[str]]) -> None:
        """Call this after the frames. The peers open all four of KITTI's lists."""
        train, val = splits.get("train", []), splits.get("val", [])
        lists = {"trainval": [*train, *val], **splits}
        # MMDetection3D fails on an empty test list, so one frame stands in.
        lists["test"] = splits.get("test") or [*train, *val][-1:]
        for name, ids in lists.items():
            text = "".join(f"{frame_id}\n" for frame_id in ids)
            (self.root / "ImageSets" / f"{name}.txt").write_bytes(text.encode())
        for frame_id in lists["test"]:
            for file in (_file(folder, frame_id) for folder in _TESTING_FOLDERS):
                shutil.copyfile(self.root / "training" / file, self.root / "testing" / file)

    def write_groups(self, groups: Mapping[str, str]) -> None:
        with (self.root / "groups.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([("frame", "group"), *groups.items()])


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
    file = io.BytesIO()
    Image.new("RGB", size).save(file, "PNG")
    return file.getvalue()
