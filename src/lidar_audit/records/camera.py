"""The camera that a frame was labelled in."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from lidar_audit.records.arrays import Floats
from lidar_audit.support.errors import InputError


class Patch(NamedTuple):
    """A rectangle of one colour on an image. Its right and bottom pixels lie outside it."""

    left: int
    top: int
    right: int
    bottom: int
    colour: tuple[int, int, int]


def open_image(path: Path, patches: Iterable[Patch] = ()) -> Image.Image:
    """In RGB, with the patches painted on."""
    try:
        with Image.open(path) as file:
            image = file.convert("RGB")
    except OSError as error:
        raise InputError(f"{path}: not a readable image ({error})") from None
    for patch in patches:
        image.paste(patch.colour, patch[:4])
    return image


@dataclass(frozen=True)
class Camera:
    """The rectified camera frame has x right, y down and z forward, in metres."""

    from_lidar: Floats  # (4, 4): LiDAR frame to camera frame
    projection: Floats  # (3, 4): camera frame to pixels
    size: tuple[int, int]  # width and height in pixels
    image: Path | None = None
    patches: tuple[Patch, ...] = ()  # painted on the file as it is opened
