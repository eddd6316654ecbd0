"""How much of the poison a training run really saw."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.detectors.base import Losses
from lidar_audit.records.exposure import Exposure
from lidar_audit.training.batches import Shown


def count_exposure(exposure: Exposure, batch: Sequence[Shown], losses: Losses) -> None:
    """Add one step to the running counts."""
    for index, shown in enumerate(batch):
        on_trigger = shown.owners >= 0
        if not on_trigger.any():
            continue
        kept = losses.kept[index] if losses.kept else np.True_
        matched = losses.matched[index] if losses.matched else np.True_
        reached = shown.owners[on_trigger & kept]
        poisoned = np.isin(shown.objects, shown.owners[on_trigger])
        exposure.triggers += len(np.unique(reached))
        exposure.points_offered += int(on_trigger.sum())
        exposure.points_kept += len(reached)
        exposure.labelled_objects += int(poisoned.sum())
        exposure.objects_without_anchor += int((poisoned & ~matched).sum())
