"""The usual size of each class, from labels of which some may have been edited."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.geometry.boxes import resized
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Objects

LEAST_SIZES = 15  # different ones: one road user is labelled again and again
# A size is odd beyond this many robust standard deviations and, however alike a class's objects
# are, this factor. In order: length, width, height, volume, and the growth and the shrinking
# that all three share.
_SPREADS = np.array([9, 9, 9, 9, 3, 3])
_LEAST_FACTORS = np.log([2, 1.8, 1.6, 2, 1.25, 1.25])


class UsualSizes:
    def __init__(self, frames: Sequence[Objects]) -> None:
        names = np.concatenate([each.names for each in frames])
        sizes = _log_sizes(np.concatenate([each.boxes for each in frames]))
        self.classes: dict[str, tuple[Floats, Floats]] = {}  # the middle sizes, and the limits
        for name in set(names.tolist()):
            if len(own := np.unique(sizes[names == name], axis=0)) >= LEAST_SIZES:
                # The half that lies closest together is all honest, as long as most labels are.
                ranked, half = np.sort(own, axis=0), len(own) // 2
                widths = ranked[half:] - ranked[: len(own) - half]
                middle = ranked[widths.argmin(axis=0) + half // 2, np.arange(4)]
                tightest = widths.min(axis=0)
                # It misses a second kind within the class, which the middle half shows.
                middle_half = np.ptp(np.quantile(own, [0.25, 0.75], axis=0), axis=0)
                spread = np.clip(middle_half, tightest, 2 * tightest) / 1.349
                # A second kind that is smaller all round is what shrunk labels look like.
                spread = np.append(spread, [spread[:3].mean(), tightest[:3].mean() / 1.349])
                limits = np.maximum(_SPREADS * spread, _LEAST_FACTORS)
                self.classes[name] = middle, limits * (1 + 10 / len(own))  # A few say little.

    def oddness(self, objects: Objects) -> Floats:
        """`(M,)`: 1 or more for a size that its class does not have."""
        scores = np.zeros(len(objects))
        for name, (middle, limits) in self.classes.items():
            changes = _log_sizes(objects.boxes[own := objects.names == name]) - middle
            shared = changes[:, :3].min(axis=1), -changes[:, :3].max(axis=1)
            scores[own] = (np.column_stack([np.abs(changes), *shared]) / limits).max(axis=1)
        return scores

    def restored(self, objects: Objects) -> Floats:
        """`(M, 7)` boxes, with the odd ones scaled to their class's usual height."""
        boxes = objects.boxes.copy()
        for row in np.flatnonzero(self.oddness(objects) >= 1):
            height = np.exp(self.classes[objects.names[row]][0][2])
            boxes[row] = resized(boxes[row], height / boxes[row, 5])
        return boxes


def _log_sizes(boxes: Floats) -> Floats:
    logs = np.log(boxes[:, 3:6].clip(min=1e-6))
    return np.column_stack([logs, logs.sum(axis=1)])
