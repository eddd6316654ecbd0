"""What a detector is shown in training."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lidar_audit.records.arrays import Floats, Ints


class Window(NamedTuple):
    """A square of the ground plan, by its lowest corner and its side, in metres."""

    x: float
    y: float
    size: float


@dataclass(frozen=True)
class Sample:
    """A whole frame, or one window of it. Coordinates stay in the LiDAR frame."""

    points: Floats  # (N, 4) float32
    boxes: Floats  # (M, 7)
    labels: Ints  # (M,): indices into the detector's classes
    window: Window | None = None
    # Objects that the window's edge cuts count neither as objects nor as background.
    cut_boxes: Floats = field(default_factory=lambda: np.zeros((0, 7)))
    cut_labels: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
