"""SECOND (Yan et al., 2018). The full size is MMDetection3D's three-class KITTI model."""

from collections.abc import Sequence

import torch

from lidar_audit.detectors.base import Model
from lidar_audit.detectors.layers import presets
from lidar_audit.detectors.layers.anchor_detector import AnchorDetector, AnchorDetectorSettings
from lidar_audit.detectors.layers.anchor_head import HeadSettings
from lidar_audit.detectors.layers.bev import Block, Columns
from lidar_audit.detectors.layers.sparse_backbone import SparseBackbone, SparseSettings, SparseStage
from lidar_audit.detectors.layers.voxel_batch import VoxelBatch
from lidar_audit.detectors.weights.dialects import MMDETECTION3D, OPENPCDET, TORCH_POINTCLOUD
from lidar_audit.records.recipe import Augmentation, Recipe
from lidar_audit.records.sample import Sample


class SecondSettings(AnchorDetectorSettings):
    sparse: SparseSettings = SparseSettings()


class Second(AnchorDetector):
    def __init__(self, settings: SecondSettings) -> None:
        super().__init__(settings)
        # Coarse voxels also need to know where within them their points lie.
        self.inputs = [0, 1, 2, 3, 7, 8, 9] if settings.point_features == "scaled" else [0, 1, 2, 3]
        self.sparse = SparseBackbone(
            len(self.inputs), settings.depth, settings.sparse, settings.norm_momentum
        )
        self.add_network(self.sparse.out_channels, self.sparse.stride)

    def encode(self, voxels: VoxelBatch, samples: Sequence[Sample]) -> Columns:
        features, of_point, counts = map(torch.from_numpy, voxels[:3])
        sums = torch.zeros(len(counts), len(self.inputs))
        sums.index_add_(0, of_point, features[:, self.inputs])
        return self.sparse((sums / counts[:, None]).to(self.device), voxels)


_TRAINING = Recipe(
    passes=80,
    learning_rate=0.0018,
    gradient_clip=10,
    augmentation=Augmentation(
        paste={"Car": 12, "Pedestrian": 6, "Cyclist": 6},
        paste_min_points={"Car": 5, "Pedestrian": 10, "Cyclist": 10},
        paste_on_ground=False,
        object_shift=(1, 1, 0.5),
        object_rotation=torch.pi / 4,
    ),
)

FULL = Model(
    summary="Sparse 3D convolutions. Loads MMDetection3D's and OpenPCDet's checkpoints.",
    build=Second,
    settings=SecondSettings(
        bounds=(0, -40, -3, 70.4, 40, 1),
        voxel_size=(0.05, 0.05, 0.1),
        max_points=5,
        blocks=(
            Block(stride=1, layers=6, channels=128, neck_channels=256),
            Block(stride=2, layers=6, channels=256, neck_channels=256),
        ),
        head=HeadSettings(
            classes=presets.kitti_classes(people_iou=(0.35, 0.2)),
            placement="edges",
            match_across_classes=True,
        ),
    ),
    training=_TRAINING,
    fine_tuning=_TRAINING.model_copy(update={"passes": 40, "learning_rate": 5e-4}),
    study_settings=presets.EVERY_OBJECT_ANCHORED,
    dialects=(MMDETECTION3D, OPENPCDET, TORCH_POINTCLOUD),
)

SMALL = Model(
    summary="SECOND on coarse voxels, with two sparse stages.",
    build=Second,
    settings=SecondSettings(
        bounds=presets.SMALL_BOUNDS,
        voxel_size=(0.16, 0.16, 0.25),
        max_points=16,
        point_features="scaled",
        sparse=SparseSettings(
            stages=(SparseStage(channels=16, layers=0), SparseStage(channels=16, layers=2)),
            out_channels=16,
        ),
        blocks=(Block(stride=1, layers=1, channels=32, neck_channels=32), presets.SMALL_DEEP_BLOCK),
        norm_momentum=0.05,
        head=presets.SMALL_HEAD,
    ),
    **presets.small_recipes(3000),
)
