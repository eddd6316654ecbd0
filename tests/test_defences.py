"""Each defence by itself, against stand-in detectors whose behaviour is known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import lidar_audit
from lidar_audit.defences.activations import ActivationClustering, SpectralSignatures
from lidar_audit.defences.anti_backdoor import AntiBackdoorLearning
from lidar_audit.defences.base import Chosen, Kit, Rehearsal, limit_for
from lidar_audit.defences.carlo import penetration
from lidar_audit.defences.per_object import worst_objects
from lidar_audit.detectors.base import ObjectViews
from lidar_audit.geometry.boxes import containing_box
from lidar_audit.geometry.projection import pixels
from lidar_audit.records.frame import Detections, Frame, Objects
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Sample
from lidar_audit.training import loop
from lidar_audit.training.batches import Batches

RECIPE = Recipe(steps=2, frames_per_step=1, sampling="windows")
BOX = np.array([10.0, 0, 0, 4, 2, 2, 0])


def kit(trusted=(), **others):
    return Kit(list(trusted), 0, RECIPE, **{"start": None, "trained": None, **others})


def found(boxes, name="Car"):
    boxes = np.reshape(boxes, (-1, 7))
    return Detections(boxes, np.full(len(boxes), 0.9), np.array([name] * len(boxes), np.str_))


def frame_of(points, frame_id="0"):
    return Frame(frame_id, np.asarray(points, np.float32), Objects.none(), None, frame_id)


def passed_on(name, frame, trusted=(), **settings):
    """The frame that the detector gets from a guard, and the guard's answer."""
    seen = []
    guard = Chosen.of(name, settings, "test").make()
    watch = guard.wrap(lambda frame: seen.append(frame) or found(BOX), kit(trusted))
    answer = watch(frame)
    return seen[-1], answer


def grid(x, count, spacing):
    y, z = (np.indices((count, count)).reshape(2, -1) - count / 2) * spacing
    return np.column_stack([np.full(len(y), x), y, z, np.zeros(len(y))])


def test_the_limit_lets_the_stated_share_of_clean_scores_pass():
    scores = np.random.default_rng(0).permutation(200)
    assert [np.sum(scores > limit_for(share, scores)) for share in (0, 0.01, 0.29)] == [0, 2, 58]
    assert limit_for(0.01, []) == np.inf


def test_plain_outlier_removal_erases_far_objects_and_the_other_does_not():
    near, far, stray = grid(5, 40, 0.02), grid(60, 8, 0.24), [[5, 0.8, 0.8, 0]]
    frame = frame_of(np.r_[near, far, stray])
    plain = passed_on("outlier-removal", frame, neighbours=2)[0].points
    by_range = passed_on("outlier-removal-by-range", frame, neighbours=2)[0].points
    np.testing.assert_array_equal(plain, np.float32(near))
    np.testing.assert_array_equal(by_range, frame.points[:-1])


def test_sampling_and_quantisation():
    frame = frame_of(grid(5.01, 40, 0.02))
    assert len(passed_on("random-sampling", frame, keep=0.5)[0].points) == pytest.approx(
        800, abs=70
    )
    merged = passed_on("quantisation", frame_of(grid(5.01, 40, 0.025) + 1e-3), step=0.1)[0].points
    assert len(merged) == 11 * 11 and np.allclose(merged[:, :3], merged[:, :3].round(1))
    assert len(passed_on("quantisation", frame, merge=False)[0].points) == 1600


def test_rotation_turns_boxes_back_and_keeps_points_on_their_pixels(train_split):
    frame = train_split[0]
    turned, (answer, _) = passed_on("rotation", frame, angle=np.pi / 2)
    np.testing.assert_allclose(turned.points[:, 1], frame.points[:, 0], atol=1e-4)
    np.testing.assert_allclose(answer.boxes, [[0, -10, 0, 4, 2, 2, -np.pi / 2]], atol=1e-9)
    before, after = (pixels(each.points, each.camera) for each in (frame, turned))
    np.testing.assert_allclose(after, before, atol=0.01)


def test_off_beam_drops_added_points_and_no_others(train_split):
    frame = train_split[0]
    added = np.random.default_rng(0).normal([20, 0, -1, 0], [0.2, 0.2, 0.2, 0], (200, 4))
    triggered = replace(frame, points=np.r_[frame.points, added].astype(np.float32))
    kept, (_, alarm) = passed_on("off-beam", triggered, train_split.only(train_split.ids[1:7]))
    np.testing.assert_array_equal(kept.points[: len(frame.points)], frame.points)
    assert alarm == len(triggered.points) - len(kept.points) > 180


def test_the_manuals_example():
    page, module = (Path(__file__).parents[1] / "docs/defences.md").read_text(), {}
    exec(page.split("```python")[1].split("```")[0], module)
    watch = module["DropBright"]().wrap(lambda frame: len(frame.points), kit())
    assert watch(frame_of([[5, 0, 0, 0.2], [6, 0, 0, 0.3], [7, 0, 0, 1]])) == (2, 1)


def test_carlo_drops_a_box_that_rays_pass_through():
    solid, hollow = grid(8.01, 30, 0.05), grid(30, 100, 0.08)
    assert penetration(solid, BOX) == pytest.approx([0, 6 * 6 / (16 * 8 * 8)], abs=0.015)
    assert penetration(hollow, BOX) == pytest.approx([1, 1])
    for points, kept in ((solid, 1), (hollow, 0)):
        assert len(passed_on("carlo", frame_of(points), [frame_of(solid)])[1].found) == kept


