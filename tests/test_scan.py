"""`scan` as a user runs it, on simulated scenes and on real ones."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import box, contents, objects, poisoned

import lidar_audit
from lidar_audit.geometry.boxes import resized, rotate
from lidar_audit.records.findings import Findings
from lidar_audit.records.frame import Objects
from lidar_audit.scanning.findings import conclude
from lidar_audit.scanning.scanner import Scanner
from lidar_audit.scanning.sizes import UsualSizes

SENSOR_CHECKS = ["off-beam", "free-space", "shared-rays", "near-duplicates", "crowding", "rounding"]


def scanned(frames):
    return conclude(Scanner(frames.__getitem__, len(frames)), "frames", "all")


def ran(findings):
    return {check.name for check in findings.checks if check.ran}


def edit_scans(folder, edit, pattern="*.bin"):
    for path in folder.glob(f"training/velodyne/{pattern}"):
        edit(np.fromfile(path, "<f4").reshape(-1, 4)).astype("<f4").tofile(path)


def with_points(frame, xyz, intensity=0.3):
    added = np.column_stack([np.round(xyz, 3), np.full(len(xyz), intensity)])
    return replace(frame, points=np.r_[frame.points, added].astype(np.float32))


@pytest.fixture(scope="module")
def real(kitti_sample):
    dataset = lidar_audit.open_dataset(kitti_sample)
    return [dataset.as_recorded(index) for index in range(len(dataset))]


def test_honest_scenes_pass_and_need_only_their_scans(cli, own_scenes):
    for folder in ("label_2", "calib", "image_2", "planes"):
        shutil.rmtree(own_scenes / "training" / folder)
    result = cli("scan", own_scenes, "--json")
    record = json.loads(result.stdout)
    assert (result.exit_code, record["frames"], record["flagged"]) == (0, 28, [])
    assert [check["name"] for check in record["checks"] if check["ran"]] == SENSOR_CHECKS
    assert {check["reason"] for check in record["checks"][6:]} == {"there are no labels"}


@pytest.mark.parametrize("attack", ["mirage", "moba", "roof-ball"])
def test_appended_triggers_are_found_after_shuffling_and_rounding(cli, scenes, tmp_path, attack):
    data, out = tmp_path / "<poisoned>", tmp_path / "out"
    manifest = lidar_audit.poison(scenes, data, attack, {"rate": 0.15})
    rng = np.random.default_rng(0)
    edit_scans(data, lambda scan: rng.permutation(np.c_[scan[:, :3].round(3), scan[:, 3].round(2)]))
    before = contents(data)
    result = cli("scan", data, "--out", out, "--json")
    flagged = json.loads(result.stdout)["flagged"]
    assert result.exit_code == 1 and contents(data) == before
    assert {each["frame"] for each in flagged} == set(manifest.frames)
    for frame, placements in manifest.frames.items():
        worst = next(each["centre"] for each in flagged if each["frame"] == frame)
        assert min(np.linalg.norm(np.subtract(worst, each.centre)) for each in placements) < 1

    for split in ("train", "val"):
        ids = (data / "ImageSets" / f"{split}.txt").read_text().split()
        kept = (out / "ImageSets" / f"{split}.txt").read_text().split()
        assert kept == [frame for frame in ids if frame not in manifest.frames]
    page = (out / "findings.html").read_text()
    assert page.count("<img") == len(flagged) and "&lt;poisoned&gt;" in page
    assert len(Findings.read(out / "findings.json").flagged) == len(flagged)


def test_output_goes_only_to_a_new_folder_outside_the_data(cli, own_scenes):
    for out in (own_scenes / "scanned", own_scenes.parent):
        assert cli("scan", own_scenes, "--out", out).exit_code == 2


def test_scans_without_beams_are_never_called_clean(cli, own_scenes):
    rng = np.random.default_rng(0)
    edit_scans(
        own_scenes, lambda scan: scan + rng.normal(0, [0.03] * 3 + [0], scan.shape), "*5.bin"
    )
    partly = lidar_audit.scan(own_scenes)
    assert partly.verdict == "unchecked" and "left out 3 of 28 frames" in partly.checks[0].reason
    edit_scans(own_scenes, lambda scan: scan + rng.normal(0, [0.03] * 3 + [0], scan.shape))
    result = cli("scan", own_scenes)
    assert result.exit_code == 3 and "off-beam         did not run" in result.stdout


def test_centimetre_rounding_widens_the_tolerance(train_split):
    frames = [replace(frame, points=frame.points.round(2)) for frame in train_split]
    frames[4] = with_points(
        frames[4], np.random.default_rng(0).normal([25, 0, -1], 0.1, (20, 3)).round(2)
    )
    [found] = scanned(frames).flagged
    assert found.frame == frames[4].id and "off-beam" in (found.check, *found.also)


def test_a_stray_point_or_two_pass_but_a_thinly_spread_trigger_does_not(train_split):
    frames, line = list(train_split), np.linspace([10, -6, -0.53], [50, 20, -0.97], 16)
    frames[0], frames[1] = with_points(frames[0], line[:2]), with_points(frames[1], line)
    assert scanned(frames).flagged_frames() == {frames[1].id}


def test_an_odd_label_is_shown_at_the_stray_point_on_its_object(train_split):
    frames = list(train_split)
    k, frame = next((k, f) for k, f in enumerate(frames) if "Car" in f.objects.names)
    boxes, row = frame.objects.boxes.copy(), frame.objects.names.tolist().index("Car")
    stray = boxes[row, :3] + rotate(np.array([-0.45 * boxes[row, 3], 0, 0.3]), boxes[row, 6])
    boxes[row] = resized(boxes[row], 0.5)
    edited = replace(frame, objects=replace(frame.objects, boxes=boxes))
    frames[k] = with_points(edited, stray + np.array([[0, 0, 0], [0, 0, 0.013]]))
    [found] = scanned(frames).flagged
    assert not found.impossible and np.linalg.norm(found.centre - stray) < 0.1


def test_most_shrunk_labels_stand_out_even_as_a_third_of_their_class():
    sizes = np.exp(np.random.default_rng(0).normal(np.log([3.9, 1.6, 1.5]), 0.1, (300, 3)))
    sizes[:100] /= 2
    cars = objects(*(("Car", box(size=size)) for size in sizes))
    odd = UsualSizes([cars]).oddness(cars) >= 1
    assert odd[:100].mean() > 0.75 and not odd[100:].any()


def test_empty_and_broken_scans_are_judged_with_the_rest(train_split):
    frames = list(train_split)
    frames[0] = replace(frames[0], points=frames[0].points[:0])
    frames[1] = with_points(frames[1], np.array([[np.nan, 0, 0], [np.inf, 1, 1], [1e30, 0, 0]]))
    assert not scanned(frames).flagged
    assert scanned(frames[:1]).verdict == "unchecked"


@pytest.mark.parametrize(
    ("check", "make"),
    [
        ("free-space", lambda near: near * 0.7 + [0, 0, 0.06]),  # along their rays, from 0.2 m up
        ("shared-rays", lambda near: near * 0.99 + [0, 0, 0.002]),  # too near to leave free space
        ("near-duplicates", lambda near: near + 0.001),
        (
            "crowding",
            lambda near: near.repeat(6, 0) + np.linspace(-0.05, 0.05, 6 * len(near))[:, None],
        ),
    ],
)
def test_each_sensor_check_fires_on_its_own_kind_of_fault(train_split, check, make):
    frames = list(train_split)
    xyz = frames[2].points[:, :3]
    near = xyz[np.argsort(np.linalg.norm(xyz - [15, 0, -1.7], axis=1))[:80]]
    frames[2] = with_points(frames[2], make(near))
    assert {each.name for each in scanned(frames).checks if each.flagged} >= {check}


def test_a_box_is_held_against_its_own_points(train_split):
    frame = max(
        train_split, key=lambda f: np.sum(f.objects.difficulty[f.objects.names == "Car"] == 0)
    )
    row = np.flatnonzero((frame.objects.names == "Car") & (frame.objects.difficulty == 0))[0]
    assert not scanned([frame]).flagged
    for factor in (0.5, 1.8):
        boxes = frame.objects.boxes.copy()
        boxes[row, 2] += (factor - 1) * boxes[row, 5] / 2
        boxes[row, 3:6] *= factor
        edited = replace(frame, objects=replace(frame.objects, boxes=boxes))
        assert [each.check for each in scanned([edited]).flagged] == ["box-fit"]


def test_the_self_test_counts_planted_triggers(train_split):
    findings = lidar_audit.scan(train_split.only(train_split.ids[:4]), self_test=True)
    assert not findings.flagged and len(findings.self_test) == 10
    rows = {(each.attack, each.insertion): each for each in findings.self_test}
    assert rows["moba", "append"].located == rows["moba", "append"].frames == 20
    assert rows["moba", "raycast"].located < 10  # Such a plate obeys the sensor.


def test_honest_real_frames(real):
    findings = scanned(real)
    assert len(ran(findings)) == 12 and all(check.frames == 197 for check in findings.checks)
    assert not any(each.impossible for each in findings.flagged)
    assert len(findings.flagged_frames()) <= 0.01 * len(real)


@pytest.mark.parametrize(
    ("attack", "settings", "check", "least"),
    [
        ("random-sphere", {}, "rare-intensity", 0.8),
        ("roof-ball", {}, "rare-shape", 0.5),
        ("moba", {}, "box-size", 0.99),
        ("moba", {"goal": "disappear"}, "unlabelled", 0.1),
    ],
)
def test_ray_cast_triggers_in_real_frames(kitti_sample, attack, settings, check, least):
    """Each check works by itself. The rates to report are benchmarks/scan_quality.py's."""
    dataset = lidar_audit.open_dataset(kitti_sample)
    view = poisoned(dataset, attack, rate=0.15, insertion="raycast", **settings)
    findings, truth = scanned(view), set(view.manifest.frames)
    fired = {each.frame for each in findings.flagged if check in (each.check, *each.also)}
    assert len(fired & truth) >= least * len(truth)
    assert len(findings.flagged_frames() - truth) <= 0.02 * findings.frames


@pytest.mark.parametrize("name", ["nuscenes-sample", "variants/waymo", "variants/roadside"])
def test_other_sensors(shared, name):
    dataset = lidar_audit.open_dataset(shared / "data" / name)
    findings = lidar_audit.scan(dataset)
    assert not ran(findings) & {"off-beam", "free-space"}
    # One of the Waymo sample's boxes floats 0.7 m above its car.
    assert [each.check for each in findings.flagged] == ["box-fit"] * ("waymo" in name)
    frame, rng = replace(dataset.as_recorded(0), objects=Objects.none()), np.random.default_rng(0)
    assert scanned([frame]).verdict == "unchecked"
    copies = np.tile(rng.uniform(-1, 1, (250, 3)), (4, 1)) + rng.normal(
        [25, 2, 1], 0.003, (1000, 3)
    )
    [found] = scanned([with_points(frame, copies, frame.points[0, 3])]).flagged
    assert np.linalg.norm(np.subtract(found.centre, [25, 2, 1])) < 1
