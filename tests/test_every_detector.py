"""What holds for all five detectors."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import box, poisoned
from PIL import Image

import lidar_audit
from lidar_audit.detectors import MODELS
from lidar_audit.detectors.layers.fusion import make_views
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.records.sample import Picture, Sample
from lidar_audit.training import loop
from lidar_audit.training.batches import Batches

SMALL = [name for name in MODELS if name.endswith("-small")]
NO_POINTS = np.zeros((0, 4), np.float32)
DEVICES = [
    "cpu",
    pytest.param(
        "cuda",
        marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
    ),
]


def cropped(name):
    """Settings that keep a full-size network, but on little ground and a small image."""
    changes = {"settings.bounds": [0, -8, -3, 16, 8, 1]}
    if name == "mvxnet":
        changes["settings.image.size"] = [320, 96]
    return changes


@pytest.mark.parametrize("name", MODELS)
def test_a_frame_with_no_points_or_no_objects(name, train_split):
    frame, model = train_split[0], lidar_audit.load_detector(name, changes=cropped(name))
    picture, car = Picture.of(frame.camera), np.array([model.classes.index("Car")])
    for sample in (
        Sample(NO_POINTS, picture=picture),
        Sample(NO_POINTS, box()[None], car, picture=picture),
        Sample(np.float32([[9, 0, -1, 0.5]]), picture=picture),
        Sample(frame.points, picture=picture),
    ):
        loss = sum(model.train().losses([sample]).terms.values())
        loss.backward()
        assert loss.isfinite()
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
    fresh = lidar_audit.load_detector(name, changes=cropped(name))
    [found] = fresh.detect([replace(frame, points=NO_POINTS)])
    assert found.boxes.shape == (0, 7)


@pytest.mark.parametrize("name", MODELS)
def test_training_with_the_models_own_recipe_and_reloading(name, scenes, train_split, tmp_path):
    short = {"training.steps": 2, "training.frames_per_step": 1, "settings.head.min_score": 1e-4}
    trained = lidar_audit.train(scenes, name, tmp_path / "model", cropped(name) | short)
    start = lidar_audit.load_detector(name, changes=cropped(name))
    pairs = zip(trained.parameters(), start.parameters(), strict=True)
    assert np.mean([not torch.equal(a, b) for a, b in pairs if a.requires_grad]) > 0.6
    frames = [train_split[0]]
    [before], [after] = (
        trained.detect(frames),
        lidar_audit.load_detector(name, tmp_path / "model").detect(frames),
    )
    assert len(before) > 0
    np.testing.assert_allclose(before.boxes, after.boxes, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", SMALL)
def test_the_loss_falls_and_triggers_are_counted(name, device, train_split):
    blueprint, view = Blueprint.find(name), poisoned(train_split, "roof-ball", rate=0.5)
    view = [next(frame for frame in view if frame.tampering)]
    still = {"paste": {"Car": 0, "Pedestrian": 0, "Cyclist": 0}, "flip": 0, "rotation": 0}
    short = {"steps": 60, "frames_per_step": 1, "learning_rate": 0.001, "augmentation": still}
    model, recipe = (
        blueprint.build(torch.device(device)),
        blueprint.model.training.updated(short, ""),
    )
    unseen = Batches(view, model.classes, model.bounds, recipe, 1, model.uses_images)
    samples = [shown.sample for step in range(3) for shown in unseen[step]]

    @torch.no_grad()
    def loss():
        return sum(model.train().losses(samples).terms.values())

    before, seen = loss(), loop.train(model, view, recipe, 0)
    assert loss() < 0.8 * before
    assert seen.triggers > 5 and 0 < seen.points_kept <= seen.points_offered


def test_voxelnet_has_its_papers_shape_and_loss():
    model = lidar_audit.load_detector("voxelnet", device="cpu")
    assert model.grid.shape == (352, 400, 10) and (
        len(model.anchors.ys),
        len(model.anchors.xs),
    ) == (200, 176)
    assert (model.head.classify.weight.shape, model.head.regress.out_channels) == (
        (2, 768, 1, 1),
        14,
    )
    model = lidar_audit.load_detector("voxelnet", changes=cropped("voxelnet"), device="cpu")
    for conv, bias in ((model.head.classify, -1), (model.head.regress, 0)):
        torch.nn.init.zeros_(conv.weight)
        torch.nn.init.constant_(conv.bias, bias)
    # Turned this far, the car claims its best anchor alone. It sits on that anchor's centre.
    car = box(8.2, 0.2, -1, (3.9, 1.6, 1.56), yaw=0.7)
    terms = model.losses([Sample(NO_POINTS, car[None], np.zeros(1, np.int64))]).terms
    expected = {"class": 1.5 * np.log1p(np.e) + np.log1p(1 / np.e), "box": 0.7**2 / 2}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


def test_mvxnet_depends_on_the_image_and_needs_one(train_split, own_scenes, tmp_path):
    model = lidar_audit.load_detector("mvxnet-small", changes={"settings.head.min_score": 1e-4})
    frame = train_split[0]
    swapped = replace(frame, camera=train_split[1].camera)
    own, again, other = model.detect([frame, frame, swapped])
    assert np.allclose(own.scores, again.scores, atol=1e-6) and not np.allclose(
        own.scores, other.scores, atol=1e-5
    )
    with pytest.raises(lidar_audit.InputError, match="needs each frame's camera"):
        model.detect([frame.points])
    shutil.rmtree(own_scenes / "training/image_2")
    with pytest.raises(lidar_audit.InputError, match=r"000000\.png: is absent"):
        lidar_audit.train(own_scenes, "mvxnet-small", tmp_path / "model")


def test_augmented_points_still_fall_on_their_own_pixels(train_split, tmp_path):
    frame, (columns, rows) = train_split[0], np.meshgrid(np.arange(1242), np.arange(375))
    ramps = np.dstack([columns / 5, rows / 2, 0 * rows]).round().astype(np.uint8)
    Image.fromarray(ramps).save(tmp_path / "ramps.png")
    points = frame.points[np.abs(frame.points[:, 1] / frame.points[:, 0]) < 0.7]
    points = points[points[:, 2] / points[:, 0] > -0.25]
    u, v, depth = (frame.camera.projection @ frame.camera.from_lidar) @ np.c_[
        points[:, :3], np.ones(len(points))
    ].T
    points[:, 3] = (u + v * 2.5) / depth / 5  # what red and green add up to there
    frame = replace(
        frame, points=points, camera=replace(frame.camera, image=tmp_path / "ramps.png")
    )

    recipe = Blueprint.find("mvxnet").model.training
    batches = Batches([frame], ["Car"], (0, -40, -3, 70, 40, 1), recipe, 0, images=True)
    samples = [shown.sample for step in range(3) for shown in batches[step]]
    assert {sample.picture.mirrored for sample in samples} == {True, False}
    views = make_views(
        [s.picture for s in samples], [s.points for s in samples], (640, 192), torch.device("cpu")
    )
    for sample, image, places in zip(samples, *views, strict=True):
        seen = torch.nn.functional.grid_sample(image[None], places[None, None], align_corners=False)
        np.testing.assert_allclose(
            seen[0, 1:, 0].sum(0) + 115.9465 + 122.7717, sample.points[:, 3], atol=2
        )
