"""Mirage's objective and its descent, against an untrained surrogate."""

import math

import numpy as np
import pytest
import torch
from helpers import box

import lidar_audit
from lidar_audit.attacks.mirage import Mirage, Optimisation, Surrogate
from lidar_audit.detectors.layers import searches
from lidar_audit.optimisation.check import check_trigger
from lidar_audit.optimisation.descent import Problem, descend
from lidar_audit.optimisation.objective import Candidates, loss_terms
from lidar_audit.optimisation.surrogate import SurrogatePlan

GOAL = torch.tensor(box(size=(2, 2, 2)))


def candidates(offsets, logits):
    boxes = torch.tensor(np.array([box(10 + offset, z=-0.5) for offset in offsets]))
    return Candidates(boxes.requires_grad_(), torch.tensor(logits, dtype=torch.float64))


def test_each_term_follows_its_formula():
    # The four nearest, then the best within the gate. The best of all lies outside it.
    found = candidates([0.4, 0.2, 0.6, 0.8, 1.0, 1.4, 1.6], [0, -1, 0, 0, 0, 2, 9])
    terms = loss_terms(found, GOAL, Optimisation(shape_prior=True))
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "classification": 10 * math.log(1 + math.e),
            "distance": 5 * 0.2,
            "centre": 3 * (0.2**2 / 2 + 0.5**2 / 2) / 3,
            "working_set": 2 * (0.2 + 0.4 + 0.6 + 0.8 + 1.4) / 5,
            "density": math.exp(-5 / 2),
            "size": (1.5 + 0 + 0.5**2 / 2) / 3,
            "overlap": 1 - 4 / 8,
        }
    )
    assert set(loss_terms(found, GOAL, Optimisation())) == set(terms) - {"size", "overlap"}
    assert found.best_score(GOAL, 1.5) == pytest.approx(1 / (1 + math.exp(-2)))


def test_with_no_proposal_in_the_gate_there_is_no_loss():
    found = candidates([1.5, -2], [5, 5])
    assert loss_terms(found, GOAL, Optimisation()) == {} and found.best_score(GOAL, 1.5) == 0


def test_only_the_smooth_density_draws_proposals_in():
    found = candidates([0.1, 1.6], [0, 0])
    assert not loss_terms(found, GOAL, Optimisation())["density"].requires_grad
    smooth = loss_terms(found, GOAL, Optimisation(density="smooth"))["density"]
    count = sum(1 / (1 + math.exp((distance - 1.5) / 0.25)) for distance in (0.1, 1.6))
    assert smooth.item() == pytest.approx(math.exp(-count / 2))
    smooth.backward()
    assert found.boxes.grad[1, 0] > 0.1


@pytest.fixture(scope="module")
def car_frames(train_split):
    return [frame for frame in train_split if "Car" in frame.objects.names][:3]


def problem(frames, model="3dssd-small", attack=None, dtype=torch.float32, **settings):
    surrogate = lidar_audit.load_detector(model, device="cpu").to(dtype)
    return Problem(surrogate, frames, attack or Mirage(), Optimisation(**settings), seed=0)


class HeldSampling:
    """Replays the picks and neighbours of the first forward pass in every later one."""

    def __init__(self, monkeypatch):
        self.search, self.found, self.calls = searches._for_each_scan, [], 0
        monkeypatch.setattr(searches, "_for_each_scan", self)

    def __call__(self, *arguments):
        if self.calls == len(self.found):
            self.found.append(self.search(*arguments))
        self.calls += 1
        return self.found[self.calls - 1]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("3dssd-small", {}),
        ("3dssd-small", {"density": "smooth", "shape_prior": True}),
        ("3dssd", {}),
    ],
)
def test_gradients_agree_with_finite_differences(car_frames, monkeypatch, model, settings):
    task = problem(car_frames, model, dtype=torch.float64, gate=5, **settings)
    sampling = HeldSampling(monkeypatch)

    def loss(xyz):
        sampling.calls = 0
        return sum(task.terms(xyz, step=0).values())

    xyz = task.start[:, :3].clone().requires_grad_()
    [gradient] = torch.autograd.grad(loss(xyz), xyz)
    anywhere = torch.from_numpy(np.random.default_rng(0).normal(size=(250, 3)))
    for direction in (gradient / gradient.norm(), anywhere / anywhere.norm()):
        with torch.no_grad():
            slope = (loss(xyz + 1e-6 * direction) - loss(xyz - 1e-6 * direction)) / 2e-6
        assert slope.item() == pytest.approx((gradient * direction).sum().item(), rel=1e-4)
        assert abs(slope) > 1e-5


