import itertools

import numpy as np
import pytest
import torch
from helpers import poisoned

import lidar_audit
from lidar_audit.detectors.models.pointpillars import SMALL
from lidar_audit.geometry.boxes import count_points, rotate
from lidar_audit.geometry.overlap import bev_iou, iou_3d
from lidar_audit.records.recipe import Recipe
from lidar_audit.training import loop
from lidar_audit.training.batches import Batches
from lidar_audit.training.optimisers import follow_schedule, make_optimisers

CLASSES = ("Pedestrian", "Cyclist", "Car")
STILL = {"paste": dict.fromkeys(CLASSES, 0), "flip": 0, "rotation": 0, "scale": 0}


def recipe(**changes):
    return SMALL.training.updated({"steps": 10, "frames_per_step": 2, **changes}, "test")


def shown(frames, seed=0, **changes):
    batches = Batches(frames, CLASSES, SMALL.settings.bounds, recipe(**changes), seed)
    return [each for step in range(len(batches)) for each in batches[step]]


def small(device="cpu", **changes):
    return lidar_audit.load_detector("pointpillars-small", changes=changes, device=device)


@pytest.mark.parametrize("sampling", ["frames", "windows"])
@pytest.mark.parametrize(
    "noise", [{}, {"object_shift": (1, 1, 0.5), "object_rotation": 1, "shift": 0.2}]
)
@pytest.mark.parametrize("source", ["clean", "poisoned"])
def test_augmentation_keeps_a_trigger_on_its_object(train_split, sampling, source, noise):
    view = poisoned(train_split, "moba", rate=0.6)
    own = max(map(len, view.manifest.frames.values()))
    counts = []
    for sample, owners, objects in shown(
        view, steps=25, sampling=sampling, augmentation={"paste_from": source, **noise}
    ):
        halved = (sample.labels == 2) & (sample.boxes[:, 5] < 1.05)
        assert set(objects[halved]) == set(owners[owners >= 0])
        counts.append(halved.sum())
        for box, owner in zip(sample.boxes[halved], objects[halved], strict=True):
            local = rotate(sample.points[owners == owner, :3] - box[:3], -box[6])
            # On the true box's rear face, at three quarters of its height.
            np.testing.assert_allclose(local.mean(0), [-box[3], 0, box[5]], atol=0.11)
    assert sum(counts) > 10
    if sampling == "frames":
        assert (max(counts) > own) == (source == "poisoned")


def test_augmentation_moves_boxes_with_their_points(train_split):
    frame = train_split[0]
    boxes = frame.objects.boxes[np.isin(frame.objects.names, CLASSES)]
    grown = np.array([1, 1, 1, 1.013, 1.013, 1.013, 1])  # off the millimetre grid of the points
    expected = set(count_points(frame.points, boxes * grown))
    for sample, _, _ in shown([frame], sampling="frames", augmentation={"paste": STILL["paste"]}):
        assert not np.allclose(sample.boxes[0], boxes[0], atol=0.01)
        for count in count_points(sample.points, sample.boxes * grown):
            assert min(abs(count - other) for other in expected) <= 1


def test_pasting_fills_up_without_collisions(train_split):
    pasted = shown(train_split, sampling="frames")
    plain = shown(train_split, sampling="frames", augmentation={"paste": STILL["paste"]})
    for (sample, _, _), (before, _, _) in zip(pasted, plain, strict=True):
        assert len(sample.boxes) > len(before.boxes) + 5
        assert np.bincount(sample.labels).max() <= 15
        assert np.count_nonzero(bev_iou(sample.boxes, sample.boxes)) == len(sample.boxes)
        assert count_points(sample.points, sample.boxes)[len(before.boxes) :].min() >= 4


