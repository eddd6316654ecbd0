"""Data as people really have it reads as the clean data does, or is refused with its remedy."""

import shutil

import numpy as np
import pytest
from helpers import TINY_VICTIM, same_frames
from hypothesis import given, settings
from hypothesis import strategies as st

import lidar_audit
from lidar_audit import InputError, open_dataset
from lidar_audit.data.kitti.calibration import format_calibration, read_calibration
from lidar_audit.data.kitti.labels import labels_from_boxes
from lidar_audit.data.scans import read_rows
from lidar_audit.study.reading import read_study


def edit_scans(data, change):
    for path in (data / "training/velodyne").iterdir():
        change(np.fromfile(path, "<f4").reshape(-1, 4)).astype("<f4").tofile(path)


def edit_labels(folder, change):
    """`change` takes a row's 14 or 15 numbers."""
    for path in folder.iterdir():
        rows = [line.split() for line in path.read_text().splitlines()]
        for row in (row for row in rows if row[0] != "DontCare"):
            change(values := np.array(row[1:], float))
            row[1:] = map(str, values)
        path.write_text("\n".join(map(" ".join, rows)))


def sizes_as_lhw(values):
    values[7:10] = values[[9, 7, 8]]


def by_the_centre(values):
    values[11] -= values[7] / 2


def in_centimetres(values):
    values[7:13] *= 100


def in_degrees(values):
    values[13] = np.degrees(values[13])


def no_2d_box(values):
    values[3:7] = 0


SCANS = {
    "--intensity 255": (lambda p: p * [1, 1, 1, 255], {"intensity": 255}),
    "--unit cm": (lambda p: p * [100, 100, 100, 1], {"unit": "cm"}),
    "--unit mm": (lambda p: p * [1000, 1000, 1000, 1], {"unit": "mm"}),
    "--columns 5": (lambda p: np.c_[p, np.arange(len(p)) % 64], {"columns": 5}),
    "--columns 8": (lambda p: np.c_[p, -p[:, ::-1] * 3], {"columns": 8}),
}
LABELS = {
    "--size-order lhw": (sizes_as_lhw, {"size_order": "lhw"}),
    "--origin centre": (by_the_centre, {"origin": "centre"}),
    "--label-unit cm": (in_centimetres, {"label_unit": "cm"}),
    "--no-camera": (no_2d_box, {"camera": False}),
}


@pytest.mark.parametrize("remedy", SCANS)
def test_scans(cli, scenes, own_scenes, remedy):
    change, options = SCANS[remedy]
    edit_scans(own_scenes, change)
    refused = cli("inspect", own_scenes)
    assert refused.exit_code == 2 and remedy in refused.stderr
    assert cli("inspect", own_scenes, *remedy.split()).exit_code == 0
    # Uncropped, since rounding can move a point across the edge of the view.
    read, clean = (
        open_dataset(own_scenes, camera=False, **options),
        open_dataset(scenes, camera=False),
    )
    same_frames(read, clean, 1e-5)


@pytest.mark.parametrize("remedy", LABELS)
def test_labels(cli, scenes, own_scenes, tmp_path, remedy):
    change, options = LABELS[remedy]
    edit_labels(own_scenes / "training/label_2", change)
    assert remedy in lidar_audit.inspect(own_scenes).warnings[0]
    refused = cli("run", "quick", "--data", own_scenes, "--out", tmp_path / "out")
    assert refused.exit_code == 2 and remedy in refused.stderr and not (tmp_path / "out").exists()
    assert "warning" not in cli("inspect", own_scenes, *remedy.split()).stdout
    clean = open_dataset(scenes, camera=options.get("camera", True))
    same_frames(open_dataset(own_scenes, **options), clean, 1e-9)


def test_boxes_in_other_axes_and_a_camera_that_looks_away(own_scenes, tmp_path):
    edit_labels(own_scenes / "training/label_2", lambda v: v.__setitem__(11, v[11] - 9))
    assert "near boxes hold no points" in lidar_audit.inspect(own_scenes).warnings[0]
    edit_scans(own_scenes, lambda points: points * [-1, 1, 1, 1])
    with pytest.raises(InputError, match="no scan has a finite point in the camera's view"):
        lidar_audit.run("quick", tmp_path / "out", data=own_scenes)


@settings(max_examples=60)
@given(st.sampled_from([3, 4, 5, 6]), st.sampled_from([3, 4, 5, 6]), st.integers(3, 150), st.data())
def test_no_width_is_taken_for_another(train_split, tmp_path_factory, true, told, size, data):
    """The count of rows is a multiple of 60, so that every width divides the file."""
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    points = train_split[int(rng.integers(20))].points
    points = points[np.sort(rng.choice(len(points), 60 * size))]
    ring, time = rng.integers(0, 64, len(points)), np.zeros(len(points))
    rows = np.c_[points, *data.draw(st.permutations([ring, time]))][:, :true].astype("<f4")
    rows.tofile(path := tmp_path_factory.getbasetemp() / "width.bin")
    if true == told:
        np.testing.assert_array_equal(read_rows(path, told), rows)
    else:
        with pytest.raises(InputError, match=f"--columns {true}"):
            read_rows(path, told)


