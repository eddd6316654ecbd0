import json
import tarfile

import numpy as np
import pytest

import lidar_audit
from lidar_audit.data.kitti.labels import Labels
from lidar_audit.metrics.kitti_ap import kitti_ap


def row(name="Car", place=0, score=0.0, height=50, alpha=0.0):
    image_box = [100 * place, 100, 100 * place + 80, 100 + height]
    return name, [0, 0, alpha, *image_box, 1.5, 1.6, 4, 10 * place, 1.6, 20, 0.3, score]


def labels(*rows):
    return Labels(
        np.array([r[0] for r in rows], np.str_), np.reshape([r[1] for r in rows], (-1, 15))
    )


def car_ap(truth, found, metric="3d", frames=50, kind="ap40"):
    """Every frame holds one car that is found, and `truth` and `found` besides."""
    results = [labels(row(score=0.3 + k / 1000), *found) for k in range(frames)]
    return kitti_ap([labels(row(), *truth)] * frames, results)[kind][metric]["Car"]["moderate"]


def test_agrees_with_the_official_devkit(shared, tmp_path, cli):
    with tarfile.open(shared / "data/kitti-ap/val.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    table = json.loads(cli("evaluate", tmp_path / "label_2", tmp_path / "results", "--json").stdout)
    expected = json.loads((shared / "data/kitti-ap/expected.json").read_text())
    for kind, metrics in expected.items():
        for metric, classes in metrics.items():
            for name, levels in classes.items():
                assert table[kind][metric][name] == pytest.approx(levels, abs=0.001)


def test_slots_fill_by_rank():
    assert car_ap([], []) == 100
    assert car_ap([], [], frames=21) == pytest.approx(100 * 20 / 40)
    assert car_ap([], [], frames=1, kind="ap11") == pytest.approx(100 / 11)


def test_false_and_neutral_detections():
    stray = row(place=2, score=0.9)
    assert car_ap([], [stray]) == pytest.approx(50)
    assert car_ap([], [row(score=0.9)]) == pytest.approx(100)  # The weaker duplicate is cut off.
    assert car_ap([row("Van", place=2)], [stray]) == 100
    assert car_ap([row("Truck", place=2)], [stray]) == pytest.approx(50)
    assert car_ap([], [row(place=2, score=0.9, height=24)]) == 100


def test_dont_care_excuses_in_the_image_alone():
    region, stray = row("DontCare", place=2), row(place=2, score=0.9)
    assert car_ap([region], [stray], "2d") == 100
    assert car_ap([region], [stray], "3d") == pytest.approx(50)


def test_orientation_similarity():
    def table(alpha):
        results = [labels(row(score=k / 100, alpha=alpha)) for k in range(1, 51)]
        return kitti_ap([labels(row())] * 50, results)["ap40"]

    assert table(np.pi / 3)["aos"]["Car"]["easy"] == pytest.approx(75)
    assert "aos" not in table(-10)


def test_no_detections_at_all():
    assert (
        kitti_ap([labels(row()), labels()], [labels(), labels()])["ap40"]["3d"]["Car"]["hard"] == 0
    )


def test_a_missing_result_file_is_never_passed_over(scenes, tmp_path):
    val = lidar_audit.open_dataset(scenes, "val")
    for frame_id in val.ids:
        lines = val.layout.reader.label_file(frame_id).read_text().splitlines()
        (tmp_path / f"{frame_id}.txt").write_text("".join(f"{line} 0.9\n" for line in lines))
    cars = [np.sum((f.objects.names == "Car") & (f.objects.difficulty <= 2)) for f in val]

    def ap(**options):
        table = lidar_audit.evaluate(scenes / "training/label_2", tmp_path, **options)
        return table["ap40"]["3d"]["Car"]["hard"]

    assert ap() == pytest.approx((sum(cars) - 1) / 40 * 100)
    (tmp_path / f"{val.ids[0]}.txt").unlink()
    with pytest.raises(lidar_audit.InputError, match="1 of 8 frames have no results"):
        ap()
    assert ap(missing="skip") == pytest.approx((sum(cars[1:]) - 1) / 40 * 100)
    assert ap(missing="empty") == pytest.approx((sum(cars[1:]) - 1) / 40 * 100)
