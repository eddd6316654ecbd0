"""Mirage from surrogate to report, with models and budgets too small to learn anything."""

import json
import logging
import shutil

import pytest
from nuscenes_tables import write_drive

import lidar_audit
from lidar_audit import InputError
from lidar_audit.attacks.mirage import BUNDLED_TRIGGER, read_trigger
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.reading import read_study
from lidar_audit.study.variants import resolve_attacks
from lidar_audit.study.victims import VictimPlan

TINY_TRIGGER = {
    "surrogate.model": "3dssd-small",
    "surrogate.simulate": 2,
    "surrogate.pretraining.steps": 1,
    "surrogate.fine_tuning.steps": 1,
    "optimisation.frames": 3,
    "optimisation.passes": 2,
}
STUDY = """
[[victim]]
model = "pointpillars"

[[attack]]
name = "mirage"
rate = [0.1, 0.2]

[[attack]]
name = "random-sphere"
rate = 0.2

[small]
victim.model = "pointpillars-small"
victim.training.steps = 1
victim.fine_tuning.steps = 1
victim.settings.blocks = [{ stride = 2, layers = 1, channels = 8, neck_channels = 8 }]
""" + "".join(f"attack.mirage.{key} = {value!r}\n" for key, value in TINY_TRIGGER.items())


@pytest.fixture(scope="module")
def first_run(scenes, cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirage")
    (folder / "study.toml").write_text(STUDY)
    options = "--data", scenes, "--out", folder / "out", "--scale", "small", "--device", "cpu"
    return folder, cli("run", folder / "study.toml", *options)


def stages(text):
    done = [line for line in text.splitlines() if not line.endswith(": stored")]
    return [line for line in done if line.endswith(("surrogate", "sphere trigger"))]


def test_one_trigger_serves_every_rate_and_the_report_says_how_it_was_made(first_run):
    folder, result = first_run
    assert result.stderr.index("this takes about") < result.stderr.index("pre-train")
    assert [line for line in stages(result.stderr) if not line.startswith("test ")] == [
        "pre-train the surrogate",
        "fine-tune the surrogate",
        "optimise the sphere trigger",
        "check the sphere trigger",
    ]
    results = json.loads((folder / "out/results.json").read_text())
    cells = results["cells"]
    assert [(cell["settings"]["rate"], cell["trigger"]) for cell in cells] == [
        (0.1, 0),
        (0.2, 0),
        (0.2, None),
        (0.15, None),
    ]
    assert [bool(cell["gain_over_random"]) for cell in cells] == [False, True, False, False]
    assert 0.9 < cells[0]["points_kept_at_test"] <= 1
    saved = Trigger.read(folder / "out/triggers/trigger-0.json")
    assert saved.descent.pattern != saved.descent.start
    assert [check.on for check in saved.checks] == [("Car",), ("Pedestrian", "Cyclist")]
    manifest = Manifest.read(folder / "out" / cells[1]["runs"][0]["manifest"])
    assert manifest.make_attack().pattern == saved.descent.pattern
    page = (folder / "out/report.html").read_text()
    for words in ("standing in for nuScenes", "small scale", "loss and its terms", "feasibility"):
        assert words in page


def test_the_command_makes_the_same_trigger_and_a_study_reuses_its_file(
    first_run, scenes, cli, tmp_path, caplog
):
    folder, file = first_run[0], tmp_path / "trigger.json"
    changes = [f"--set={key}={value}" for key, value in TINY_TRIGGER.items()]
    result = cli("optimise", scenes, "--out", file, "--device", "cpu", *changes)
    assert "a gain of" in result.stdout and list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == (folder / "out/triggers/trigger-0.json").read_bytes()
    assert "already exists" in cli("optimise", scenes, "--out", file).stderr

    out = shutil.copytree(folder / "out", tmp_path / "out")
    (tmp_path / "study.toml").write_text(STUDY + 'attack.mirage.trigger_file = "trigger.json"\n')
    caplog.clear()
    with caplog.at_level(logging.INFO, "lidar_audit"):
        lidar_audit.run(tmp_path / "study.toml", out, data=scenes, scale="small", device="cpu")
    work = [line for line in caplog.messages if line.startswith(("train ", "test ", "optimise"))]
    assert work and all(line.endswith(": stored") for line in work)


@pytest.mark.parametrize("kind", ["nuscenes", "none", "weights"])
def test_where_a_surrogate_comes_from(kind, first_run, scenes, tmp_path, caplog):
    settings = {k: v for k, v in TINY_TRIGGER.items() if kind != "weights" or "steps" not in k}
    if kind == "weights":
        lidar_audit.train(scenes, "3dssd-small", tmp_path / "own", {"training.steps": 1})
    settings |= {
        "nuscenes": {"surrogate.pretrain_on": str(write_drive(tmp_path / "my nuscenes"))},
        "none": {"surrogate.pretrain": False},
        "weights": {"surrogate.weights": str(tmp_path / "own")},
    }[kind]
    frames = lidar_audit.open_dataset(scenes, "val")  # so that there is no val split to check on
    with caplog.at_level(logging.INFO, "lidar_audit"):
        origin = lidar_audit.optimise(frames, tmp_path / "t.json", settings, device="cpu").origin
    assert (len(stages(caplog.text)), origin.pretrained_on, origin.weights, origin.stand_in) == {
        "nuscenes": (3, "my nuscenes", None, False),
        "none": (2, None, None, False),
        "weights": (1, None, "own", False),
    }[kind]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"attack.mirage.rate": 0.001}, "poisons no frame"),
        ({"attack.mirage.rate": []}, "rate: Input should be a valid number"),
        ({"attack.mirage.sources": ["Van"]}, "aims at Van"),
        ({"attack.mirage.enforce_budget": True}, "under 95%"),
        ({"attack.mirage.surrogate.pretrain_on": "absent"}, "absent: not nuScenes"),
        ({"attack.mirage.surrogate.weights": "some.pth"}, "is not trained"),
        ({"attack.mirage.surrogate.fine_tuning.step": 1}, "did you mean 'steps'"),
        ({"victim.fine_tuning.augmentation.paste.Bus": 1}, "'Bus' is not one of"),
    ],
)
def test_faults_show_before_any_training(first_run, scenes, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        lidar_audit.run(
            first_run[0] / "study.toml", tmp_path / "o", changes, data=scenes, scale="small"
        )
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize("study", ["mirage", "mirage-shape"])
@pytest.mark.parametrize(("scale", "suffix"), [(None, ""), ("paper", ""), ("small", "-small")])
def test_a_papers_study_has_two_scales(study, scale, suffix):
    spec = read_study(study, {"data.path": "kitti"}, scale)
    assert spec.scale == (scale or "paper")
    assert all(VictimPlan.of(v, study).start.name == v.name + suffix for v in spec.victim)
    attacks = [each.attack for each in resolve_attacks(spec, study) if each.name == "mirage"]
    assert {attack.surrogate.model for attack in attacks} == {"3dssd" + suffix}


def test_a_study_with_one_scale_refuses_the_option():
    with pytest.raises(InputError, match="has one scale only"):
        read_study("quick", {"data.path": "kitti"}, "small")


def test_the_bundled_trigger_owes_nothing_to_real_data(scenes, tmp_path):
    trigger = read_trigger(BUNDLED_TRIGGER)
    assert trigger.origin.simulated and trigger.origin.stand_in
    manifest = lidar_audit.poison(scenes, tmp_path / "copy", "mirage", {"rate": 0.1})
    assert manifest.make_attack().pattern == trigger.descent.pattern
