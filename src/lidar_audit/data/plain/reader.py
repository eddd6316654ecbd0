"""`points/` and `labels/`, or a folder of scans alone."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from lidar_audit.data.files import FrameFiles, child, label_folder, scan_suffix
from lidar_audit.data.plain.boxes import read_boxes
from lidar_audit.data.reader import Reader
from lidar_audit.data.reading import Reading
from lidar_audit.data.scans import read_rows
from lidar_audit.records.arrays import Floats


class PlainReader(Reader):
    SCANS = "points"
    LABELS: tuple[str, ...] = ("labels",)

    def __init__(self, folder: Path, reading: Reading) -> None:
        super().__init__(folder, reading)
        scans = child(folder, self.SCANS) if child(folder, self.SCANS).is_dir() else folder
        self.scans = FrameFiles(scans, scan_suffix(scans) or ".bin")
        labels = label_folder(folder, reading.label_folder, self.LABELS)
        self.label_files = labels and FrameFiles(labels, ".txt")

    def ids(self) -> list[str]:
        return self.scans.ids()

    def scan_name(self, frame_id: str) -> Path:
        return self.scans[frame_id]

    def scan(self, frame_id: str) -> NDArray[Any]:
        return read_rows(self.scan_name(frame_id), self.reading.columns or 4)

    def no_labels(self) -> str | None:
        return None if self.label_files else f"it has no {self.LABELS[-1]} folder"

    def label_file(self, frame_id: str) -> Path:
        assert self.label_files
        return self.label_files[frame_id]

    def boxes(self, frame_id: str) -> tuple[Floats | list[float], list[str]]:
        if self.no_labels():
            return [], []
        boxes, names = read_boxes(self.label_file(frame_id), {})
        return boxes, names.tolist()
