"""MVX-Net with point fusion (Sindagi et al., 2019), built on SECOND as MMDetection3D has it."""

from collections.abc import Sequence

import torch
from pydantic import Field, PositiveInt

from lidar_audit.detectors.base import Model
from lidar_audit.detectors.layers import presets
from lidar_audit.detectors.layers.anchor_detector import NO_LIMIT, AnchorDetector
from lidar_audit.detectors.layers.bev import Columns
from lidar_audit.detectors.layers.fusion import PointFusion, make_views
from lidar_audit.detectors.layers.image_branch import ImageBranch, ImageSettings
from lidar_audit.detectors.layers.rows import group_max
from lidar_audit.detectors.layers.sparse_backbone import SparseBackbone
from lidar_audit.detectors.layers.voxel_batch import FEATURES, VoxelBatch
from lidar_audit.detectors.layers.voxel_encoders import PointEncoder
from lidar_audit.detectors.models import second
from lidar_audit.detectors.weights.dialects import MMDETECTION3D
from lidar_audit.records.recipe import Augmentation, Recipe
from lidar_audit.records.sample import Sample


class MvxNetSettings(second.SecondSettings):
    point_channels: tuple[PositiveInt, ...] = Field((64, 64), min_length=1)
    fused_channels: int = Field(128, ge=1)
    image: ImageSettings = ImageSettings()


class MvxNet(AnchorDetector):
    uses_images = True

    def __init__(self, settings: MvxNetSettings) -> None:
        super().__init__(settings)
        image, fused, momentum = settings.image, settings.fused_channels, settings.norm_momentum
        self.image_size = image.size
        self.image = ImageBranch(image)
        self.encoder = PointEncoder(FEATURES, settings.point_channels, momentum)
        self.fusion = PointFusion(
            len(image.blocks) + 1,
            image.pyramid_channels,
            settings.point_channels[-1],
            fused,
            momentum,
        )
        self.sparse = SparseBackbone(fused, settings.depth, settings.sparse, momentum)
        self.add_network(self.sparse.out_channels, self.sparse.stride)

    def encode(self, voxels: VoxelBatch, samples: Sequence[Sample]) -> Columns:
        pictures = [sample.picture for sample in samples if sample.picture]
        clouds = [s.points[kept] for s, kept in zip(samples, voxels.kept, strict=True)]
        views = make_views(pictures, clouds, self.image_size, self.device)
        features, of_point = (torch.from_numpy(array).to(self.device) for array in voxels[:2])
        count = len(voxels.counts)
        rows = self.encoder(features, of_point, count)
        with self.low_precision():
            pyramid = self.image(views.images)
        rows = self.fusion([level.to(rows.dtype) for level in pyramid], views.places, rows)
        return self.sparse(group_max(rows, of_point, count), voxels)


_UNCAPPED = dict.fromkeys(("max_points", "max_voxels", "max_voxels_training"), NO_LIMIT)
# Pasted objects would not be in the image.
_AUGMENTATION = Augmentation(paste={}, shift=0.2, image_zoom=(0.5, 2))
_TRAINING = Recipe(
    passes=80,
    frames_per_step=2,
    schedule="cosine",
    warm_up_steps=1000,
    learning_rate=0.003 / 8,  # The stock rate is for eight GPUs, and diverges on one.
    augmentation=_AUGMENTATION,
)

FULL = Model(
    summary="SECOND with image features at each point. Loads MMDetection3D's checkpoints.",
    build=MvxNet,
    settings=MvxNetSettings(**second.FULL.settings.model_dump()).updated(
        {**_UNCAPPED, "head": {"match_across_classes": False}}, "mvxnet"
    ),
    training=_TRAINING,
    fine_tuning=_TRAINING.model_copy(update={"passes": 40}),
    study_settings=presets.EVERY_OBJECT_ANCHORED,
    dialects=(MMDETECTION3D,),
)

SMALL = Model(
    summary="The small SECOND, with a narrow ResNet on images of a quarter the size.",
    build=MvxNet,
    settings=MvxNetSettings(
        **second.SMALL.settings.model_dump(),
        point_channels=(16,),
        fused_channels=16,
        image=ImageSettings(
            size=(320, 96), width=8, blocks=(1,), pyramid_channels=16, frozen=False
        ),
    ),
    **presets.small_recipes(
        1500, augmentation=_AUGMENTATION.model_copy(update={"image_zoom": (1, 1)})
    ),
)
