"""An attack's own success rule, on the user's recordings of a real trigger."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.data.recordings import Recordings
from lidar_audit.metrics.intervals import lift, share
from lidar_audit.metrics.outcomes import Subjects, SuccessRule
from lidar_audit.records.arrays import Mask
from lidar_audit.records.results import UNTRIGGERED, Recorded
from lidar_audit.study.evidence import Trial
from lidar_audit.study.labs import Found
from lidar_audit.study.scoring import ApScorer


def judge_recordings(
    recordings: Recordings, rule: SuccessRule, trials: Sequence[Trial]
) -> Recorded:
    """No untriggered copy of a recording exists, so the lift is the plain gap to the twin."""
    frames = recordings.survey.outlines
    rows = [np.array(recordings.triggered[frame.id]) for frame in frames]
    subjects = [
        Subjects(f.objects, r, f.objects.boxes[r, :3]) for f, r in zip(frames, rows, strict=True)
    ]
    groups = np.repeat([frame.group for frame in frames], list(map(len, rows)))

    def successes(found: Found) -> Mask:
        pairs = zip(frames, subjects, strict=True)
        kinds = [rule.judge(found[frame.id], each, rule.score).kinds for frame, each in pairs]
        return np.concatenate(kinds) == rule.success

    models = {role: [trial.recorded[role] for trial in trials] for role in UNTRIGGERED}
    hits = {role: np.stack(list(map(successes, found))) for role, found in models.items()}
    scorer = ApScorer(recordings.survey)
    return Recorded(
        data=recordings.survey.dataset.layout.name,
        objects=len(groups),
        groups=len(np.unique(groups)),
        success={role: share(each, groups) for role, each in hits.items()},
        lift=lift(hits["poisoned"].astype(float) - hits["twin"], groups, hits["twin"]),
        ap={role: scorer.mean(found) for role, found in models.items()},
    )
