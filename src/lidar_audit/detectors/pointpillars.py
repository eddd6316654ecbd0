"""PointPillars (Lang et al., 2019). The full size is MMDetection3D's three-class KITTI model."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from pydantic import Field, model_validator

from lidar_audit.detectors.anchor_head import AnchorHead, HeadSettings
from lidar_audit.detectors.anchors import AnchorClass, AnchorGrid
from lidar_audit.detectors.base import Bounds, Detector, Losses, Model
from lidar_audit.detectors.bev import BevFeatures, BevNetwork, Block
from lidar_audit.detectors.indexed_map import IndexedMap
from lidar_audit.detectors.pillars import PillarEncoder, Pillars, PointFeatures, make_pillars
from lidar_audit.geometry.voxels import Grid
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Detections
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Sample, Window
from lidar_audit.support.settings import Settings


def _kitti_classes(people_bottom: float) -> tuple[AnchorClass, ...]:
    people = {"bottom": people_bottom, "positive_iou": 0.5, "negative_iou": 0.35}
    cars = {"bottom": -1.78, "positive_iou": 0.6, "negative_iou": 0.45}
    return (
        AnchorClass(name="Pedestrian", size=(0.8, 0.6, 1.73), **people),
        AnchorClass(name="Cyclist", size=(1.76, 0.6, 1.73), **people),
        AnchorClass(name="Car", size=(3.9, 1.6, 1.56), **cars),
    )


class PointPillarsSettings(Settings):
    bounds: Bounds = (0, -39.68, -3, 69.12, 39.68, 1)
    pillar_size: float = Field(0.16, ge=0.02)  # metres
    max_points: int = Field(32, ge=1)  # per pillar
    max_pillars_training: int = Field(16000, ge=1)
    max_pillars: int = Field(40000, ge=1)
    point_features: PointFeatures = "legacy"
    point_channels: int = Field(64, ge=1)
    blocks: tuple[Block, ...] = Field(
        (
            Block(stride=2, layers=4, channels=64, neck_channels=128),
            Block(stride=2, layers=6, channels=128, neck_channels=128),
            Block(stride=2, layers=6, channels=256, neck_channels=128),
        ),
        min_length=1,
    )
    norm_momentum: float = Field(0.01, gt=0, le=1)
    head: HeadSettings = HeadSettings(classes=_kitti_classes(people_bottom=-0.6))

    @model_validator(mode="after")
    def _bounds_enclose_something(self) -> Self:
        if any(low >= high for low, high in zip(self.bounds[:3], self.bounds[3:], strict=True)):
            raise ValueError("bounds must give the lowest x, y and z, then the highest")
        return self


class PointPillars(Detector):
    def __init__(self, settings: PointPillarsSettings) -> None:
        super().__init__()
        self.settings, self.bounds = settings, settings.bounds
        self.classes = tuple(anchor.name for anchor in settings.head.classes)
        channels, momentum = settings.point_channels, settings.norm_momentum
        self.encoder = PillarEncoder(channels, settings.max_points, momentum)
        self.network = BevNetwork(channels, settings.blocks, momentum)
        self.head = AnchorHead(self.network.out_channels, settings.head)
        self.grid = self._pillar_grid(None)
        self.anchors = self._anchor_grid(self.grid)

    def losses(self, samples: Sequence[Sample]) -> Losses:
        grids = [self._pillar_grid(sample.window) for sample in samples]
        first = self._anchor_grid(grids[0])
        x, y, _ = grids[0].origin
        anchors = [first.shifted(grid.origin[0] - x, grid.origin[1] - y) for grid in grids]
        pillars = self.pillars([sample.points for sample in samples], grids)
        targets = self.head.targets(samples, anchors)
        terms = self.head.losses(self.dense_features(pillars, grids), targets)
        return Losses(terms, pillars.kept, targets.matched)

    def predict(self, points: Floats) -> Detections:
        return self.head.detections(self.features(points), self.anchors)

    def features(self, points: Floats) -> BevFeatures:
        """The head's input for one whole scan, in eval mode."""
        pillars = self.pillars([points], [self.grid])
        if self.device.type != "cpu":
            return self.dense_features(pillars, [self.grid])
        width, height, _ = self.grid.shape
        canvas = IndexedMap.scatter(self.encoder(pillars), pillars.cells, height, width)
        return self.network.forward_indexed(canvas)

    def dense_features(self, pillars: Pillars, grids: Sequence[Grid]) -> BevFeatures:
        width, height, _ = grids[0].shape
        encoded = self.encoder(pillars)
        canvas = encoded.new_zeros(len(grids) * height * width, encoded.shape[1])
        canvas.index_copy_(0, torch.from_numpy(pillars.cells).to(self.device), encoded)
        return self.network(canvas.view(len(grids), height, width, -1))

    def pillars(self, scans: Sequence[Floats], grids: Sequence[Grid]) -> Pillars:
        settings = self.settings
        cap = settings.max_pillars_training if self.training else settings.max_pillars
        return make_pillars(scans, grids, settings.max_points, cap, settings.point_features)

    def _pillar_grid(self, window: Window | None) -> Grid:
        """The grid over a window or over all of `bounds`, rounded up to suit every stride."""
        x, y, bottom, far_x, far_y, top = self.bounds
        length, width = far_x - x, far_y - y
        if window:
            x, y, length, width = window.x, window.y, window.size, window.size
        size, step = self.settings.pillar_size, self.network.deepest_stride
        columns, rows = (math.ceil(side / size / step - 1e-6) * step for side in (length, width))
        return Grid((x, y, bottom), (size, size, top - bottom), (columns, rows, 1))

    def _anchor_grid(self, grid: Grid) -> AnchorGrid:
        (x, y, _), (size, _, _), (columns, rows, _) = grid
        area, stride = (x, y, x + columns * size, y + rows * size), self.network.stride
        classes = self.settings.head.classes
        return AnchorGrid.at_cell_centres(classes, area, columns // stride, rows // stride)


FULL = Model(
    summary="PointPillars as MMDetection3D has it for KITTI; loads its checkpoints.",
    build=PointPillars,
    settings=PointPillarsSettings(),
    training=Recipe(),
    fine_tuning=Recipe(passes=40, learning_rate=5e-4),  # Mirage's schedule
    study_settings={"head": {"best_anchor_floor": 0, "best_anchor_tie": 1e-4}},
    foreign_prefixes={
        "voxel_encoder.pfn_layers.0.": "encoder.",
        "backbone.blocks.": "network.blocks.",
        "neck.deblocks.": "network.neck.",
        "bbox_head.conv_cls.": "head.classify.",
        "bbox_head.conv_reg.": "head.regress.",
        "bbox_head.conv_dir_cls.": "head.orient.",
    },
)

_SMALL_TRAINING = Recipe(
    steps=6000,
    frames_per_step=4,
    sampling="windows",
    optimiser="muon",
    learning_rate=0.002,
    rise=0.2,
    weight_decay=0.05,
)

SMALL = Model(
    summary="A narrow, shallow PointPillars that trains in minutes on a CPU.",
    build=PointPillars,
    settings=PointPillarsSettings(
        point_features="scaled",
        point_channels=16,
        blocks=(
            Block(stride=2, layers=2, channels=32, neck_channels=32),
            Block(stride=2, layers=4, channels=64, neck_channels=32),
        ),
        norm_momentum=0.05,
        head=HeadSettings(
            classes=_kitti_classes(people_bottom=-1.6),
            best_anchor_floor=0,
            best_anchor_tie=1e-4,
            candidates=1000,
        ),
    ),
    training=_SMALL_TRAINING,
    fine_tuning=_SMALL_TRAINING.model_copy(update={"steps": 500, "learning_rate": 0.001}),
)
