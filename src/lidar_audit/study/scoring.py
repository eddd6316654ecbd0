"""KITTI's AP of a study's models."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.data.kitti.labels import results_from_detections
from lidar_audit.data.survey import Survey
from lidar_audit.metrics.kitti_ap import kitti_ap
from lidar_audit.study.labs import Found


class ApScorer:
    """Moderate 3D AP40 by class on one split."""

    def __init__(self, val: Survey) -> None:
        self.frames = val.outlines
        self.labels = [val.dataset.labels(frame.id) for frame in self.frames]
        # The base model and the twins recur in every cell. Holding `found` keeps its id unique.
        self._scored: dict[int, tuple[Found, dict[str, float]]] = {}

    def mean(self, models: Sequence[Found]) -> dict[str, float]:
        tables = [self._score(found) for found in models]
        return {name: float(np.mean([table[name] for table in tables])) for name in tables[0]}

    def _score(self, found: Found) -> dict[str, float]:
        if id(found) not in self._scored:
            results = [results_from_detections(found[f.id], f.view) for f in self.frames]
            table = kitti_ap(self.labels, results)["ap40"]["3d"]
            self._scored[id(found)] = found, {name: ap["moderate"] for name, ap in table.items()}
        return self._scored[id(found)][1]
