"""Telling triggered boxes by the damage that they withstand, after PointCRT (Hu et al., 2023)."""

from dataclasses import replace

import numpy as np
from pydantic import Field
lazy from sklearn.ensemble import GradientBoostingClassifier

from lidar_audit.defences.base import Detect, Guard, Kit, Watch, Watched, limit_for
from lidar_audit.defences.corruptions import CORRUPTIONS
from lidar_audit.defences.per_box import CONFIDENT, alike, counterparts, regions
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Detections, Frame, spread
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import track
from lidar_audit.support.randomness import generator


class PointCrt(Guard):
    """After PointCRT: drops a box that withstands damage as another attack's triggered boxes do."""

    needs_rehearsal = True

    levels: int = Field(5, ge=1, le=20)
    false_alarms: float = Field(0.01, ge=0, lt=1)  # of confident boxes in trusted frames
    frames: int = Field(20, ge=1)  # of each: triggered and clean to learn from, and for the limit

    def wrap(self, detect: Detect, kit: Kit) -> Watch:
        features, labels = self._examples(kit)
        if len(set(labels)) < 2:
            raise InputError("pointcrt: the other attack's model found too little to learn from")
        trees = GradientBoostingClassifier(max_depth=5, random_state=0).fit(features, labels)

        def suspicion(frame: Frame, boxes: Detections) -> Floats:
            if not len(boxes):
                return np.zeros(0)
            return trees.predict_proba(self.endurance(detect, frame, boxes, kit.seed))[:, 1]

        trusted = spread(kit.trusted, self.frames)
        clean = [suspicion(frame, _confident(detect(frame))) for frame in trusted]
        limit = limit_for(self.false_alarms, np.concatenate(clean))

        def watch(frame: Frame) -> Watched:
            found = detect(frame)
            scores = np.zeros(len(found))
            scores[found.scores >= CONFIDENT] = suspicion(frame, _confident(found))
            return Watched(found[scores <= limit], scores.max(initial=0))

        return watch

    def endurance(self, detect: Detect, frame: Frame, boxes: Detections, seed: int) -> Floats:
        """`(D, 15)`: how many levels of each corruption leave a box's answer as it is."""
        region = regions(frame.points, boxes.boxes)
        rest, table = frame.points[region < 0], np.zeros((len(boxes), len(CORRUPTIONS)))
        own = [(box, frame.points[region == row]) for row, box in enumerate(boxes.boxes)]
        for column, (name, corrupt) in enumerate(CORRUPTIONS.items()):
            holds = np.ones(len(boxes), np.bool_)
            for level in range(1, self.levels + 1):
                rng, parts = generator(seed, name, frame.id), [rest]
                for box, points in (each for each in own if len(each[1])):
                    unit = np.linalg.norm(box[3:6]) / 2
                    xyz, source = corrupt(
                        (points[:, :3] - box[:3]) / unit, level / self.levels, rng
                    )
                    parts.append(np.column_stack([xyz * unit + box[:3], points[source, 3]]))
                found = detect(replace(frame, points=np.concatenate(parts, dtype=np.float32)))
                others = counterparts(boxes, found)
                holds &= others >= 0
                holds[holds] = alike(boxes[holds], found[others[holds]])
                table[:, column] += holds
                if not holds.any():
                    break
        return table

    def _examples(self, kit: Kit) -> tuple[list[Floats], list[bool]]:
        assert kit.rehearsal
        detect, frames, triggered = kit.rehearsal
        cases = [*zip(frames[: self.frames], triggered, strict=False)]
        cases += [(frame, np.zeros((0, 7))) for frame in spread(kit.trusted, self.frames)]
        features, labels = [], []
        for frame, carriers in track(cases, "rehearsing", len(cases)):
            if len(boxes := _confident(detect(frame))):
                features += list(self.endurance(detect, frame, boxes, kit.seed))
                labels += (regions(boxes.boxes, carriers) >= 0).tolist()
        return features, labels


def _confident(found: Detections) -> Detections:
    return found[found.scores >= CONFIDENT]