def test_rows_that_are_not_finite_and_a_missing_intensity(scenes, own_scenes):
    odd = [[np.nan] * 4, [5, 0, 0, np.nan], [np.inf, 0, 0, 0]]
    edit_scans(own_scenes, lambda points: np.r_[odd, points])
    same_frames(open_dataset(own_scenes), open_dataset(scenes))
    edit_scans(own_scenes, lambda points: points[3:, :3])
    points = open_dataset(own_scenes, columns=3)[0].points
    np.testing.assert_array_equal(points, open_dataset(scenes)[0].points * [1, 1, 1, 0])


def test_lists_that_lost_their_zeros_or_kept_their_endings(scenes, own_scenes):
    ids = open_dataset(scenes, "val").ids
    lines = [str(int(id_)) for id_ in ids[:3]] + [f"00{id_}.bin" for id_ in ids[3:]]
    (own_scenes / "ImageSets/val.txt").write_text("\n".join(lines))
    same_frames(open_dataset(own_scenes, "val"), open_dataset(scenes, "val"))


def test_without_lists_a_share_splits_by_whole_groups(own_scenes, tmp_path):
    shutil.rmtree(own_scenes / "ImageSets")
    rows = "".join(f"{k},drive{k // 6}\n" for k in range(28))
    (own_scenes / "groups.csv").write_text("frame,group\n" + rows)
    with pytest.raises(InputError, match="--val-share"):
        lidar_audit.run("quick", tmp_path / "out", data=own_scenes)
    train, val = (open_dataset(own_scenes, s, val_share=0.25).ids for s in ("train", "val"))
    assert list(map(int, train + val)) == list(range(28)) and len(val) == 4


def test_names_in_another_case_and_place(scenes, own_scenes):
    (own_scenes / "ImageSets/val.txt").rename(own_scenes / "ImageSets/Val.TXT")
    (own_scenes / "ImageSets").rename(own_scenes / "training/imagesets")
    (own_scenes / "groups.csv").unlink(missing_ok=True)
    for path in [*own_scenes.glob("training/label_2/*")]:
        path.rename(path.with_stem(str(int(path.stem))))
    for path in [*own_scenes.glob("training/velodyne/*"), *own_scenes.glob("training/[vc]*")]:
        path.rename(path.with_name(path.name.upper()))
    same_frames(open_dataset(own_scenes, "val"), open_dataset(scenes, "val"))
    (own_scenes / "Groups.csv").write_text("frame,group" + "".join(f"\n{k},a" for k in range(28)))
    assert lidar_audit.inspect(own_scenes).groups == 1


def test_float64_scans_and_a_needless_scale(scenes, own_scenes):
    for path in (own_scenes / "training/velodyne").iterdir():
        np.fromfile(path, "<f4").astype("<f8").tofile(path)
    same_frames(open_dataset(own_scenes), open_dataset(scenes))
    with pytest.raises(InputError, match="leave out --intensity"):
        open_dataset(scenes, intensity=255)[0]


def test_a_camera_that_looks_along_another_axis(scenes, own_scenes):
    """The scans turn a quarter to the left, and the calibration with them. Labels stay."""
    edit_scans(own_scenes, lambda p: p[:, [1, 0, 2, 3]] * [-1, 1, 1, 1])
    for path in (own_scenes / "training/calib").iterdir():
        calibration = dict(read_calibration(path))
        calibration["Tr_velo_to_cam"] = calibration["Tr_velo_to_cam"][:, [1, 0, 2, 3]] * [
            -1,
            1,
            1,
            1,
        ]
        path.write_text(format_calibration(calibration))
    turned, straight = open_dataset(own_scenes)[0], open_dataset(scenes)[0]
    gaps = turned.objects.boxes[:, 6] - straight.objects.boxes[:, 6]
    np.testing.assert_allclose(np.sin(gaps), 1)
    back = labels_from_boxes(turned.objects.boxes, turned.objects.names, turned.camera)
    np.testing.assert_allclose(back.objects(turned.camera).boxes, turned.objects.boxes, atol=1e-9)


def test_two_results_for_one_frame(scenes, truth_as_results):
    (truth_as_results / "1.txt").touch()
    with pytest.raises(InputError, match=r"same frame as 000001\.txt"):
        lidar_audit.evaluate(scenes, truth_as_results)


