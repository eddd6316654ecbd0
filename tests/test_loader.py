"""Batches from worker processes are those of the process that trains."""

import multiprocessing

import numpy as np
import pytest

import lidar_audit
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.training.batches import Batches
from lidar_audit.training.loader import load, load_ahead

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.fixture
def setting(train_split):
    model = lidar_audit.load_detector("pointpillars-small", device="cpu").train()
    recipe = Blueprint.find("pointpillars-small").model.training
    recipe = recipe.updated({"frames_per_step": 3, "frames_at_once": 2}, "")
    return Batches(train_split, model.classes, model.bounds, recipe, 0), model


def test_workers_give_the_same_losses(setting):
    def losses(batches):
        parts = (part for batch in batches for part in batch)
        return [(p.share, setting[1].losses(p.samples).terms["class"].item()) for p in parts]

    here = losses(load(*setting, range(2, 6)))
    assert losses(load_ahead(*setting, range(2, 6), workers=2)) == here
    np.testing.assert_allclose([share for share, _ in here], [2 / 3, 1 / 3] * 4)


def test_bad_input_in_a_worker_keeps_its_message(setting, monkeypatch):
    def spoilt(self, step, read=Batches.__getitem__):
        if step:
            raise lidar_audit.InputError("000007.bin: cut short")
        return read(self, step)

    monkeypatch.setattr(Batches, "__getitem__", spoilt)
    before = set(multiprocessing.active_children())
    with pytest.raises(lidar_audit.InputError, match=r"^000007\.bin: cut short$"):
        list(load_ahead(*setting, range(3), workers=1))
    assert set(multiprocessing.active_children()) <= before
