"""The full-size model against values that MMDetection3D 1.4 computed."""

import hashlib
import json
import zlib

import numpy as np
import pytest
import torch

import lidar_audit
from lidar_audit.detectors.anchors import decode
from lidar_audit.detectors.checkpoints import renamed
from lidar_audit.detectors.pointpillars import FULL
from lidar_audit.geometry.voxels import voxelise
from lidar_audit.records.sample import Sample


def synthetic_tensor(key, shape):
    """The rule by which the reference model was filled."""
    if key.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    if key.endswith("running_var"):
        centre, spread = 1, 0.5
    elif key.endswith(("running_mean", "bias")):
        centre, spread = (-2 if "conv_cls" in key else 0), 0.1
    elif len(shape) == 1:
        centre, spread = 1, 0.25
    else:
        inputs = shape[0] if "deblocks" in key else np.prod(shape[1:])
        centre, spread = 0, (0.25 if "conv_reg" in key else 1) * np.sqrt(6 / inputs)
    noise = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    return (centre + spread * noise).astype(np.float32)


def centred(boxes):
    result = boxes.astype(np.float64)
    result[:, 2] += result[:, 5] / 2
    return result


def close(actual, expected, limit=1e-4):
    actual = actual.cpu() if isinstance(actual, torch.Tensor) else actual
    np.testing.assert_allclose(actual, expected, atol=limit, rtol=0)


@pytest.fixture(scope="module")
def golden(shared):
    return dict(np.load(shared / "reference/mmdet3d/golden/pointpillars.npz"))


@pytest.fixture(scope="module")
def checkpoint(shared, golden, tmp_path_factory):
    keys = json.loads((shared / "reference/mmdet3d/keys/pointpillars.json").read_text())
    tensors = {key: synthetic_tensor(key, keys[key]["shape"]) for key in sorted(keys)}
    digest = hashlib.sha256(b"".join(tensor.tobytes() for tensor in tensors.values()))
    assert digest.hexdigest() == golden["weights_sha256"]
    path = tmp_path_factory.mktemp("weights") / "pointpillars.pth"
    torch.save({"state_dict": {key: torch.from_numpy(t) for key, t in tensors.items()}}, path)
    return path


@pytest.fixture
def model(checkpoint):
    return lidar_audit.load_detector("pointpillars", weights=checkpoint, device="cpu")


def sample(golden, prefix=""):
    boxes, labels = golden[f"{prefix}gt_boxes"], golden[f"{prefix}gt_labels"]
    return Sample(golden["points"], centred(boxes), labels)


@torch.no_grad()
def test_pillars(model, golden):
    assert model.parameter_count() == 4_834_888
    voxels = voxelise(golden["points"], model.grid, 32, 40000)
    np.testing.assert_array_equal(voxels.cells[:, ::-1], golden["voxel_coords"])
    np.testing.assert_array_equal(voxels.counts, golden["voxel_counts"])
    encoded = model.encoder(model.pillars([golden["points"]], [model.grid]))
    close(encoded[:64], golden["voxel_features_first64"])


@pytest.mark.parametrize("path", ["indexed", "dense"])
@torch.no_grad()
def test_head_outputs(model, golden, path):
    if path == "indexed":
        features = model.features(golden["points"])
    else:
        features = model.dense_features(
            model.pillars([golden["points"]], [model.grid]), [model.grid]
        )
    logits, index = model.head.class_logits(features), golden["sample_index"].astype(np.int64)
    residuals, directions = model.head.box_outputs(features, torch.from_numpy(index))
    close(logits[index], golden["sample_cls"])
    close(residuals, golden["sample_reg"])
    close(directions, golden["sample_dir"])
    close(model.anchors.boxes(index), centred(golden["sample_anchors"]), 1e-6)

    top = golden["top_index"].astype(np.int64)
    assert set(logits.amax(1).topk(100).indices.tolist()) == set(top)
    residuals, directions = model.head.box_outputs(features, torch.from_numpy(top))
    np.testing.assert_array_equal(directions.argmax(1), golden["top_dir"])
    boxes = decode(residuals.numpy(), golden["top_dir"], model.anchors.boxes(top))
    close(boxes[:, :6], centred(golden["top_boxes"])[:, :6])


def test_final_boxes(model, golden):
    [found] = model.detect([golden["points"]])
    order = np.argsort(-golden["final_scores"], kind="stable")
    expected = centred(golden["final_boxes"])[order]
    assert found.names.tolist() == [model.classes[k] for k in golden["final_labels"][order]]
    close(found.scores, golden["final_scores"][order])
    close(found.boxes[:, :6], expected[:, :6])
    close(np.exp(1j * found.boxes[:, 6]), np.exp(1j * expected[:, 6]))


@pytest.mark.parametrize("prefix", ["", "mixed_"])
@torch.no_grad()
def test_targets_and_losses(model, golden, prefix):
    targets = model.head.targets([sample(golden, prefix)], [model.anchors])
    ignored = np.setdiff1d(np.flatnonzero(~targets.background), targets.positives)
    np.testing.assert_array_equal(targets.positives, golden[f"{prefix}pos_index"])
    np.testing.assert_array_equal(ignored, golden[f"{prefix}ignored_index"])
    np.testing.assert_array_equal(targets.labels, golden[f"{prefix}pos_labels"])
    np.testing.assert_array_equal(targets.directions, golden[f"{prefix}pos_dir_targets"])
    close(targets.residuals, golden[f"{prefix}pos_reg_targets"], 1e-5)
    terms = model.losses([sample(golden, prefix)]).terms
    np.testing.assert_allclose(list(terms.values()), golden[f"{prefix}loss_eval"], rtol=1e-4)


def test_training_losses_and_gradients(model, golden):
    terms = model.train().losses([sample(golden)]).terms
    np.testing.assert_allclose([t.item() for t in terms.values()], golden["loss_train"], rtol=1e-4)
    sum(terms.values()).backward()
    norms = dict(zip(golden["grad_names"], golden["grad_norms"], strict=True))
    actual = {name: parameter.grad.norm().item() for name, parameter in model.named_parameters()}
    assert actual == pytest.approx(renamed(norms, FULL.foreign_prefixes), rel=2e-2)
