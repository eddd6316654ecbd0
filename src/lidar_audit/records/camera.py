"""The camera that a frame was labelled in."""

from dataclasses import dataclass
from pathlib import Path

from lidar_audit.records.arrays import Floats


@dataclass(frozen=True)
class Camera:
    """The rectified camera frame has x right, y down and z forward, in metres."""

    from_lidar: Floats  # (4, 4): LiDAR frame to camera frame
    projection: Floats  # (3, 4): camera frame to pixels
    size: tuple[int, int]  # width and height in pixels
    image: Path | None = None
