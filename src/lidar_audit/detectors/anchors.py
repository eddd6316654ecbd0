"""Anchor boxes, their assignment to objects, and boxes coded relative to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from pydantic import Field, PositiveFloat

from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.support.settings import Settings

YAWS = (0.0, 1.57)  # Not pi / 2: the checkpoints were trained with this value.
BACKGROUND, IGNORED = -1, -2
_DIRECTION_OFFSET = -np.pi / 2


class AnchorClass(Settings):
    name: str
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # length, width, height
    bottom: float
    positive_iou: float = Field(gt=0, le=1)
    negative_iou: float = Field(gt=0, le=1)


class AnchorGrid(NamedTuple):
    """Anchors at each place, numbered by (y, x, class, yaw)."""

    xs: Floats  # (W,) float32
    ys: Floats  # (H,) float32
    shapes: Floats  # (A, 5) float32: z, length, width, height and yaw

    @classmethod
    def at_cell_centres(
        cls, classes: Sequence[AnchorClass], area: Sequence[float], width: int, height: int
    ) -> "AnchorGrid":
        """`area` is the lowest x and y, then the highest."""
        shapes = [(c.bottom + c.size[2] / 2, *c.size, yaw) for c in classes for yaw in YAWS]
        xs, ys = _centres(area[0], area[2], width), _centres(area[1], area[3], height)
        return cls(xs, ys, np.array(shapes, np.float32))

    def shifted(self, x: float, y: float) -> "AnchorGrid":
        return AnchorGrid(self.xs + np.float32(x), self.ys + np.float32(y), self.shapes)

    def boxes(self, index: Ints) -> Floats:
        """The `(K, 7)` anchors with these numbers."""
        cell, shape = np.divmod(index, len(self.shapes))
        y, x = np.divmod(cell, len(self.xs))
        return np.column_stack([self.xs[x], self.ys[y], self.shapes[shape]]).astype(np.float64)


def _centres(low: float, high: float, count: int) -> Floats:
    # Rounded as MMDetection3D rounds them, since exact ties between anchors depend on it.
    edges = torch.linspace(low, high, count + 1, dtype=torch.float32)
    return (edges[:-1] + (edges[1] - edges[0]) / 2).numpy()


def encode(boxes: Floats, anchors: Floats) -> tuple[Floats, Ints]:
    """`(K, 7)` residuals and `(K,)` direction bins."""
    residuals = boxes - anchors
    residuals[:, :3] /= _offset_units(anchors)
    residuals[:, 3:6] = np.log(boxes[:, 3:6] / anchors[:, 3:6])
    return residuals, ((boxes[:, 6] - _DIRECTION_OFFSET) % (2 * np.pi) >= np.pi).astype(np.int64)


def decode(residuals: Floats, bins: Ints, anchors: Floats) -> Floats:
    """The inverse of `encode`. The yaw residual gives the axis, and the bin its direction."""
    boxes = anchors + residuals
    boxes[:, :3] = anchors[:, :3] + residuals[:, :3] * _offset_units(anchors)
    boxes[:, 3:6] = anchors[:, 3:6] * np.exp(residuals[:, 3:6])
    boxes[:, 6] = (boxes[:, 6] - _DIRECTION_OFFSET) % np.pi + _DIRECTION_OFFSET + np.pi * bins
    return boxes


def _offset_units(anchors: Floats) -> Floats:
    diagonal = np.hypot(anchors[:, 3], anchors[:, 4])
    return np.column_stack([diagonal, diagonal, anchors[:, 5]])


@njit(cache=True)
def assign(
    grid: AnchorGrid, boxes: Floats, labels: Ints, targets: int, limits: Floats, tie: float
) -> Ints:
    """For each anchor, the box that it must predict, or `BACKGROUND`, or `IGNORED`.

    The first `targets` of the `(M, 7)` float32 boxes are objects; anchors on the others are
    ignored. `limits` is `(classes, 3)` float32: the IoU from which an anchor is positive, the IoU
    below which it is background, and the IoU that an object's best anchors need to be claimed.
    Anchors within `tie` of the best count as best.
    """
    owner = np.full(len(grid.xs) * len(grid.ys) * len(grid.shapes), BACKGROUND, np.int32)
    highest = np.zeros(len(owner), np.float32)
    near = [_nearby_overlaps(grid, boxes[m], labels[m]) for m in range(len(boxes))]
    for m, (anchors, overlaps) in enumerate(near):
        positive, negative, _ = limits[labels[m]]
        for k, anchor in enumerate(anchors):
            if m < targets and overlaps[k] >= positive and overlaps[k] > highest[anchor]:
                owner[anchor], highest[anchor] = m, overlaps[k]
            elif overlaps[k] >= negative and owner[anchor] == BACKGROUND:
                owner[anchor] = IGNORED
    for m in range(targets):
        anchors, overlaps = near[m]
        if len(anchors) and overlaps.max() >= limits[labels[m], 2]:
            owner[anchors[overlaps >= overlaps.max() - tie]] = m
    return owner


@njit(cache=True)
def _nearby_overlaps(grid: AnchorGrid, box: Floats, label: int) -> tuple[Ints, Floats]:
    """The anchors of one class that overlap `box`, and their IoU with both snapped to an axis."""
    reach = max(box[3], box[4]) / 2 + grid.shapes[2 * label, 1:3].max() / 2
    columns = np.flatnonzero(np.abs(grid.xs - box[0]) < reach)
    rows = np.flatnonzero(np.abs(grid.ys - box[1]) < reach)
    anchors = np.empty(2 * len(rows) * len(columns), np.int64)
    overlaps = np.empty(len(anchors), np.float32)
    x0, y0, x1, y1 = _snapped(box[0], box[1], box[3], box[4], box[6])
    count = 0
    for shape in (2 * label, 2 * label + 1):
        _, length, width, _, yaw = grid.shapes[shape]
        for y in rows:
            for x in columns:
                u0, v0, u1, v1 = _snapped(grid.xs[x], grid.ys[y], length, width, yaw)
                along, across = min(x1, u1) - max(x0, u0), min(y1, v1) - max(y0, v0)
                if along > 0 and across > 0:
                    both = (x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0)
                    anchors[count] = (y * len(grid.xs) + x) * len(grid.shapes) + shape
                    overlaps[count] = along * across / (both - along * across)
                    count += 1
    return anchors[:count], overlaps[:count]


@njit(cache=True)
def _snapped(
    x: np.float32, y: np.float32, length: np.float32, width: np.float32, yaw: np.float32
) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    if abs(yaw - np.floor(yaw / np.pi + 0.5) * np.pi) > np.pi / 4:
        length, width = width, length
    half = np.float32(0.5)
    return x - length * half, y - width * half, x + length * half, y + width * half
