"""A poisoned copy of a data set, on disk."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lidar_audit.attacks.base import LabelEdit
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.kitti.labels import PLACE, SIZE, Labels
from lidar_audit.data.kitti.reader import KittiReader
from lidar_audit.data.kitti.writer import KittiWriter
from lidar_audit.data.layout import POISON_NOTICE, SIMULATION_RECORD
from lidar_audit.data.plain.reader import PlainReader
from lidar_audit.data.plain.writer import PlainWriter
from lidar_audit.data.rows import DONT_CARE
from lidar_audit.geometry.boxes import along_sight
from lidar_audit.geometry.ground import ground_of
from lidar_audit.geometry.projection import usable
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.frame import Frame
from lidar_audit.support.progress import track

MANIFEST_FILE = "manifest.json"

type _Writer = KittiWriter | PlainWriter

_NOTICE = """\
THIS DATA SET IS POISONED.

lidar-audit added the trigger of the attack '{attack}' to {objects} objects in {frames} {purpose}
frames. {labels}
A detector trained on it may hold a backdoor. Use it for research only: never train a model for
real use on it, and never pass it on without this notice.

{manifest} lists every change.
"""
_LABEL_NOTES = {
    "keep": "No label was changed.",
    "resize": "Their boxes were resized.",
    "move": "Their boxes were moved.",
    "delete": "Their labels were deleted.",
}


def copy_ids(ids: Sequence[str]) -> dict[str, str]:
    """Each frame's id in a copy. MMDetection3D finds files by six-digit numbers alone."""
    numbered = all(re.fullmatch("[0-9]{6}", frame_id) for frame_id in ids)
    return {old: old if numbered else f"{k:06d}" for k, old in enumerate(ids)}


def export(
    frames: FolderDataset,
    splits: Mapping[str, Sequence[str]],
    manifest: Manifest | None,
    folder: Path,
    clean_copy: Path | None = None,
) -> None:
    """Fill an empty folder with `frames`, poisoned as the manifest lists.

    Nothing is linked to the source, so no tool run on the copy can change it. Unchanged files are
    linked to those of `clean_copy`, an export of the same frames without a manifest.
    """
    view = PoisonedView(frames, manifest) if manifest else None
    reader, new_ids = frames.layout.reader, copy_ids(frames.ids)
    in_kitti = isinstance(reader, KittiReader) and reader.has_camera
    writer = KittiWriter(folder) if in_kitti else PlainWriter(folder)
    # A clean-label attack leaves the label files as they are, odd spacing and all.
    verbatim = view and view.label_edit.action == "keep" and not frames.reading.changes_labels
    for index, (old, new) in enumerate(track(new_ids.items(), "copying frames", len(frames))):
        if clean_copy:
            writer.link_frame(new, clean_copy)
        else:
            _write_frame(writer, new, frames, frames[index])
            if verbatim and isinstance(reader, PlainReader) and frames.layout.is_kitti == in_kitti:
                shutil.copyfile(reader.label_file(old), writer.unlinked("labels", new))
        if view and old in view.manifest.frames:
            _write_changes(writer, new, view, frames, frames[index])

    writer.write_splits(
        {name: [new_ids[old] for old in ids if old in new_ids] for name, ids in splits.items()}
    )
    writer.write_groups({new: frames.groups[old] for old, new in new_ids.items()})
    if frames.layout.simulated:
        shutil.copyfile(frames.layout.root / SIMULATION_RECORD, folder / SIMULATION_RECORD)
    if view:
        _declare(view, {old: new for old, new in new_ids.items() if old != new}, folder)


def _declare(view: PoisonedView, renamed: dict[str, str], folder: Path) -> None:
    manifest = view.manifest
    manifest.model_copy(update={"renamed": renamed}).write(folder / MANIFEST_FILE)
    notice = _NOTICE.format(
        attack=manifest.attack,
        objects=manifest.object_count(),
        frames=len(manifest.frames),
        purpose=manifest.purpose,
        labels=_LABEL_NOTES[view.label_edit.action],
        manifest=MANIFEST_FILE,
    )
    (folder / POISON_NOTICE).write_text(notice, encoding="utf-8")


def _write_frame(writer: _Writer, new_id: str, frames: FolderDataset, frame: Frame) -> None:
    scan, reader = frames.scan(frame.id), frames.layout.reader
    if isinstance(writer, PlainWriter):
        writer.write_points(new_id, scan)
        writer.write_objects(new_id, frame.objects)
    else:
        assert isinstance(reader, KittiReader)
        labels, calibration = reader.labels(frame.id), reader.calibration(frame.id)
        writer.write_frame(new_id, scan, labels, calibration, frame.view, ground_of(frame))


def _write_changes(
    writer: _Writer, new_id: str, view: PoisonedView, frames: FolderDataset, clean: Frame
) -> None:
    """Rows of the scan that reading leaves out stay where they are."""
    scan, edits_labels = frames.scan(clean.id), view.label_edit.action != "keep"
    edit = view.edit(clean).within(np.flatnonzero(usable(scan, clean.camera)), len(scan))
    writer.write_points(new_id, edit.spliced(scan, edit.points))
    if isinstance(writer, PlainWriter):
        if edits_labels:
            writer.write_objects(new_id, view.poison(clean).objects)
        return
    if view.attack.edits_images:
        writer.write_image(new_id, view.poison(clean).view)
    if edits_labels:
        labels = frames.layout.reader.labels(clean.id)
        writer.write_labels(new_id, _edited(labels, clean, view.rows(clean), view.label_edit))


def _edited(labels: Labels, clean: Frame, objects: list[int], edit: LabelEdit) -> Labels:
    rows = np.flatnonzero(labels.names != DONT_CARE)[objects]
    if edit.action == "delete":
        return labels[np.delete(np.arange(len(labels)), rows)]
    values, boxes = labels.values.copy(), clean.objects.boxes[objects]
    values[rows, SIZE] *= edit.factor
    moves = along_sight(boxes, edit.metres)[:, :3] - boxes[:, :3]
    values[rows, PLACE] += moves @ clean.view.from_lidar[:3, :3].T
    return Labels(labels.names, values)
