"""A KITTI-layout folder as a sequence of frames, read on demand."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from lidar_audit.data.kitti.calibration import (
    DEFAULT_IMAGE_SIZE,
    Calibration,
    camera_from,
    read_calibration,
    read_plane,
)
from lidar_audit.data.kitti.labels import DONT_CARE, IMAGE_BOX, Labels, read_labels
from lidar_audit.data.kitti.layout import Layout
from lidar_audit.data.kitti.scans import read_scan
from lidar_audit.data.reading import Reading
from lidar_audit.geometry.projection import usable
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Camera
from lidar_audit.records.frame import Frame, Objects
from lidar_audit.support.errors import InputError


class KittiDataset:
    """One split, cropped to the camera's view because nothing outside it is labelled."""

    def __init__(
        self, layout: Layout, split: str, reading: Reading, ids: list[str] | None = None
    ) -> None:
        self.layout, self.split, self.reading = layout, split, reading
        self.ids = layout.ids(split) if ids is None else ids
        if not self.ids:
            raise InputError(f"{layout.root}: the split '{split}' holds no frames")
        self.root = layout.root
        self.groups = layout.groups(self.ids)
        self.labelled = (layout.frames / "label_2").is_dir()
        self._has_planes = (layout.frames / "planes").is_dir()

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Frame:
        frame_id = self.ids[index]
        scan, camera = self.scan(frame_id), self.camera(frame_id)
        plane = read_plane(self.path("planes", frame_id), camera) if self._has_planes else None
        return self._frame(frame_id, scan.compress(usable(scan, camera), axis=0), camera, plane)

    def as_recorded(self, index: int) -> Frame:
        """With the whole scan, and reflectance on the file's scale. It may be all there is."""
        frame_id = self.ids[index]
        scan = read_scan(self.path("velodyne", frame_id), self.reading.columns or 4, None)
        return self._frame(frame_id, scan, self.camera(frame_id) if self.labelled else None)

    def _frame(
        self, frame_id: str, points: Floats, camera: Camera | None, ground: Floats | None = None
    ) -> Frame:
        labels = self.labels(frame_id)
        return Frame(
            id=frame_id,
            points=points,
            objects=labels.objects(camera) if camera else Objects.none(),
            camera=camera,
            group=self.groups[frame_id],
            ground=ground,
            dont_care=labels.values[labels.names == DONT_CARE, IMAGE_BOX],
        )

    def only(self, ids: Iterable[str]) -> KittiDataset:
        """These frames, in this data set's order."""
        wanted = set(ids)
        kept = [frame_id for frame_id in self.ids if frame_id in wanted]
        return KittiDataset(self.layout, self.split, self.reading, kept)

    def path(self, folder: str, frame_id: str) -> Path:
        suffix = ".bin" if folder == "velodyne" else ".txt"
        return self.layout.frames / folder / f"{frame_id}{suffix}"

    def require_labels(self) -> None:
        if not self.labelled:
            raise InputError(f"{self.layout.frames / 'label_2'}: no such folder; labels are needed")

    def scan(self, frame_id: str) -> Floats:
        """`(N, 4)`: every row of the file, before any crop."""
        return read_scan(self.path("velodyne", frame_id), self.reading.columns or 4)

    def labels(self, frame_id: str) -> Labels:
        if not self.labelled:
            return Labels.none()
        return read_labels(self.path("label_2", frame_id), self.reading.class_map)

    def calibration(self, frame_id: str) -> Calibration:
        return read_calibration(self.path("calib", frame_id))

    def camera(self, frame_id: str) -> Camera:
        images = (self.layout.frames / "image_2" / f"{frame_id}.{kind}" for kind in ("png", "jpg"))
        path = next((image for image in images if image.exists()), None)
        size = DEFAULT_IMAGE_SIZE
        if path:
            try:
                with Image.open(path) as image:
                    size = image.size
            except OSError:
                raise InputError(f"{path}: not a readable image") from None
        return camera_from(self.calibration(frame_id), size, path)
