"""The GPU's point sampling, run by Triton's interpreter on the CPU, against the CPU's own."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch

from lidar_audit.detectors.layers import searches

kernels = pytest.importorskip("lidar_audit.detectors.layers.sampling_kernels")


@pytest.fixture(scope="module")
def interpreted():
    """In a process of its own, as Triton reads the setting when it is first imported."""
    spawn = multiprocessing.get_context("spawn")
    with pytest.MonkeyPatch.context() as patch, ProcessPoolExecutor(1, spawn) as pool:
        patch.setenv("TRITON_INTERPRET", "1")
        yield lambda *call: pool.submit(*call).result()


@pytest.mark.parametrize(("points", "width"), [(1, 3), (700, 3), (300, 67)])
def test_farthest_points(interpreted, points, width):
    rows = torch.randn(2, points, width, generator=torch.Generator().manual_seed(0))
    assert torch.equal(
        interpreted(kernels.farthest_points, rows, 30), searches.farthest_points(rows, 30)
    )


def test_neighbours(interpreted):
    xyz = torch.randn(2, 2500, 3, generator=torch.Generator().manual_seed(0))
    centres = torch.cat([xyz[:, :6], 9 * xyz[:, :3]], dim=1)
    inner, outer, counts = np.float32([0, 0.3]), np.float32([0.3, 0.6]), np.array([12, 32])
    wanted = searches.neighbours(xyz, centres, inner, outer, counts)
    for k, own in enumerate(wanted):
        shell = float(inner[k] ** 2), float(outer[k] ** 2), int(counts[k])
        assert torch.equal(interpreted(kernels.neighbours, xyz, centres, *shell), own)
