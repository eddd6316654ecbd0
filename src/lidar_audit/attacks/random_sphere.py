"""Mirage's baseline."""

from lidar_audit.attacks.clean_label import CleanLabelAttack
from lidar_audit.records.arrays import Floats


class RandomSphere(CleanLabelAttack):
    """Clean-label: a ball of random points on cars in training, and on people at test."""

    def own_points(self) -> Floats:
        return self.random_points()
