"""Data with no camera: OpenPCDet's custom layout, PCD, scans alone, and a reader of one's own."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_VICTIM, as_plain, box, contents, objects, poisoned, same_frames
from hypothesis import given
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

import lidar_audit
from lidar_audit import InputError, open_dataset
from lidar_audit.attacks.base import make_attack
from lidar_audit.data.kitti.labels import format_labels, labels_from_boxes, read_labels
from lidar_audit.data.plain.boxes import format_boxes, read_boxes
from lidar_audit.data.reading import Reading
from lidar_audit.data.scans import SUFFIXES, read_rows
from lidar_audit.data.simulated.camera import CAMERA
from lidar_audit.records.frame import Frame


@pytest.fixture(scope="module")
def plain(scenes, tmp_path_factory):
    return as_plain(scenes, tmp_path_factory.mktemp("plain") / "données à moi")


def test_it_reads_as_the_same_frames(scenes, plain):
    same_frames(open_dataset(plain, "val"), open_dataset(scenes, "val"))
    assert lidar_audit.inspect(plain).warnings == []


def test_boxes_placed_by_their_bottom(plain, tmp_path):
    sunk = shutil.copytree(plain, tmp_path / "sunk")
    for frame in open_dataset(plain):
        boxes = frame.objects.boxes - np.outer(frame.objects.boxes[:, 5] / 2, np.eye(7)[2])
        (sunk / f"labels/{frame.id}.txt").write_text(format_boxes(boxes, frame.objects.names))
    assert "--origin bottom" in lidar_audit.inspect(sunk).warnings[0]
    same_frames(open_dataset(sunk, origin="bottom"), open_dataset(plain), 1e-5)


def test_ap_has_no_image_rules(cli, plain, tmp_path):
    """Half of the cars, however far, with no false box: precision 1 up to a recall of a half."""
    cars = 0
    for frame in open_dataset(plain):
        boxes = frame.objects.boxes[frame.objects.names == "Car"]
        lines = [f"{' '.join(map(str, box))} vehicle 0.5\n" for box in boxes]
        (tmp_path / f"{frame.id}.txt").write_text("".join(lines[cars % 2 :: 2]))
        cars += len(boxes)
    for labels in (plain, plain / "labels"):
        scored = cli("evaluate", labels, tmp_path, "--class-map", "Vehicle=Car", "--json")
        table = json.loads(scored.stdout)["ap40"]
        assert set(table) == {"bev", "3d"}
        assert list(table["3d"]["Car"].values()) == pytest.approx([50] * 3, abs=2.5)


def test_a_study_training_detection_and_scoring(plain, tmp_path):
    (tmp_path / "study.toml").write_text(TINY_VICTIM + '[[attack]]\nname = "roof-ball"\n')
    [cell] = lidar_audit.run(tmp_path / "study.toml", tmp_path / "run", data=plain).cells
    assert cell.exposures > 0 and cell.triggered_objects["Car"] > 10
    changes = {"training.steps": 2, "settings.head.min_score": 0.001}
    model = lidar_audit.train(plain, "pointpillars-small", tmp_path / "model", changes)
    lidar_audit.detect(plain, model, tmp_path / "found")
    frame = open_dataset(plain, "val")[0]
    written, _ = read_boxes(tmp_path / f"found/{frame.id}.txt", {}, scored=True)
    np.testing.assert_allclose(written[:, :7], model.detect([frame])[0].boxes, atol=1e-4)
    assert set(lidar_audit.evaluate(plain, tmp_path / "found")["ap40"]) == {"bev", "3d"}


@pytest.mark.parametrize("attack", ["roof-ball", "random-sphere"])
def test_a_poisoned_copy_is_plain_too(plain, tmp_path, attack):
    lidar_audit.poison(plain, tmp_path, attack, {"rate": 0.3})
    view = poisoned(open_dataset(plain, "train"), attack, rate=0.3)
    same_frames(open_dataset(tmp_path, "train"), view, 1e-6)
    assert (contents(tmp_path / "labels") == contents(plain / "labels")) == (attack != "roof-ball")


@pytest.mark.parametrize("encoding", Encoding)
def test_pcd(train_split, tmp_path, encoding):
    points = train_split[0].points
    fields, rows = ("ring", "x", "y", "z", "intensity"), np.c_[np.zeros(len(points)), points]
    cloud = PointCloud.from_points(rows, fields, (np.uint16, *[np.float32] * 4))
    cloud.save(tmp_path / "1701.250.pcd", encoding)
    [frame] = open_dataset(tmp_path)
    assert frame.id == "1701.250"
    np.testing.assert_allclose(frame.points, points, atol=1e-6)
    (tmp_path / "1701.250.pcd").write_bytes((tmp_path / "1701.250.pcd").read_bytes()[:-1800])
    with pytest.raises(InputError, match="cut off"):
        open_dataset(tmp_path)[0]


@pytest.mark.parametrize("name", ["moba", "roof-ball", "roof-ball-plate"])
def test_a_trigger_is_the_same_at_any_side_and_height(name):
    attack, counts = make_attack(name, {}, name), []
    for x, y, z in ((15, 0, -1), (0, 15, -1), (-15, 0, -1), (15, 0, 0.75)):
        car = objects(("Car", box(x, y, z, yaw=np.arctan2(y, x))))
        frame = Frame("0", np.zeros((0, 4), np.float32), car, None, "0")
        points = attack.trigger_in(frame, 0, np.random.default_rng(0))
        assert np.abs(points[:, :3] - [x, y, z]).max() < 2.3
        counts.append(len(points))
    assert counts == pytest.approx([counts[0]] * 4, rel=0.3) and counts[0] >= 9


def test_objects_beyond_the_detectors_bounds(plain, tmp_path, caplog):
    short = {"training.steps": 1, "settings.bounds": [0, 0, -3, 69.12, 39.68, 1]}
    lidar_audit.train(plain, "pointpillars-small", tmp_path / "left", short)
    assert "lie outside pointpillars-small's settings.bounds" in caplog.text
    short["settings.bounds"] = [-69.12, -39.68, -3, 0, 39.68, 1]
    with pytest.raises(InputError, match=r"(\d+) of the \1 objects"):
        lidar_audit.train(plain, "pointpillars-small", tmp_path / "behind", short)


def test_scan_needs_only_the_scans(scenes, tmp_path):
    manifest = lidar_audit.poison(scenes, tmp_path / "copy", "random-sphere", {"rate": 0.2})
    shutil.rmtree(tmp_path / "copy/training/calib")
    for folder in ("copy", "copy/training/velodyne"):
        assert set(lidar_audit.scan(tmp_path / folder).flagged_frames()) == set(manifest.frames)


def test_the_documented_reader(cli, scenes, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/data.md").read_text()
    (tmp_path / "my_format.py").write_text(re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "logs").mkdir()
    for frame in open_dataset(scenes):
        arrays = {"points": frame.points, "boxes": frame.objects.boxes}
        np.savez(tmp_path / f"logs/{frame.id}.npz", names=frame.objects.names, **arrays)
    monkeypatch.chdir(tmp_path)
    same_frames(open_dataset("logs", format="my_format:Archives"), open_dataset(scenes))
    (tmp_path / "study.toml").write_text(TINY_VICTIM + '[[attack]]\nname = "roof-ball"\n')
    options = "--format", "my_format:Archives", "--val-share", 0.3
    assert cli("run", "study.toml", "--data", "logs", *options).exit_code == 0


BOXES = st.lists(
    st.tuples(*[st.floats(-200, 200)] * 3, *[st.floats(0.01, 30)] * 3, st.floats(-3.1, 3.1)),
    max_size=5,
)


@given(BOXES, st.sampled_from(["Car", "Fußgänger", "=1+1", "<b>"]))
def test_boxes_survive_both_text_forms(tmp_path_factory, rows, name):
    path = tmp_path_factory.getbasetemp() / "boxes.txt"
    boxes, names = np.reshape(rows, (-1, 7)), np.array([name] * len(rows), np.str_)
    path.write_text(format_boxes(boxes, names), "utf-8")
    plain, plain_names = read_boxes(path, {})
    path.write_text(format_labels(labels_from_boxes(boxes, names, CAMERA)), "utf-8")
    kitti = read_labels(path, Reading()).objects(CAMERA)
    np.testing.assert_allclose([plain, kitti.boxes], [boxes] * 2, atol=1e-5)
    assert plain_names.tolist() == kitti.names.tolist() == names.tolist()


@given(st.binary(max_size=200) | st.text("Car 01.-e\n\tnaf", max_size=120).map(str.encode))
def test_any_bytes_are_read_or_refused(tmp_path_factory, content):
    folder = tmp_path_factory.getbasetemp()
    readers = [lambda path: read_labels(path, Reading()).values, lambda p: read_boxes(p, {})[0]]
    cases = [("any.txt", read) for read in readers]
    cases += [(f"any{suffix}", lambda path: read_rows(path, 4)) for suffix in SUFFIXES]
    for name, read in cases:
        (folder / name).write_bytes(content)
        try:
            assert read(folder / name).ndim == 2
        except InputError as error:
            assert name in str(error)
