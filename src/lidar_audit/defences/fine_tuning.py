"""Repairs that train the finished victim a little further, on trusted frames."""

import bisect
import copy
import math

import numpy as np
from pydantic import Field

from lidar_audit.defences.base import Kit, Repair
from lidar_audit.defences.per_object import require_object_views
from lidar_audit.detectors.base import Detector
from lidar_audit.metrics.outcomes import is_found
from lidar_audit.records.frame import spread
from lidar_audit.training.loop import train

_SCORE = 0.3
_STEP = 0.01  # share of the channels


class FineTuning(Repair):
    """Trains further on the trusted frames alone."""

    share: float = Field(0.25, gt=0)  # of the victim's own steps
    rate_factor: float = Field(0.5, gt=0)  # on its learning rate

    def after(self, detector: Detector, kit: Kit) -> None:
        recipe = kit.recipe
        changes = {
            "steps": math.ceil(self.share * recipe.step_count(len(kit.trusted))),
            "learning_rate": self.rate_factor * recipe.learning_rate,
        }
        train(detector, kit.trusted, recipe.model_copy(update=changes), kit.seed)


class FinePruning(FineTuning):
    """After Liu et al.: silences the channels that trusted objects use least, then fine-tunes."""

    recall_loss: float = Field(0.1, ge=0, lt=1)  # the share of found objects that pruning may cost
    frames: int = Field(50, ge=1)  # trusted ones, to measure that on

    def require_fit(self, detector: Detector) -> None:
        require_object_views(detector)

    def after(self, detector: Detector, kit: Kit) -> None:
        frames = spread(kit.trusted, self.frames)
        features = np.concatenate([detector.examine(frame)[1].features for frame in frames])
        quietest = np.argsort(np.nansum(features, axis=0), kind="stable")

        def recalled(count: int) -> int:
            pruned = copy.deepcopy(detector)
            pruned.silence(quietest[:count])
            pairs = zip(pruned.detect(frames), frames, strict=True)
            return sum(int(is_found(found, frame.objects, _SCORE).sum()) for found, frame in pairs)

        least = max((1 - self.recall_loss) * recalled(0), 1)
        counts = range(0, len(quietest), math.ceil(_STEP * len(quietest)))
        too_many = bisect.bisect(counts, False, lo=1, key=lambda count: recalled(count) < least)
        detector.silence(quietest[: counts[too_many - 1]])
        super().after(detector, kit)
