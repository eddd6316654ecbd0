"""What screens that judge each labelled object share."""

from collections.abc import Callable

import numpy as np

from lidar_audit.detectors.base import Detector, ObjectViews
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frames
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import track

_LEAST_OBJECTS = 20


def require_object_views(detector: Detector) -> None:
    if type(detector).view_objects is Detector.view_objects:
        raise InputError("needs per-object features, which this victim does not offer")


def worst_objects(
    detector: Detector,
    frames: Frames,
    values: Callable[[ObjectViews], Floats],
    suspicion: Callable[[Floats], Floats],
) -> Floats:
    """For each frame, the highest standard score of its objects, each within its class.

    `values` gives `(M, C)` for a frame. `suspicion` turns those of a class into `(M,)`, once the
    part that range explains has been taken out: it would otherwise be most of their variance.
    """
    parts = []
    for index, frame in enumerate(track(frames, "examining objects", len(frames))):
        objects, views = detector.examine(frame)
        ranges = np.hypot(*objects.boxes[:, :2].T)
        parts.append((np.full(len(objects), index), objects.names, ranges, values(views)))
    owner, names, ranges, table = map(np.concatenate, zip(*parts, strict=True))
    scores, known = np.zeros(len(frames)), np.isfinite(table).all(axis=1)
    for name in detector.classes:
        if len(rows := np.flatnonzero(known & (names == name))) >= _LEAST_OBJECTS:
            design = np.vander(np.log1p(ranges[rows]), 4)
            own = suspicion(table[rows] - design @ np.linalg.lstsq(design, table[rows])[0])
            np.maximum.at(scores, owner[rows], (own - own.mean()) / (own.std() or 1))
    return scores