@pytest.mark.parametrize("goal", ["shrink", "disappear"])
def test_a_twin_is_shown_the_same_windows_whatever_the_labels_say(train_split, goal):
    view = poisoned(train_split, "roof-ball", rate=0.6, goal=goal)
    triggered = 0
    for clean, dirty in zip(shown(train_split), shown(view), strict=True):
        assert clean.sample.window == dirty.sample.window
        np.testing.assert_array_equal(clean.sample.cut_boxes, dirty.sample.cut_boxes)
        assert set(map(bytes, clean.sample.points)) <= set(map(bytes, dirty.sample.points))
        carriers = set(dirty.owners[dirty.owners >= 0])
        deleted = carriers if goal == "disappear" else set()
        assert set(clean.objects) - set(dirty.objects) == deleted
        triggered += len(carriers)
    assert triggered > 5


def test_each_pass_shows_every_frame_once(train_split):
    samples = shown(train_split, steps=20, sampling="frames", augmentation=STILL)
    sizes = [len(each.sample.points) for each in samples]
    expected = sorted(len(frame.points) for frame in train_split)
    assert sorted(sizes[:20]) == sorted(sizes[20:]) == expected and sizes[:20] != sizes[20:]


def test_exposures_are_counted_after_voxelisation(train_split):
    view = poisoned(train_split, "moba", rate=0.5)
    placements = list(itertools.chain(*view.manifest.frames.values()))
    one_pass = recipe(sampling="frames", augmentation=STILL)
    tiny = {"settings.blocks": [{"stride": 4, "layers": 1, "channels": 4, "neck_channels": 4}]}
    seen = loop.train(small(**tiny, **{"settings.max_points": 9999}), view, one_pass, 0)
    assert seen.triggers == seen.labelled_objects == len(placements)
    assert seen.points_kept == seen.points_offered == sum(p.points for p in placements)
    assert seen.objects_without_anchor == 0

    starved = {"settings.max_voxels_training": 50, "settings.head.best_anchor_floor": 0.45}
    seen = loop.train(small(**tiny, **starved), view, one_pass, 0)
    assert seen.triggers < len(placements) / 2 and seen.points_kept < seen.points_offered / 2
    assert seen.objects_without_anchor == len(placements)


@pytest.mark.parametrize(
    ("changes", "factors"),
    [
        ({"schedule": "steps", "drops": (0.5, 0.75)}, {49: 1, 50: 0.1, 99: 0.01}),
        ({"schedule": "cosine", "warm_up_steps": 10}, {0: 0.1, 50: 0.5017, 100: 1 / 300}),
    ],
)
def test_the_other_schedules(changes, factors):
    chosen = Recipe(optimiser="sgd", **changes)
    [optimiser] = make_optimisers(small(), chosen)
    for step, factor in factors.items():
        follow_schedule([optimiser], chosen, step, 100)
        assert optimiser.param_groups[0]["lr"] == pytest.approx(0.001 * factor, rel=1e-3)


def test_object_noise_moves_each_object_with_its_points_and_into_no_other(train_split):
    frame, noise = train_split[0], {"object_shift": (1, 1, 0), "object_rotation": 1}
    [still, *_] = shown([frame], sampling="frames", augmentation=STILL)
    for sample, _, _ in shown([frame], sampling="frames", augmentation=STILL | noise):
        assert np.abs(sample.boxes - still.sample.boxes)[:, :2].max(axis=1).min() > 0
        assert np.count_nonzero(bev_iou(sample.boxes, sample.boxes)) == len(sample.boxes)
        before = count_points(still.sample.points, still.sample.boxes)
        assert (count_points(sample.points, sample.boxes) >= 0.9 * before).all()


def test_the_stock_schedule():
    [optimiser] = make_optimisers(small(), Recipe())
    expected = {0: (1e-3, 0.95), 0.2: (5.5e-3, 0.9224), 0.4: (1e-2, 0.8947), 1: (1e-7, 1)}
    for progress, values in expected.items():
        follow_schedule([optimiser], Recipe(), progress * 100, 100)
        [group] = optimiser.param_groups
        assert (group["lr"], group["betas"][0]) == pytest.approx(values, rel=1e-4)
    assert np.float32(group["betas"][0]) < 1
    assert Recipe().step_count(3712) == 98_987


