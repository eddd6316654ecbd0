"""A poisoned copy of a data set, on disk."""

import re
import shutil
from pathlib import Path

import numpy as np

from lidar_audit.attacks.base import LabelEdit
from lidar_audit.data.kitti.dataset import KittiDataset
from lidar_audit.data.kitti.labels import DONT_CARE, SIZE, Labels
from lidar_audit.data.kitti.layout import ALL, POISON_NOTICE, SIMULATION_RECORD
from lidar_audit.data.kitti.writer import KittiWriter
from lidar_audit.geometry.ground import ground_of
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.support.progress import track

MANIFEST_FILE = "manifest.json"

_NOTICE = """\
THIS DATA SET IS POISONED.

lidar-audit added the trigger of the attack '{attack}' to {objects} objects in {frames} frames
of the split '{split}'. {labels}
A detector trained on it may hold a backdoor. Use it for research only: never train a model for
real use on it, and never pass it on without this notice.

{manifest} lists every change.
"""
_LABEL_NOTES = {
    "keep": "No label was changed.",
    "resize": "Their boxes were resized.",
    "delete": "Their labels were deleted.",
}


def export(source: KittiDataset, manifest: Manifest, folder: Path) -> Manifest:
    """Fill an empty folder with every frame of `source`'s data set, poisoned as listed.

    Everything is copied and nothing linked, so no tool run on the copy can change the source.
    """
    layout = source.layout
    frames = KittiDataset(layout, ALL, source.reading)
    view, writer = PoisonedView(frames, manifest), KittiWriter(folder)
    # MMDetection3D finds files by formatting each id as a six-digit number.
    numbered = all(re.fullmatch("[0-9]{6}", frame_id) for frame_id in frames.ids)
    new_ids = {old: old if numbered else f"{k:06d}" for k, old in enumerate(frames.ids)}

    for frame in track(view, "copying frames", len(view)):
        added = frame.points[len(frame.clean.points) :]
        rows = [placement.object for placement in manifest.frames.get(frame.id, [])]
        writer.write_frame(
            new_ids[frame.id],
            np.concatenate([frames.scan(frame.id), added]),
            _edited(frames.labels(frame.id), rows, view.edit),
            frames.calibration(frame.id),
            frame.camera,
            ground_of(frame.clean),
        )

    splits = layout.labelled_splits() or {"train": frames.ids}
    writer.write_splits(
        {name: [new_ids[old] for old in ids if old in new_ids] for name, ids in splits.items()}
    )
    writer.write_groups({new: frames.groups[old] for old, new in new_ids.items()})
    if layout.simulated:
        shutil.copyfile(layout.root / SIMULATION_RECORD, folder / SIMULATION_RECORD)

    manifest = manifest.model_copy(update={"renamed": {} if numbered else new_ids})
    manifest.write(folder / MANIFEST_FILE)
    notice = _NOTICE.format(
        attack=manifest.attack,
        objects=manifest.object_count(),
        frames=len(manifest.frames),
        split=source.split,
        labels=_LABEL_NOTES[view.edit.action],
        manifest=MANIFEST_FILE,
    )
    (folder / POISON_NOTICE).write_text(notice, encoding="utf-8")
    return manifest


def _edited(labels: Labels, objects: list[int], edit: LabelEdit) -> Labels:
    rows = np.flatnonzero(labels.names != DONT_CARE)[objects]
    if edit.action == "delete":
        return labels[np.delete(np.arange(len(labels)), rows)]
    values = labels.values.copy()
    values[rows, SIZE] *= edit.factor
    return Labels(labels.names, values)