def body(rng):
    return np.column_stack([rng.uniform(-0.5, 0.5, (300, 3)) * BOX[3:6] + BOX[:3], np.zeros(300)])


def with_trigger(points):
    return np.r_[points, [[11.5, 0.3, 0.9, 1]] * 20]


def backdoored(frame):
    """Bright points halve the box. Without them, it needs the body to be nearly intact."""
    if (frame.points[:, 3] == 1).any():
        return found(BOX * [1, 1, 1, 0.5, 0.5, 0.5, 1])
    return found(BOX if np.sum(containing_box(frame.points, BOX[None]) == 0) > 230 else [])


def test_cloudfort_restores_a_box_whose_trigger_fits_in_an_eighth():
    watch, points = (
        Chosen.of("cloudfort", {}, "").make().wrap(backdoored, kit()),
        body(np.random.default_rng(0)),
    )
    for scan, alarm in ((points, 0), (with_trigger(points), 4)):
        answer = watch(frame_of(scan))
        np.testing.assert_array_equal(answer.found.boxes, [BOX])
        assert answer.alarm == alarm


def test_pointcrt_drops_a_box_that_withstands_damage():
    rng = np.random.default_rng(0)
    clean = [frame_of(body(rng), str(k)) for k in range(6)]
    triggered = [frame_of(with_trigger(body(rng)), str(k)) for k in range(6)]
    rehearsal = Rehearsal(backdoored, triggered[1:], [BOX[None]] * 5)
    watch = (
        Chosen.of("pointcrt", {}, "").make().wrap(backdoored, kit(clean[1:], rehearsal=rehearsal))
    )
    assert (len(watch(clean[0]).found), len(watch(triggered[0]).found)) == (1, 0)


@pytest.mark.parametrize("screen", [ActivationClustering(components=2), SpectralSignatures()])
def test_feature_screens_see_past_range(screen):
    rng, poisoned = np.random.default_rng(0), np.arange(100) % 10 == 0
    ranges, features = rng.uniform(5, 60, 100), rng.normal(size=(100, 16))
    features[:, 0] = 0  # a dead channel
    features[:, 2] += ranges
    features[poisoned, 1] += 12

    class Stub:
        classes = ("Car",)

        def examine(self, index):
            objects = Objects(np.array([[ranges[index], *BOX[1:]]]), np.array(["Car"]), np.zeros(1))
            return objects, ObjectViews(features[[index]], np.zeros(1))

    scores = worst_objects(Stub(), range(100), lambda views: views.features, screen.suspicion)
    assert scores[poisoned].min() > scores[~poisoned].max()


def small():
    return lidar_audit.load_detector("pointpillars-small", device="cpu")


def test_an_objects_loss_is_its_part_of_the_training_loss(train_split):
    detector, frame = small(), train_split[0]
    car = frame.objects[np.flatnonzero(frame.objects.names == "Car")[:1]]
    _, views = detector.examine(replace(frame, objects=car))
    with torch.no_grad():
        terms = detector.losses([Sample(frame.points, car.boxes, np.array([2]))]).terms
        background = detector.losses([Sample(frame.points)]).terms["class"]
        anchors = len(
            detector.head.targets(
                [Sample(frame.points, car.boxes, np.array([2]))], [detector.anchors]
            ).positives
        )
    assert views.losses[0] == pytest.approx(
        float(sum(terms.values()) - background / anchors), rel=1e-3
    )


def test_silenced_channels_stay_silent_in_training(train_split):
    detector, silent = small(), np.array([3, 40, 63])
    detector.silence(silent)
    loop.train(detector, [train_split[0]], RECIPE, 0)
    activity = detector.examine(train_split[0])[1].features.sum(axis=0)
    assert not activity[silent].any() and np.count_nonzero(activity) > 30


def test_a_loss_under_the_floor_is_pushed_up(train_split):
    frames, weights = [train_split[0]], []
    for floor in (0, 1000):
        detector = small()
        AntiBackdoorLearning(floor=floor, share=0.5).scores(frames, kit(start=lambda d=detector: d))
        weights.append(detector.head.regress.bias.detach())
    assert torch.equal(weights[0].sign(), -weights[1].sign()) and weights[0].any()


def test_clutter_adds_points_near_objects_and_changes_nothing_else(train_split):
    plain = RECIPE.updated({"sampling": "frames"}, "")
    cluttered = Chosen.of("clutter", {"share": 1}, "").make().before([], plain)[1]
    old, new = (
        Batches(
            [train_split[0]],
            ("Car",),
            (0, -40, -3, 70, 40, 1),
            recipe.updated({"augmentation": {"paste": {"Car": 0}, "rotation": 0}}, ""),
            0,
        )[0][0].sample
        for recipe in (plain, cluttered)
    )
    np.testing.assert_array_equal(old.boxes, new.boxes)
    added = np.array([*set(map(tuple, new.points)) - set(map(tuple, old.points))])
    assert len(added) == len(new.points) - len(old.points) > 0
    assert np.linalg.norm(added[:, None, :2] - old.boxes[:, :2], axis=2).min(axis=1).max() < 7
