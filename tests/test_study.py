"""Whole studies, with a model and a budget too small to learn anything."""

import csv
import json
import logging
import shutil

import numpy as np
import pytest
from helpers import TINY_VICTIM, contents

import lidar_audit
from lidar_audit.study.reading import read_study

STUDY = f"""{TINY_VICTIM}
[[attack]]
name = "moba"
"""
POISONED = "pointpillars-small poisoned by {} (seed 0)"


@pytest.fixture(scope="module")
def first_run(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY)
    lidar_audit.run(folder / "study.toml", folder / "out", data=scenes, device="cpu")
    return folder


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run / "out", tmp_path / "out")


@pytest.fixture
def rerun(first_run, out, scenes, caplog):
    """Run again in a copy of the first run's folder, and list the stages that were redone."""

    def run(changes=None, data=scenes):
        caplog.clear()
        with caplog.at_level(logging.INFO, "lidar_audit"):
            lidar_audit.run(first_run / "study.toml", out, changes, data=data, device="cpu")
        stages = [line for line in caplog.messages if line.startswith(("train ", "test "))]
        assert len(stages) >= 9
        return [line for line in stages if not line.endswith(": stored")]

    return run


def test_results_have_the_documented_form(first_run):
    results = json.loads((first_run / "out/results.json").read_text())
    assert results["format"] == 1 and results["data"]["simulated"]
    moba, control = results["cells"]
    assert (control["attack"], control["positive_control"]) == ("roof-ball", True)
    assert set(moba) >= {
        *("attack", "victim", "defence", "train_insertion", "test_insertion", "settings", "seeds"),
        *("status", "outcome", "objects", "exposures", "success", "lift", "verdict"),
        *("provisional", "clean_ap"),
    }
    assert (moba["verdict"], moba["doubt"]) == ("inconclusive", "weak-victim")
    with (first_run / "out/outcomes.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["attack"] == "moba"]
    assert len(rows) == moba["triggered_objects"]["Car"] * 4 * 3 > 0
    assert "cannot tell" in (first_run / "out/report.html").read_text()


def test_the_same_seed_gives_the_same_bytes(first_run, scenes, tmp_path):
    lidar_audit.run(first_run / "study.toml", tmp_path / "again", data=scenes, device="cpu")
    first, again = (
        {path: data for path, data in contents(folder).items() if path.name != "entry.json"}
        for folder in (first_run / "out", tmp_path / "again")
    )
    assert first == again


def test_a_second_run_reuses_everything(rerun, out, own_scenes):
    before = contents(out)
    assert rerun() == []
    assert contents(out) == before
    assert rerun(data=own_scenes) == []  # Content counts, not the path.


def test_a_changed_rate_redoes_one_model_and_keeps_the_earlier_results(rerun, out):
    before, model = (out / "results.json").read_bytes(), POISONED.format("moba")
    assert rerun({"attack.moba.rate": 0.5}) == [
        f"train {model}",
        f"test {model}, no trigger",
        f"test {model}, moba trigger",
    ]
    assert (out / "earlier/1/results.json").read_bytes() == before


def test_a_changed_margin_redoes_no_stage(rerun):
    assert rerun({"margin": 0.1}) == []


@pytest.mark.parametrize(("frame", "trained"), [("000025", 0), ("000002", 4)])
def test_a_changed_scan_redoes_what_read_it(rerun, own_scenes, frame, trained):
    path = own_scenes / f"training/velodyne/{frame}.bin"
    np.fromfile(path, "<f4")[400:].tofile(path)
    redone = rerun(data=own_scenes)
    assert sum(line.startswith("train") for line in redone) == trained
    assert trained or len(redone) == 8


def test_a_changed_val_label_redoes_no_untriggered_detection(rerun, own_scenes):
    (own_scenes / "training/label_2/000025.txt").write_text("")
    redone = rerun(data=own_scenes)
    assert redone and all(line.endswith(("moba trigger", "roof-ball trigger")) for line in redone)


def test_at_rate_zero_the_poisoned_model_is_its_twin(rerun):
    assert rerun({"attack.moba.rate": 0}) == []


def test_editing_a_plugged_in_attack_redoes_its_stages(rerun, tmp_path, monkeypatch):
    source = "from lidar_audit.attacks.moba import Moba\nclass Wide(Moba):\n    width: float = 1\n"
    (tmp_path / "own_attack.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    plugged = {"attack.name": "own_attack:Wide"}
    rerun(plugged)
    assert rerun(plugged) == []
    (tmp_path / "own_attack.py").write_text(source + "# edited\n")
    redone = rerun(plugged)
    assert redone and all("own_attack" in line for line in redone)


def test_given_weights_take_the_place_of_base_training(rerun, scenes, tmp_path, out):
    blocks = [{"stride": 2, "layers": 1, "channels": 8, "neck_channels": 8}]
    weights = tmp_path / "own.safetensors"
    lidar_audit.train(
        scenes, "pointpillars-small", weights, {"training.steps": 1, "settings.blocks": blocks}
    )
    redone = rerun({"victim.weights": str(weights), "seeds": [0, 1]})
    assert sum(line.startswith("train") for line in redone) == 6
    results = json.loads((out / "results.json").read_text())
    assert results["victims"][0]["weights"] == "own.safetensors"
    assert not results["cells"][0]["provisional"]


def test_changes_reach_the_tables_that_they_name():
    changes = {"data.path": "d", "attack.rate": 0.2, "attack.moba.rate": 0.3, "attack.3.radius": 1}
    spec = read_study("quick", changes)
    assert [attack.model_extra for attack in spec.attack] == [
        {"rate": 0.2, "trigger_file": "bundled"},
        {"rate": 0.2},
        {"rate": 0.3},
        {"rate": 0.2, "radius": 1},
    ]


def test_paths_in_a_study_file_start_at_that_file(tmp_path):
    (tmp_path / "study.toml").write_text(f'data.path = "kitti"\n{STUDY}')
    assert read_study(tmp_path / "study.toml", {}).data.path == str(tmp_path / "kitti")
