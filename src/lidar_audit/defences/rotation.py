"""Detection in a turned copy of the scan."""

import math
from dataclasses import replace

import numpy as np

from lidar_audit.defences.base import Detect, Guard, Kit, Watch, Watched
from lidar_audit.geometry.boxes import rotate, wrap_angle
from lidar_audit.records.frame import Frame


class Rotation(Guard):
    """Turns the scan about the sensor, and turns the boxes back."""

    angle: float = math.pi / 8  # radians

    def wrap(self, detect: Detect, kit: Kit) -> Watch:
        back = np.eye(4)
        back[:3, :3] = rotate(np.eye(3), self.angle)

        def watch(frame: Frame) -> Watched:
            points = np.column_stack([rotate(frame.points, self.angle), frame.points[:, 3]])
            camera = frame.camera and replace(
                frame.camera, from_lidar=frame.camera.from_lidar @ back
            )
            found = detect(replace(frame, points=points.astype(np.float32), camera=camera))
            centres, yaws = rotate(found.boxes, -self.angle), found.boxes[:, 6] - self.angle
            boxes = np.column_stack([centres, found.boxes[:, 3:6], wrap_angle(yaws)])
            return Watched(replace(found, boxes=boxes))

        return watch
