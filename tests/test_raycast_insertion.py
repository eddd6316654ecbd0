from dataclasses import replace

import numpy as np
import pytest
from helpers import box, objects, poisoned

import lidar_audit
from lidar_audit.attacks.moba import Moba
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.poisoning.insertion import make_edit
from lidar_audit.sensor.beams import HDL64E, Rays
from lidar_audit.sensor.fitting import fit_beams, nearest_beams
from lidar_audit.sensor.materials import MATERIALS

PLATE = Moba(insertion="raycast")


def wall(reach, lost=0.0):
    """Every ray's return at one reach, in KITTI's order and rounding, less a share of them."""
    rng = np.random.default_rng(0)
    rays = Rays.fan(HDL64E, -0.2, 0.2, rng.uniform(0.1, 0.9, 64))
    xyz = np.roll(rays.points(np.full(rays.cos.shape, reach)), -np.sum(rays.azimuths < 0), 1)
    points = np.pad(xyz.reshape(-1, 3).round(3), ((0, 0), (0, 1)), constant_values=0.5)
    return points[rng.random(len(points)) >= lost].astype(np.float32)


def edit(frame, scan, car, attack=PLATE, seed=0):
    frame = replace(frame, points=scan, objects=objects(("Car", car)), camera=None)
    return make_edit(attack, frame, [0], seed, HDL64E)


def beam_starts(points):
    azimuth = np.arctan2(points[:, 1], points[:, 0])
    return np.count_nonzero((azimuth[:-1] < 0) & (azimuth[1:] >= 0))


def test_beams_are_found_in_shuffled_scans_with_stray_points(train_split):
    rng = np.random.default_rng(0)
    strays = rng.uniform([5, -5, -1.5, 0], [20, 5, 0, 1], (1000, 4))
    beams = fit_beams([rng.permutation(np.r_[frame.points, strays]) for frame in train_split])
    count = len(beams.slopes)
    assert count >= 46  # The lower ones fall outside the camera's view.
    np.testing.assert_allclose(beams.slopes, HDL64E.slopes[:count], atol=1e-3)
    np.testing.assert_allclose(beams.heights, HDL64E.heights[:count], atol=5e-3)
    assert np.degrees(beams.azimuth_step) == pytest.approx(0.18, abs=1e-3)


def test_beams_of_real_scans_agree_with_the_files_order_and_hold_in_other_scans(kitti_sample):
    frames = lidar_audit.open_dataset(kitti_sample)
    beams = fit_beams([frames[k].points for k in range(0, 197, 13)])
    assert (
        max(np.mean(nearest_beams(frames[k].points, beams)[1] > 0.002) for k in range(5, 197, 13))
        < 1e-3
    )
    points = frames[8].points
    azimuth = np.arctan2(points[:, 1], points[:, 0])
    by_order = np.r_[0, np.cumsum((azimuth[:-1] < 0) & (azimuth[1:] >= 0))]
    np.testing.assert_array_equal(nearest_beams(points, beams)[0], by_order)


def test_motion_compensated_scans_are_refused(shared):
    [frame] = lidar_audit.open_dataset(shared / "data/nuscenes-sample")
    with pytest.raises(lidar_audit.InputError, match="do not lie on a spinning LiDAR's beams"):
        fit_beams([frame.points])


@pytest.mark.parametrize("distance", [5, 10, 20, 35, 50])
def test_a_plate_gets_the_returns_that_its_solid_angle_predicts(train_split, distance):
    """Over many heights among the upper 32 beams, which lie 0.3435 degrees apart on average."""
    rng, scan, counts, expected = np.random.default_rng(0), wall(70, lost=0.3), [], []
    for seed, dip in enumerate(np.radians(np.linspace(1, 6, 100))):
        yaw, y = rng.uniform(-0.8, 0.8), rng.uniform(-0.1, 0.1) * distance
        centre = np.array([np.sqrt(distance**2 - y**2), y, 0.2 - distance * np.tan(dip)])
        car = np.r_[centre + np.array([2 * np.cos(yaw), 2 * np.sin(yaw), -0.375]), 4, 2, 1.5, yaw]
        counts.append(len(edit(train_split[0], scan, car, seed=seed).points))
        across = 0.2 * np.cos(yaw - np.arcsin(y / distance)) / distance
        up = 0.3 * np.cos(dip) ** 2 / distance
        expected.append(np.degrees(across) * np.degrees(up) / (0.18 * 0.3435))
    # Counts are whole numbers, so the mean of 100 has a standard error of about 0.06 far away.
    assert np.mean(counts) == pytest.approx(np.mean(expected), rel=0.03, abs=0.15)


