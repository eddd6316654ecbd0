"""Other toolkits' weights."""

import re

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import box
from reference import close, saved, synthetic_weights

import lidar_audit
from lidar_audit.geometry.overlap import bev_iou
from lidar_audit.records.sample import Sample


def load(name, content, folder):
    return lidar_audit.load_detector(name, saved(content, folder), device="cpu")


def same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def as_openpcdet(key):
    key = re.sub(
        r"^backbone\.blocks\.(\d)\.(\d+)",
        lambda m: f"backbone_2d.blocks.{m[1]}.{int(m[2]) + 1}",
        key,
    )
    for theirs, new in {
        "voxel_encoder": "vfe",
        "middle_encoder.encoder_layers.encoder_layer": "backbone_3d.conv",
        "middle_encoder": "backbone_3d",
        "neck": "backbone_2d",
        "bbox_head": "dense_head",
        "conv_reg": "conv_box",
    }.items():
        key = key.replace(theirs, new)
    return key


def as_torch_pointcloud(key):
    parts = ("conv", "norm")
    key = as_openpcdet(key).replace("dense_head", "head").replace("backbone_2d", "backbone")
    key = re.sub(
        r"\.blocks\.(\d)\.(\d+)",
        lambda m: f".blocks.{m[1]}.{int(m[2]) // 3 + 1}.{parts[int(m[2]) % 3 - 1]}",
        key,
    )
    key = re.sub(r"deblocks\.(\d)\.(\d)", lambda m: f"deblocks.{m[1]}.{parts[int(m[2])]}", key)
    key = re.sub(r"^(backbone_3d.*\.1)\.(?=[a-z])", r"\1.module.", key)
    return key.replace("0.linear", "0.mlp.lins.0").replace(
        "layers.0.norm", "layers.0.mlp.norms.0.module"
    )


def test_mvxnet_takes_every_tensor_of_its_checkpoint(shared, tmp_path):
    model = load("mvxnet", {"state_dict": synthetic_weights(shared, "mvxnet")}, tmp_path)
    assert (len(model.state_dict()), model.parameter_count()) == (564, 33_808_776)


@pytest.mark.parametrize("order", [(1, 2, 3, 4, 0), (1, 2, 3, 0, 4)])
def test_each_sparse_kernel_layout(shared, tmp_path, order):
    weights = synthetic_weights(shared, "second")
    other = {
        f"module.{k}": t.permute(order).contiguous() if t.dim() == 5 else t
        for k, t in weights.items()
    }
    same_weights(load("second", other, tmp_path), load("second", weights, tmp_path))


@pytest.mark.parametrize("name", ["pointpillars", "second"])
def test_openpcdet_under_its_own_keys_and_torch_pointclouds(shared, tmp_path, name):
    weights = synthetic_weights(shared, name)
    state = {as_openpcdet(key): tensor for key, tensor in weights.items()}
    model = load(
        name, {"model_state": {**state, "global_step": torch.zeros(1)}, "epoch": 80}, tmp_path
    )
    same_weights(model, load(name, weights, tmp_path))
    assert (
        model.classes == ("Car", "Pedestrian", "Cyclist")
        and model.settings.point_features == "plain"
    )
    close(model.anchors.boxes(np.array([0]))[0], [0, model.bounds[1], -1, 3.9, 1.6, 1.56, 0], 1e-5)

    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file({as_torch_pointcloud(k): t for k, t in weights.items()}, path)
    other = lidar_audit.load_detector(name, path, device="cpu")
    same_weights(other, model)
    assert other.settings == model.settings


@torch.no_grad()
def test_openpcdets_rules_for_losses_and_final_boxes(train_split):
    changes = {"average_frames": True, "suppress_across_classes": True, "min_score": 1e-3}
    model = lidar_audit.load_detector(
        "pointpillars-small", changes={"settings.head": changes}, device="cpu"
    )
    points, cars = train_split[0].points, np.array([box(), box(20), box(30)])
    samples = [Sample(points, cars[:n], np.full(n, 2)) for n in (1, 3)]
    apart = [model.losses([sample]).terms for sample in samples]
    for name, together in model.losses(samples).terms.items():
        torch.testing.assert_close(
            together, (apart[0][name] + apart[1][name]) / 2, rtol=1e-4, atol=0
        )
    [found] = model.detect([points])
    overlaps = bev_iou(found.boxes, found.boxes)
    assert len(found) > 5 and np.count_nonzero(overlaps > 0.01) == len(found)


def test_a_checkpoint_for_cars_alone(shared, tmp_path):
    weights = synthetic_weights(shared, "pointpillars")
    for part, rows in {"cls": 2, "reg": 14, "dir_cls": 4}.items():
        for key in (f"bbox_head.conv_{part}.weight", f"bbox_head.conv_{part}.bias"):
            weights[key] = weights[key][:rows]
    assert load("pointpillars", weights, tmp_path).classes == ("Car",)


@pytest.mark.parametrize(
    ("meta", "cause"),
    [
        ({"mmdet3d_version": "0.5.0+abc"}, "change of coordinates.*0.5.0"),
        ({"config": "sizes=[[0.6, 0.8, 1.73],\n [1.6, 3.9, 1.56]]"}, "width before the length"),
        ({"CLASSES": ("Car", "Pedestrian", "Cyclist")}, "its classes are Car, Pedestrian"),
        ({"dataset_meta": {"classes": ["car", "bus", "bike"]}}, "its classes are car, bus"),
    ],
)
def test_weights_that_would_load_but_give_wrong_boxes(shared, tmp_path, meta, cause):
    with pytest.raises(lidar_audit.InputError, match=cause):
        load(
            "pointpillars",
            {"state_dict": synthetic_weights(shared, "pointpillars"), "meta": meta},
            tmp_path,
        )


def test_another_models_checkpoint_is_refused(shared, tmp_path):
    with pytest.raises(lidar_audit.InputError, match="does not fit second"):
        load("second", synthetic_weights(shared, "pointpillars"), tmp_path)


def test_weights_from_the_hub(tmp_path, monkeypatch):
    model, asked = lidar_audit.load_detector("pointpillars-small", seed=5, device="cpu"), []

    def download(repository, file, revision):
        asked.append((repository, file, revision))
        if repository == "some/secret":
            raise FileNotFoundError("not in the cache") from OSError("403 Forbidden\nmore")
        return str(saved(model.state_dict(), tmp_path))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for address in ("hf:some/model.kitti", "hf:some/model/in/file.pth@v2"):
        same_weights(lidar_audit.load_detector("pointpillars-small", address, device="cpu"), model)
    assert asked == [
        ("some/model.kitti", "model.safetensors", None),
        ("some/model", "in/file.pth", "v2"),
    ]
    for address, cause in (("hf:some/secret", "403 Forbidden$"), ("hf:model", "OWNER/NAME")):
        with pytest.raises(lidar_audit.InputError, match=cause):
            lidar_audit.load_detector("pointpillars-small", address)
