import collections
import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import box

import lidar_audit
from lidar_audit.detectors.layers.anchors import decode, directed, direction_bins, encode
from lidar_audit.geometry.boxes import resized
from lidar_audit.records.sample import Sample, Window

NO_POINTS = np.zeros((0, 4), np.float32)
CAR = np.array([2])


def small(**changes):
    return lidar_audit.load_detector("pointpillars-small", changes=changes, device="cpu")


def test_the_encoder_equals_one_that_pads_its_pillars(train_split):
    model = small(**{"settings.max_points": 5}).train()
    pillars = model.voxels([Sample(train_split[0].points)], [model.grid])
    padded = torch.zeros(len(pillars.counts), 5, 10)
    for pillar, count in enumerate(pillars.counts):
        padded[pillar, :count] = torch.from_numpy(pillars.features[pillars.of_point == pillar])
    plain = copy.deepcopy(model.encoder)
    plain.norm.momentum = plain.momentum
    expected = plain.norm(plain.linear(padded).transpose(1, 2)).relu().amax(2)
    actual = model.encoder(pillars)
    for output in (expected, actual):
        output.square().mean().backward()
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        model.encoder.linear.weight.grad, plain.linear.weight.grad, atol=1e-4, rtol=1e-3
    )
    torch.testing.assert_close(model.encoder.norm.running_var, plain.norm.running_var)
    torch.testing.assert_close(model.encoder.norm.running_mean, plain.norm.running_mean)


def test_decoding_undoes_encoding():
    boxes = np.random.default_rng(0).uniform(0.5, 6, (50, 7))
    anchors = np.tile(box(yaw=1.57), (50, 1))
    back = decode(encode(boxes, anchors), anchors)
    back[:, 6] = directed(back[:, 6] + np.pi, direction_bins(boxes[:, 6], 0.7), 0.7)
    np.testing.assert_allclose(back[:, :6], boxes[:, :6])
    np.testing.assert_allclose(np.exp(1j * back[:, 6]), np.exp(1j * boxes[:, 6]))


@pytest.mark.parametrize(("floor", "matched"), [(None, False), (0.26, False), (0.24, True)])
def test_a_halved_car_has_an_anchor_only_below_a_floor_of_a_quarter(floor, matched):
    halved = resized(box(size=(3.9, 1.6, 1.56)), 0.5)
    sample = Sample(NO_POINTS, halved[None], CAR, Window(5, -5, 10.24))
    losses = small(**{"settings.head.best_anchor_floor": floor}).losses([sample])
    assert losses.matched[0].tolist() == [matched]


def test_anchors_on_a_cut_object_are_neither_positive_nor_background():
    model, car = small(), box(size=(3.9, 1.6, 1.56))[None]
    whole, cut = (
        model.head.targets([sample], [model.anchors])
        for sample in (
            Sample(NO_POINTS, car, CAR),
            Sample(NO_POINTS, car[:0], CAR[:0], None, car, CAR),
        )
    )
    assert len(whole.positives) > 0 and len(cut.positives) == 0
    np.testing.assert_array_equal(cut.background, whole.background)


def test_a_window_has_the_same_loss_wherever_it_stands_in_the_batch(train_split):
    frame, model = train_split[0], small()
    car = frame.objects.boxes[frame.objects.names == "Car"][:1]
    on_car = Sample(frame.points, car, CAR, Window(*(car[0, :2] - 5), 10.24))
    elsewhere = Sample(frame.points, car[:0], CAR[:0], Window(3, -20, 10.24))
    first, second = model.losses([on_car, elsewhere]), model.losses([elsewhere, on_car])
    assert first.terms["box"] > 0
    torch.testing.assert_close(first.terms, second.terms, atol=1e-4, rtol=1e-4)


def test_a_frame_with_no_points_and_no_objects():
    model = small().train()
    sum(model.losses([Sample(NO_POINTS, np.zeros((0, 7)), CAR[:0])]).terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    [found] = model.detect([NO_POINTS])
    assert found.boxes.shape == (0, 7) and model.training


def test_detect_wants_a_list_of_scans():
    with pytest.raises(lidar_audit.InputError, match="list of N x 4 scans"):
        small().detect(np.zeros((9, 4)))


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_extras_are_passed_over_and_never_run(tmp_path, zipped):
    weights, marker = small().state_dict(), tmp_path / "ran"
    weights["head.classify.bias"] = torch.arange(40.0)[3:39:2]
    extras = {"log": np.arange(3.0), "mean": np.float64(1), "hub": Payload(marker)}
    extras |= {"counts": collections.defaultdict(int, a=1), "recent": collections.deque([1])}
    torch.save(
        {"state_dict": weights, "meta": extras},
        tmp_path / "extras.pth",
        _use_new_zipfile_serialization=zipped,
    )
    loaded = lidar_audit.load_detector("pointpillars-small", tmp_path / "extras.pth")
    torch.testing.assert_close(loaded.cpu().state_dict(), weights, rtol=0, atol=0)
    (tmp_path / "cut.pth").write_bytes((tmp_path / "extras.pth").read_bytes()[:-64])
    with pytest.raises(lidar_audit.InputError, match="not a readable"):
        lidar_audit.load_detector("pointpillars-small", tmp_path / "cut.pth")
    (tmp_path / "bare.pth").write_bytes(pickle.dumps(Payload(marker), protocol=2))
    with pytest.raises(lidar_audit.InputError, match="not a readable"):
        lidar_audit.load_detector("pointpillars-small", tmp_path / "bare.pth")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("head.orient.bias"), "lacks 'head.orient.bias'"),
        (lambda weights: weights.update(extra=torch.zeros(1)), "unexpected 'extra'"),
        (
            lambda weights: weights.update({"head.orient.bias": torch.zeros(4)}),
            r"\(4,\), not \(12,\)",
        ),
        (lambda weights: weights["head.orient.bias"].fill_(torch.nan), "not finite"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, change, cause):
    weights = small().state_dict()
    change(weights)
    torch.save(weights, tmp_path / "weights.pth")
    with pytest.raises(lidar_audit.InputError, match=cause):
        lidar_audit.load_detector("pointpillars-small", tmp_path / "weights.pth")
