"""The bird's-eye network as it runs on a CPU in eval mode, one scan at a time."""

from collections.abc import Sequence

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from lidar_audit.detectors.layers.indexed_map import Conv, IndexedMap, Layer, Step
from lidar_audit.detectors.layers.neighbourhoods import EMPTY
from lidar_audit.records.arrays import Floats, Ints, Mask

_MOST_CHANGED = 0.25  # of the occupied cells, for a map to count as a copy

type Units = Sequence[tuple[Conv, nn.BatchNorm2d]]


class FoldedNetwork:
    """It keeps the last map that it computed in full. Of a near copy it computes the difference."""

    def __init__(self, blocks: Sequence[Units], state: Sequence[Tensor]) -> None:
        """The last unit of each block is its neck. `state` is all that they hold."""
        self._blocks = [[Layer.folded(*unit) for unit in block] for block in blocks]
        self._state = [tensor.detach().numpy().copy() for tensor in state]
        self._known: list[Step] = []

    def holds(self, state: Sequence[Tensor]) -> bool:
        """By value, since PyTorch does not count every change to a tensor."""
        pairs = zip(self._state, state, strict=True)
        return all(np.array_equal(ours, theirs.detach().numpy()) for ours, theirs in pairs)

    def __call__(self, canvas: IndexedMap) -> list[IndexedMap]:
        """The output of each neck."""
        known = self._known
        copy = _as_copy(canvas, known[0].before) if known else None
        canvas, steps, levels = copy or canvas, list[Step](), []
        for block in self._blocks:
            for layer in block:
                after = layer.activated(canvas, known[len(steps)] if copy else None)
                steps.append(Step(canvas, after))
                canvas = canvas if layer.transposed else after
            levels.append(after)
        if not copy:
            self._known = steps
        return levels


def _as_copy(canvas: IndexedMap, original: IndexedMap) -> IndexedMap | None:
    """The same map, with the original's rows wherever they agree; none if too few do."""
    ours, theirs = canvas.of_cell, original.of_cell
    if ours.shape != theirs.shape or not torch.equal(canvas.rows[EMPTY], original.rows[EMPTY]):
        return None
    changed = _changed(canvas.rows.numpy(), ours.ravel(), original.rows.numpy(), theirs.ravel())
    if np.count_nonzero(changed) > _MOST_CHANGED * len(canvas.rows):
        return None
    own, index = ours.ravel()[changed], theirs.copy()
    index.ravel()[changed] = len(original.rows) + np.arange(len(own))
    return IndexedMap(torch.cat([original.rows, canvas.rows[torch.from_numpy(own)]]), index)


@njit(cache=True)
def _changed(rows: Floats, index: Ints, other_rows: Floats, other_index: Ints) -> Mask:
    changed = np.zeros(len(index), np.bool_)
    for cell in range(len(index)):
        ours, theirs = index[cell], other_index[cell]
        if ours != EMPTY or theirs != EMPTY:
            for c in range(rows.shape[1]):
                if rows[ours, c] != other_rows[theirs, c]:
                    changed[cell] = True
                    break
    return changed
