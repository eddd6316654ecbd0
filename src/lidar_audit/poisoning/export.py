"""A poisoned copy of a data set, on disk."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.layout import POISON_NOTICE, SIMULATION_RECORD
from lidar_audit.poisoning.copies import copy_of
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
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
    frames: FolderDataset,
    splits: Mapping[str, Sequence[str]],
    manifest: Manifest | None,
    folder: Path,
    clean_copy: Path | None = None,
    read_only: bool = False,
) -> None:
    """Fill an empty folder with `frames`, poisoned as the manifest lists.

    Nothing is linked to the source, so no tool run on the copy can change it. Unchanged files are
    linked to those of `clean_copy`, an export of the same frames without a manifest.
    """
    view = PoisonedView(frames, manifest) if manifest else None
    copy, new_ids = copy_of(frames, folder), copy_ids(frames.ids)
    writer = copy.writer
    for index, (old, new) in enumerate(track(new_ids.items(), "copying frames", len(frames))):
        if clean_copy:
            writer.link_frame(new, clean_copy)
        else:
            copy.write(new, frames[index])
            if view and view.label_edit.action == "keep":
                copy.keep_label_file(new, old)
        if view and old in view.manifest.frames:
            copy.write_changes(new, frames[index], view)
        if read_only:
            writer.protect_frame(new)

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
