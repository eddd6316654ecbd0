"""VoxelNet (Zhou and Tuzel, 2018). The full size is the paper's network for cars."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from lidar_audit.detectors.base import Model
from lidar_audit.detectors.layers import presets
from lidar_audit.detectors.layers.anchor_detector import (
    NO_LIMIT,
    AnchorDetector,
    AnchorDetectorSettings,
)
from lidar_audit.detectors.layers.anchor_head import HeadSettings
from lidar_audit.detectors.layers.bev import Block, Canvas, Columns, channels_first
from lidar_audit.detectors.layers.indexed_map import IndexedMap, Layer
from lidar_audit.detectors.layers.rows import group_max
from lidar_audit.detectors.layers.sparse import Kernel, Rules, Sites, SparseConv, reached_sites
from lidar_audit.detectors.layers.sparse_backbone import sorted_sites
from lidar_audit.detectors.layers.voxel_batch import VoxelBatch
from lidar_audit.detectors.layers.voxel_encoders import PointEncoder
from lidar_audit.geometry.voxels import Grid
from lidar_audit.records.recipe import Augmentation, Recipe
from lidar_audit.records.sample import Sample
from lidar_audit.support.randomness import generator

_HALVING, _TRIMMING = Kernel(stride=(2, 1, 1)), Kernel(padding=(0, 1, 1))


class VoxelNetSettings(AnchorDetectorSettings):
    # The width of each linear layer. After all but the last, the voxel's maximum is appended.
    point_channels: tuple[PositiveInt, ...] = Field(min_length=1)
    middle_channels: int = Field(ge=1)

    @model_validator(mode="after")
    def _has_layers_to_convolve(self) -> Self:
        if self.depth < 5:
            raise ValueError("bounds must hold at least five layers of voxels")
        return self


class VoxelNet(AnchorDetector):
    def __init__(self, settings: VoxelNetSettings) -> None:
        super().__init__(settings)
        momentum, width = settings.norm_momentum, settings.middle_channels
        # The paper's seven leave out the offset from the voxel's centre.
        self.inputs = 10 if settings.point_features == "scaled" else 7
        self.encoder = PointEncoder(self.inputs, settings.point_channels, momentum)
        # The paper's first dense convolution. Its input is mostly zero and it has no bias, so
        # computing it only near voxels gives the same values.
        self.entry = SparseConv(settings.point_channels[-1], width)
        layers: list[nn.Module] = []
        depth = _HALVING.output_length(settings.depth, 0)
        for kernel in (None, _TRIMMING, _HALVING):
            if kernel:
                layers.append(nn.Conv3d(width, width, *kernel, bias=False))
                depth = kernel.output_length(depth, 0)
            layers += [nn.BatchNorm3d(width, 1e-3, momentum), nn.ReLU(inplace=True)]
        self.middle = nn.Sequential(*layers)
        self.add_network(width * depth)

    def voxels(self, samples: Sequence[Sample], grids: Sequence[Grid]) -> VoxelBatch:
        """A full voxel keeps random points, not its first. The draw is the same on every run."""
        if self.training:  # Training has shuffled them.
            return super().voxels(samples, grids)
        orders = [generator("voxelnet").permutation(len(sample.points)) for sample in samples]
        shuffled = [replace(s, points=s.points[k]) for s, k in zip(samples, orders, strict=True)]
        voxels = super().voxels(shuffled, grids)
        kept = [mask[np.argsort(k)] for mask, k in zip(voxels.kept, orders, strict=True)]
        return voxels._replace(kept=kept)

    def encode(self, voxels: VoxelBatch, samples: Sequence[Sample]) -> Canvas:
        features, of_point = (torch.from_numpy(array).to(self.device) for array in voxels[:2])
        count = len(voxels.counts)
        rows = group_max(self.encoder(features[:, : self.inputs], of_point, count), of_point, count)
        rows, source = sorted_sites(rows, voxels, self.settings.depth)
        sites = reached_sites(source, _HALVING)
        rows = self.entry(rows, Rules.between(source, sites, _HALVING, self.device))
        if self.network.runs_folded(rows, sites.shape[0]):
            return self._middle_indexed(rows, sites)
        volume = rows.new_zeros(int(np.prod(sites.shape)), rows.shape[1])
        volume.index_copy_(0, torch.from_numpy(sites.keys).to(self.device), rows)
        with self.low_precision():
            volume = self.middle(channels_first(volume.unflatten(0, sites.shape), self.training))
        return volume.permute(0, 3, 4, 1, 2).flatten(3)

    def _middle_indexed(self, rows: Tensor, sites: Sites) -> IndexedMap:
        """The dense result for one scan, computed only near its voxels."""
        _, depth, height, width = sites.shape
        layer, cell = np.divmod(sites.keys, height * width)
        cells, column = np.unique(cell, return_inverse=True)
        columns = rows.new_zeros(len(cells), depth, rows.shape[1])
        columns[torch.from_numpy(column), torch.from_numpy(layer)] = rows
        canvas = Columns(columns.flatten(1), cells, (1, height, width)).indexed()
        layers: list[Any] = list(self.middle)
        canvas = canvas.normalised(layers[0])
        for conv, norm in zip(layers[2::3], layers[3::3], strict=True):
            canvas = Layer.of_volume(
                conv, norm, canvas.rows.shape[1] // conv.in_channels
            ).activated(canvas)
        by_channel = canvas.rows.unflatten(1, (-1, rows.shape[1])).transpose(1, 2)
        return canvas._replace(rows=by_channel.flatten(1))


_TRAINING = Recipe(
    passes=160,
    frames_per_step=16,
    frames_at_once=1,  # The dense 3D maps take gigabytes a frame.
    optimiser="sgd",
    schedule="steps",
    drops=(150 / 160,),
    learning_rate=0.01,
    weight_decay=0,
    augmentation=Augmentation(
        paste={}, flip=0, object_shift=(1, 1, 1), object_rotation=torch.pi / 10
    ),
)

FULL = Model(
    summary="Learnt voxel features and dense 3D convolutions, as its paper has them for cars.",
    build=VoxelNet,
    settings=VoxelNetSettings(
        bounds=(0, -40, -3, 70.4, 40, 1),
        voxel_size=(0.2, 0.2, 0.4),
        max_points=35,
        max_voxels_training=NO_LIMIT,
        max_voxels=NO_LIMIT,
        point_channels=(16, 64, 128),
        middle_channels=64,
        blocks=(
            Block(stride=2, layers=4, channels=128, neck_channels=256, wide_neck=True),
            Block(stride=2, layers=6, channels=128, neck_channels=256),
            Block(stride=2, layers=6, channels=256, neck_channels=256),
        ),
        head=HeadSettings(
            classes=presets.kitti_classes()[2:],
            rotated_matching=True,
            best_anchor_floor=0,
            class_loss="balanced",
            direction_offset=None,
            candidates=1000,
            suppression_iou=0.1,
            max_boxes=20,
        ),
    ),
    training=_TRAINING,
    fine_tuning=_TRAINING.model_copy(update={"passes": 40, "learning_rate": 0.001}),
    study_settings=presets.EVERY_OBJECT_ANCHORED,
)

SMALL = Model(
    summary="A narrow VoxelNet on coarse voxels, for three classes, with SECOND's losses.",
    build=VoxelNet,
    settings=VoxelNetSettings(
        bounds=presets.SMALL_BOUNDS,
        voxel_size=(0.32, 0.32, 0.8),
        max_points=35,
        point_features="scaled",
        point_channels=(8, 32),
        middle_channels=32,
        blocks=(Block(stride=1, layers=1, channels=32, neck_channels=32), presets.SMALL_DEEP_BLOCK),
        norm_momentum=0.05,
        head=presets.SMALL_HEAD,
    ),
    **presets.small_recipes(3000),
)
