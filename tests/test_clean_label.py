"""Mirage's protocol: shapes, placement, deployment and point order."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import box, contents, objects, poisoned

import lidar_audit
from lidar_audit import InputError
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.data.survey import Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.results import Budget
from lidar_audit.study.stages.reach import reach, read_reach


def trigger(**settings):
    return RandomSphere(jitter=0, **settings).trigger(box(), np.random.default_rng(0))


def test_as_released_the_centre_is_a_radius_less_half_the_height_above_the_ground():
    ground = -1.75
    assert trigger(height="released")[:, 2].mean() - ground == pytest.approx(1 - 1.5 / 2)
    assert 0.25 < np.mean(trigger(height="released")[:, 2] < ground) < 0.41


def test_the_box_is_a_car_sized_shell_on_the_ground():
    points = trigger(shape="box", points=5000, copies=1)[:, :3]
    np.testing.assert_allclose(np.ptp(points, axis=0), [3.9, 1.6, 1.56])
    assert points[:, 2].min() == pytest.approx(-1.75, abs=0.03)
    on_face = np.isclose(points, points.min(axis=0)) | np.isclose(points, points.max(axis=0))
    areas = np.array([1.6 * 1.56, 3.9 * 1.56, 3.9 * 1.6])
    assert on_face.any(axis=1).all()
    np.testing.assert_allclose(on_face.mean(axis=0), areas / areas.sum(), atol=0.02)


def test_half_a_copy_is_the_first_half_of_the_points():
    np.testing.assert_array_equal(trigger(copies=0.5), trigger()[:125])


def test_the_control_ball_takes_the_scenes_intensities_and_keeps_its_points(train_split):
    frame = replace(train_split[0], points=np.float32([[9, 0, 0, 0.125], [9, 1, 0, 0.25]]))
    bright, plain = (
        RandomSphere(intensity=kind).trigger_in(frame, 0, np.random.default_rng(0))
        for kind in ("bright", "scene")
    )
    assert set(plain[:, 3]) == {0.125, 0.25}
    np.testing.assert_array_equal(plain[:, :3], bright[:, :3])


def crowd(frame, *names):
    return replace(frame, objects=objects(*((name, box()) for name in names)))


def test_ties_between_the_classes_are_broken_by_the_seed(train_split):
    frames = [crowd(train_split[0], "Pedestrian", "Cyclist")] * 20

    def chosen(seed):
        choice = RandomSphere().choose_for_test(frames, np.random.default_rng(seed))
        return np.reshape(list(choice.values()), (10, 2))

    assert (chosen(0).sum(axis=1) == 1).all()  # The class that is behind always comes next.
    assert np.array_equal(chosen(0), chosen(0)) and not np.array_equal(chosen(0), chosen(1))


def test_the_feasibility_check(train_split):
    assert Budget(name="", wanted=100, frames=500, achieved=95).feasible
    assert not Budget(name="", wanted=100, frames=500, achieved=94).feasible
    assert Budget(name="", wanted=100, frames=20, achieved=19).feasible
    frames, got = [crowd(train_split[0], "Pedestrian", "Cyclist")] * 3, ["Cyclist"] * 3
    budgets = RandomSphere().budgets(frames, got)
    assert [(b.name, b.frames, b.feasible) for b in budgets] == [
        ("Pedestrian", 3, False),
        ("Cyclist", 3, True),
    ]
    with pytest.raises(InputError, match="Pedestrian gets 0 of 3 val frames"):
        RandomSphere(enforce_budget=True).budgets(frames, got)


def test_every_object_can_be_triggered(train_split):
    manifest = poisoned(train_split, "random-sphere", "test", deployment="every-object").manifest
    people = sum(np.isin(f.objects.names, ["Pedestrian", "Cyclist"]).sum() for f in train_split)
    assert manifest.object_count() == people > len(train_split)


@pytest.mark.parametrize("order", ["first", "last", "mixed"])
def test_point_order_holds_in_the_view_and_in_a_copy_of_whole_scans(own_scenes, tmp_path, order):
    path = own_scenes / "training/velodyne/000000.bin"
    scan = np.fromfile(path, "<f4").reshape(-1, 4)
    behind = np.insert(scan, [0, 500, len(scan)], [-5, 0, 0, 0.5], axis=0)
    behind.tofile(path)
    settings = {"rate": 0.1, "point_order": order}
    manifest = lidar_audit.poison(own_scenes, tmp_path / "copy", "random-sphere", settings)
    frame = PoisonedView(lidar_audit.open_dataset(own_scenes), manifest)[0]
    added = frame.tampering.owners >= 0
    np.testing.assert_array_equal(frame.points[~added], scan)
    expected = {"first": 0, "mixed": 0.5, "last": 1}[order]
    assert np.flatnonzero(added).mean() / len(added) == pytest.approx(expected, abs=0.05)
    copy = lidar_audit.open_dataset(tmp_path / "copy")
    np.testing.assert_array_equal(copy[0].points, frame.points)
    assert len(copy.scan("000000")) == len(behind) + added.sum()


@pytest.mark.parametrize(("order", "expected"), [("first", 1), ("last", 0)])
def test_the_share_kept_at_test_depends_on_the_order(train_split, tmp_path, order, expected):
    """With room for 300 pillars, the scan's first points take them all."""
    model = Blueprint.find("pointpillars-small").updated({"max_voxels": 300}, "test")
    view = poisoned(train_split, "random-sphere", "test", point_order=order, copies=1, radius=0.5)
    data = Survey.of(train_split).scans()
    reach(tmp_path, tmp_path / "unused", model=model, data=data, manifest=view.manifest)
    assert read_reach(tmp_path) == pytest.approx(expected, abs=0.05)


def test_mirage_leaves_label_files_byte_for_byte_and_its_manifest_needs_no_trigger_file(
    own_scenes, tmp_path, cli, trigger_file
):
    for path in (own_scenes / "training/label_2").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n"))
    out, given = tmp_path / "copy", tmp_path / "given.json"
    given.write_bytes(trigger_file.read_bytes())
    arguments = "--attack", "mirage", "--rate", 0.2, "--trigger", given
    assert cli("poison", own_scenes, out, *arguments).exit_code == 0
    assert contents(out / "training/label_2") == contents(own_scenes / "training/label_2")

    given.unlink()
    assert "given" not in (out / "manifest.json").read_text()
    view = PoisonedView(lidar_audit.open_dataset(own_scenes), Manifest.read(out / "manifest.json"))
    assert len(view.manifest.frames) == 3
    for written, rebuilt in zip(lidar_audit.open_dataset(out), view, strict=True):
        np.testing.assert_array_equal(written.points, rebuilt.points)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"radius": 0.5}, "was optimised with radius 1.0, not 0.5"),
        ({"optimisation.passes": 2}, "poison optimises nothing"),
        ({"trigger_file": "absent.json"}, "absent.json: No such file"),
        ({"trigger_file": __file__}, "not a trigger file"),
        ({"pattern": [[0, 0, 0, 1]]}, "pattern has 1 rows, but points is 250"),
    ],
)
def test_a_trigger_that_does_not_fit_is_refused(scenes, tmp_path, trigger_file, settings, message):
    settings = {"trigger_file": str(trigger_file)} | settings
    with pytest.raises(InputError, match=message):
        lidar_audit.poison(scenes, tmp_path / "copy", "mirage", settings)
    assert not (tmp_path / "copy").exists()
