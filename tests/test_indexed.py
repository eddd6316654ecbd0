"""The shortcuts of the bird's-eye network, against PyTorch's dense layers."""

import copy

import numpy as np
import pytest
import torch

import lidar_audit
from lidar_audit.detectors.layers import winograd
from lidar_audit.detectors.layers.bev import BevNetwork, Block, Columns
from lidar_audit.records.sample import Sample

NO_POINTS = np.zeros((0, 4), np.float32)
CORNERS = np.float32([[x, y, -1, 0.5] for x in (0.01, 69.1) for y in (-39.6, 39.6)])


def responsive(module):
    """So that emptiness has a response."""
    rng = torch.Generator().manual_seed(0)
    for name, tensor in module.state_dict().items():
        if name.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.3, generator=rng)
    return module


@pytest.fixture
def model():
    return responsive(lidar_audit.load_detector("pointpillars-small", device="cpu"))


@torch.no_grad()
def assert_as_dense(model, points):
    canvas = model.encode(model.voxels([Sample(points)], [model.grid]), [])
    dense, indexed = model.network(canvas.dense()), model.network(canvas)
    assert indexed.levels[0].of_cell is not None
    cells = torch.arange(len(dense.levels[0].rows))
    torch.testing.assert_close(indexed.at(cells), dense.at(cells), atol=1e-4, rtol=0)


def test_at_every_anchor(model, train_split):
    for points in (np.r_[train_split[0].points, CORNERS], NO_POINTS, CORNERS):
        assert_as_dense(model, points)


def test_a_near_copy_costs_only_its_difference(model, train_split, monkeypatch):
    tiles, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *a: tiles.append(len(a[2])) or convolve(*a))
    points = train_split[0].points
    ball = np.random.default_rng(0).normal([12, 3, -1, 0.5], 0.4, (500, 4)).astype(np.float32)
    cut = points[np.linalg.norm(points[:, :2] - points[5000, :2], axis=1) > 1]
    counts = []
    for scan in (points, np.r_[points, ball], cut, np.r_[cut, CORNERS], points):
        tiles.clear()
        assert_as_dense(model, scan)
        counts.append(sum(tiles))
    assert all(0 < count < counts[0] / 4 for count in counts[1:-1]) and counts[-1] == 0


def test_changed_weights_are_noticed(model, train_split):
    assert_as_dense(model, train_split[0].points)
    for tensor in (model.network.blocks[0][3].weight, model.network.neck[1][1].running_var):
        tensor.data.mul_(2)  # which PyTorch's version counter misses
        assert_as_dense(model, train_split[0].points)


def test_any_number_of_threads(model, train_split):
    usual = torch.get_num_threads()
    try:
        for threads in (2, 5):
            torch.set_num_threads(threads)
            assert_as_dense(model, train_split[threads].points)
            test_training_gives_the_dense_values_gradients_and_statistics(0.2, 1)
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize("occupied", [0, 0.003, 0.2, 1])
@pytest.mark.parametrize("first_stride", [1, 2])
def test_training_gives_the_dense_values_gradients_and_statistics(occupied, first_stride):
    torch.manual_seed(0)
    strides, shape = (first_stride, 2), (2, 124, 140)
    blocks = [Block(stride=stride, layers=2, channels=5, neck_channels=3) for stride in strides]
    ours = responsive(BevNetwork(4, blocks, 0.1)).double()
    theirs = copy.deepcopy(ours)
    cells = np.flatnonzero(np.random.default_rng(0).random(shape) < occupied)
    canvas = Columns(torch.randn(len(cells), 4).double().requires_grad_(), cells, shape)
    found = []
    for network, given in ((ours, canvas), (theirs, canvas.dense())):
        features = network(given)
        assert (features.levels[0].of_cell is None) == (network is theirs)
        values = features.at(torch.arange(np.prod(shape) // first_stride**2))
        loss = (values * torch.arange(values.numel()).sin().view_as(values)).square().mean()
        gradients = torch.autograd.grad(loss, [canvas.features, *network.parameters()])
        found.append((values, gradients, network.state_dict()))
    torch.testing.assert_close(*found, atol=1e-8, rtol=1e-7)


@pytest.mark.parametrize("layer_height", [0.8, 0.4])
def test_3d_convolution(train_split, layer_height):
    changes = {"settings.voxel_size": [0.32, 0.32, layer_height]}
    model = responsive(lidar_audit.load_detector("voxelnet-small", changes=changes, device="cpu"))
    sample = Sample(np.r_[train_split[0].points, CORNERS])
    dense = model.features(sample)
    with torch.no_grad():
        indexed = model.features(sample)
    assert dense.levels[0].of_cell is None and indexed.levels[0].of_cell is not None
    cells = torch.arange(len(dense.levels[0].rows))
    torch.testing.assert_close(indexed.at(cells), dense.at(cells), atol=1e-4, rtol=0)
