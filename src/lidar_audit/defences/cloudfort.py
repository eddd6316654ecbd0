"""A vote over copies of the scan with parts removed, after CloudFort (Lan et al., 2024)."""

from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy.spatial.transform import Rotation

from lidar_audit.defences.base import Detect, Guard, Kit, Watch, Watched
from lidar_audit.defences.per_box import CONFIDENT, alike, counterparts, regions
from lidar_audit.records.frame import Detections, Frame

_PARTITIONS = Rotation.from_rotvec(np.r_[np.zeros((1, 3)), np.eye(3)] * np.pi / 4).as_matrix()


class CloudFort(Guard):
    """After CloudFort: takes what is found in a box's place once one eighth of it is removed."""

    agreeing: int = Field(3, ge=1, le=len(_PARTITIONS))  # partitions that must give that answer

    def wrap(self, detect: Detect, kit: Kit) -> Watch:
        def watch(frame: Frame) -> Watched:
            found = detect(frame)
            rows = np.flatnonzero(found.scores >= CONFIDENT)
            boxes, scores, names = found.boxes.copy(), found.scores.copy(), found.names.tolist()
            alarm = 0
            for row, dissent in zip(rows, _dissent(detect, frame, found[rows]), strict=True):
                for _, other in sorted(dissent, key=lambda vote: -vote[1].scores[0]):
                    support = len(
                        {partition for partition, each in dissent if alike(other, each)[0]}
                    )
                    alarm = max(alarm, support)
                    if support >= self.agreeing:
                        boxes[row], scores[row], names[row] = (
                            other.boxes,
                            *other.scores,
                            *other.names,
                        )
                        break
            mended = Detections(boxes, scores, np.array(names, np.str_))
            return Watched(mended[np.argsort(-scores, kind="stable")], alarm)

        return watch


def _dissent(detect: Detect, frame: Frame, boxes: Detections) -> list[list[tuple[int, Detections]]]:
    """For each box: the other answers, with their partitions. One pass serves all boxes."""
    votes: list[list[tuple[int, Detections]]] = [[] for _ in range(len(boxes))]
    region = regions(frame.points, boxes.boxes)
    near = np.flatnonzero(region >= 0)
    offsets = frame.points[near, :3] - boxes.boxes[region[near], :3]
    for partition, turn in enumerate(_PARTITIONS if len(near) else ()):
        octants = (offsets @ turn > 0) @ [1, 2, 4]
        for octant in range(8):
            found = detect(
                replace(frame, points=np.delete(frame.points, near[octants == octant], 0))
            )
            for row, other in enumerate(counterparts(boxes, found)):
                # Finding nothing is no answer: any small object may vanish with an eighth of it.
                if (
                    other >= 0
                    and not alike(boxes[np.array([row])], answer := found[other[None]])[0]
                ):
                    votes[row].append((partition, answer))
    return votes
