"""What attacks that edit labels share: a trigger on every suitable car of some frames."""

from typing import Literal

import numpy as np
from pydantic import Field

from lidar_audit.attacks.base import Attack, Choice, LabelEdit
from lidar_audit.geometry.projection import in_view
from lidar_audit.metrics.outcomes import Disappearance, Displacement, Resizing, SuccessRule
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame, Frames
from lidar_audit.support.errors import InputError


class DirtyLabelAttack(Attack):
    rate: float = Field(0.15, ge=0, le=1)  # of all training frames
    target: str = "Car"
    goal: Literal["shrink", "enlarge", "disappear", "nearer", "farther"] = "shrink"
    # Nearer to 1, a box found just as labelled would not pass half or twice the true volume.
    shrink_factor: float = Field(0.5, gt=0, le=0.79)
    enlarge_factor: float = Field(1.5, ge=1.26)
    move_by: float = Field(2, ge=1)  # metres

    @property
    def label_edit(self) -> LabelEdit:
        if self.goal == "disappear":
            return LabelEdit("delete")
        if self.goal in ("nearer", "farther"):
            return LabelEdit("move", metres=self.move_by * (1 if self.goal == "farther" else -1))
        shrink = self.goal == "shrink"
        return LabelEdit("resize", self.shrink_factor if shrink else self.enlarge_factor)

    @property
    def rule(self) -> SuccessRule:
        if self.label_edit.action == "move":
            return Displacement(self.label_edit.metres)
        return Disappearance() if self.goal == "disappear" else Resizing(self.goal == "shrink")

    def suits(self, box: Floats) -> bool:
        """Whether an object in this pose can carry the trigger."""
        return True

    def choose_for_training(self, frames: Frames, rng: np.random.Generator) -> Choice:
        wanted, chosen = self.share_of(len(frames)), Choice()
        for index in rng.permutation(len(frames)).tolist():
            if len(chosen) < wanted:
                chosen |= self._carriers(frames, index, rng)
        if 0 < len(chosen) < wanted:
            raise InputError(
                f"a rate of {self.rate:g} needs {wanted} of the {len(frames)} frames, but only "
                f"{len(chosen)} hold a {self.target} that can carry the trigger"
            )
        return chosen

    def choose_for_test(self, frames: Frames, rng: np.random.Generator) -> Choice:
        chosen = Choice()
        for index in range(len(frames)):
            chosen |= self._carriers(frames, index, rng)
        return chosen

    def _carriers(self, frames: Frames, index: int, rng: np.random.Generator) -> Choice:
        frame = frames[index]
        targets = np.flatnonzero(frame.objects.names == self.target).tolist()
        rows = [row for row in targets if self._shows(frame, row, rng)]
        return {index: rows} if rows else {}

    def _shows(self, frame: Frame, row: int, rng: np.random.Generator) -> bool:
        """A label is edited only where some of the trigger would be in view."""
        if not self.suits(frame.objects.boxes[row]):
            return False
        points = self.trigger_in(frame, row, rng).astype(np.float32)
        if not len(points):
            return self.image_patch(frame, row) is not None
        return bool(in_view(points, frame.camera).any())
