import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import contents

import lidar_audit
from lidar_audit.data.kitti.labels import SCORE, read_results
from lidar_audit.data.reading import Reading

COMMANDS = "demo run report list inspect simulate train detect evaluate poison scan probe".split()  # noqa: SIM905
SMALL = ("--model", "pointpillars-small")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(cli, command):
    assert f"Example: lidar-audit {command} " in cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("code", "heavy"),
    [("import lidar_audit.cli", "numpy"), ("from lidar_audit import evaluate", "torch")],
)
def test_heavy_libraries_load_only_when_needed(code, heavy):
    check = f"{code}; import sys; sys.exit('{heavy}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_list(cli):
    listed = json.loads(cli("list", "--json").stdout)
    assert set(listed["attacks"]) >= {
        "mirage",
        "random-sphere",
        "moba",
        "roof-ball",
        "badlidet",
        "badfusion",
    }
    assert "pointpillars-small" in cli("list").stdout and "quick" in listed["studies"]


def test_simulate_train_detect_evaluate(cli, tmp_path):
    data, model, results = tmp_path / "data", tmp_path / "m.safetensors", tmp_path / "results"
    assert cli("simulate", data, "--frames", 7).exit_code == 0
    assert json.loads(cli("inspect", data, "--json").stdout)["splits"]["val"] == 2
    changes = ("--set", "training.steps=2", "--set", "settings.head.min_score=0.001")
    assert (
        json.loads(cli("train", data, *SMALL, "--out", model, *changes, "--json").stdout)["frames"]
        == 5
    )
    assert cli("detect", data, *SMALL, "--weights", model, "--out", results).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "m.safetensors", "results"]
    assert "AP40 moderate" in cli("evaluate", data, results).stdout

    frame = lidar_audit.open_dataset(data, "val")[0]
    [found] = lidar_audit.load_detector("pointpillars-small", weights=model).detect([frame.points])
    written = read_results(results / f"{frame.id}.txt", Reading())
    assert len(written) > 0
    for box, score in zip(
        written.objects(frame.camera).boxes, written.values[:, SCORE], strict=True
    ):
        same = np.abs(found.boxes - box).max(axis=1) < 1e-5
        assert np.abs(found.scores[same] - score).min() < 1e-7


def test_demo_and_report(cli, tmp_path):
    small = ["data.simulate=21", "victim.training.steps=1", "victim.fine_tuning.steps=1"]
    result = cli("demo", "--out", tmp_path, "--json", *(f"--set={change}" for change in small))
    attacks = [cell["attack"] for cell in json.loads(result.stdout)["cells"]]
    assert (
        attacks == ["mirage", "random-sphere", "moba", "roof-ball"] and "simulate" in result.stderr
    )
    page = (tmp_path / "report.html").read_bytes()
    (tmp_path / "report.html").unlink()
    shutil.rmtree(tmp_path / "store")
    assert cli("report", tmp_path).exit_code == 0
    assert (tmp_path / "report.html").read_bytes() == page


def edit(relative, change):
    def apply(data):
        (data / relative).write_bytes(change((data / relative).read_bytes()))

    return apply


def leak(data):
    for folder, suffix in (("velodyne", "bin"), ("calib", "txt")):
        source = data / "training" / folder / f"000001.{suffix}"
        shutil.copy(source, source.with_stem("000024"))


