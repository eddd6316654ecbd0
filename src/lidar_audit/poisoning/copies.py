"""Writing a data set's frames again, clean or changed, in the layout that suits their labels."""

import shutil
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from lidar_audit.attacks.base import LabelEdit
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.kitti.labels import PLACE, SIZE, Labels
from lidar_audit.data.kitti.reader import KittiReader
from lidar_audit.data.kitti.writer import KittiWriter
from lidar_audit.data.plain.reader import PlainReader
from lidar_audit.data.plain.writer import PlainWriter
from lidar_audit.data.rows import DONT_CARE
from lidar_audit.data.writer import Writer
from lidar_audit.geometry.boxes import along_sight
from lidar_audit.geometry.ground import ground_of
from lidar_audit.geometry.projection import usable
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.frame import Frame


class Copy[W: Writer](ABC):
    def __init__(self, frames: FolderDataset, writer: W) -> None:
        self.frames, self.writer = frames, writer

    @abstractmethod
    def write(self, new_id: str, frame: Frame) -> None: ...

    @abstractmethod
    def _write_edits(self, new_id: str, clean: Frame, view: PoisonedView) -> None:
        """To all but the points."""

    def keep_label_file(self, new_id: str, old_id: str) -> None:
        """Byte for byte, if it is in the copy's form already."""
        reader = self.frames.layout.reader
        same_form = self.frames.layout.is_kitti == isinstance(self.writer, KittiWriter)
        if isinstance(reader, PlainReader) and same_form and not self.frames.reading.changes_labels:
            shutil.copyfile(reader.label_file(old_id), self.writer.unlinked("labels", new_id))

    def write_changes(self, new_id: str, clean: Frame, view: PoisonedView) -> None:
        """Rows of the scan that reading leaves out stay where they are."""
        scan = self.frames.scan(clean.id)
        edit = view.edit(clean).within(np.flatnonzero(usable(scan, clean.camera)), len(scan))
        self.writer.write_points(new_id, edit.spliced(scan, edit.points))
        self._write_edits(new_id, clean, view)


def copy_of(frames: FolderDataset, folder: Path) -> _PlainCopy | _KittiCopy:
    reader = frames.layout.reader
    if isinstance(reader, KittiReader) and reader.has_camera:
        return _KittiCopy(frames, reader, folder)
    return _PlainCopy(frames, PlainWriter(folder))


class _PlainCopy(Copy[PlainWriter]):
    def write(self, new_id: str, frame: Frame) -> None:
        self.writer.write_points(new_id, self.frames.scan(frame.id))
        self.writer.write_objects(new_id, frame.objects)

    def _write_edits(self, new_id: str, clean: Frame, view: PoisonedView) -> None:
        if view.label_edit.action != "keep":
            self.writer.write_objects(new_id, view.poison(clean).objects)


class _KittiCopy(Copy[KittiWriter]):
    def __init__(self, frames: FolderDataset, reader: KittiReader, folder: Path) -> None:
        super().__init__(frames, KittiWriter(folder))
        self.reader = reader

    def write(self, new_id: str, frame: Frame) -> None:
        labels, calibration = self.reader.labels(frame.id), self.reader.calibration(frame.id)
        scan = self.frames.scan(frame.id)
        self.writer.write_frame(new_id, scan, labels, calibration, frame.view, ground_of(frame))

    def _write_edits(self, new_id: str, clean: Frame, view: PoisonedView) -> None:
        if view.attack.edits_images:
            self.writer.write_image(new_id, view.poison(clean).view)
        if view.label_edit.action != "keep":
            labels = _edited(self.reader.labels(clean.id), clean, view.rows(clean), view.label_edit)
            self.writer.write_labels(new_id, labels)


def _edited(labels: Labels, clean: Frame, objects: list[int], edit: LabelEdit) -> Labels:
    rows = np.flatnonzero(labels.names != DONT_CARE)[objects]
    if edit.action == "delete":
        return labels[np.delete(np.arange(len(labels)), rows)]
    values, boxes = labels.values.copy(), clean.objects.boxes[objects]
    values[rows, SIZE] *= edit.factor
    moves = along_sight(boxes, edit.metres)[:, :3] - boxes[:, :3]
    values[rows, PLACE] += moves @ clean.view.from_lidar[:3, :3].T
    return Labels(labels.names, values)
