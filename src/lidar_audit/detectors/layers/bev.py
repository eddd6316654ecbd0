"""The bird's-eye backbone and neck."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from lidar_audit.detectors.layers.folded_network import FoldedNetwork
from lidar_audit.detectors.layers.indexed_map import IndexedMap
from lidar_audit.records.arrays import Ints
from lidar_audit.support.settings import Settings

# Up to this size a map is a window, and mostly occupied.
_WINDOW_CELLS = 128 * 128


class Block(Settings):
    stride: int = Field(ge=1, le=4)  # of its first convolution
    layers: int = Field(ge=1)
    channels: int = Field(ge=1)
    neck_channels: int = Field(ge=1)
    wide_neck: bool = False  # a neck kernel that reaches one cell farther each way


class Columns(NamedTuple):
    """A batch of maps that are zero but for some cells."""

    features: Tensor  # (P, C)
    cells: Ints  # (P,): flat indices into `shape`
    shape: tuple[int, int, int]  # scans, y, x

    def dense(self) -> Tensor:
        """`(scans, H, W, C)`."""
        canvas = self.features.new_zeros(math.prod(self.shape), self.features.shape[1])
        canvas.index_copy_(0, torch.from_numpy(self.cells).to(canvas.device), self.features)
        return canvas.unflatten(0, self.shape)

    def indexed(self) -> IndexedMap:
        return IndexedMap.scatter(self.features, self.cells, self.shape)


Canvas = Columns | IndexedMap | Tensor
"""A tensor holds all cells, as `(scans, H, W, C)`."""


class Level(NamedTuple):
    """One block's part of the output, at the first block's resolution."""

    rows: Tensor  # (R, C)
    of_cell: Tensor | None = None  # each cell's row; without it, there is one row for each cell

    def spread(self, rows: Tensor) -> Tensor:
        """From one value for each row to one for each cell."""
        return rows if self.of_cell is None else rows.index_select(0, self.of_cell)

    def at(self, cells: Tensor) -> Tensor:
        return self.rows.index_select(0, cells if self.of_cell is None else self.of_cell[cells])


class BevFeatures(NamedTuple):
    """The levels side by side along the channels. Cells are numbered by (scan, y, x)."""

    levels: list[Level]

    def at(self, cells: Tensor) -> Tensor:
        """`(K, C)` features of `(K,)` cells."""
        return torch.cat([level.at(cells) for level in self.levels], dim=1)

    def project(self, conv: nn.Conv2d) -> Tensor:
        """`(cells, out)`: a 1 x 1 convolution, applied level by level to spare joining them."""
        weights = conv.weight.flatten(1).split([level.rows.shape[1] for level in self.levels], 1)
        total, *others = (
            level.spread(nn.functional.linear(level.rows, weight, None if k else conv.bias))
            for k, (level, weight) in enumerate(zip(self.levels, weights, strict=True))
        )
        for other in others:
            total += other
        return total


class BevNetwork(nn.Module):
    """Blocks of 3 x 3 convolutions, each brought back up to the first block's resolution."""

    def __init__(self, channels: int, blocks: Sequence[Block], momentum: float) -> None:
        super().__init__()

        def unit(conv: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
            nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
            return [conv, nn.BatchNorm2d(conv.out_channels, 1e-3, momentum), nn.ReLU(inplace=True)]

        self.stride = blocks[0].stride
        self.deepest_stride = math.prod(block.stride for block in blocks)
        self.indexable = not any(block.wide_neck for block in blocks)
        self.out_channels = sum(block.neck_channels for block in blocks)
        self.blocks, self.neck = nn.ModuleList(), nn.ModuleList()
        ups = accumulate((block.stride for block in blocks[1:]), mul, initial=1)
        for block, up in zip(blocks, ups, strict=True):
            layers = []
            for stride in [block.stride] + [1] * (block.layers - 1):
                layers += unit(nn.Conv2d(channels, block.channels, 3, stride, 1, bias=False))
                channels = block.channels
            self.blocks.append(nn.Sequential(*layers))
            kernel = (up + 2 * block.wide_neck, up, int(block.wide_neck))
            upsample = nn.ConvTranspose2d(channels, block.neck_channels, *kernel, bias=False)
            self.neck.append(nn.Sequential(*unit(upsample)))
        self._folded: FoldedNetwork | None = None

    def forward(self, canvas: Canvas) -> BevFeatures:
        if isinstance(canvas, Columns):
            indexed = self.runs_folded(canvas.features, canvas.shape[0]) or self._trains_indexed(
                canvas
            )
            canvas = canvas.indexed() if indexed else canvas.dense()
        if isinstance(canvas, Tensor):
            return self._forward_dense(canvas)
        maps = self._forward_indexed(canvas) if self.training else self._current_folded()(canvas)
        return BevFeatures([Level(rows, torch.from_numpy(index).flatten()) for rows, index in maps])

    def runs_folded(self, features: Tensor, scans: int) -> bool:
        inference = not (self.training or torch.is_grad_enabled())
        return inference and self.indexable and features.is_cpu and scans == 1

    def _trains_indexed(self, canvas: Columns) -> bool:
        plain = canvas.features.is_cpu and not torch.is_autocast_enabled("cpu")
        whole = math.prod(canvas.shape[1:]) > _WINDOW_CELLS
        return self.training and self.indexable and plain and whole

    @torch.no_grad()
    def silence(self, channels: Ints) -> None:
        """A channel whose norm gives 0 passes no gradient through its ReLU, so it stays silent."""
        norms = [_convs_and_norms(neck)[0][1] for neck in self.neck]
        silent = torch.from_numpy(np.isin(np.arange(self.out_channels), channels))
        for norm, own in zip(norms, silent.split([n.num_features for n in norms]), strict=True):
            norm.weight[own] = norm.bias[own] = 0

    def _forward_dense(self, canvas: Tensor) -> BevFeatures:
        """`canvas` is `(scans, H, W, C)`."""
        maps, levels = channels_first(canvas, self.training), []
        for block, neck in zip(self.blocks, self.neck, strict=True):
            maps = block(maps)
            rows = neck(maps).permute(0, 2, 3, 1).flatten(0, 2)
            levels.append(Level(rows.to(next(neck.parameters()).dtype)))
        return BevFeatures(levels)

    def _forward_indexed(self, canvas: IndexedMap) -> list[IndexedMap]:
        """The same in training, at a cost that follows the occupied area."""
        self._folded, levels = None, []
        for *units, neck in self._units():
            for unit in units:
                canvas = canvas.trained(*unit)
            levels.append(canvas.trained(*neck))
        return levels

    def _current_folded(self) -> FoldedNetwork:
        state = [*self.parameters(), *self.buffers()]
        if not (self._folded and self._folded.holds(state)):
            self._folded = FoldedNetwork(self._units(), state)
        return self._folded

    def _units(self) -> list[list[tuple[Any, Any]]]:
        pairs = zip(self.blocks, self.neck, strict=True)
        return [_convs_and_norms(block) + _convs_and_norms(neck) for block, neck in pairs]


def channels_first(cells: Tensor, training: bool) -> Tensor:
    """`(scans, C, ..., H, W)` from `(scans, ..., H, W, C)`.

    Left last in memory, channels are faster. But over a whole frame, the CPU's batch norm is then
    off by 1e-3, and with AVX2 the gradient of a 3D convolution takes minutes.
    """
    maps, whole = cells.movedim(-1, 1), math.prod(cells.shape[-3:-1]) > _WINDOW_CELLS
    return maps.contiguous() if training and whole and maps.is_cpu else maps


def _convs_and_norms(units: nn.Module) -> list[tuple[Any, Any]]:
    layers = list(units.children())
    return list(zip(layers[::3], layers[1::3], strict=True))
