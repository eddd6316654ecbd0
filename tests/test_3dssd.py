import numpy as np
import pytest
import torch
from helpers import box
from reference import centred, close, same_boxes, saved, synthetic_weights
from scipy.spatial.distance import cdist

import lidar_audit
from lidar_audit.detectors.layers.set_abstraction import Cloud, Focus
from lidar_audit.geometry.sampling import farthest_points, neighbours
from lidar_audit.records.sample import Sample

LOSS_NAMES = {
    "centerness_loss": "centreness",
    "center_loss": "centre",
    "dir_class_loss": "heading bin",
    "dir_res_loss": "heading residual",
    "size_res_loss": "size",
    "corner_loss": "corners",
    "vote_loss": "shift",
}


@pytest.mark.parametrize("width", [3, 7])
def test_farthest_points_against_a_distance_matrix(width):
    rows = np.random.default_rng(0).normal(size=(300, width)).astype(np.float32)
    distances, expected = cdist(rows, rows), [0]
    while len(expected) < 40:
        expected.append(distances[expected].min(axis=0).argmax())
    assert farthest_points(rows, 40).tolist() == expected


def test_of_equally_far_points_the_earliest_is_taken():
    grid = np.indices((20, 20, 2)).reshape(3, -1).T
    rows = np.random.default_rng(0).permutation(np.r_[grid, grid[:99]]).astype(np.float32)
    distances, expected = cdist(rows, rows, "sqeuclidean"), [0]
    while len(expected) < 820:
        expected.append(distances[expected].min(axis=0).argmax())
    assert farthest_points(rows, 820).tolist() == expected


def test_shell_queries_against_a_distance_matrix():
    xyz = np.random.default_rng(0).uniform(0, 4, (500, 3)).astype(np.float32)
    centres = np.r_[xyz[:20], xyz[:20] + 0.1, np.full((1, 3), 99, np.float32)]
    found = neighbours(xyz, centres, np.float32([0, 0.4]), np.float32([0.4, 0.9]), np.array([4, 9]))
    for row, distances in zip(found, cdist(centres, xyz), strict=True):
        for part, low, high in ((row[:4], 0, 0.4), (row[4:], 0.4, 0.9)):
            hits = np.flatnonzero((distances == 0) | ((distances >= low) & (distances < high)))
            hits = hits.tolist() or [0]
            assert part.tolist() == (hits + hits[:1] * 9)[: len(part)]


@torch.no_grad()
def test_matches_mmdetection3d(shared, tmp_path):
    golden = np.load(shared / "reference/mmdet3d/golden/3dssd.npz")
    weights = saved({"state_dict": synthetic_weights(shared, "3dssd")}, tmp_path)
    model = lidar_audit.load_detector("3dssd", weights, device="cpu")
    assert model.parameter_count() == 2_513_858
    points = torch.from_numpy(golden["points"][golden["input_index"]])[None]
    cloud = Cloud(points[..., :3], points[..., 3:])
    for stage in range(3):
        # Rounding can swap the order of two picks, and the order decides the next ball query.
        expected = golden[f"sa{stage}_index"].astype(np.int64)
        assert sorted(model.pick(stage, cloud)[0].tolist()) == sorted(expected)
        cloud = model.abstract(stage, cloud, torch.from_numpy(expected)[None])
    proposals = model.head(cloud)
    close(cloud.xyz[0], golden["seed_points"])
    for actual, key in zip(
        proposals[1:], ("vote_offset", "vote_points", "head_cls", "head_reg"), strict=True
    ):
        close(actual[0], golden[key])
    same_boxes(proposals.boxes()[0].numpy(), golden["decoded_boxes"])

    found, order = model.head.detections(proposals), np.argsort(-golden["final_scores"])
    close(found.scores, golden["final_scores"][order])
    same_boxes(found.boxes, centred(golden["final_boxes"])[order])

    sample = Sample(golden["points"], centred(golden["gt_boxes"]), np.zeros(6, np.int64))
    terms, _ = model.head.losses(proposals, [sample])
    expected = dict(
        zip(map(LOSS_NAMES.get, golden["loss_names"]), golden["loss_eval"], strict=True)
    )
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


def test_gradients_reach_the_coordinates_and_agree_with_finite_differences(train_split):
    model = lidar_audit.load_detector("3dssd-small", device="cpu").double()
    points = torch.from_numpy(train_split[0].points[::3]).double()[None].requires_grad_()
    model(points).logits.sum().backward()
    strongest = points.grad[0, :, :3].abs().flatten().topk(3).indices
    for row, axis in zip(strongest // 3, strongest % 3, strict=True):
        step = torch.zeros_like(points)
        step[0, row, axis] = 1e-9  # too small to change the sampling, which works in float32
        slope = (model(points + step).logits - model(points - step).logits).sum() / 2e-9
        assert (
            slope.item() == pytest.approx(points.grad[0, row, axis].item(), rel=1e-3) and slope != 0
        )


@torch.no_grad()
def test_the_shift_is_clamped_and_centreness_follows_its_formula():
    head = lidar_audit.load_detector("3dssd-small", device="cpu").head
    head.shift[-1].weight.zero_()
    head.shift[-1].bias.copy_(torch.tensor([9, -9, 9]))
    proposals = head(Cloud(torch.tensor([[[8, 3.5, -3]]]), torch.zeros(1, 1, 64)))
    close(proposals.candidates[0], [[11, 0.5, -1]])
    # Halfway to two faces of the box, so the target is (1/3 * 1/3 * 1) ** (1/3).
    sample = Sample(np.zeros((0, 4)), box()[None], np.zeros(1, np.int64))
    terms, [matched] = head.losses(proposals._replace(logits=torch.full((1, 1, 1), 2.0)), [sample])
    assert terms["centreness"].item() == pytest.approx(
        np.log1p(np.e**2) - 2 * 9 ** (-1 / 3), rel=1e-5
    )
    assert matched.all()


@pytest.mark.parametrize("name", ["3dssd-small", "3dssd"])
def test_a_focus_keeps_the_values_and_gradients_of_the_padded_path(train_split, name):
    model = lidar_audit.load_detector(name, device="cpu").double().requires_grad_(False)
    model.head.shift[-1].bias += 2
    points = torch.from_numpy(train_split[0].points[::4]).double()[None].requires_grad_()
    focus = Focus(points[0, 1500, :2].detach(), moving=1.5, wanted=6)
    padded, focused = model(points.expand(2, -1, -1)), model(points, focus)
    near, moving = focus.distances(padded.candidates) <= 6, focus.distances(points) <= 1.5
    assert 0 < near.sum() < len(near) / 2
    found = [
        (values, torch.autograd.grad(values.square().sum(), points)[0][0, moving])
        for values in (padded.values[0, near], focused.values[0])
    ]
    assert found[0][1].abs().max() > 1e-6
    torch.testing.assert_close(*found, atol=1e-12, rtol=1e-9)
    assert model(points, focus._replace(place=focus.place + 500)).boxes().shape == (1, 0, 7)
