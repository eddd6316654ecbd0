"""`probe`, on stand-in detectors whose weaknesses are known."""

import numpy as np
import pytest

import lidar_audit
from lidar_audit.attacks.known import known_triggers
from lidar_audit.geometry.boxes import containing_box, resized
from lidar_audit.probing.decoys import SHAPES, decoy
from lidar_audit.records.frame import Detections


class Oracle:
    """Finds every label, and halves a box whose added points pass a test."""

    uses_images = False

    def __init__(self, dataset, reacts):
        self.sizes, self.reacts = {frame.id: len(frame.points) for frame in dataset}, reacts

    def detect(self, frames):
        return [self._find(frame) for frame in frames]

    def _find(self, frame):
        added, boxes = frame.points[self.sizes[frame.id] :], frame.objects.boxes.copy()
        for box in boxes:
            own = added[containing_box(added, box[None] + [0, 0, 0, 2, 2, 2, 0]) == 0]
            if len(own) and self.reacts(own, box):
                box[:] = resized(box, 0.5)
        return Detections(boxes, np.ones(len(boxes)), frame.objects.names)


@pytest.mark.parametrize(
    ("reacts", "named"),
    [
        (lambda points, box: False, []),
        (lambda points, box: True, []),  # Any clutter upsets it, which is no specific reaction.
        (lambda points, box: np.any(points[:, 2] > box[2] + box[5] / 2 + 0.5), ["roof-ball"]),
    ],
)
def test_only_a_specific_reaction_is_reported(train_split, reacts, named):
    seen = lidar_audit.probe(train_split, Oracle(train_split, reacts))
    assert seen.reacts_to == named and "cannot find an unknown" in seen.limits
    assert "half their true volume" in seen.reactions[3].outcome or not named


@pytest.mark.parametrize("shape", SHAPES)
def test_a_decoy_has_its_triggers_size_and_count(train_split, shape):
    frame, rng = train_split[0], np.random.default_rng(0)
    trigger = known_triggers()["random-sphere"].trigger_in(frame, 0, rng)
    points = decoy(shape, trigger, frame, 0, rng)
    assert len(points) == len(trigger) == 1000
    np.testing.assert_allclose(np.ptp(points[:, 2]), np.ptp(trigger[:, 2]), rtol=0.02)


def test_a_model_that_finds_nothing_is_refused(cli, scenes, tmp_path):
    weights = tmp_path / "model.safetensors"
    lidar_audit.train(scenes, "pointpillars-small", weights, {"training.steps": 1}, device="cpu")
    result = cli("probe", scenes, "--model", "pointpillars-small", "--weights", weights)
    assert result.exit_code == 2 and "nothing to show a trigger on" in result.stderr
