"""PointPillars (Lang et al., 2019). The full size is MMDetection3D's three-class KITTI model."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from lidar_audit.detectors.base import Model
from lidar_audit.detectors.layers import presets
from lidar_audit.detectors.layers.anchor_detector import AnchorDetector, AnchorDetectorSettings
from lidar_audit.detectors.layers.anchor_head import HeadSettings
from lidar_audit.detectors.layers.bev import Block, Columns
from lidar_audit.detectors.layers.voxel_batch import VoxelBatch
from lidar_audit.detectors.layers.voxel_encoders import PillarEncoder
from lidar_audit.detectors.weights.dialects import MMDETECTION3D, OPENPCDET, TORCH_POINTCLOUD
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Sample


class PointPillarsSettings(AnchorDetectorSettings):
    point_channels: int = Field(ge=1)

    @model_validator(mode="after")
    def _voxels_are_pillars(self) -> Self:
        if self.depth != 1:
            raise ValueError("voxel_size must be as tall as bounds")
        return self


class PointPillars(AnchorDetector):
    def __init__(self, settings: PointPillarsSettings) -> None:
        super().__init__(settings)
        channels = settings.point_channels
        self.encoder = PillarEncoder(channels, settings.max_points, settings.norm_momentum)
        self.add_network(channels)

    def encode(self, voxels: VoxelBatch, samples: Sequence[Sample]) -> Columns:
        (scans, _, height, width), (scan, _, y, x) = voxels.shape, voxels.cells.T
        return Columns(
            self.encoder(voxels), (scan * height + y) * width + x, (scans, height, width)
        )


FULL = Model(
    summary="Pillars and a 2D network. Loads MMDetection3D's and OpenPCDet's checkpoints.",
    build=PointPillars,
    settings=PointPillarsSettings(
        bounds=(0, -39.68, -3, 69.12, 39.68, 1),
        voxel_size=(0.16, 0.16, 4),
        max_points=32,
        point_features="legacy",
        point_channels=64,
        blocks=(
            Block(stride=2, layers=4, channels=64, neck_channels=128),
            Block(stride=2, layers=6, channels=128, neck_channels=128),
            Block(stride=2, layers=6, channels=256, neck_channels=128),
        ),
        head=HeadSettings(classes=presets.kitti_classes()),
    ),
    training=Recipe(),
    fine_tuning=Recipe(passes=40, learning_rate=5e-4),  # Mirage's schedule
    study_settings=presets.EVERY_OBJECT_ANCHORED,
    dialects=(MMDETECTION3D, OPENPCDET, TORCH_POINTCLOUD),
)

SMALL = Model(
    summary="A narrow, shallow PointPillars that trains in minutes on a CPU.",
    build=PointPillars,
    settings=PointPillarsSettings(
        bounds=presets.SMALL_BOUNDS,
        voxel_size=(0.16, 0.16, 4),
        max_points=32,
        point_features="scaled",
        point_channels=16,
        blocks=(Block(stride=2, layers=2, channels=32, neck_channels=32), presets.SMALL_DEEP_BLOCK),
        norm_momentum=0.05,
        head=presets.SMALL_HEAD,
    ),
    **presets.small_recipes(8000),
)
