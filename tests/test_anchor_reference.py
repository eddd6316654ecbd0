"""Full-size PointPillars and SECOND against values that MMDetection3D 1.4 computed."""

import hashlib

import numpy as np
import pytest
import torch
from reference import centred, close, same_boxes, saved, synthetic_weights

import lidar_audit
from lidar_audit.detectors.layers.anchors import decode
from lidar_audit.detectors.weights.dialects import MMDETECTION3D
from lidar_audit.records.sample import Sample

PARAMETERS = {"pointpillars": 4_834_888, "second": 5_325_576}


@pytest.fixture(scope="module", params=PARAMETERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def golden(shared, name):
    return dict(np.load(shared / f"reference/mmdet3d/golden/{name}.npz"))


@pytest.fixture(scope="module")
def checkpoint(shared, name, golden, tmp_path_factory):
    tensors = synthetic_weights(shared, name)
    digest = hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors.values()))
    assert digest.hexdigest() == golden["weights_sha256"]
    return saved({"state_dict": tensors}, tmp_path_factory.mktemp("weights"))


@pytest.fixture
def model(name, checkpoint):
    return lidar_audit.load_detector(name, weights=checkpoint, device="cpu")


def sample(golden, prefix=""):
    boxes, labels = golden[f"{prefix}gt_boxes"], golden[f"{prefix}gt_labels"]
    return Sample(golden["points"], centred(boxes), labels)


@torch.no_grad()
def test_voxels_and_the_map_made_from_them(model, name, golden):
    assert model.parameter_count() == PARAMETERS[name]
    voxels = model.voxels([sample(golden)], [model.grid])
    np.testing.assert_array_equal(voxels.cells[:, 1:], golden["voxel_coords"])
    np.testing.assert_array_equal(voxels.counts, golden["voxel_counts"])
    cells = model.encode(voxels, []).dense().flatten(0, 2).double()
    close(torch.stack([cells.mean(0), cells.square().mean(0).sqrt()]), golden["stats_middle"], 1e-5)


@pytest.mark.parametrize("dense", [False, True])
@torch.no_grad()
def test_head_outputs(model, golden, dense):
    canvas = model.encode(model.voxels([sample(golden)], [model.grid]), [])
    features = model.network(canvas.dense() if dense else canvas)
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
    boxes = decode(residuals.numpy(), model.anchors.boxes(top))
    same_boxes(boxes, centred(golden["top_boxes"]))


def test_final_boxes(model, golden):
    [found] = model.detect([golden["points"]])
    order = np.argsort(-golden["final_scores"], kind="stable")
    expected = centred(golden["final_boxes"])[order]
    assert found.names.tolist() == [model.classes[k] for k in golden["final_labels"][order]]
    close(found.scores, golden["final_scores"][order])
    same_boxes(found.boxes, expected)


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
    norms = dict(
        zip(map(MMDETECTION3D.rename, golden["grad_names"]), golden["grad_norms"], strict=True)
    )
    actual = {name: parameter.grad.norm().item() for name, parameter in model.named_parameters()}
    assert actual == pytest.approx(norms, rel=2e-2)
