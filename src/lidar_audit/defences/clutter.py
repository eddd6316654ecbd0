"""Training that makes added points mean nothing."""

from pydantic import Field

from lidar_audit.defences.base import Repair
from lidar_audit.records.frame import Frames
from lidar_audit.records.recipe import Recipe


class Clutter(Repair):
    """Trains with random shapes on and around objects, under their true labels."""

    retrains = True

    share: float = Field(0.25, gt=0, le=1)  # of the objects

    def before(self, frames: Frames, recipe: Recipe) -> tuple[Frames, Recipe]:
        return frames, recipe.updated({"augmentation": {"clutter": self.share}}, "clutter")
