"""Overlap of rotated boxes, in double precision, and non-maximum suppression."""

import numpy as np
from numba import njit

from lidar_audit.geometry.boxes import bottoms, volumes
from lidar_audit.records.arrays import Floats, Ints, Mask


def bev_iou(first: Floats, second: Floats) -> Floats:
    """`(M, K)` intersection over union of the footprints of `(M, 7)` and `(K, 7)` boxes."""
    return paired_iou(first[:, None], second[None])[0]


def iou_3d(first: Floats, second: Floats) -> Floats:
    """`(M, K)` intersection over union of the volumes of `(M, 7)` and `(K, 7)` boxes."""
    return paired_iou(first[:, None], second[None])[1]


def paired_iou(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Footprint and volume IoU of each pair in two `(..., 7)` arrays that broadcast."""
    a, b = (boxes.astype(np.float64, order="C") for boxes in np.broadcast_arrays(first, second))
    area = _shared_areas(a.reshape(-1, 7), b.reshape(-1, 7)).reshape(a.shape[:-1])
    top = np.minimum(bottoms(a) + a[..., 5], bottoms(b) + b[..., 5])
    volume = area * (top - np.maximum(bottoms(a), bottoms(b))).clip(min=0)
    return (
        share(area, a[..., 3] * a[..., 4] + b[..., 3] * b[..., 4] - area),
        share(volume, volumes(a) + volumes(b) - volume),
    )


def share(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, and 0 where there is no part."""
    return np.divide(part, whole, out=np.zeros_like(part), where=part > 0)


@njit(cache=True)
def suppress(boxes: Floats, limit: float) -> Ints:
    """Indices of the `(M, 7)` boxes, given best first, that no kept box overlaps above `limit`."""
    alive = np.ones(len(boxes), np.bool_)
    scratch = clipping_space()
    for i in range(len(boxes)):
        if not alive[i]:
            continue
        for j in range(i + 1, len(boxes)):
            if alive[j]:
                area = shared_area(boxes[i], boxes[j], scratch)
                union = boxes[i, 3] * boxes[i, 4] + boxes[j, 3] * boxes[j, 4] - area
                alive[j] = area <= limit * union
    return np.flatnonzero(alive)


@njit(cache=True)
def free_standing(candidates: Floats, fixed: Floats) -> Mask:
    """Going through `candidates`, those that touch no `fixed` box and no remaining candidate."""
    boxes = np.concatenate((candidates, fixed))
    alive = np.ones(len(boxes), np.bool_)
    scratch = clipping_space()
    for i in range(len(candidates)):
        for j in range(len(boxes)):
            if j != i and alive[j] and shared_area(boxes[i], boxes[j], scratch) > 0:
                alive[i] = False
                break
    return alive[: len(candidates)]


@njit(cache=True)
def first_free_moves(boxes: Floats, tries: Floats) -> Floats:
    """Box by box, the first of `(M, T, 7)` changes after which it touches no other, or zeros."""
    boxes, moves = boxes.copy(), np.zeros_like(boxes)
    scratch = clipping_space()
    for i in range(len(boxes)):
        for move in tries[i]:
            moved = boxes[i] + move
            for j in range(len(boxes)):
                if j != i and shared_area(moved, boxes[j], scratch) > 0:
                    break
            else:
                boxes[i], moves[i] = moved, move
                break
    return moves


@njit(cache=True)
def clipping_space() -> Floats:
    """Working memory for `shared_area`, which runs too often to make its own."""
    return np.empty((2, 16, 2))


@njit(cache=True)
def _shared_areas(first: Floats, second: Floats) -> Floats:
    areas = np.empty(len(first))
    scratch = clipping_space()
    for i in range(len(first)):
        areas[i] = shared_area(first[i], second[i], scratch)
    return areas


@njit(cache=True)
def shared_area(a: Floats, b: Floats, scratch: Floats) -> float:
    """Clip `b`'s footprint to `a`'s in `a`'s own axes, which is exact when the two coincide."""
    dx, dy = b[0] - a[0], b[1] - a[1]
    reach = (a[3] + a[4] + b[3] + b[4]) / 2
    if dx * dx + dy * dy > reach * reach or min(a[3], a[4], b[3], b[4]) <= 0:
        return 0.0
    cos, sin = np.cos(a[6]), np.sin(a[6])
    x, y = cos * dx + sin * dy, cos * dy - sin * dx
    cos, sin = np.cos(b[6] - a[6]), np.sin(b[6] - a[6])
    polygon, clipped = scratch[0], scratch[1]
    for k, (along, across) in enumerate(((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))):
        polygon[k, 0] = x + cos * along * b[3] - sin * across * b[4]
        polygon[k, 1] = y + sin * along * b[3] + cos * across * b[4]
    count = 4
    for axis, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
        kept = 0
        for k in range(count):
            following = (k + 1) % count
            here = a[3 + axis] / 2 - sign * polygon[k, axis]
            there = a[3 + axis] / 2 - sign * polygon[following, axis]
            if here >= 0:
                clipped[kept, 0], clipped[kept, 1] = polygon[k, 0], polygon[k, 1]
                kept += 1
            if (here >= 0) != (there >= 0):
                t = here / (here - there)
                for c in range(2):
                    clipped[kept, c] = polygon[k, c] + t * (polygon[following, c] - polygon[k, c])
                kept += 1
        polygon, clipped, count = clipped, polygon, kept
    twice = 0.0
    for k in range(count):
        following = (k + 1) % count
        twice += polygon[k, 0] * polygon[following, 1] - polygon[k, 1] * polygon[following, 0]
    return max(twice / 2, 0.0)
