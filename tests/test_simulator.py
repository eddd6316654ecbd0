from collections import Counter

import numpy as np
import pytest

import lidar_audit
from lidar_audit.data.simulated.scenes import simulate_scan
from lidar_audit.geometry.boxes import count_points, rotate
from lidar_audit.sensor.beams import HDL64E, Rays
from lidar_audit.sensor.raycast import BLOCK, ELLIPSOID, POST, WHEEL, Solid, cast, ground_reach

RAYS = Rays.fan(HDL64E, -0.7, 0.7)


def hits_on(*solids):
    return cast(RAYS, np.array(solids, float), np.random.default_rng(0))


def beam_errors(points):
    reach = np.hypot(points[:, 0], points[:, 1])[:, None]
    return np.abs(points[:, 2:3] - HDL64E.heights - HDL64E.slopes * reach)


def test_real_scans_lie_on_the_beams(kitti_sample):
    frames = lidar_audit.open_dataset(kitti_sample, "val")
    for index in range(0, len(frames), 10):
        assert np.quantile(beam_errors(frames[index].points).min(1), 0.999) < 0.002


def test_simulated_scans_lie_on_the_beams_in_kittis_order(train_split):
    points = train_split[0].points
    errors = beam_errors(points)
    assert len(points) > 10_000 and errors.min(1).max() < 0.001
    turn = np.arctan2(points[:, 1], points[:, 0]) / (2 * np.pi) % 1
    # Rounding can carry a point just across straight ahead.
    assert np.mean(np.diff(errors.argmin(1) + turn) > 0) > 0.998


@pytest.mark.parametrize(
    ("shape", "norm"),
    [
        (BLOCK, lambda x, y, z: np.maximum.reduce([abs(x), abs(y), abs(z)])),
        (ELLIPSOID, lambda x, y, z: np.sqrt(x * x + y * y + z * z)),
        (POST, lambda x, y, z: np.maximum(np.hypot(x, y), abs(z))),
        (WHEEL, lambda x, y, z: np.maximum(np.hypot(x, z), abs(y))),
    ],
)
def test_rays_stop_where_marching_first_enters_the_solid(shape, norm):
    hits = hits_on(Solid(shape, 8, 2, -1, 3, 1, 1.5, 0.5, yaw=0.7, pitch=0.4))
    first = np.full(hits.reach.shape, np.inf)
    for reach in np.arange(11, 5, -0.01):
        x, y, z = np.moveaxis(
            rotate(RAYS.points(np.full(first.shape, reach)) - [8, 2, -1], -0.7), -1, 0
        )
        x, z = x * np.cos(0.4) - z * np.sin(0.4), x * np.sin(0.4) + z * np.cos(0.4)
        first[norm(x / 1.5, y / 0.5, z / 0.75) <= 1] = reach
    struck = np.isfinite(first)
    assert struck.sum() > 500 and np.isfinite(hits.reach).sum() < 1.02 * struck.sum()
    np.testing.assert_allclose(hits.reach[struck], first[struck] - 0.005, atol=0.00501)


def test_solids_hide_each_other_and_glass_lets_most_rays_through():
    wall, pane = (
        Solid(BLOCK, 20, 0, -1, 1, 2, 1, 0.5),
        Solid(BLOCK, 10, 0, -1, 0.1, 4, 3, 0.5, body=1),
    )
    alone = np.sum(hits_on(wall).solid == 0)
    hidden = hits_on(wall, pane)
    assert hidden.unobstructed[0] == alone > 100 and not np.any(hidden.solid == 0)
    glazed = hits_on(wall, pane._replace(solidity=0.2))
    assert np.sum(glazed.solid == 0) / alone == pytest.approx(0.8, abs=0.08)


def test_rays_meet_a_sloping_ground_where_the_formula_says():
    reaches = np.linspace(0, 80, 9)
    found = ground_reach(HDL64E.slopes, HDL64E.heights, reaches, (0.01 * reaches - 1.73)[None])[
        :, 0
    ]
    exact = (1.73 + HDL64E.heights) / (0.01 - HDL64E.slopes)
    np.testing.assert_allclose(found, np.where((exact > 0) & (exact < 80), exact, np.inf))


def test_labels_fit_their_points_and_span_the_difficulties(scenes):
    kinds, inside, near = Counter(), 0, 0
    for frame in lidar_audit.open_dataset(scenes):
        kinds.update(zip(frame.objects.names, frame.objects.difficulty, strict=True))
        boxes = frame.objects.boxes + np.array([0, 0, 0.25, 0, 0, 0, 0])  # clear of the ground
        inside += count_points(frame.points, boxes).sum()
        near += count_points(frame.points, boxes + np.array([0, 0, 0, 0.3, 0.3, 0, 0])).sum()
    assert inside / near > 0.85  # Range noise puts some of a flat face outside.
    assert all(
        kinds[name, level] for name in ("Car", "Pedestrian", "Cyclist") for level in range(3)
    )


def test_a_scene_depends_on_seed_and_index_alone():
    same, again, *others = (simulate_scan(*key).points for key in [(1, 2), (1, 2), (1, 3), (2, 2)])
    assert same.tobytes() == again.tobytes()
    assert all(same.tobytes() != other.tobytes() for other in others)
