"""Sampling and grouping for a batch, on the device that holds it. Neither has a gradient."""

import shutil
import sysconfig
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lidar_audit.geometry import sampling
from lidar_audit.records.arrays import Floats, Ints
lazy from lidar_audit.detectors.layers import sampling_kernels


def farthest_points(rows: Tensor, count: int) -> Tensor:
    """`(B, count)` indices into `(B, N, D)` rows."""
    if _suits_kernels(rows):
        with torch.cuda.device(rows.device):
            return sampling_kernels.farthest_points(rows.detach().float(), count)
    return _for_each_scan(partial(sampling.farthest_points, count=count), rows)


def neighbours(
    xyz: Tensor, centres: Tensor, inner: Floats, outer: Floats, counts: Ints
) -> list[Tensor]:
    """For each shell, `(B, M, count)` indices into `(B, N, 3)` points."""
    if _suits_kernels(xyz):
        places = xyz.detach().float(), centres.detach().float()
        shells = zip((inner**2).tolist(), (outer**2).tolist(), counts.tolist(), strict=True)
        with torch.cuda.device(xyz.device):
            return [sampling_kernels.neighbours(*places, *shell) for shell in shells]
    search = partial(sampling.neighbours, inner=inner, outer=outer, counts=counts)
    return list(_for_each_scan(search, xyz, centres).split(counts.tolist(), 2))


def _suits_kernels(rows: Tensor) -> bool:
    return rows.is_cuda and _has_triton() and rows.shape[1] <= sampling_kernels.MOST_POINTS


@cache
def _has_triton() -> bool:
    """It needs a C compiler and Python's headers too."""
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return bool(headers and find_spec("triton") and (shutil.which("gcc") or shutil.which("clang")))


def _for_each_scan(search: Callable[..., Ints], *batches: Tensor) -> Tensor:
    arrays = [np.ascontiguousarray(batch.detach().cpu(), np.float32) for batch in batches]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        found = np.stack(list(pool.map(search, *arrays)))
    return torch.from_numpy(found).to(batches[0].device)