def test_returns_lie_on_the_beams_hide_what_is_behind_and_keep_order_and_rounding(train_split):
    whole, gappy = wall(30), wall(30, lost=0.5)
    for scan in (whole, gappy):
        change = edit(train_split[0], scan, box(7))
        after = change.spliced(scan, change.points)
        beam, off = nearest_beams(after, HDL64E)
        keys = beam * 7 + np.arctan2(after[:, 1], after[:, 0]) % (2 * np.pi)
        assert off.max() < 0.001 and (np.diff(keys) > 0.7 * HDL64E.azimuth_step).all()
        x, y, z, intensity = change.points.astype(float).T
        assert np.mean(x) == pytest.approx(5, abs=0.01) and np.std(x) == pytest.approx(
            0.02, rel=0.2
        )
        np.testing.assert_allclose(x * 1000, (x * 1000).round(), atol=1e-3)
        np.testing.assert_allclose(intensity, 0.23, atol=1e-6)
        assert np.abs(y).max() < 0.102 and np.abs(z + 0.625).max() < 0.16
        assert len(change.hidden) / len(x) == pytest.approx(len(scan) / len(whole), abs=0.1)


def test_a_plate_behind_something_gets_nothing_and_one_in_an_empty_scan_gets_all(train_split):
    assert not len(edit(train_split[0], wall(4), box(7)).points)
    in_void, before_wall = (edit(train_split[0], s, box(7)) for s in (wall(9)[:0], wall(9)))
    assert len(in_void.points) == pytest.approx(len(before_wall.points), rel=0.1)


@pytest.mark.parametrize("degrees", [0, 8, 40])
def test_intensity_follows_the_true_angle(train_split, degrees):
    yaw = np.radians(degrees)
    car = box(20 + 2 * np.cos(yaw), 2 * np.sin(yaw), -0.175, yaw=yaw)  # level with the beams
    attack = Moba(insertion="raycast", material="aluminium")
    intensity = edit(train_split[0], wall(30), car, attack).points[:, 3]
    assert intensity.mean() == pytest.approx(
        MATERIALS["aluminium"].intensity(yaw), rel=0.15, abs=0.005
    )


def test_a_point_of_a_ball_becomes_a_small_reflector_with_its_intensity(train_split):
    attack, car = RandomSphere(insertion="raycast", jitter=0), box(12)
    points = edit(train_split[0], wall(30), car, attack).points
    pattern = attack.trigger(car, np.random.default_rng(0))[:250]
    gaps = np.linalg.norm(points[:, None, :3] - pattern[:, :3], axis=2)
    matching = np.abs(points[:, None, 3] - pattern[:, 3]) < 0.0051
    assert (gaps.min(axis=1, where=matching, initial=9) < 0.03 + 4 * 0.02).all()
    one_each = np.pi * np.degrees(0.03 / 12) ** 2 / (0.18 * 0.36)
    assert len(points) == pytest.approx(250 * one_each, rel=0.25)  # less those that others hide


@pytest.mark.parametrize("name", ["moba", "roof-ball", "badlidet", "random-sphere"])
def test_real_scans_stay_on_their_beams_and_in_their_order(kitti_sample, name):
    whole = lidar_audit.open_dataset(kitti_sample, "val")
    frames = whole.only(whole.ids[:24])
    view, added = poisoned(frames, name, "test", insertion="raycast"), 0
    for frame in filter(lambda frame: frame.tampering, view):
        on_trigger = frame.points[frame.tampering.owners >= 0]
        added += len(on_trigger)
        assert (nearest_beams(on_trigger, HDL64E)[1] < 0.003).all()
        assert beam_starts(frame.points) - beam_starts(frame.clean.points) in (0, 1)
        assert (np.diff(nearest_beams(frame.points, HDL64E)[0]) < 0).sum() <= 2
    assert added == sum(p.points for each in view.manifest.frames.values() for p in each) > 50
