"""A scan with its labels, and what a detector finds in one.

Every box is `(x, y, z, length, width, height, yaw)`: its geometric centre in the LiDAR frame
(x forward, y left, z up) in metres, and its heading in radians, anticlockwise from x.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lidar_audit.records.arrays import Floats, Ints, Mask, Names
from lidar_audit.records.camera import Camera
from lidar_audit.support.errors import InputError

UNRATED = 3
"""The difficulty of an object that meets none of KITTI's levels: 0 easy, 1 moderate, 2 hard."""


@dataclass(frozen=True)
class Objects:
    boxes: Floats  # (M, 7)
    names: Names  # (M,)
    difficulty: Ints  # (M,)

    @classmethod
    def none(cls) -> Objects:
        return cls(np.zeros((0, 7)), np.zeros(0, np.str_), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Ints | Mask) -> Objects:
        return Objects(self.boxes[rows], self.names[rows], self.difficulty[rows])


@dataclass(frozen=True)
class Detections:
    boxes: Floats  # (D, 7), best first
    scores: Floats  # (D,), in 0..1
    names: Names  # (D,)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Ints | Mask) -> Detections:
        return Detections(self.boxes[rows], self.scores[rows], self.names[rows])

    def of(self, name: str, score: float) -> Detections:
        """The boxes of one class that reach `score`."""
        return self[(self.names == name) & (self.scores >= score)]


@dataclass(frozen=True)
class Tampering:
    """How a frame differs from its clean original. Detectors and defences never see this."""

    clean: Frame
    owners: Ints  # (N,): the clean object that each trigger point sits on, -1 for other points
    survivors: Ints  # (M,): the clean object behind each remaining label


@dataclass(frozen=True)
class Frame:
    id: str
    points: Floats  # (N, 4) float32: x, y, z and reflectance in 0..1
    objects: Objects
    camera: Camera | None  # none where the whole scan is labelled
    group: str  # frames of one drive or source scan share a group
    ground: Floats | None = None  # (3,): the road plane z = a x + b y + c, where one is given
    tampering: Tampering | None = None
    dont_care: Floats | None = None  # (K, 4) regions of the image that were left unlabelled

    @property
    def clean(self) -> Frame:
        return self.tampering.clean if self.tampering else self

    @property
    def view(self) -> Camera:
        """The camera, for work that cannot do without one."""
        if self.camera is None:
            raise InputError(f"frame {self.id}: is read with no camera, but this needs one")
        return self.camera


class Frames(Protocol):
    """A data set: any sequence of frames, a list included."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Frame: ...

    def __iter__(self) -> Iterator[Frame]: ...


def spread(frames: Frames, most: int) -> list[Frame]:
    """Some of the frames, evenly from the first to the last."""
    return [frames[index] for index in spread_indices(len(frames), most)]


def spread_indices(frames: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, frames - 1, most).astype(int)).tolist()
