"""SECOND's middle layers: from voxels to a bird's-eye map."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from lidar_audit.detectors.layers.bev import Columns
from lidar_audit.detectors.layers.rows import RowNorm
from lidar_audit.detectors.layers.sparse import Kernel, Rules, Sites, SparseConv, reached_sites
from lidar_audit.detectors.layers.voxel_batch import VoxelBatch
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings

_LAST_KERNEL = Kernel(size=(3, 1, 1), stride=(2, 1, 1), padding=(0, 0, 0))


class SparseStage(Settings):
    """Each stage after the first opens with a convolution of stride 2."""

    channels: int = Field(ge=1)
    layers: int = Field(ge=0)
    pad_height: bool = True

    def opening(self) -> Kernel:
        return Kernel(stride=(2, 2, 2), padding=(int(self.pad_height), 1, 1))


class SparseSettings(Settings):
    stages: tuple[SparseStage, ...] = Field(
        (
            SparseStage(channels=16, layers=1),
            SparseStage(channels=32, layers=3),
            SparseStage(channels=64, layers=3),
            SparseStage(channels=64, layers=3, pad_height=False),
        ),
        min_length=1,
    )
    out_channels: int = Field(128, ge=1)


class _Unit(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: Kernel, momentum: float) -> None:
        super().__init__(SparseConv(inputs, outputs, kernel.size), RowNorm(outputs, 1e-3, momentum))
        self.kernel = kernel


class SparseBackbone(nn.Module):
    def __init__(
        self, channels: int, depth: int, settings: SparseSettings, momentum: float
    ) -> None:
        """`depth` is the number of voxel layers."""
        super().__init__()
        self.entry = _Unit(channels, channels := settings.stages[0].channels, Kernel(), momentum)
        self.stages = nn.ModuleList()
        for index, stage in enumerate(settings.stages):
            kernels = [stage.opening() if index else Kernel(), *[Kernel()] * stage.layers]
            self.stages.append(units := nn.ModuleList())
            for kernel in kernels[: stage.layers]:
                units.append(_Unit(channels, channels := stage.channels, kernel, momentum))
        self.exit = _Unit(channels, settings.out_channels, _LAST_KERNEL, momentum)

        self.depth = depth = depth + 1  # One empty layer on top, as the checkpoints have it.
        for unit in self._units():
            depth = unit.kernel.output_length(depth, 0)
        if depth < 1:
            raise InputError("settings: the voxels are too tall for this many sparse stages")
        self.out_channels = settings.out_channels * depth
        self.stride = math.prod(unit.kernel.stride[2] for unit in self._units())

    def forward(self, rows: Tensor, voxels: VoxelBatch) -> Columns:
        """`rows` is `(V, C)`. Channel c of layer z comes out as channel `c * layers + z`."""
        rows, sites = sorted_sites(rows, voxels, self.depth)
        within: Rules | None = None  # shared by a stage's submanifold convolutions
        for unit in self._units():
            if unit.kernel == Kernel():
                rules = within = within or Rules.between(sites, sites, unit.kernel, rows.device)
            else:
                source, sites, within = sites, reached_sites(sites, unit.kernel), None
                rules = Rules.between(source, sites, unit.kernel, rows.device)
            rows = unit[1](unit[0](rows, rules)).relu_()

        (scans, depth, height, width), (scan, z, y, x) = sites.shape, sites.cells().T
        cells, column = np.unique((scan * height + y) * width + x, return_inverse=True)
        stacked = rows.new_zeros(len(cells) * depth, rows.shape[1])
        stacked.index_copy_(0, torch.from_numpy(column * depth + z).to(rows.device), rows)
        features = stacked.unflatten(0, (len(cells), depth)).mT.flatten(1)
        return Columns(features, cells, (scans, height, width))

    def _units(self) -> list[_Unit]:
        return [module for module in self.modules() if isinstance(module, _Unit)]


def sorted_sites(rows: Tensor, voxels: VoxelBatch, depth: int) -> tuple[Tensor, Sites]:
    """One row for each voxel, put in the order that sparse convolution needs."""
    scans, _, height, width = voxels.shape
    shape = (scans, depth, height, width)
    keys = np.ravel_multi_index(tuple(voxels.cells.T), shape)
    order = np.argsort(keys)
    return rows.index_select(0, torch.from_numpy(order).to(rows.device)), Sites(keys[order], shape)