SCAN, LABEL, CALIB = (
    "training/velodyne/000004.bin",
    "training/label_2/000004.txt",
    "training/calib/000004.txt",
)
RUN = "run quick --data DATA --out OUT"
TRAIN = "train DATA --model pointpillars-small --out OUT"
POISON = "poison DATA OUT --attack moba"
DETECT = "detect DATA --model pointpillars-small --weights WEIGHTS --out OUT --split train"
BROKEN_DATA = {
    "missing folder": (shutil.rmtree, "moi: no such folder"),
    "cut-off scan": (edit(SCAN, lambda b: b[:-5]), "000004.bin: ", "cut off"),
    "missing scan": (lambda data: (data / SCAN).unlink(), "000004.bin: No such file"),
    "short label": (edit(LABEL, lambda b: b"\nCar 0 0 1\n" + b), "000004.txt, line 2", "has 4"),
    "comma in label": (edit(LABEL, lambda b: b.replace(b".", b",")), "000004.txt, line 1", "0,"),
    "no P2": (edit(CALIB, lambda b: b.replace(b"P2", b"P9")), "000004.txt: has no P2"),
    "id with a path": (edit("ImageSets/train.txt", lambda b: b + b"../x"), "train.txt", "../x"),
}
LEAKS = {
    "leak": (leak, "000024.bin", "same scan", "000001"),
    "listed twice": (edit("ImageSets/val.txt", lambda b: b + b"000003"), "000003.bin", "same scan"),
}
BAD_ARGUMENTS = [
    (f"{RUN} --set sedes=[1]", "quick: unknown setting 'sedes'", "'seeds'"),
    (f"{RUN} --set attack.moba.widht=1", "attack moba: unknown setting 'widht'", "'width'"),
    (f"{RUN} --set victim.fine_tuning.step=1", "fine_tuning: unknown setting 'step'"),
    (f"{RUN} --set attack.rate=15", "rate: ", "less than or equal to 1"),
    (f"{RUN} --set attack.moba.rate=0.01", "moi, split 'train'", "0.01 poisons no frame"),
    (f"{RUN} --set attack.moba.target=Van --set attack.moba.rate=0.05", "Van"),
    (f"{RUN} --set victim.weights=WEIGHTS --set victim.model=pointpillars", "w.pth: does not fit"),
    (f"{RUN} --set steps", "expected KEY=VALUE"),
    (f"{RUN} --device tpu", "'tpu' is not available"),
    ("run quik --data DATA --out OUT", "did you mean 'quick'"),
    ("run quick --out OUT", "--data"),
    ("run quick --data DATA --out DATA", "holds other files"),
    (f"{TRAIN} --set training.stpes=1", "unknown setting 'stpes'"),
    (f"{TRAIN} --set training.augmentation.paste.car=0", "'car' is not one of"),
    (f"{TRAIN} --class-map Car=A,Pedestrian=B,Cyclist=C", "hold no Pedestrian"),
    (TRAIN.replace("OUT", "WEIGHTS"), "w.pth: already exists"),
    (f"{POISON} --rate 0.01", "0.01 poisons no frame"),
    (f"{POISON} --split tarin", "tarin.txt: no such split"),
    ("poison DATA OUT --attack mobba", "did you mean 'moba'"),
    ("poison DATA DATA/copy --attack moba", "inside the data set"),
    (DETECT.replace("-small", ""), "w.pth: does not fit pointpillars"),
    (DETECT.replace("WEIGHTS", f"DATA/{SCAN}"), "000004.bin: not a readable"),
    ("evaluate DATA DATA/training/label_2", "000000.txt, line 1", "score"),
    ("report DATA", "results.json: No such file"),
    ("simulate DATA", "already exists"),
    ("simulate OUT --frames 0", "frames must be"),
]


@pytest.fixture
def refuses(cli, own_scenes, tmp_path):
    """Check for one line with these words, exit status 2, and nothing written or changed."""
    weights = tmp_path / "w.pth"
    torch.save(lidar_audit.load_detector("pointpillars-small").state_dict(), weights)

    def check(command, *words):
        arguments = command.split()
        for key, path in {
            "DATA": own_scenes,
            "OUT": tmp_path / "new/out",
            "WEIGHTS": weights,
        }.items():
            arguments = [argument.replace(key, str(path)) for argument in arguments]
        before = contents(tmp_path)
        result = cli(*arguments)
        [line] = result.stderr.splitlines()
        assert (result.exit_code, result.stdout) == (2, "")
        assert all(word in line for word in words), line
        assert contents(tmp_path) == before and not (tmp_path / "new").exists()

    return check


@pytest.mark.parametrize("fault", BROKEN_DATA)
def test_broken_data(refuses, own_scenes, fault):
    damage, *words = BROKEN_DATA[fault]
    damage(own_scenes)
    for command in (RUN, TRAIN, POISON, DETECT, "inspect DATA --split train"):
        refuses(command, *words)


@pytest.mark.parametrize("fault", LEAKS)
def test_the_same_scan_in_train_and_val(refuses, own_scenes, fault):
    damage, *words = LEAKS[fault]
    damage(own_scenes)
    for command in (RUN, TRAIN, POISON):
        refuses(command, *words)


@pytest.mark.parametrize("case", BAD_ARGUMENTS, ids=[case[0] for case in BAD_ARGUMENTS])
def test_bad_arguments(refuses, case):
    refuses(*case)


def test_poisoned_data_is_not_taken_for_clean(refuses, own_scenes):
    (own_scenes / "POISONED.txt").touch()
    for command in (RUN, POISON):
        refuses(command, "already poisoned")


def test_an_empty_working_folder_is_filled_in_place(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("simulate", ".", "--frames", 2).exit_code == 0
    assert len(lidar_audit.open_dataset(".")) == 2 and not list(tmp_path.glob(".*"))
