"""A GPU gives what the CPU gives."""

import numpy as np
import pytest
import torch

import lidar_audit
from lidar_audit.detectors import MODELS
from lidar_audit.detectors.layers import searches
from lidar_audit.records.sample import Picture, Sample

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def on_both(name):
    changes = {"settings.head.min_score": 1e-4}
    return [lidar_audit.load_detector(name, None, changes, device=d) for d in ("cpu", "cuda")]


def sample_of(frame, model):
    cars = frame.objects.boxes[frame.objects.names == "Car"]
    labels = np.full(len(cars), model.classes.index("Car"))
    return Sample(frame.points, cars, labels, picture=Picture.of(frame.camera))


@pytest.mark.parametrize("name", MODELS)
def test_losses_and_gradients(name, train_split, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee")
    losses, gradients = [], []
    for model in on_both(name):
        loss = sum(model.train().losses([sample_of(train_split[0], model)]).terms.values())
        loss.backward()
        losses.append(loss.item())
        gradients.append([p.grad.cpu().flatten() for p in model.parameters() if p.grad is not None])
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
    assert torch.cosine_similarity(*map(torch.cat, gradients), dim=0) > 0.99


@pytest.mark.parametrize("name", MODELS)
def test_the_best_detection(name, train_split):
    cpu, gpu = on_both(name)
    # Untrained statistics give every box one score.
    for module in cpu.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.momentum = 1
    with torch.no_grad():
        cpu.train().losses([sample_of(train_split[0], cpu)])
    gpu.load_state_dict(cpu.state_dict())
    [wanted], [found] = (model.detect([train_split[0]]) for model in (cpu, gpu))
    np.testing.assert_allclose(found.scores[0], wanted.scores[0], atol=1e-4)
    np.testing.assert_allclose(found.boxes[0], wanted.boxes[0], rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize(("points", "width"), [(1, 3), (700, 3), (20680, 3), (1500, 67)])
def test_farthest_points(points, width):
    rows = torch.randn(2, points, width, generator=torch.Generator().manual_seed(0))
    count = points // 5 + 2
    found = searches.farthest_points(rows.cuda(), count)
    assert torch.equal(found.cpu(), searches.farthest_points(rows, count))


def test_neighbours():
    xyz = torch.randn(2, 5000, 3, generator=torch.Generator().manual_seed(0))
    centres = torch.cat([xyz[:, :300], 3 * xyz[:, :300]], dim=1)
    shells = np.float32([0, 0.2]), np.float32([0.2, 0.5]), np.array([12, 32])
    found = searches.neighbours(xyz.cuda(), centres.cuda(), *shells)
    for actual, wanted in zip(found, searches.neighbours(xyz, centres, *shells), strict=True):
        assert torch.equal(actual.cpu(), wanted)
