from collections import Counter

import numpy as np
import pytest
from helpers import box, poisoned

from lidar_audit import InputError
from lidar_audit.attacks.badlidet import BadLiDet
from lidar_audit.attacks.base import make_attack
from lidar_audit.attacks.moba import Moba
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.attacks.roof_ball import RoofBall


def trigger(attack, on):
    return attack.trigger(on, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("depth", "across", "up"), [(5, 8, 12), (10, 4, 6), (20, 3, 3), (50, 3, 3)]
)
def test_mobas_patch_follows_equation_9(depth, across, up):
    x, y, z, intensity = trigger(Moba(), box(depth + 2)).T
    np.testing.assert_allclose(x, depth)
    np.testing.assert_allclose(np.unique(y), np.linspace(-0.1, 0.1, across), atol=1e-12)
    np.testing.assert_allclose(np.unique(z), np.linspace(-0.775, -0.475, up))
    np.testing.assert_allclose(intensity, np.full(across * up, 0.2608), atol=5e-5)


def test_mobas_ablations_and_the_patchs_place():
    assert len(trigger(Moba(fixed_depth=10), box(50))) == 24
    assert set(trigger(Moba(intensity=0), box())[:, 3]) == {0}
    assert trigger(Moba(material="paper"), box())[0, 3] == pytest.approx(0.1999, abs=5e-5)
    assert np.std(trigger(Moba(intensity="random", sampling=900), box())[:, 3]) == pytest.approx(
        12**-0.5, rel=0.1
    )
    centre = trigger(Moba(mount_depth=0.25, mount_height=0.9), box(yaw=np.pi / 2))[:, :3].mean(0)
    np.testing.assert_allclose(centre, [10, -1, -1.75 + 0.9 * 1.5])


def test_badlidet_is_one_pattern_on_every_roof():
    near, far = (trigger(BadLiDet(), box(x))[:, :3] - [x, 0, -0.25] for x in (10, 40))
    np.testing.assert_allclose(near, far, atol=1e-12)
    assert len(near) == 20 and near[:, 2].min() >= 0 and np.linalg.norm(near, axis=1).max() <= 0.2


@pytest.mark.parametrize("name", ["roof-ball-plate", "badlidet-plate", "badfusion-plate"])
def test_an_adapted_baseline_lies_on_mobas_plate_and_rays_meet_the_same_plate(name, train_split):
    attack, frame = make_attack(name, {}, "test"), train_split[0]
    x, y, z, intensity = trigger(attack, box()).T
    assert len(x) >= 20 and set(intensity) == {0.5}
    assert (
        np.abs(x - 8).max() < 1e-3 and np.abs(y).max() < 0.1001 and np.abs(z + 0.625).max() < 0.1501
    )
    ours, mobas = (each.surfaces(frame, 0, None) for each in (attack, Moba()))
    assert np.array_equal(ours.solids, mobas.solids) and ours.material == mobas.material


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"material": "coper"}, "did you mean 'copper'"),
        ({"material": {"index": 2}}, "material.albedo: Field required"),
        ({"intensity": 2}, "intensity"),
        ({"at_test": {"watr": 1}}, "at_test: unknown setting 'watr'; did you mean 'water'"),
        ({"at_test": {"goal": "enlarge"}}, "goal cannot differ at test"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_attack("moba", settings, "test")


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
