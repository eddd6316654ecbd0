"""Getting each step's batch to the network in time."""

import multiprocessing
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lidar_audit.detectors.base import Detector
from lidar_audit.records.sample import Sample
from lidar_audit.support.errors import InputError
from lidar_audit.training.batches import Batches, Shown

_MAX_WORKERS = 12
_ALIGNMENT = 64


class Part(NamedTuple):
    """As many frames as go through the network at once."""

    shown: list[Shown]
    samples: Sequence[Sample]  # as the detector prepared them
    share: float  # of the batch


def load(batches: Batches, detector: Detector, steps: range) -> Iterator[list[Part]]:
    """On a CPU the cores are busy with the network. Beside a GPU they prepare batches ahead."""
    # Only a forked worker gets the frames and the detector without a copy of each.
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if detector.device.type == "cpu" or not may_fork:
        return (_parts(batches, detector, step) for step in steps)
    cores = len(os.sched_getaffinity(0)) // batches.recipe.processes
    return load_ahead(batches, detector, steps, min(max(cores - 2, 1), _MAX_WORKERS))


def load_ahead(
    batches: Batches, detector: Detector, steps: range, workers: int
) -> Iterator[list[Part]]:
    if not steps:
        return
    # Made here, so that the workers inherit what it compiles and an error keeps its message.
    first = _parts(batches, detector, steps[0])
    loader = DataLoader(
        _Packed(batches, detector),
        batch_size=None,
        sampler=steps[1:],
        num_workers=workers,
        multiprocessing_context="fork",
        pin_memory=detector.device.type == "cuda",
        generator=torch.Generator(),  # or the loader would draw from the global one
    )
    later = iter(loader)
    try:
        yield first
        for outline, block, spans in later:
            memory = block.numpy()
            parts = pickle.loads(outline, buffers=[memory[a:b] for a, b in spans.tolist()])
            if isinstance(parts, InputError):
                raise parts
            yield parts
    finally:
        del later  # That ends the workers, which an error's traceback would keep alive.


def _parts(batches: Batches, detector: Detector, step: int) -> list[Part]:
    batch, recipe = batches[step], batches.recipe
    frames = recipe.frames_per_step // recipe.processes
    size = len(batch) // frames * (recipe.frames_at_once or frames)
    parts = (batch[start : start + size] for start in range(0, len(batch), size))
    return [
        Part(part, detector.prepare([shown.sample for shown in part]), len(part) / len(batch))
        for part in parts
    ]


class _Packed(Dataset[Any]):
    """All arrays of a batch travel as one block of shared memory, not through a pipe."""

    def __init__(self, batches: Batches, detector: Detector) -> None:
        self.batches, self.detector = batches, detector

    def __getitem__(self, index: int) -> tuple[bytes, Tensor, Tensor]:
        parts: list[Part] | InputError
        try:
            parts = _parts(self.batches, self.detector, index)
        except InputError as error:
            parts = error
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(parts, 5, buffer_callback=buffers.append)
        sizes = np.array([buffer.raw().nbytes for buffer in buffers], np.int64)
        rooms = -(-sizes // _ALIGNMENT) * _ALIGNMENT
        starts, block = rooms.cumsum() - rooms, np.empty(rooms.sum(), np.uint8)
        for buffer, start, size in zip(buffers, starts, sizes, strict=True):
            block[start : start + size] = buffer.raw()
        return outline, torch.from_numpy(block), torch.from_numpy(np.c_[starts, starts + sizes])
