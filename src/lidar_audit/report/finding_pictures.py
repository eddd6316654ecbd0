"""A finding from above and from the sensor. There may be hundreds, so they skip Matplotlib."""

import io

import numpy as np
from PIL import Image, ImageDraw

from lidar_audit.geometry.boxes import corners, rotate
from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.records.frame import Frame

SIDE = 6  # metres across each view
_PIXELS = 240
_DIM, _BRIGHT, _SUSPECT = np.array([165, 173, 181]), np.array([0, 60, 170]), (224, 100, 0)
_OUTLINE = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]  # one stroke over every edge


def draw(frame: Frame, centre: tuple[float, float, float], suspects: Mask) -> bytes:
    """A PNG. `(N,)` suspects are orange, and other points the bluer the brighter."""

    def local(xyz: Floats) -> Floats:
        """Away from the sensor, to the left, and up."""
        return rotate(xyz - centre, -np.arctan2(centre[1], centre[0]))

    xyz, intensity = local(frame.points[:, :3]), frame.points[:, 3]
    near = np.flatnonzero(np.abs(xyz).max(axis=1) < SIDE / 2)
    brightness = (intensity[near] / (np.quantile(intensity, 0.99) or 1)).clip(max=1)
    colours = _DIM + brightness[:, None] ** 2 * (_BRIGHT - _DIM)
    colours[suspects[near]] = _SUSPECT
    order = np.argsort(brightness + suspects[near])
    boxes = [box for box in local(corners(frame.objects.boxes)) if np.abs(box).max(1).min() < SIDE]

    picture = Image.new("RGB", (2 * _PIXELS + 6, _PIXELS), "#ccc")
    for left, up in ((0, 0), (_PIXELS + 6, 2)):
        canvas = np.full((_PIXELS + 2, _PIXELS + 2, 3), 255, np.uint8)
        columns, rows = _pixels(xyz[near[order]], up).astype(int).T
        for right, down in np.ndindex(2, 2):
            canvas[rows + down, columns + right] = colours[order]
        view = Image.fromarray(canvas[:_PIXELS, :_PIXELS])
        pen = ImageDraw.Draw(view)
        for box in boxes:
            pen.line(_pixels(box[_OUTLINE], up).ravel().tolist(), "#222")
        pen.circle((_PIXELS / 2, _PIXELS / 2), _PIXELS / SIDE, outline=_SUSPECT)
        picture.paste(view, (left, 0))
    file = io.BytesIO()
    picture.save(file, "png")
    return file.getvalue()


def _pixels(xyz: Floats, up: int) -> Floats:
    return (0.5 - xyz[:, [1, up]] / SIDE) * _PIXELS
