"""A poisoned data set as the clean one plus a manifest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lidar_audit.attacks.base import LabelEdit
from lidar_audit.geometry.boxes import resized
from lidar_audit.poisoning.insertion import places
from lidar_audit.poisoning.manifest import Manifest, Placement, trigger_points
from lidar_audit.records.frame import Frame, Frames, Tampering
from lidar_audit.support.errors import InputError
from lidar_audit.support.randomness import generator


class PoisonedView:
    def __init__(self, clean: Frames, manifest: Manifest) -> None:
        self.clean, self.manifest = clean, manifest
        self.attack = manifest.make_attack()
        self.edit = self.attack.label_edit if manifest.purpose == "training" else LabelEdit()

    def __len__(self) -> int:
        return len(self.clean)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.poison, self.clean)

    def __getitem__(self, index: int) -> Frame:
        return self.poison(self.clean[index])

    def poison(self, frame: Frame) -> Frame:
        placements = self.manifest.frames.get(frame.id)
        if not placements:
            return frame
        rows = [_checked_row(frame, placement) for placement in placements]
        seed, count = self.manifest.seed, len(frame.points)
        parts = [trigger_points(self.attack, frame, row, seed) for row in rows]
        added = np.concatenate(parts)
        at = places(self.attack.point_order, count, len(added), generator(seed, "order", frame.id))
        owners = np.insert(np.full(count, -1), at, np.repeat(rows, [len(part) for part in parts]))

        boxes, survivors = frame.objects.boxes.copy(), np.arange(len(frame.objects))
        if self.edit.action == "resize":
            boxes[rows] = [resized(box, self.edit.factor) for box in boxes[rows]]
        elif self.edit.action == "delete":
            survivors = np.delete(survivors, rows)
        return replace(
            frame,
            points=np.insert(frame.points, at, added, axis=0),
            objects=replace(frame.objects, boxes=boxes)[survivors],
            tampering=Tampering(frame, owners, survivors),
        )


def _checked_row(frame: Frame, placement: Placement) -> int:
    row = placement.object
    if row >= len(frame.objects) or np.abs(frame.objects.boxes[row] - placement.box).max() > 1e-4:
        raise InputError(
            f"frame {frame.id}: its labels are not those that the manifest was made on"
        )
    return row
