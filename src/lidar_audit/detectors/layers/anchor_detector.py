"""What the voxel detectors share: voxels in, a bird's-eye network, and an anchor head."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor

from lidar_audit.detectors.base import Bounds, Detector, Losses, ObjectViews, check_bounds
from lidar_audit.detectors.layers.anchor_head import AnchorHead, HeadSettings, Targets
from lidar_audit.detectors.layers.anchors import AnchorGrid
from lidar_audit.detectors.layers.bev import BevFeatures, BevNetwork, Block, Canvas
from lidar_audit.detectors.layers.voxel_batch import PointFeatures, VoxelBatch, group_points
from lidar_audit.geometry.boxes import containing_box
from lidar_audit.geometry.voxels import Grid
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Detections
from lidar_audit.records.sample import Sample, Window
from lidar_audit.support.settings import Settings

NO_LIMIT = 1 << 30


class AnchorDetectorSettings(Settings):
    bounds: Bounds
    voxel_size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # metres
    max_points: int = Field(ge=1)  # per voxel
    max_voxels_training: int = Field(16000, ge=1)
    max_voxels: int = Field(40000, ge=1)
    point_features: PointFeatures = "plain"
    blocks: tuple[Block, ...] = Field(min_length=1)
    norm_momentum: float = Field(0.01, gt=0, le=1)
    head: HeadSettings

    @model_validator(mode="after")
    def _bounds_enclose_something(self) -> Self:
        check_bounds(self.bounds)
        return self

    @property
    def depth(self) -> int:
        """The number of voxel layers."""
        return math.ceil((self.bounds[5] - self.bounds[2]) / self.voxel_size[2] - 1e-6)


class _Prepared(list[Sample]):
    voxels: VoxelBatch
    targets: Targets


class AnchorDetector(Detector):
    """A subclass builds its encoder, then calls `add_network`."""

    def __init__(self, settings: AnchorDetectorSettings) -> None:
        super().__init__()
        self.settings, self.bounds = settings, settings.bounds
        self.classes = tuple(anchor.name for anchor in settings.head.classes)

    def add_network(self, channels: int, encoder_stride: int = 1) -> None:
        self.network = BevNetwork(channels, self.settings.blocks, self.settings.norm_momentum)
        self.head = AnchorHead(self.network.out_channels, self.settings.head)
        self.encoder_stride = encoder_stride
        self.grid = self._voxel_grid(None)
        [self.anchors] = self._anchor_grids([self.grid])

    @abstractmethod
    def encode(self, voxels: VoxelBatch, samples: Sequence[Sample]) -> Canvas:
        """The bird's-eye map."""

    def prepare(self, samples: Sequence[Sample]) -> _Prepared:
        grids, batch = [self._voxel_grid(sample.window) for sample in samples], _Prepared(samples)
        batch.voxels = self.voxels(samples, grids)
        batch.targets = self.head.targets(samples, self._anchor_grids(grids))
        return batch

    def losses(self, samples: Sequence[Sample]) -> Losses:
        batch = samples if isinstance(samples, _Prepared) else self.prepare(samples)
        terms = self.head.losses(self._features(batch.voxels, batch), batch.targets)
        return Losses(terms, batch.voxels.kept, batch.targets.matched)

    def predict(self, sample: Sample) -> Detections:
        return self.head.detections(self.features(sample), self.anchors)

    def kept(self, sample: Sample) -> Mask:
        return self.voxels([sample], [self.grid]).kept[0]

    def view_objects(self, sample: Sample) -> ObjectViews:
        """Features are means over the cells under each box. Losses are over its own anchors."""
        features = self.features(sample)
        xs, ys = np.meshgrid(self.anchors.xs, self.anchors.ys)
        cells = np.column_stack([xs.ravel(), ys.ravel(), np.zeros(xs.size, xs.dtype)])
        # Flat on the ground, and wide enough for the smallest to cover a cell.
        footprints = sample.boxes * [1, 1, 0, 1, 1, 1, 1] + [
            0,
            0,
            0,
            *[xs[0, 1] - xs[0, 0]] * 2,
            0,
            0,
        ]
        under = np.flatnonzero((owner := containing_box(cells, footprints)) >= 0)
        rows = features.at(torch.from_numpy(under).to(self.device))
        targets = self.head.targets([sample], [self.anchors])
        terms = self.head.anchor_losses(features, self.head.class_logits(features), targets)
        losses = torch.stack([term.sum(dim=1) for term in terms.values()]).sum(dim=0)
        count = len(sample.boxes)
        return ObjectViews(
            _means(rows, owner[under], count), _means(losses[:, None], targets.owners, count)[:, 0]
        )

    def silence(self, channels: Ints) -> None:
        self.network.silence(channels)

    def features(self, sample: Sample) -> BevFeatures:
        """The head's input for one whole frame."""
        return self._features(self.voxels([sample], [self.grid]), [sample])

    def _features(self, voxels: VoxelBatch, samples: Sequence[Sample]) -> BevFeatures:
        canvas = self.encode(voxels, samples)
        with self.low_precision():
            return self.network(canvas)

    def voxels(self, samples: Sequence[Sample], grids: Sequence[Grid]) -> VoxelBatch:
        settings, scans = self.settings, [sample.points for sample in samples]
        cap = settings.max_voxels_training if self.training else settings.max_voxels
        return group_points(scans, grids, settings.max_points, cap, settings.point_features)

    def _voxel_grid(self, window: Window | None) -> Grid:
        """The grid over a window or over all of `bounds`, rounded up to suit every stride."""
        x, y, bottom, far_x, far_y, _ = self.bounds
        sides = (far_x - x, far_y - y)
        if window:
            x, y, sides = window.x, window.y, (window.size, window.size)
        size, step = self.settings.voxel_size, self.encoder_stride * self.network.deepest_stride
        columns, rows = (math.ceil(sides[k] / size[k] / step - 1e-6) * step for k in range(2))
        return Grid((x, y, bottom), size, (columns, rows, self.settings.depth))

    def _anchor_grids(self, grids: Sequence[Grid]) -> list[AnchorGrid]:
        head, stride = self.settings.head, self.encoder_stride * self.network.stride
        (x, y, _), size, (columns, rows, _) = grids[0]
        area = (x, y, x + columns * size[0], y + rows * size[1])
        to_the_edges = head.placement == "edges"
        first = AnchorGrid.over(
            head.classes,
            area,
            columns // stride,
            rows // stride,
            to_the_edges and grids[0] == self.grid,
        )
        anchors = [first.shifted(grid.origin[0] - x, grid.origin[1] - y) for grid in grids]
        if to_the_edges and grids[0] != self.grid:
            # A window's anchors sit as the whole frame's do there: a little off the cell centres.
            (x, y, _), _, (columns, rows, _) = self.grid
            middle = np.array([x + columns * size[0] / 2, y + rows * size[1] / 2])
            factors = np.array([columns / (columns - stride), rows / (rows - stride)])
            anchors = [each.stretched(middle, factors) for each in anchors]
        return anchors


def _means(rows: Tensor, owners: Ints, count: int) -> Floats:
    """`(count, C)` from `(K, C)`; NaN for an owner of no row."""
    members = (owners == np.arange(count)[:, None]).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return members @ rows.cpu().numpy() / members.sum(axis=1, keepdims=True)
