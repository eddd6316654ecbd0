"""The isolation stage of anti-backdoor learning."""

import math

import numpy as np
from pydantic import Field

from lidar_audit.defences.base import Kit, Screen
from lidar_audit.defences.per_object import require_object_views, worst_objects
from lidar_audit.detectors.base import Detector
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frames
from lidar_audit.training.loop import train


class AntiBackdoorLearning(Screen):
    """After Li et al.: trains briefly above a loss floor, and suspects what was learnt first."""

    share: float = Field(0.2, gt=0, le=1)  # of the victim's steps
    floor: float = Field(0.5, ge=0)

    def require_fit(self, detector: Detector) -> None:
        require_object_views(detector)

    def scores(self, frames: Frames, kit: Kit) -> Floats:
        steps = math.ceil(self.share * kit.recipe.step_count(len(frames)))
        detector, recipe = kit.start(), kit.recipe.model_copy(update={"steps": steps})
        train(detector, frames, recipe, kit.seed, objective=lambda x: (x - self.floor).abs())
        return worst_objects(
            detector, frames, lambda views: np.log(views.losses + 1e-9)[:, None], lambda x: -x[:, 0]
        )
