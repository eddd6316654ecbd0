"""Screens that look for poisoned objects in the trained victim's features."""

from abc import abstractmethod

import numpy as np
from pydantic import Field
lazy from sklearn.cluster import KMeans

from lidar_audit.defences.base import Kit, Screen
from lidar_audit.defences.per_object import require_object_views, worst_objects
from lidar_audit.detectors.base import Detector
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frames


class _ByFeatures(Screen):
    @abstractmethod
    def suspicion(self, features: Floats) -> Floats:
        """`(M,)` from one class's `(M, C)` features, which have mean 0."""

    def require_fit(self, detector: Detector) -> None:
        require_object_views(detector)

    def scores(self, frames: Frames, kit: Kit) -> Floats:
        return worst_objects(kit.trained(), frames, lambda views: views.features, self.suspicion)


class ActivationClustering(_ByFeatures):
    """After Chen et al.: splits each class's objects in two, and suspects the smaller part."""

    components: int = Field(10, ge=1)

    def suspicion(self, features: Floats) -> Floats:
        """How far each lies towards the smaller cluster."""
        if not (count := min(self.components, np.linalg.matrix_rank(features))):
            return np.zeros(len(features))
        # The paper's independent components are these, turned, and k-means is blind to a turn.
        reduced = np.linalg.svd(features, full_matrices=False).U[:, :count]
        clusters = KMeans(2, n_init=10, random_state=0).fit(reduced)
        smaller, larger = clusters.cluster_centers_[np.bincount(clusters.labels_).argsort()]
        return reduced @ (smaller - larger)


class SpectralSignatures(_ByFeatures):
    """After Tran et al.: suspects objects far out along their class's main direction."""

    def suspicion(self, features: Floats) -> Floats:
        return np.square(features @ np.linalg.svd(features, full_matrices=False).Vh[0])