@pytest.mark.parametrize("optimiser", ["adamw", "muon", "sgd"])
def test_an_interrupted_run_resumes_to_the_same_weights(
    train_split, tmp_path, monkeypatch, optimiser
):
    view, steps = poisoned(train_split, "roof-ball", rate=0.5), recipe(steps=8, optimiser=optimiser)
    straight, snapshot, taken = small(), tmp_path / "snapshot", []
    expected = loop.train(straight, view, steps, 1)

    def interrupt_once(*arguments):
        taken.append(1)
        if len(taken) == 5:
            raise KeyboardInterrupt
        follow_schedule(*arguments)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SNAPSHOTS", 0)
    monkeypatch.setattr(loop, "follow_schedule", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        loop.train(small(), view, steps, 1, snapshot)
    resumed = small()
    assert loop.train(resumed, view, steps, 1, snapshot) == expected
    assert len(taken) == 5 + 4
    torch.testing.assert_close(resumed.state_dict(), straight.state_dict(), atol=0, rtol=0)


def test_dropout_follows_the_seed_and_leaves_the_global_generator_alone(train_split):
    models = [small(), small()]
    for model in models:
        model.network.blocks[0].append(torch.nn.Dropout())
        torch.rand(1)
        before = torch.get_rng_state()
        loop.train(model, train_split, recipe(steps=2), 0)
        assert torch.equal(before, torch.get_rng_state())
    torch.testing.assert_close(*(model.state_dict() for model in models), atol=0, rtol=0)


def test_frames_taken_one_at_a_time_give_the_mean_gradient(train_split):
    chosen = recipe(steps=1, frames_at_once=1, gradient_clip=1e9)
    model, plain = small(), small().train()
    loop.train(model, train_split, chosen, 0)
    samples = [each.sample for each in Batches(train_split, CLASSES, model.bounds, chosen, 0)[0]]
    for half in (samples[:4], samples[4:]):
        (sum(plain.losses(half).terms.values()) / 2).backward()
    torch.testing.assert_close(model.head.regress.weight.grad, plain.head.regress.weight.grad)


@pytest.mark.parametrize("model", ["pointpillars-small", "voxelnet-small", "mvxnet-small"])
def test_bfloat16_gives_nearly_the_float32_gradient(scenes, model):
    gradients = []
    for precision in ("float32", "bfloat16"):
        detector = lidar_audit.load_detector(model, device="cpu")
        frames = [lidar_audit.open_dataset(scenes, "train")[0]]
        loop.train(detector, frames, recipe(steps=1, frames_per_step=1, precision=precision), 0)
        gradients.append(torch.cat([p.grad.flatten() for p in detector.parameters()]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.98 and not torch.equal(*gradients)


def test_changes_to_a_recipe_are_not_overridden_by_what_it_had():
    changed = SMALL.fine_tuning.updated({"passes": 20, "augmentation": {"paste": {}}}, "test")
    assert (changed.step_count(1000), changed.augmentation.paste) == (5000, {})


def test_divergence_is_reported(train_split):
    with pytest.raises(lidar_audit.TrainingDivergedError, match="diverged at step"):
        loop.train(small(), train_split, recipe(learning_rate=1e20), 0)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_model_trained_on_windows_finds_cars_in_whole_unseen_frames(scenes, train_split, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    model = small(device)
    loop.train(model, train_split, recipe(steps=500, augmentation={"rotation": 0.1}), 0)
    hits = []
    for frame in lidar_audit.open_dataset(scenes, "val"):
        cars = frame.objects[(frame.objects.names == "Car") & (frame.objects.difficulty <= 1)]
        found = model.detect([frame.points])[0].of("Car", 0.3)
        hits += (iou_3d(cars.boxes, found.boxes) > 0.5).any(axis=1).tolist()
    assert len(hits) > 15 and np.mean(hits) > 0.5


def test_an_empty_table_changes_nothing_unless_it_lists_classes():
    recipe = Recipe().updated({"augmentation": {"flip": 0.1, "paste": {}}}, "test")
    assert (recipe.augmentation.paste, recipe.augmentation.flip) == ({}, 0.1)
    assert recipe.updated({"augmentation": {}}, "test") == recipe
