"""A poisoned copy of a data set, on disk."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lidar_audit.attacks.base import LabelEdit
from lidar_audit.data.kitti.dataset import KittiDataset
from lidar_audit.data.kitti.labels import DONT_CARE, PLACE, SIZE, Labels
from lidar_audit.data.kitti.layout import POISON_NOTICE, SIMULATION_RECORD
from lidar_audit.data.kitti.writer import KittiWriter
from lidar_audit.geometry.boxes import along_sight
from lidar_audit.geometry.ground import ground_of
from lidar_audit.geometry.projection import usable
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.frame import Frame
from lidar_audit.support.progress import track

MANIFEST_FILE = "manifest.json"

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
    frames: KittiDataset,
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
    writer, new_ids = KittiWriter(folder), copy_ids(frames.ids)
    # A clean-label attack leaves the label files as they are, odd spacing and all.
    verbatim = view and view.label_edit.action == "keep" and not frames.reading.class_map
    for index, (old, new) in enumerate(track(new_ids.items(), "copying frames", len(frames))):
        if clean_copy:
            writer.link_frame(new, clean_copy)
        else:
            frame, calibration = frames[index], frames.calibration(old)
            scan, labels = frames.scan(old), frames.labels(old)
            writer.write_frame(new, scan, labels, calibration, frame.view, ground_of(frame))
            if verbatim:
                writer.copy_labels(new, frames.path("label_2", old))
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


def _write_changes(
    writer: KittiWriter, new_id: str, view: PoisonedView, frames: KittiDataset, clean: Frame
) -> None:
    """Rows of the scan that reading leaves out stay where they are."""
    scan = frames.scan(clean.id)
    edit = view.edit(clean).within(np.flatnonzero(usable(scan, clean.camera)), len(scan))
    writer.write_points(new_id, edit.spliced(scan, edit.points))
    if view.attack.edits_images:
        writer.write_image(new_id, view.poison(clean).view)
    if view.label_edit.action != "keep":
        labels = _edited(frames.labels(clean.id), clean, view.rows(clean), view.label_edit)
        writer.write_labels(new_id, labels)


def _edited(labels: Labels, clean: Frame, objects: list[int], edit: LabelEdit) -> Labels:
    rows = np.flatnonzero(labels.names != DONT_CARE)[objects]
    if edit.action == "delete":
        return labels[np.delete(np.arange(len(labels)), rows)]
    values, boxes = labels.values.copy(), clean.objects.boxes[objects]
    values[rows, SIZE] *= edit.factor
    moves = along_sight(boxes, edit.metres)[:, :3] - boxes[:, :3]
    values[rows, PLACE] += moves @ clean.view.from_lidar[:3, :3].T
    return Labels(labels.names, values)
