"""The objects that the report draws."""

from collections import Counter

import numpy as np

from lidar_audit.data.folder import FolderDataset
from lidar_audit.geometry.boxes import distance_to_footprints
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Detections
from lidar_audit.records.results import Example, FoundBox, View
from lidar_audit.study.evidence import CONDITIONS, Evidence

_EXAMPLES = 2
_RADIUS = 4.5  # metres
_BOX_RADIUS = 3.0  # metres to its nearest edge
_MAX_POINTS = 2000
_CLEAR_RANGE = 14.0  # metres: near enough for many points, far enough to be seen whole


def choose_examples(evidence: Evidence, val: FolderDataset) -> list[Example]:
    """One object for each of the commonest patterns of outcomes under the first seed."""
    score, trial = evidence.plan.attack.rule.score, evidence.trials[0]
    patterns = {
        k: tuple(str(evidence.outcomes[condition, score].kinds[0, k]) for condition in CONDITIONS)
        for k in np.flatnonzero(evidence.found_by_base).tolist()
    }

    def awkwardness(k: int) -> tuple[int, float]:
        frame, row = evidence.subjects[k]
        distance = np.hypot(*frame.objects.boxes[row, :2])
        return frame.objects.difficulty[row], abs(distance - _CLEAR_RANGE)

    examples = []
    for pattern, alike in Counter(patterns.values()).most_common(_EXAMPLES):
        chosen = min((k for k in patterns if patterns[k] == pattern), key=awkwardness)
        outline, row = evidence.subjects[chosen]
        frame, box = val[val.ids.index(outline.id)], outline.objects.boxes[row]
        edit = PoisonedView(val, evidence.plan.test).edit(frame)
        views = {
            condition: View(
                outcome=kind, found=_boxes(trial.found[condition][frame.id], box, score)
            )
            for condition, kind in zip(CONDITIONS, pattern, strict=True)
        }
        examples.append(
            Example(
                frame=frame.id,
                name=frame.objects.names[row],
                box=box.round(3).tolist(),
                seed=trial.seed,
                alike=alike,
                points=_points(np.delete(frame.points, edit.hidden, axis=0), box),
                trigger=_points(edit.points, box),
                hidden=_points(frame.points[edit.hidden], box),
                views=views,
            )
        )
    return examples


def _points(points: Floats, box: Floats) -> list[list[float]]:
    near = points[np.linalg.norm(points[:, :2] - box[:2], axis=1) < _RADIUS, :3]
    return near[:: len(near) // _MAX_POINTS + 1].astype(np.float64).round(2).tolist()


def _boxes(found: Detections, box: Floats, score: float) -> list[FoundBox]:
    near = distance_to_footprints(box[None, :2], found.boxes)[0] <= _BOX_RADIUS
    return [
        FoundBox(
            name=found.names[k],
            score=round(found.scores[k], 3),
            box=found.boxes[k].round(3).tolist(),
        )
        for k in np.flatnonzero(near & (found.scores >= score))
    ]