def test_an_empty_label_file_and_regions_anywhere(scenes, own_scenes):
    region = "dontcare -1 -1 -10 1 1 9 9 -1 -1 -1 -1000 -1000 -1000 -10\n"
    for path in (own_scenes / "training/label_2").iterdir():
        path.write_text(region + path.read_text().replace("\n", "\n" + region))
    edit_labels(own_scenes / "training/label_2", lambda values: None)  # occlusions become 0.0
    same_frames(open_dataset(own_scenes), open_dataset(scenes))
    (own_scenes / "training/label_2/000000.txt").write_text("")
    assert len(open_dataset(own_scenes)[0].objects) == 0


def test_a_study_file_from_windows_in_capitals(tmp_path):
    text = f'data.path = "kitti"\n{TINY_VICTIM}\n[[attack]]\nname = "roof-ball"\nrate = 0.2\n'
    (tmp_path / "clean.toml").write_text(text)
    for word in ("[[attack]]", "rate", "roof-ball", "pointpillars-small", "training"):
        text = text.replace(word, word.title())
    (tmp_path / "untidy.toml").write_text(text.replace(" = ", "\t=\t"), "utf-8-sig", newline="\r\n")
    assert read_study(tmp_path / "untidy.toml", {}) == read_study(tmp_path / "clean.toml", {})


@pytest.fixture
def truth_as_results(scenes, tmp_path):
    folder = shutil.copytree(scenes / "training/label_2", tmp_path / "results")
    for path in folder.iterdir():
        lines = [line for line in path.read_text().splitlines() if "DontCare" not in line]
        path.write_text("".join(f"{line} 0.9\n" for line in lines))
    return folder


def test_the_truth_scores_100_or_gets_a_note(cli, scenes, truth_as_results):
    assert lidar_audit.evaluate(scenes, truth_as_results)["ap40"]["3d"]["Car"]["hard"] == 100
    scored = cli("evaluate", scenes, truth_as_results, "--split", "val")
    assert scored.exit_code == 0 and "note: Cyclist has" in scored.stderr


@pytest.mark.parametrize(
    ("change", "remedy", "options"),
    [
        (sizes_as_lhw, "--results-as size_order=lhw", {"results_as": {"size_order": "lhw"}}),
        (by_the_centre, "--results-as origin=centre", {"results_as": {"origin": "Center"}}),
        (in_centimetres, "--results-as label_unit=cm", {"results_as": {"label_unit": "cm"}}),
        (in_degrees, "--results-as angle_unit=degrees", {"results_as": {"angle_unit": "degrees"}}),
        (no_2d_box, "--no-camera", {"camera": False}),
    ],
)
def test_results_that_would_score_zero(scenes, truth_as_results, change, remedy, options):
    edit_labels(truth_as_results, change)
    with pytest.raises(InputError, match=remedy):
        lidar_audit.evaluate(scenes, truth_as_results)
    table = lidar_audit.evaluate(scenes, truth_as_results, **options)
    assert table["ap40"]["3d"]["Car"]["hard"] == 100


def test_results_whose_classes_match_nothing(scenes, truth_as_results):
    for path in truth_as_results.iterdir():
        path.write_text("".join(f"my_{line}\n" for line in path.read_text().splitlines()))
    with pytest.raises(InputError, match=r"my_Car.*--class-map"):
        lidar_audit.evaluate(scenes, truth_as_results)


@pytest.mark.parametrize(
    ("name", "refusal", "options", "cars", "warning"),
    [
        ("carla", None, {}, 1, "--size-order hlw"),
        ("roadside", None, {}, 22, "1881x1135"),
        ("waymo", "--intensity 1", {"intensity": 1}, 31, "stand at z = 0.1"),
        ("sparse", "--columns 8", {"columns": 8, "intensity": 25}, 3, "639x471"),
    ],
)
def test_other_peoples_exports(shared, name, refusal, options, cars, warning):
    folder = shared / "data/variants" / name
    if refusal:
        with pytest.raises(InputError, match=refusal):
            lidar_audit.inspect(folder)
    found = lidar_audit.inspect(open_dataset(folder, **options))
    assert found.objects["Car"] == cars and warning in found.warnings[0]


def test_other_peoples_results_and_tables(shared, kitti_sample):
    results = shared / "data/variants/results-lhw"
    with pytest.raises(InputError, match="--results-as size_order=lhw"):
        lidar_audit.evaluate(kitti_sample, results, missing="skip")
    table = lidar_audit.evaluate(
        kitti_sample, results, missing="skip", results_as={"size_order": "lhw"}
    )
    assert table["ap40"]["3d"]["Car"]["hard"] > 0.7 * table["ap40"]["2d"]["Car"]["hard"] > 0
    with pytest.raises(InputError, match=r"host-a101\S+: no such file, though the tables name it"):
        lidar_audit.inspect(shared / "data/variants/lyft")
    assert lidar_audit.inspect(kitti_sample).warnings == []
