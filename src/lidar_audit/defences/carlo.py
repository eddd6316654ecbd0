"""A free-space check of each detected car, after CARLO (Sun et al., 2020)."""

import numpy as np
from pydantic import Field

from lidar_audit.defences.base import Detect, Guard, Kit, Watch, Watched, limit_for
from lidar_audit.defences.per_box import CONFIDENT
from lidar_audit.geometry.boxes import rotate
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame, spread

_CELL = 0.25  # metres
_STEPS = 48  # along a ray's path through a box


class Carlo(Guard):
    """After CARLO: drops a detected car that too many of the sensor's rays passed through."""

    classes: tuple[str, ...] = ("Car",)
    false_alarms: float = Field(0.01, ge=0, lt=1)  # of confident boxes in trusted frames
    frames: int = Field(100, ge=1)  # trusted ones, to set the thresholds on

    def wrap(self, detect: Detect, kit: Kit) -> Watch:
        clean: list[Floats] = [np.zeros((0, 2))]
        for frame in spread(kit.trusted, self.frames):
            found = detect(frame)
            boxes = found.boxes[np.isin(found.names, self.classes) & (found.scores >= CONFIDENT)]
            clean += [penetration(frame.points, box)[None] for box in boxes]
        table = np.concatenate(clean)
        surely_real, surely_false = limit_for(0.5, table[:, 0]), limit_for(0, table[:, 0])

        def suspicion(behind: float, crossed: float) -> float:
            """The first stage settles the clear cases."""
            return 0 if behind <= surely_real else 1 if behind > surely_false else crossed

        limit = limit_for(self.false_alarms, [suspicion(*row) for row in table])

        def watch(frame: Frame) -> Watched:
            found = detect(frame)
            scores = np.zeros(len(found))
            for row in np.flatnonzero(np.isin(found.names, self.classes)):
                scores[row] = suspicion(*penetration(frame.points, found.boxes[row]))
            return Watched(found[scores <= limit], scores[found.scores >= CONFIDENT].max(initial=0))

        return watch


def penetration(points: Floats, box: Floats) -> Floats:
    """Of the rays towards a box, the share that end behind it; of its cells, the share crossed."""
    aside = np.abs(points[:, 0] * box[1] - points[:, 1] * box[0])
    xyz = points[aside <= np.hypot(*points[:, :2].T) * np.hypot(*box[3:5]) / 2, :3]
    origin, rays, half = rotate(-box[:3], -box[6]), rotate(xyz, -box[6]), box[3:6] / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = (-half - origin) / rays, (half - origin) / rays  # 1 is where the ray ends
    enters, leaves = np.fmin(low, high).max(axis=1), np.fmax(low, high).min(axis=1)
    if not (towards := (enters < leaves) & (leaves > 0)).any():
        return np.zeros(2)
    inside = towards & (enters < 1)
    along = np.linspace(enters[inside].clip(min=0), leaves[inside].clip(max=1), _STEPS + 2)[1:-1]
    shape = np.ceil(box[3:6] / _CELL).astype(np.int64)
    cells = ((origin + along[..., None] * rays[inside] + half) / _CELL).astype(np.int64)
    crossed = np.unique(np.ravel_multi_index(tuple(cells.reshape(-1, 3).T), shape, mode="clip"))
    return np.array([np.mean(leaves[towards] < 1), len(crossed) / shape.prod()])
