"""What a detector is shown."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL.Image import Image

from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.records.camera import Camera, Patch, open_image
from lidar_audit.support.errors import InputError


class Window(NamedTuple):
    """A square of the ground plan, by its lowest corner and its side, in metres."""

    x: float
    y: float
    size: float


class Picture(NamedTuple):
    """The camera image of a sample."""

    path: Path
    size: tuple[int, int]  # width and height of the file, in pixels
    projection: Floats  # (3, 4): from the sample's points, however augmented, to the file's pixels
    mirrored: bool = False  # augmentation asks for the image to be flipped left to right
    zoom: float = 1  # and to be this much larger than usual
    patches: tuple[Patch, ...] = ()  # part of the image, though not of its file: use `open`

    @classmethod
    def of(cls, camera: Camera | None) -> Picture:
        if camera is None or camera.image is None:
            raise InputError("this detector needs each frame's camera, with its image from image_2")
        return cls(
            camera.image, camera.size, camera.projection @ camera.from_lidar, patches=camera.patches
        )

    def open(self) -> Image:
        return open_image(self.path, self.patches)


@dataclass(frozen=True)
class Sample:
    """A whole frame, or one window of it. Coordinates stay in the LiDAR frame."""

    points: Floats  # (N, 4) float32
    boxes: Floats = field(default_factory=lambda: np.zeros((0, 7)))  # (M, 7)
    labels: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # (M,): class indices
    window: Window | None = None
    # Objects that the window's edge cuts count neither as objects nor as background.
    cut_boxes: Floats = field(default_factory=lambda: np.zeros((0, 7)))
    cut_labels: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    picture: Picture | None = None  # for a detector that uses images
