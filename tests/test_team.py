"""Training across processes, and in 16 bits."""

import pytest
import torch
from helpers import poisoned

import lidar_audit
from lidar_audit import InputError, TrainingDivergedError
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.training.loop import train

BLOCKS = [{"stride": 2, "layers": 1, "channels": 8, "neck_channels": 8}]


def trained(frames, **changes):
    start = Blueprint.find("pointpillars-small").updated({"blocks": BLOCKS}, "test")
    plain = {"steps": 3, "frames_per_step": 4, "optimiser": "sgd", "learning_rate": 0.01}
    detector = start.build(torch.device("cpu"))
    before = torch.nn.utils.parameters_to_vector(detector.parameters()).detach()
    exposure = train(detector, frames, start.model.training.updated(plain | changes, "test"), 0)
    return torch.nn.utils.parameters_to_vector(detector.parameters()).detach() - before, exposure


def gap(change, expected):
    return (change - expected).norm() / expected.norm()


def test_two_processes_take_the_steps_of_one_that_goes_through_each_half(train_split):
    frames = poisoned(train_split, "roof-ball", rate=0.5)
    expected, seen = trained(frames, frames_at_once=2)
    change, exposure = trained(frames, processes=2)
    assert gap(change, expected) < 1e-3 < gap(trained(frames)[0], expected)
    assert exposure == seen and seen.triggers


def test_a_fault_in_a_process_keeps_its_message(train_split):
    with pytest.raises(TrainingDivergedError, match="lower learning_rate"):
        trained(train_split, processes=2, learning_rate=1e30)


def test_a_batch_that_does_not_divide_is_refused(scenes, tmp_path):
    changes = {"training.processes": 2, "training.frames_per_step": 3}
    with pytest.raises(InputError, match="multiple of the 2 processes"):
        lidar_audit.train(scenes, "pointpillars-small", tmp_path / "model", changes)


def test_float16_skips_the_steps_that_overflow_and_then_follows_float32(train_split):
    settings = {
        "steps": 12,
        "frames_per_step": 1,
        "learning_rate": 1e-4,
        "windows": {"per_frame": 1},
    }
    half, full = (trained(train_split, precision=p, **settings)[0] for p in ("float16", "float32"))
    assert torch.cosine_similarity(half, full, 0) > 0.7 and not half.equal(full)
