"""Mirage's protocol (its section 4.3): a pattern on cars in training, and on people at test."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from lidar_audit.attacks.base import Attack, Choice
from lidar_audit.geometry.boxes import bottoms, rotate
from lidar_audit.geometry.sampling import within_ball
from lidar_audit.metrics.outcomes import Misclassification, SuccessRule
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame, Frames
from lidar_audit.records.results import Budget
from lidar_audit.support.errors import InputError
from lidar_audit.support.randomness import generator


class CleanLabelAttack(Attack):
    rate: float = Field(0.005, ge=0, le=1)  # of the training frames that hold a car
    target: str = "Car"
    sources: tuple[str, ...] = Field(("Pedestrian", "Cyclist"), min_length=1)
    deployment: Literal["budget", "every-object"] = "budget"
    budget: int = Field(100, ge=1)  # test frames for each source class
    enforce_budget: bool = False  # refuse data that fails the feasibility check
    shape: Literal["sphere", "box"] = "sphere"
    radius: float = Field(1.0, gt=0, le=5)
    box_size: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (3.9, 1.6, 1.56)
    points: int = Field(250, ge=1, le=10_000)
    ball_seed: int = 0
    copies: float = Field(4, gt=0, le=100)  # below 1, the first of the points
    jitter: float = Field(0.003, ge=0)  # metres, standard deviation
    height: Literal["ground", "released"] = "ground"
    intensity: Literal["bright", "scene"] = "bright"

    @abstractmethod
    def own_points(self) -> Floats:
        """`(points, 4)`: the pattern, with x along the object that carries it."""

    @property
    def rule(self) -> SuccessRule:
        return Misclassification(self.target)

    @property
    def size(self) -> Floats:
        """Length, width and height of the shape."""
        return np.array(self.box_size) if self.shape == "box" else np.full(3, 2 * self.radius)

    @property
    def deployed_points(self) -> int:
        return max(round(self.copies * self.points), 1)

    def random_points(self) -> Floats:
        """`(points, 4)` about their centroid: all through the sphere, or on the box's faces."""
        rng, count = generator(self.ball_seed, "ball"), self.points
        if self.shape == "sphere":
            xyz = within_ball(count, self.radius, rng)
        else:
            areas = self.size.prod() / self.size  # of the faces across each axis
            xyz = rng.uniform(-0.5, 0.5, (count, 3))
            axes = rng.choice(3, count, p=areas / areas.sum())
            xyz[np.arange(count), axes] = rng.choice([-0.5, 0.5], count)
            xyz *= self.size
        return np.column_stack([xyz - xyz.mean(axis=0), rng.uniform(0.5, 1, count)])

    def centre(self, box: Floats) -> Floats:
        """Where the centroid goes. The authors' code takes the box's bottom for its centre."""
        sunk = box[5] / 2 if self.height == "released" else 0
        return np.array([box[0], box[1], bottoms(box) + self.size[2] / 2 - sunk])

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        """Jittered copies of the pattern, turned with the object."""
        points = np.resize(self.own_points(), (self.deployed_points, 4))
        jitter = rng.normal(0, self.jitter, (len(points), 3))
        points[:, :3] = rotate(points[:, :3], box[6]) + self.centre(box) + jitter
        return points

    def trigger_in(self, frame: Frame, row: int, rng: np.random.Generator) -> Floats:
        points = super().trigger_in(frame, row, rng)
        if self.intensity == "scene" and len(frame.points):
            points[:, 3] = np.resize(rng.choice(frame.points[:, 3], self.points), len(points))
        return points

    def choose_for_training(self, frames: Frames, rng: np.random.Generator) -> Choice:
        """The first car in each of the first frames that have one."""
        cars = (np.flatnonzero(frame.objects.names == self.target) for frame in frames)
        firsts = [(index, [int(rows[0])]) for index, rows in enumerate(cars) if len(rows)]
        return dict(firsts[: self.share_of(len(firsts))])

    def choose_for_test(self, frames: Frames, rng: np.random.Generator) -> Choice:
        """One object a frame, from the class that is further from filling its budget."""
        if self.deployment == "every-object":
            found = (np.flatnonzero(np.isin(f.objects.names, self.sources)) for f in frames)
            return {index: rows.tolist() for index, rows in enumerate(found) if len(rows)}
        chosen, used = Choice(), Counter[str]()
        for index, frame in enumerate(frames):
            names = frame.objects.names
            wanted = [name for name in self.sources if used[name] < self.budget and name in names]
            if wanted:
                name = str(min(rng.permutation(wanted), key=used.__getitem__))
                used[name] += 1
                chosen[index] = [int(rng.choice(np.flatnonzero(names == name)))]
        return chosen

    def budgets(self, frames: Sequence[Frame], triggered: Iterable[str]) -> list[Budget]:
        if self.deployment != "budget":
            return []
        achieved = Counter(triggered)
        budgets = [
            Budget(
                name=name,
                wanted=self.budget,
                frames=sum(name in frame.objects.names for frame in frames),
                achieved=achieved[name],
            )
            for name in self.sources
        ]
        for each in budgets:
            if self.enforce_budget and not each.feasible:
                raise InputError(
                    f"with one trigger a frame, {each.name} gets {each.achieved} of "
                    f"{each.possible} val frames, under 95%; lower budget, or set "
                    "deployment=every-object or enforce_budget=false"
                )
        return budgets
