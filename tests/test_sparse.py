"""Sparse convolution against PyTorch's dense one."""

import numpy as np
import pytest
import torch
from torch.nn.functional import conv3d

import lidar_audit
from lidar_audit.detectors.layers.sparse import Kernel, Rules, Sites, SparseConv, reached_sites
from lidar_audit.records.sample import Sample

SHAPE = (2, 7, 9, 10)
STRIDED = [
    Kernel(stride=(2, 2, 2)),
    Kernel(stride=(2, 2, 2), padding=(0, 1, 1)),
    Kernel((3, 1, 1), (2, 1, 1), (0, 0, 0)),
    Kernel(stride=(2, 1, 1)),
]


def scattered(rows, sites):
    flat = rows.new_zeros(int(np.prod(sites.shape)), rows.shape[1])
    return (
        flat.index_copy(0, torch.from_numpy(sites.keys), rows)
        .unflatten(0, sites.shape)
        .movedim(4, 1)
    )


@pytest.mark.parametrize("kernel", [Kernel(), *STRIDED])
@pytest.mark.parametrize("filled", [0, 0.03, 0.5, 1])
def test_values_sites_and_gradients(kernel, filled):
    source = Sites(np.flatnonzero(np.random.default_rng(0).random(SHAPE) < filled), SHAPE)
    rng = torch.Generator().manual_seed(0)
    rows = torch.randn(len(source.keys), 3, dtype=torch.float64, generator=rng, requires_grad=True)
    conv, target = SparseConv(3, 5, kernel.size).double(), source
    if kernel in STRIDED:
        target = reached_sites(source, kernel)
        active = scattered(torch.ones(len(rows), 1), source)
        reached = conv3d(active, torch.ones(1, 1, *kernel.size), None, *kernel[1:])[:, 0]
        assert target.shape == reached.shape
        np.testing.assert_array_equal(target.keys, np.flatnonzero(reached))

    actual = conv(rows, Rules.between(source, target, kernel, rows.device))
    dense = conv3d(scattered(rows, source), conv.weight.movedim(4, 1), None, *kernel[1:])
    expected = dense.movedim(1, 4).flatten(0, 3)[target.keys]
    torch.testing.assert_close(actual, expected)
    weights = torch.randn(actual.shape, dtype=torch.float64, generator=rng)
    torch.testing.assert_close(
        *(
            torch.autograd.grad(output, (rows, conv.weight), weights)
            for output in (actual, expected)
        )
    )


@torch.no_grad()
def test_voxelnet_equals_its_papers_padded_voxels_and_dense_convolutions(train_split):
    model = lidar_audit.load_detector(
        "voxelnet", changes={"settings.bounds": [4, -4, -3, 12, 4, 1]}, device="cpu"
    )
    voxels = model.voxels([Sample(train_split[0].points)], [model.grid])
    volume = torch.zeros(1, 128, 10, 40, 40)
    for voxel, (_, z, y, x) in enumerate(voxels.cells):
        points = torch.from_numpy(voxels.features[voxels.of_point == voxel, :4])
        rows = torch.cat([points, points[:, :3] - points[:, :3].mean(0)], dim=1)
        for layer in model.encoder.layers[:2]:
            rows = layer(rows)
            rows = torch.cat([rows, rows.amax(0).expand_as(rows)], dim=1)
        volume[0, :, z, y, x] = model.encoder.layers[2](rows).amax(0)
    assert len(voxels.cells) > 100
    expected = model.middle(conv3d(volume, model.entry.weight.movedim(4, 1), None, (2, 1, 1), 1))
    assert expected.shape == (1, 64, 2, 40, 40)
    torch.testing.assert_close(model.encode(voxels, []), expected.permute(0, 3, 4, 1, 2).flatten(3))
