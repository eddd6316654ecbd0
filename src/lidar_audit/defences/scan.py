"""`lidar-audit scan` as a screen."""

import numpy as np

from lidar_audit.defences.base import Kit, Screen
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frames
from lidar_audit.scanning.scanner import Scanner, worst_score


class Scan(Screen):
    """Drops the frames that the command `scan` flags. It uses no model and no trusted frame."""

    threshold = float(np.nextafter(1, 0))

    def scores(self, frames: Frames, kit: Kit) -> Floats:
        scanner = Scanner(frames.__getitem__, len(frames))
        return np.array([worst_score(spots) for spots in scanner.spots(scanner.summaries)])
