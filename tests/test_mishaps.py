"""Full disks, signals, damage, links, hostile names and inputs past the limits."""

import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import TINY_VICTIM, as_plain, contents

import lidar_audit
from lidar_audit import InputError
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.training import loop

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")


def started(*arguments, limits=()):
    setup = "".join(f"resource.setrlimit({kind}, ({most},) * 2);" for kind, most in limits)
    # A shell's background job inherits a Ctrl-C that is ignored.
    setup += "signal.signal(signal.SIGINT, signal.default_int_handler);"
    code = f"import resource, signal; {setup} from lidar_audit.cli import app; app()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)


def test_a_full_disk_leaves_nothing(scenes, tmp_path):
    arguments = "poison", scenes, tmp_path / "copy", "--attack", "roof-ball"
    lidar_audit.poison(scenes, tmp_path / "copy", "roof-ball")  # so that nothing is left to compile
    shutil.rmtree(tmp_path / "copy")
    process = started(*arguments, limits=[(resource.RLIMIT_FSIZE, 100_000)])
    assert "File too large" in process.communicate()[1] and process.returncode == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_nothing_that_passes_for_a_data_set(cli, tmp_path, how):
    process = started("simulate", tmp_path / "scenes", "--frames", 5000)
    while not list(tmp_path.glob(".*/training/velodyne/*")):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert not (tmp_path / "scenes").exists()
    assert cli("simulate", tmp_path / "scenes", "--frames", 2).exit_code == 0


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + b"\x01" * 9])
def test_a_damaged_snapshot_is_passed_over(train_split, tmp_path, monkeypatch, damage):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SNAPSHOTS", 0)
    blueprint, snapshot = Blueprint.find("pointpillars-small"), tmp_path / "snapshot"
    recipe = blueprint.model.training.updated({"steps": 2, "frames_per_step": 1}, "")
    first, second = (blueprint.build(torch.device("cpu")) for _ in range(2))
    loop.train(first, train_split, recipe, 0, snapshot)
    snapshot.write_bytes(damage(snapshot.read_bytes()))
    steps = []
    loop.train(second, train_split, recipe, 0, snapshot, objective=lambda x: steps.append(x) or x)
    assert len(steps) == 2
    torch.testing.assert_close(second.state_dict(), first.state_dict(), atol=0, rtol=0)


def test_a_loss_that_is_not_a_number_stops_training(train_split):
    blueprint = Blueprint.find("pointpillars-small")
    model, recipe = blueprint.build(torch.device("cpu")), blueprint.model.training
    with pytest.raises(lidar_audit.TrainingDivergedError, match=r"step 1 \(loss nan\)"):
        loop.train(model, train_split, recipe, 0, objective=lambda loss: loss + torch.nan)


def test_nothing_is_written_through_a_link(cli, own_scenes, tmp_path):
    (tmp_path / "into").symlink_to(own_scenes / "training")
    (tmp_path / "onto").symlink_to(own_scenes / "ImageSets/val.txt")
    (tmp_path / "run/store").mkdir(parents=True)
    for name in ("manifests", "figures", "outcomes.csv"):
        (tmp_path / "run" / name).symlink_to(own_scenes / "ImageSets")
    before = contents(own_scenes)
    for command in (
        ("poison", own_scenes, tmp_path / "into/copy", "--attack", "roof-ball"),
        ("scan", own_scenes, "--out", tmp_path / "into/scanned"),
        ("run", "quick", "--data", own_scenes, "--out", tmp_path / "into/run"),
        ("run", "quick", "--data", own_scenes, "--out", tmp_path / "run"),
        ("train", own_scenes, "--model", "pointpillars-small", "--out", tmp_path / "onto"),
        ("materials", "--plot", tmp_path / "onto"),
    ):
        assert cli(*command).exit_code == 2, command
    assert contents(own_scenes) == before


@pytest.mark.parametrize("frame_id", ["../../secret", "/etc/passwd", "..", r"..\x", "C:x"])
def test_an_id_cannot_leave_its_folder(own_scenes, frame_id):
    (own_scenes / "ImageSets/val.txt").write_text(frame_id)
    with pytest.raises(InputError, match="not a plain frame id"):
        lidar_audit.open_dataset(own_scenes, "val")


def test_names_stay_text(scenes, tmp_path):
    data = as_plain(scenes, tmp_path / "<i>data")
    shutil.rmtree(data / "ImageSets")
    for path in [*data.glob("*/*")]:
        path.rename(path.with_name(f"=1+<i>{path.name}"))
    (tmp_path / "study.toml").write_text(TINY_VICTIM + '[[attack]]\nname = "roof-ball"\n')
    lidar_audit.run(tmp_path / "study.toml", tmp_path / "run", {"data.val_share": 0.3}, data=data)
    table = (tmp_path / "run/outcomes.csv").read_text()
    assert ",'=1+<i>" in table and ",=" not in table
    first = min(data.glob("points/*"))
    np.save(
        first,
        np.r_[
            np.load(first), np.random.default_rng(0).uniform([9, 0, 0, 0], [10, 1, 1, 1], (500, 4))
        ],
    )
    lidar_audit.scan(data, tmp_path / "scanned")
    for page in ("run/report.html", "scanned/findings.html"):
        text = (tmp_path / page).read_text()
        assert "&lt;i&gt;" in text and "<i>" not in text


def huge_scan(data):
    with (data / "training/velodyne/000000.bin").open("wb") as file:
        file.truncate(40 << 30)


def crowded_labels(data):
    line = "Car 0 0 0 1 1 50 50 1.5 1.6 4 0 1.6 10 0\n"
    (data / "training/label_2/000000.txt").write_text(line * 2001)


def huge_labels(data):
    with (data / "training/label_2/000000.txt").open("wb") as file:
        file.truncate(40 << 30)


@pytest.mark.parametrize(
    ("spoil", "limit"),
    [(huge_scan, "5,000,000 points"), (crowded_labels, "is 2,000"), (huge_labels, "2,000,000")],
)
def test_input_past_a_limit_is_refused_in_little_memory_and_time(own_scenes, spoil, limit):
    spoil(own_scenes)
    caps = (resource.RLIMIT_DATA, 2 << 30), (resource.RLIMIT_CPU, 30)
    process = started("inspect", own_scenes, limits=caps)
    assert limit in process.communicate()[1] and process.returncode == 2


def test_a_sweep_past_the_limit_is_refused_in_little_memory_and_time(scenes, tmp_path):
    values = str([k / 1000 for k in range(1, 1000)])
    axes = "".join(f"{key} = {values}\n" for key in ("rate", "radius", "copies"))
    (tmp_path / "study.toml").write_text(f'{TINY_VICTIM}[[attack]]\nname = "mirage"\n{axes}')
    caps = (resource.RLIMIT_DATA, 4 << 30), (resource.RLIMIT_CPU, 60)
    arguments = "run", tmp_path / "study.toml", "--data", scenes, "--out", tmp_path / "out"
    process = started(*arguments, limits=caps)
    assert "997,002,999" in process.communicate()[1] and process.returncode == 2
