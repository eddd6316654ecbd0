"""From the LiDAR frame into a camera's image."""

import numpy as np
from numba import njit

from lidar_audit.geometry.boxes import corners
from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.records.camera import Camera

_NEAREST_DEPTH = 0.1  # metres
_EDGES = np.array(
    [(k + face, (k + 1) % 4 + face) for face in (0, 4) for k in range(4)]
    + [(k, k + 4) for k in range(4)]
)


def transform(xyz: Floats, matrix: Floats) -> Floats:
    """Apply a `(3, 4)` or `(4, 4)` affine matrix to `(..., 3)` points."""
    return xyz @ matrix[:3, :3].T + matrix[:3, 3]


def in_view(points: Floats, camera: Camera | None) -> Mask:
    """Which of `(N, 3+)` points are finite and, if there is a camera, fall on its image."""
    if camera is None:
        return np.all(np.isfinite(points[:, :3]), axis=1)
    return _in_view(points, camera.projection @ camera.from_lidar, *camera.size)


def pixels(points: Floats, camera: Camera) -> Floats:
    """`(N, 2)` column and row of `(N, 3+)` points in front of the camera."""
    projected = transform(points[:, :3], camera.projection @ camera.from_lidar)
    return projected[:, :2] / projected[:, 2:].clip(min=_NEAREST_DEPTH)


def usable(scan: Floats, camera: Camera | None) -> Mask:
    """The rows of an `(N, 4)` scan that make up its frame."""
    return in_view(scan, camera) & ~np.isnan(scan[:, 3])


def image_boxes(boxes: Floats, camera: Camera) -> Floats:
    """`(M, 4)` left, top, right and bottom in pixels, not clipped to the image.

    Only the part of a box in front of the camera counts. With no such part the extent is inverted.
    """
    projected = transform(corners(boxes), camera.projection @ camera.from_lidar)
    start, end = projected[:, _EDGES[:, 0]], projected[:, _EDGES[:, 1]]
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (_NEAREST_DEPTH - start[..., 2:]) / (end[..., 2:] - start[..., 2:])
        outline = np.concatenate([projected, start + t * (end - start)], axis=1)
        pixels = outline[..., :2] / outline[..., 2:]
    seen = np.concatenate([projected[..., 2:] >= _NEAREST_DEPTH, (t > 0) & (t < 1)], axis=1)
    lowest = pixels.min(axis=1, where=seen, initial=np.inf)
    return np.concatenate([lowest, pixels.max(axis=1, where=seen, initial=-np.inf)], axis=1)


def clip_to_image(extents: Floats, camera: Camera) -> Floats:
    return extents.clip(0, np.tile(camera.size, 2) - 1)


def image_areas(extents: Floats) -> Floats:
    """Areas of `(..., 4)` image boxes; 0 for inverted ones."""
    return (extents[..., 2:] - extents[..., :2]).clip(min=0).prod(axis=-1)


@njit(cache=True)
def _in_view(points: Floats, m: Floats, width: int, height: int) -> Mask:
    seen = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]
        v = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]
        depth = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
        seen[i] = (u >= 0) & (u < width * depth) & (v >= 0) & (v < height * depth)
    return seen
