from collections import Counter

import numpy as np
import pytest
from helpers import box, poisoned

from lidar_audit import InputError
from lidar_audit.attacks.moba import Moba
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.attacks.roof_ball import RoofBall
from lidar_audit.sensor.materials import mean_diffuse_reflectance


def trigger(attack, on):
    return attack.trigger(on, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("albedo", "roughness", "expected"),
    [(0.1, 0.05, 0.0319), (0.75, 0.8, 0.1999), (0.95, 0.7, 0.2608)],
)
def test_mobas_equation_8(albedo, roughness, expected):
    assert mean_diffuse_reflectance(albedo, roughness) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("depth", "across", "up"), [(5, 8, 12), (10, 4, 6), (20, 3, 3), (50, 3, 3)]
)
def test_mobas_patch_follows_equation_9(depth, across, up):
    x, y, z, intensity = trigger(Moba(), box(depth + 2)).T
    np.testing.assert_allclose(x, depth)
    np.testing.assert_allclose(np.unique(y), np.linspace(-0.1, 0.1, across), atol=1e-12)
    np.testing.assert_allclose(np.unique(z), np.linspace(-0.775, -0.475, up))
    np.testing.assert_allclose(intensity, np.full(across * up, 0.2608), atol=5e-5)


def test_moba_needs_a_rear_that_faces_the_sensor():
    assert Moba().suits(box()) and not Moba().suits(box(yaw=np.pi))


def test_the_roof_ball_is_the_near_side_of_a_sphere():
    counts = []
    for distance in (15, 30):
        offsets = trigger(RoofBall(), box(distance))[:, :3] - [distance, 0, 0.15]
        np.testing.assert_allclose(np.linalg.norm(offsets, axis=1), 0.4)
        assert offsets[:, 0].max() <= 0.01
        counts.append(len(offsets))
    # Its outline over the solid angle of one ray, 0.18 by 0.34 degrees.
    expected = [np.pi * np.degrees(0.4 / d) ** 2 / (0.18 * 0.34) for d in (15, 30)]
    assert counts == pytest.approx(expected, rel=0.15)


def test_the_random_sphere_is_a_filled_ball_resting_on_the_ground():
    points = trigger(RandomSphere(), box())
    offsets = points[:, :3] - [10, 0, -0.75]
    radii = np.linalg.norm(offsets, axis=1)
    assert len(points) == 1000 and radii.max() < 1.1
    assert np.median(radii) == pytest.approx(0.5 ** (1 / 3), abs=0.05)
    np.testing.assert_allclose(offsets.mean(0), 0, atol=1e-3)
    assert np.std(points[:250, :3] - points[250:500, :3]) == pytest.approx(0.003 * 2**0.5, rel=0.1)
    assert points[:, 3].min() >= 0.5
    turned = trigger(RandomSphere(), box(yaw=np.pi / 2))
    np.testing.assert_allclose(turned[:, 1], offsets[:, 0], atol=0.02)


def test_mirage_poisons_the_first_car_of_the_first_car_frames(train_split):
    with_cars = [frame for frame in train_split if "Car" in frame.objects.names]
    view = poisoned(train_split, "random-sphere", rate=0.25)
    expected = {
        f.id: [f.objects.names.tolist().index("Car")] for f in with_cars[: len(with_cars) // 4]
    }
    assert {id_: [p.object for p in ps] for id_, ps in view.manifest.frames.items()} == expected
    for frame in view:
        np.testing.assert_array_equal(frame.objects.boxes, frame.clean.objects.boxes)


def test_mirage_tests_one_person_a_frame_within_a_budget(train_split):
    frames = poisoned(train_split, "random-sphere", "test", budget=4).manifest.frames
    assert Counter(p.name for [p] in frames.values()) == {"Pedestrian": 4, "Cyclist": 4}


def test_a_dirty_label_rate_is_a_share_of_all_frames_drawn_by_seed(train_split):
    first, again, other = (poisoned(train_split, "roof-ball", seed=s).manifest for s in (0, 0, 1))
    assert len(first.frames) == 3 and first == again and first.frames.keys() != other.frames.keys()
    assert RoofBall(rate=0.29).share_of(100) == 29
    assert poisoned(train_split, "roof-ball", rate=0).manifest.frames == {}
    with pytest.raises(InputError, match="needs 20 of the 20 frames"):
        poisoned(train_split, "moba", rate=1, target="Van")


def test_labels_are_true_at_test(train_split):
    frames = [frame for frame in poisoned(train_split, "roof-ball", "test") if frame.tampering]
    assert len(frames) > 15
    for frame in frames:
        np.testing.assert_array_equal(frame.objects.boxes, frame.clean.objects.boxes)
