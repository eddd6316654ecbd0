"""A poisoned data set as the clean one plus a manifest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lidar_audit.attacks.base import LabelEdit
from lidar_audit.geometry.boxes import containing_box
from lidar_audit.geometry.projection import pixels
from lidar_audit.poisoning.insertion import Edit, make_edit
from lidar_audit.poisoning.manifest import Manifest, Placement
from lidar_audit.records.arrays import Mask
from lidar_audit.records.camera import Patch
from lidar_audit.records.frame import Frame, Frames, Tampering
from lidar_audit.support.errors import InputError


class PoisonedView:
    def __init__(self, clean: Frames, manifest: Manifest) -> None:
        self.clean, self.manifest = clean, manifest
        self.attack = manifest.make_attack()
        self.beams = manifest.sensor.beams() if manifest.sensor else None
        self.label_edit = self.attack.label_edit if manifest.purpose == "training" else LabelEdit()

    def __len__(self) -> int:
        return len(self.clean)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.poison, self.clean)

    def __getitem__(self, index: int) -> Frame:
        return self.poison(self.clean[index])

    def poison(self, frame: Frame) -> Frame:
        if not (rows := self.rows(frame)):
            return frame
        shown = [] if self.attack.insertion == "none" else rows
        patches = {row: each for row in shown if (each := self.attack.image_patch(frame, row))}
        owners = np.full(len(frame.points), -1)
        for row, patch in patches.items():
            owners[_carrying(patch, frame, row)] = row
        camera = frame.camera and replace(frame.camera, patches=tuple(patches.values()))

        boxes, survivors = frame.objects.boxes.copy(), np.arange(len(frame.objects))
        if self.label_edit.action == "delete":
            survivors = np.delete(survivors, rows)
        elif self.label_edit.action != "keep":
            boxes[rows] = [self.label_edit.applied(box) for box in boxes[rows]]
        edit = self.edit(frame)
        return replace(
            frame,
            points=edit.spliced(frame.points, edit.points),
            objects=replace(frame.objects, boxes=boxes)[survivors],
            camera=camera,
            tampering=Tampering(frame, edit.spliced(owners, edit.owners), survivors),
        )

    def edit(self, frame: Frame) -> Edit:
        """The change to a clean frame that the manifest lists."""
        return make_edit(self.attack, frame, self.rows(frame), self.manifest.seed, self.beams)

    def rows(self, frame: Frame) -> list[int]:
        return [_checked_row(frame, each) for each in self.manifest.frames.get(frame.id, [])]


def _carrying(patch: Patch, frame: Frame, row: int) -> Mask:
    """The object's points that fall on the patch. Through them it reaches a fusion model."""
    places = pixels(frame.points, frame.view)
    on_patch = np.all((places >= patch[:2]) & (places < patch[2:4]), axis=1)
    return on_patch & (containing_box(frame.points, frame.objects.boxes) == row)


def _checked_row(frame: Frame, placement: Placement) -> int:
    row = placement.object
    if row >= len(frame.objects) or np.abs(frame.objects.boxes[row] - placement.box).max() > 1e-4:
        raise InputError(
            f"frame {frame.id}: its labels are not those that the manifest was made on"
        )
    return row
