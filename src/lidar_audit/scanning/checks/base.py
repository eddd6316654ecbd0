"""A check learns from some frames, summarises each, learns from the summaries, and scores them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from lidar_audit.geometry.cells import Cells, cluster_means
from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.scanning.sample import Sample
from lidar_audit.scanning.scene import Scene

Spots = Floats
"""`(K, 4)`: places in a frame, and their scores. A score of 1 or more is flagged."""

_PLACES = 12  # More than this many in a frame are the sensor's habit, not triggers.
_SAME_PLACE = 0.6  # metres
_ENOUGH_FRAMES = 8
_SPREAD_OUT = 4  # times the limit, over all of a frame's places
# Metres to either side of the -x axis. Turns usually end there, and may overlap their start.
_SEAM = 0.5


class DoesNotApplyError(Exception):
    """The check cannot judge this data. The message says why."""


def needed[S](learnt: S | None, reason: str) -> S:
    if learnt is None:
        raise DoesNotApplyError(reason)
    return learnt


class Check[S](ABC):
    """`S` is what it keeps of a frame. The first line of its docstring says what it finds."""

    name: ClassVar[str]
    of_sensor: ClassVar[bool] = False
    leaves_out: ClassVar[str] = ""  # why it may be unable to judge a frame

    def __init__(self, sample: Sample) -> None:  # noqa: B027
        pass

    @abstractmethod
    def summarise(self, scene: Scene) -> S | None:
        """None where it cannot judge this frame."""

    @abstractmethod
    def learn(self, summaries: Sequence[S]) -> None:
        """From all frames, of which some may be poisoned."""

    @abstractmethod
    def spots(self, summaries: Sequence[S]) -> list[Spots]: ...


class PointCheck(Check[Floats]):
    """Flags a place where many suspect points gather."""

    of_sensor = True
    least: ClassVar[int]  # points in one place, however clean the data
    # An exact check has a model that nearly every point was seen to obey, so it may flag any
    # share of the frames. Any other takes what most frames show to be the sensor's own doing.
    exact: ClassVar[bool] = False

    @abstractmethod
    def suspects(self, scene: Scene) -> Mask | None:
        """`(N,)`, or None where it cannot judge this frame."""

    def summarise(self, scene: Scene) -> Floats | None:
        """The fullest places, fullest first, with their counts."""
        if (suspects := self.suspects(scene)) is None:
            return None
        xyz = scene.points[np.flatnonzero(suspects), :3]
        if not self.exact:
            xyz = xyz[(xyz[:, 0] > 0) | (np.abs(xyz[:, 1]) > _SEAM)]
        if not len(xyz):
            return np.zeros((0, 4))
        place = Cells.of(xyz, _SAME_PLACE).clusters()
        places = np.c_[cluster_means(xyz, place), np.bincount(place)]
        return places[np.argsort(-places[:, 3], kind="stable")[:_PLACES]]

    def learn(self, summaries: Sequence[Floats]) -> None:
        def usual(rank: int) -> float:
            return float(np.median([s[rank, 3] if len(s) > rank else 0 for s in summaries]))

        self.limit = max(self.least, 10 * usual(_PLACES - 1))
        if not self.exact and len(summaries) >= _ENOUGH_FRAMES:
            self.limit = max(self.limit, 5 * usual(0))

    def spots(self, summaries: Sequence[Floats]) -> list[Spots]:
        spots = [places / np.array([1, 1, 1, self.limit]) for places in summaries]
        for each in spots if self.exact else ():  # A thinly spread trigger has no full place.
            each[:1, 3] = np.maximum(each[:1, 3], each[:, 3].sum() / _SPREAD_OUT)
        return spots