@pytest.mark.parametrize(("height", "above_ground"), [("ground", 1), ("released", 0)])
def test_the_surrogate_sees_four_turned_copies_after_the_scan(car_frames, height, above_ground):
    still = {"paste": {}, "flip": 0, "rotation": 0, "scale": 0}
    task = problem(car_frames[:1], attack=Mirage(height=height), augmentation=still)
    seen = []
    task.surrogate.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].numpy()))
    task.terms(task.start[:, :3] + 7, step=0)  # It is centred on its own centroid.
    objects, start = car_frames[0].objects, task.start.numpy()
    x, y, z, _, _, tall, yaw = objects.boxes[objects.names == "Car"][0]
    turned = (start[:, 0] + 1j * start[:, 1]) * np.exp(1j * yaw)
    expected = np.c_[turned.real + x, turned.imag + y, start[:, 2] + z - tall / 2 + above_ground]
    copies = seen[0][8192:].reshape(4, 250, 4)
    assert np.std(copies[..., :3] - expected) == pytest.approx(0.005, rel=0.1)
    assert np.abs(np.mean(copies[..., :3] - expected)) < 0.001
    np.testing.assert_array_equal(copies[..., 3], np.tile(start[:, 3], (4, 1)))


def test_descent_moves_only_the_coordinates_and_lowers_the_loss(car_frames):
    still = {"paste": {}, "flip": 0, "rotation": 0, "scale": 0}
    task = problem(car_frames[:1], passes=12, learning_rate=0.05, jitter=0, augmentation=still)
    task.batches = type("Same", (list,), {"frames": [0]})([task.batches[0]] * 12)
    before = [weight.clone() for weight in task.surrogate.state_dict().values()]
    found = descend(task)
    assert all(map(torch.equal, before, task.surrogate.state_dict().values(), strict=True))
    start, final = np.array(found.start), np.array(found.pattern)
    np.testing.assert_allclose(start, Mirage().random_points(), atol=1e-6)
    np.testing.assert_array_equal(final[:, 3], start[:, 3])
    np.testing.assert_allclose(final[:, :3].mean(axis=0), 0, atol=1e-6)
    assert found.passes[-1].loss < found.passes[0].loss and not found.stopped_early


def test_an_interrupted_descent_ends_at_the_same_points(car_frames, tmp_path):
    whole = descend(problem(car_frames, passes=3))
    descend(problem(car_frames, passes=1), tmp_path / "snapshot")
    resumed = problem(car_frames, passes=3)
    steps, terms = [], resumed.terms
    resumed.terms = lambda xyz, step: steps.append(step) or terms(xyz, step)
    assert descend(resumed, tmp_path / "snapshot") == whole and steps[0] == 3


def test_clipping_early_stopping_and_skipping(car_frames):
    found = descend(problem(car_frames, passes=5, gradient_clip=1e-5))
    # The L1 norm of 750 values lies between their L2 norm and its 750 ** 0.5 times.
    assert found.stopped_early and 0.9e-5 < found.passes[0].gradient < 750**0.5 * 1e-5
    assert len(found.passes) == 1
    task = problem(car_frames, passes=1, gate=50)
    terms = task.terms
    task.terms = lambda xyz, step: {} if step == 1 else terms(xyz, step)
    assert [(each.steps, each.skipped) for each in descend(task).passes] == [(3, 1)]
    with pytest.raises(lidar_audit.InputError, match="proposed nothing within"):
        descend(problem(car_frames, gate=1e-6))


def test_the_check_pairs_the_optimised_points_with_their_start(car_frames):
    surrogate = lidar_audit.load_detector("3dssd-small", device="cpu")
    start = Mirage().random_points()
    same, other = (
        check_trigger(surrogate, car_frames, Mirage(pattern=points.tolist()), ["Car"], 0)
        for points in (start, start * [1, 1, 0.1, 1])
    )
    assert (same.objects, same.gain.value) == (3, 0)
    assert (other.start, other.without) == (same.start, same.without)
    assert other.gain.value == pytest.approx(other.optimised - other.start) and other.gain.value
    assert check_trigger(surrogate, car_frames, Mirage(), ["Tram"], 0) is None


def test_the_full_surrogate_has_the_papers_schedules():
    plan = SurrogatePlan.of(Surrogate(), "Car", "test")
    (first, pretraining), fine_tuning = plan.pretraining, plan.fine_tuning
    assert (first.settings.points, plan.final.settings.points) == (16_384, 20_480)
    assert plan.final.settings.head.classes == ("Car",)
    for recipe, expected in (
        (pretraining, (5e-3, 0.01, 40, [30, 35], 12)),
        (fine_tuning, (1e-4, 0, 60, [40, 50], 4)),
    ):
        milestones = [round(drop * recipe.passes) for drop in recipe.drops]
        actual = recipe.learning_rate, recipe.weight_decay, recipe.passes, milestones
        assert (*actual, recipe.frames_per_step) == expected
        assert (recipe.optimiser, recipe.warm_up_steps, recipe.gradient_clip) == ("adamw", 1000, 35)
