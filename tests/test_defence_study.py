"""Defences in studies, with a model and a budget too small to learn anything."""

import importlib
import logging
import sys

import numpy as np
import pytest

import lidar_audit
from lidar_audit import InputError
from lidar_audit.defences import DEFENCES
from lidar_audit.report.defence_tables import ranking
from lidar_audit.study.defence_effect import _detection
from lidar_audit.study.defence_plan import DefencePlan
from lidar_audit.study.evidence import Alarms
from lidar_audit.study.reading import read_study

STUDY = """
[[victim]]
model = "pointpillars-small"
training = { steps = 2 }
fine_tuning = { steps = 2, frames_per_step = 10 }
settings.blocks = [{ stride = 2, layers = 1, channels = 8, neck_channels = 8 }]
settings.head = { min_score = 0.0101, candidates = 10 }
settings.bounds = [0, -10.24, -3, 20.48, 10.24, 1]

[[attack]]
name = "moba"
rate = 0.3

[[defence]]
name = "a <set>"
parts = [{ name = "scan" }, { name = "off-beam" }, { name = "random-sampling" }]

[[defence]]
name = "fine-pruning"
frames = 1

[[defence]]
name = "spectral-signatures"

[[defence]]
name = "own_defence:Nothing"
"""
OWN = """
from lidar_audit.defences.base import Guard, Watched

class Nothing(Guard):
    def wrap(self, detect, kit):
        def watch(frame):
            assert frame.tampering is None and not len(frame.objects)
            return Watched(detect(frame), {alarm})
        return watch
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_defence.py").write_text(OWN.format(alarm="None"))
    (tmp_path / "study.toml").write_text(STUDY)
    yield tmp_path / "study.toml"
    sys.modules.pop("own_defence", None)


def test_a_study_with_defences(study, scenes, caplog):
    out = study.parent / "out"
    results = lidar_audit.run(study, out, data=scenes, device="cpu")
    attacked, control, together, pruned, spectral, nothing = results.cells
    assert [cell.defence for cell in (attacked, control, together)] == [None, None, "a <set>"]
    effect = together.defended
    assert (effect.dropped_poisoned, effect.dropped_clean, effect.detection.auroc) == (6, 0, 1)
    assert attacked.exposures > 0 == together.exposures and pruned.exposures == attacked.exposures
    assert spectral.defended.detection.poisoned_frames == 6
    assert nothing.rates == attacked.rates and not any(nothing.defended.ap_lost.values())
    assert {cell.defended.undefended_cell for cell in results.cells[2:]} == {0}
    assert "a &lt;set&gt;" in (out / "report.html").read_text()

    (study.parent / "own_defence.py").write_text(OWN.format(alarm="len(frame.points)"))
    importlib.reload(sys.modules["own_defence"])
    with caplog.at_level(logging.INFO, "lidar_audit"):
        results = lidar_audit.run(study, out, data=scenes, device="cpu")
    redone = [m for m in caplog.messages if m.startswith(("t", "s")) and not m.endswith("stored")]
    assert redone[0] == "test behind own_defence:Nothing against moba (seed 0)"
    assert redone[1].startswith("the earlier") and results.cells[-1].defended.detection

    attacked.verdict = "backdoor"
    results.cells[0] = attacked
    for cell, remaining, lost in zip(
        results.cells[2:], (0.5, 0.05, 0.2, 0.0), (0, 1, 0, 30), strict=True
    ):
        cell.defended.remaining.value, cell.defended.ap_lost = remaining, {"Car": lost}
    order = [(each.name, each.stopped) for each in ranking(results)]
    assert order == [
        ("fine-pruning", 1),
        (nothing.defence, 1),
        (spectral.defence, 0),
        ("a <set>", 0),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"defence.1.name": "fine-prunning"}, "did you mean 'fine-pruning'"),
        ({"defence.1.frames": 0}, "defence fine-pruning"),
        ({"defence.0.keep": 0.5}, "in its parts"),
        ({"defence.1.attacks": ["mirage"]}, "none called 'mirage'"),
        ({"defence.3.name": "pathlib:Path"}, "not a Screen, Guard or Repair"),
        ({"victim": [{"model": "3dssd-small"}]}, "per-object features"),
        ({"victim": [{"model": "external"}]}, "trained here"),
    ],
)
def test_faults_show_before_any_training(study, scenes, changes, message):
    with pytest.raises(InputError, match=message):
        lidar_audit.run(study, study.parent / "out", changes, data=scenes, device="cpu")
    assert not (study.parent / "out").exists()


def test_the_threshold_comes_from_the_trusted_frames_alone():
    alarms = Alarms(np.arange(100.0), np.array([0, 1, 2, 200.0]), np.array([50, 98.5, 99, 300]))
    detection = _detection([alarms])
    assert (detection.rate, detection.false_alarms, detection.auroc) == (0.75, 0.25, 13 / 16)


@pytest.mark.parametrize("scale", ["paper", "small"])
def test_the_bundled_study_holds_every_defence_and_both_insertions(scale):
    spec = read_study("defences", {"data.path": "kitti"}, scale)
    parts = {part.name for entry in spec.defence for part in DefencePlan.of(entry, "").parts}
    assert parts == set(DEFENCES)
    assert [each.model_extra.get("insertion") for each in spec.attack] == [None, "raycast"] * 3
