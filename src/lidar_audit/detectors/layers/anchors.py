"""Anchor boxes, their assignment to objects, and boxes coded relative to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from pydantic import Field, PositiveFloat

from lidar_audit.geometry.overlap import clipping_space, shared_area
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.support.settings import Settings

YAWS = (0.0, 1.57)  # Not pi / 2: the checkpoints were trained with this value.
BACKGROUND, IGNORED = -1, -2
_MAX_LOG_SIZE = 8  # keeps a barely trained model's sizes finite and above 0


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
    def over(
        cls,
        classes: Sequence[AnchorClass],
        area: Sequence[float],
        width: int,
        height: int,
        to_the_edges: bool,
    ) -> AnchorGrid:
        """At cell centres, or from edge to edge. `area` is the lowest x and y, then the highest."""
        shapes = [(c.bottom + c.size[2] / 2, *c.size, yaw) for c in classes for yaw in YAWS]
        xs = _places(area[0], area[2], width, to_the_edges)
        return cls(
            xs, _places(area[1], area[3], height, to_the_edges), np.array(shapes, np.float32)
        )

    def stretched(self, middle: Floats, factors: Floats) -> AnchorGrid:
        xs, ys = (np.float32(middle[k] + (self[k] - middle[k]) * factors[k]) for k in range(2))
        return self._replace(xs=np.asarray(xs), ys=np.asarray(ys))

    def shifted(self, x: float, y: float) -> AnchorGrid:
        return AnchorGrid(self.xs + np.float32(x), self.ys + np.float32(y), self.shapes)

    def boxes(self, index: Ints) -> Floats:
        """The `(K, 7)` anchors with these numbers."""
        cell, shape = np.divmod(index, len(self.shapes))
        y, x = np.divmod(cell, len(self.xs))
        return np.column_stack([self.xs[x], self.ys[y], self.shapes[shape]]).astype(np.float64)


def _places(low: float, high: float, count: int, to_the_edges: bool) -> Floats:
    # Rounded as MMDetection3D rounds them, since exact ties between anchors depend on it.
    if to_the_edges:
        return torch.linspace(low, high, count, dtype=torch.float32).numpy()
    edges = torch.linspace(low, high, count + 1, dtype=torch.float32)
    return (edges[:-1] + (edges[1] - edges[0]) / 2).numpy()


def encode(boxes: Floats, anchors: Floats) -> Floats:
    """`(K, 7)` residuals."""
    residuals = boxes - anchors
    residuals[:, :3] /= _offset_units(anchors)
    residuals[:, 3:6] = np.log(boxes[:, 3:6] / anchors[:, 3:6])
    return residuals


def decode(residuals: Floats, anchors: Floats) -> Floats:
    boxes = anchors + residuals
    boxes[:, :3] = anchors[:, :3] + residuals[:, :3] * _offset_units(anchors)
    boxes[:, 3:6] = anchors[:, 3:6] * np.exp(residuals[:, 3:6].clip(-_MAX_LOG_SIZE, _MAX_LOG_SIZE))
    return boxes


def direction_bins(yaw: Floats, offset: float) -> Ints:
    """Which half turn, counted from `offset`, each heading lies in."""
    return ((yaw - offset) % (2 * np.pi) >= np.pi).astype(np.int64)


def directed(yaw: Floats, bins: Ints, offset: float) -> Floats:
    """The heading along `yaw`'s axis that lies in the given half turn."""
    return (yaw - offset) % np.pi + offset + np.pi * bins


def _offset_units(anchors: Floats) -> Floats:
    diagonal = np.hypot(anchors[:, 3], anchors[:, 4])
    return np.column_stack([diagonal, diagonal, anchors[:, 5]])


class Matching(NamedTuple):
    # (classes, 3) float32: the IoU from which an anchor is positive, the IoU below which it is
    # background, and the IoU that an object's best anchors need to be claimed.
    limits: Floats
    tie: float  # anchors within this of the best count as best
    across_classes: bool
    rotated: bool  # or else both boxes are first turned to their nearer axis


@njit(cache=True)
def assign(grid: AnchorGrid, boxes: Floats, labels: Ints, targets: int, matching: Matching) -> Ints:
    """For each anchor, the box that it must predict, or `BACKGROUND`, or `IGNORED`.

    The first `targets` of the `(M, 7)` float32 boxes are objects; anchors on the others are
    ignored.
    """
    owner = np.full(len(grid.xs) * len(grid.ys) * len(grid.shapes), BACKGROUND, np.int32)
    highest = np.zeros(len(owner), np.float32)
    claims = []
    for m in range(len(boxes)):
        for kind, (positive, negative, floor) in enumerate(matching.limits):
            if kind != labels[m] and not matching.across_classes:
                continue
            anchors, overlaps = _nearby_overlaps(grid, boxes[m], kind, matching.rotated)
            for k, anchor in enumerate(anchors):
                if m < targets and overlaps[k] >= positive and overlaps[k] > highest[anchor]:
                    owner[anchor], highest[anchor] = m, overlaps[k]
                elif overlaps[k] >= negative and owner[anchor] == BACKGROUND:
                    owner[anchor] = IGNORED
            if m < targets and len(anchors) and overlaps.max() >= floor:
                claims.append((m, anchors[overlaps >= overlaps.max() - matching.tie]))
    for claimant, best in claims:
        owner[best] = claimant
    return owner


@njit(cache=True)
def _nearby_overlaps(
    grid: AnchorGrid, box: Floats, kind: int, rotated: bool
) -> tuple[Ints, Floats]:
    """The anchors of one class that overlap `box`, and their footprints' IoU."""
    reach = np.hypot(box[3], box[4]) / 2 + grid.shapes[2 * kind, 1:3].max() / 2
    columns = np.flatnonzero(np.abs(grid.xs - box[0]) < reach)
    rows = np.flatnonzero(np.abs(grid.ys - box[1]) < reach)
    anchors = np.empty(2 * len(rows) * len(columns), np.int64)
    overlaps = np.empty(len(anchors), np.float32)
    x0, y0, x1, y1 = _snapped(box[0], box[1], box[3], box[4], box[6])
    anchor, scratch = np.empty(7, np.float32), clipping_space()
    count = 0
    for shape in (2 * kind, 2 * kind + 1):
        _, length, width, _, yaw = anchor[2:] = grid.shapes[shape]
        for y in rows:
            for x in columns:
                u0, v0, u1, v1 = _snapped(grid.xs[x], grid.ys[y], length, width, yaw)
                if rotated:
                    anchor[0], anchor[1] = grid.xs[x], grid.ys[y]
                    area = np.float32(shared_area(box, anchor, scratch))
                else:
                    along, across = min(x1, u1) - max(x0, u0), min(y1, v1) - max(y0, v0)
                    area = along * across if along > 0 else along
                if area > 0:
                    both = (x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0)
                    anchors[count] = (y * len(grid.xs) + x) * len(grid.shapes) + shape
                    overlaps[count] = area / (both - area)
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
