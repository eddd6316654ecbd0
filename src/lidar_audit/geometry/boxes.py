"""Boxes `(x, y, z, length, width, height, yaw)` and the points in them."""

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats, Ints

# The bottom face anticlockwise from the front left corner, then the top face likewise.
UNIT_CORNERS = np.array(
    [
        (x, y, z)
        for z in (-0.5, 0.5)
        for x, y in ((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))
    ]
)


def wrap_angle(angle: Floats) -> Floats:
    """The same direction in -pi..pi."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def rotate(xyz: Floats, yaw: Floats | float) -> Floats:
    """Turn `(..., 3)` vectors anticlockwise about z. `yaw` broadcasts against `...`."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    x, y, z = xyz[..., 0], xyz[..., 1], xyz[..., 2]
    return np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=-1)


def corners(boxes: Floats) -> Floats:
    """`(M, 7)` boxes to `(M, 8, 3)` corners: the bottom four, then the top four."""
    return rotate(UNIT_CORNERS * boxes[:, None, 3:6], boxes[:, 6:7]) + boxes[:, None, :3]


def volumes(boxes: Floats) -> Floats:
    return boxes[..., 3:6].prod(axis=-1)


def bottoms(boxes: Floats) -> Floats:
    return boxes[..., 2] - boxes[..., 5] / 2


def resized(box: Floats, factor: float) -> Floats:
    """One box with all three sizes scaled about its bottom centre."""
    result = box.copy()
    result[3:6] *= factor
    result[2] = bottoms(box) + result[5] / 2
    return result


def along_sight(boxes: Floats, metres: float) -> Floats:
    """`(..., 7)` boxes moved level, away from the sensor."""
    result, reach = boxes.copy(), np.linalg.norm(boxes[..., :2], axis=-1, keepdims=True)
    result[..., :2] += metres * boxes[..., :2] / reach.clip(min=1e-9)
    return result


def distance_to_footprints(xy: Floats, boxes: Floats) -> Floats:
    """`(K, M)` ground distances from `(K, 2)` places to each box's nearest edge; 0 inside."""
    offsets = np.pad(xy[:, None] - boxes[:, :2], ((0, 0), (0, 0), (0, 1)))
    beyond = np.abs(rotate(offsets, -boxes[:, 6])[..., :2]) - boxes[:, 3:5] / 2
    return np.linalg.norm(beyond.clip(min=0), axis=-1)


@njit(cache=True, nogil=True)
def containing_box(points: Floats, boxes: Floats) -> Ints:
    """For each of `(N, 3+)` points, the first of `(M, 7)` boxes that holds it, or -1."""
    x, y, z = points[:, 0].copy(), points[:, 1].copy(), points[:, 2].copy()
    found = np.full(len(points), -1, np.int32)
    for index in range(len(boxes) - 1, -1, -1):
        box = boxes[index].astype(np.float32)
        cx, cy, cz = box[0], box[1], box[2]
        length, width, height = box[3:6] * np.float32(0.5)
        cos, sin = np.cos(box[6]), np.sin(box[6])
        for i in range(len(x)):  # No branches, so that the loop vectorises.
            dx, dy = x[i] - cx, y[i] - cy
            inside = (
                (abs(cos * dx + sin * dy) <= length)
                & (abs(cos * dy - sin * dx) <= width)
                & (abs(z[i] - cz) <= height)
            )
            found[i] = np.int32(index) if inside else found[i]
    return found


def count_points(points: Floats, boxes: Floats) -> Ints:
    """`(M,)` points per box. A point in two boxes counts for the first."""
    return np.bincount(containing_box(points, boxes) + 1, minlength=len(boxes) + 1)[1:]
