import numpy as np
import pytest
import shapely
from helpers import box
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from shapely import affinity

from lidar_audit.data.simulated.camera import CAMERA
from lidar_audit.geometry.boxes import containing_box, corners, distance_to_footprints, resized
from lidar_audit.geometry.cells import Cells
from lidar_audit.geometry.ground import fit_ground
from lidar_audit.geometry.overlap import bev_iou, free_standing, iou_3d, suppress
from lidar_audit.geometry.projection import clip_to_image, image_areas, image_boxes
from lidar_audit.geometry.voxels import Grid, voxelise


def footprint(b):
    rectangle = shapely.box(-b[3] / 2, -b[4] / 2, b[3] / 2, b[4] / 2)
    return affinity.translate(affinity.rotate(rectangle, b[6], use_radians=True), b[0], b[1])


def random_boxes(count, seed, spread=3):
    low, high = [-spread, -spread, -1, 0.3, 0.3, 0.3, -7], [spread, spread, 1, 5, 3, 2, 7]
    return np.random.default_rng(seed).uniform(low, high, (count, 7))


def test_overlap_agrees_with_shapely():
    first, second = random_boxes(40, 0), random_boxes(40, 1)
    bev, volume = bev_iou(first, second), iou_3d(first, second)
    for i, j in np.ndindex(bev.shape):
        a, b = first[i], second[j]
        area = footprint(a).intersection(footprint(b)).area
        height = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
        shared = area * max(height, 0)
        assert bev[i, j] == pytest.approx(area / footprint(a).union(footprint(b)).area, abs=1e-9)
        assert volume[i, j] == pytest.approx(shared / (a[3:6].prod() + b[3:6].prod() - shared))
    assert (volume > 0.1).sum() > 20


@settings(deadline=None)
@given(st.floats(-10, 10), st.floats(-80, 80), st.integers(0, 3))
def test_a_box_covers_itself_at_any_yaw(yaw, x, quarter_turns):
    size = (2, 4, 1.5) if quarter_turns % 2 else (4, 2, 1.5)
    same = box(x, size=size, yaw=yaw + quarter_turns * np.pi / 2)
    assert iou_3d(box(x, yaw=yaw)[None], same[None])[0, 0] == pytest.approx(1, abs=1e-9)


def test_points_and_distances_agree_with_shapely():
    boxes, points = (
        random_boxes(6, 2),
        np.random.default_rng(3).uniform(-4, 4, (3000, 3)) / [1, 1, 4],
    )
    places = shapely.points(points[:, :2])
    distances = np.array([shapely.distance(footprint(b), places) for b in boxes]).T
    np.testing.assert_allclose(distance_to_footprints(points[:, :2], boxes), distances, atol=1e-9)
    inside = (distances == 0) & (np.abs(points[:, 2:] - boxes[:, 2]) <= boxes[:, 5] / 2)
    expected = np.where(inside.any(1), inside.argmax(1), -1)
    np.testing.assert_array_equal(containing_box(points.astype(np.float32), boxes), expected)
    for b, outline in zip(boxes, corners(boxes), strict=True):
        assert shapely.Polygon(outline[:4, :2]).symmetric_difference(footprint(b)).area < 1e-9


def test_resizing_keeps_the_bottom_centre():
    np.testing.assert_allclose(resized(box(), 0.5), box(z=-1.375, size=(2, 1, 0.75)))


def test_a_suppressed_box_suppresses_nothing():
    chain = np.array([box(0), box(3), box(6)])  # neighbours have an IoU of 1/7
    assert suppress(chain, 0.1).tolist() == [0, 2]
    assert suppress(chain, 0.15).tolist() == [0, 1, 2]


def test_free_standing_boxes_touch_nothing():
    candidates, fixed = random_boxes(60, 4, spread=15), random_boxes(5, 5, spread=15)
    free = free_standing(candidates, fixed)
    kept, others = [footprint(b) for b in candidates[free]], [footprint(b) for b in fixed]
    assert 10 < len(kept) < 60
    for k, shape in enumerate(kept):
        assert not any(shape.intersects(other) for other in kept[:k] + others)


def test_voxels_keep_what_comes_first():
    points = np.random.default_rng(0).uniform(-1, 5, (2000, 4)).astype(np.float32)
    members = {}
    for index, cell in enumerate(map(tuple, np.floor(points[:, :3] / 0.5).astype(int))):
        if min(cell) >= 0 and max(cell) < 8 and (cell in members or len(members) < 300):
            members.setdefault(cell, []).append(index)
    voxels = voxelise(points, Grid((0, 0, 0), (0.5, 0.5, 0.5), (8, 8, 8)), 2, 300)
    assert list(map(tuple, voxels.cells)) == list(members)
    for voxel, indices in enumerate(members.values()):
        assert np.flatnonzero(voxels.of_point == voxel).tolist() == indices[:2]
        assert voxels.counts[voxel] == len(indices[:2])


def test_the_ground_fit_ignores_what_stands_on_it():
    rng = np.random.default_rng(0)
    xy = rng.uniform([5, -10], [40, 10], (6000, 2))
    z = xy @ [0.01, -0.02] - 1.7 + rng.normal(0, 0.01, 6000)
    z[:2500] += rng.uniform(0.3, 2, 2500)
    np.testing.assert_allclose(fit_ground(np.c_[xy, z]), [0.01, -0.02, -1.7], atol=0.003)


def test_image_boxes_use_only_what_lies_before_the_camera():
    ahead, alongside, behind = box(12.27, z=-0.08), box(1, y=2), box(-10)
    extents = clip_to_image(image_boxes(np.array([ahead, alongside, behind]), CAMERA), CAMERA)
    np.testing.assert_allclose(extents[0], [620 - 72, 175 - 54, 620 + 72, 175 + 54])
    np.testing.assert_allclose(extents[1, [0, 2]], [0, 620 - 720 * 1 / 2.73])
    assert image_areas(extents[2]) == 0


@pytest.mark.parametrize("count", [0, 1, 400, 3000])
def test_cells_agree_with_a_search_of_all_pairs(count):
    xyz = np.random.default_rng(count).uniform(-4, 4, (count, 3))
    steps = np.floor(xyz / 0.4)
    touching = np.abs(steps[:, None] - steps).max(axis=2, initial=0) <= 1
    cells = Cells.of(xyz, 0.4)
    np.testing.assert_array_equal(cells.crowds(), touching.sum(axis=1))
    ours, theirs = cells.clusters(), connected_components(touching)[1]
    np.testing.assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
