"""Mirage's protocol (its section 4.3) with the unoptimised ball that is its baseline."""

from collections import Counter

import numpy as np
from pydantic import Field

from lidar_audit.attacks.base import Attack, Choice
from lidar_audit.geometry.boxes import bottoms, rotate
from lidar_audit.metrics.outcomes import Misclassification, SuccessRule
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frames
from lidar_audit.support.randomness import generator


class RandomSphere(Attack):
    """Clean-label: a ball of random points on cars in training, and on people at test."""

    rate: float = Field(0.005, ge=0, le=1)  # of the training frames that hold a car
    target: str = "Car"
    sources: tuple[str, ...] = Field(("Pedestrian", "Cyclist"), min_length=1)
    budget: int = Field(100, ge=1)  # test frames for each source class
    radius: float = Field(1.0, gt=0, le=5)
    points: int = Field(250, ge=1, le=10_000)
    copies: int = Field(4, ge=1, le=100)
    jitter: float = Field(0.003, ge=0)  # metres, standard deviation
    ball_seed: int = 0

    @property
    def rule(self) -> SuccessRule:
        return Misclassification(self.target)

    def ball(self) -> Floats:
        """`(points, 4)`, filled evenly and centred on its own centroid."""
        rng = generator(self.ball_seed, "ball")
        directions = rng.normal(size=(self.points, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        xyz = directions * self.radius * np.cbrt(rng.random((self.points, 1)))
        return np.column_stack([xyz - xyz.mean(axis=0), rng.uniform(0.5, 1, self.points)])

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        """Copies of the ball, turned with the object and resting on the ground under it."""
        points = np.tile(self.ball(), (self.copies, 1))
        centre = np.array([box[0], box[1], bottoms(box) + self.radius])
        jitter = rng.normal(0, self.jitter, (len(points), 3))
        points[:, :3] = rotate(points[:, :3], box[6]) + centre + jitter
        return points

    def choose_for_training(self, frames: Frames, rng: np.random.Generator) -> Choice:
        """The first car in each of the first frames that have one."""
        cars = (np.flatnonzero(frame.objects.names == self.target) for frame in frames)
        firsts = [(index, [int(rows[0])]) for index, rows in enumerate(cars) if len(rows)]
        return dict(firsts[: self.share_of(len(firsts))])

    def choose_for_test(self, frames: Frames, rng: np.random.Generator) -> Choice:
        """One object a frame, from the class that is further from filling its budget."""
        chosen, used = Choice(), Counter[str]()
        for index, frame in enumerate(frames):
            names = frame.objects.names
            wanted = [name for name in self.sources if used[name] < self.budget and name in names]
            if wanted:
                name = str(min(rng.permutation(wanted), key=used.__getitem__))
                used[name] += 1
                chosen[index] = [int(rng.choice(np.flatnonzero(names == name)))]
        return chosen
