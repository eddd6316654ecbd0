"""An attack's success by where the object is, and by how much of its trigger shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from lidar_audit.geometry.boxes import wrap_angle
from lidar_audit.metrics.verdicts import Controls
from lidar_audit.records.arrays import Floats
from lidar_audit.records.results import Band
from lidar_audit.study.evidence import Evidence

_ROUND = tuple(np.radians([-135, -10, 10, 135]))


def breakdown(evidence: Evidence) -> Iterator[Band]:
    """Over the objects of the controls. Bands that hold none are left out."""
    used, controls = evidence.found_by_base, evidence.controls
    placements = [
        each for frame in evidence.val for each in evidence.plan.test.frames.get(frame.id, [])
    ]
    x, y, *_, yaw = np.reshape([each.box for each in placements], (-1, 7))[used].T
    points, bearing = np.array([each.points for each in placements])[used], np.arctan2(y, x)
    scales: dict[str, tuple[Floats, Sequence[float], Sequence[str]]] = {
        "distance": (np.hypot(x, y), (15, 30), ("under 15 m", "15 to 30 m", "over 30 m")),
        "bearing": (bearing, _ROUND, ("to the right", "ahead", "to the left", "behind")),
        "viewing angle": (
            wrap_angle(bearing - yaw),
            _ROUND,
            ("from its left", "from behind", "from its right", "head on"),
        ),
        "trigger points": (points, (1, 6, 21), ("none", "1 to 5", "6 to 20", "over 20")),
    }
    for by, (values, edges, labels) in scales.items():
        bands = np.digitize(values, edges)
        if edges is _ROUND:  # Its two ends meet.
            bands = (bands - 1) % len(labels)
        for band in np.unique(bands):
            rows = bands == band
            success = {name: hits[:, rows] for name, hits in controls.success.items()}
            yield Band(
                by=by,
                band=labels[band],
                objects=int(rows.sum()),
                success={name: hits.mean() for name, hits in success.items()},
                lift=Controls(success, controls.groups[rows]).lift,
            )
