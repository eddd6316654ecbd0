"""KITTI's AP of a study's models."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.data.kitti.labels import OCCLUSION, Labels, results_from_detections
from lidar_audit.data.survey import Survey
from lidar_audit.metrics.kitti_ap import kitti_ap
from lidar_audit.records.arrays import Mask
from lidar_audit.records.frame import Frame
from lidar_audit.study.labs import Found

RANGES = {"under 15 m": (0.0, 15.0), "15 to 30 m": (15.0, 30.0), "over 30 m": (30.0, np.inf)}
_IGNORED = 3  # as an occlusion: an object that no level of difficulty counts


class ApScorer:
    """Moderate 3D AP40 by class on one split."""

    def __init__(self, val: Survey) -> None:
        self.frames = val.outlines
        reader = val.dataset.layout.reader
        self.labels = {frame.id: reader.labels(frame.id) for frame in self.frames}
        # A model is scored more than once in a cell. Holding `found` keeps its id unique.
        self._scored: dict[object, tuple[Found, dict[str, float]]] = {}

    def mean(
        self,
        models: Sequence[Found],
        frames: Sequence[Frame] | None = None,
        band: tuple[float, float] | None = None,
    ) -> dict[str, float]:
        """On some of the frames, and between two distances in metres, if those are given."""
        tables = [self._score(found, frames or self.frames, band) for found in models]
        return {name: float(np.mean([table[name] for table in tables])) for name in tables[0]}

    def _score(
        self, found: Found, frames: Sequence[Frame], band: tuple[float, float] | None
    ) -> dict[str, float]:
        if (key := (id(found), tuple(frame.id for frame in frames), band)) not in self._scored:
            labels = [self.labels[frame.id] for frame in frames]
            results = [results_from_detections(found[f.id], f.camera) for f in frames]
            if band:
                labels = [_ignoring(each, ~_within(each, band)) for each in labels]
                results = [each[_within(each, band)] for each in results]
            table = kitti_ap(labels, results, on_images=False)["ap40"]["3d"]
            self._scored[key] = found, {name: ap["moderate"] for name, ap in table.items()}
        return self._scored[key][1]


def _within(rows: Labels, band: tuple[float, float]) -> Mask:
    distances = rows.distances()
    return (distances >= band[0]) & (distances < band[1])


def _ignoring(labels: Labels, rows: Mask) -> Labels:
    values = labels.values.copy()
    values[rows, OCCLUSION] = _IGNORED
    return Labels(labels.names, values)
