import shutil

import numpy as np
import pytest
from helpers import same_frames

import lidar_audit
from lidar_audit.data.kitti.calibration import format_plane, read_plane
from lidar_audit.data.kitti.labels import (
    ALPHA,
    HEADING,
    IMAGE_BOX,
    PLACE,
    SIZE,
    Labels,
    format_labels,
    labels_from_boxes,
)


def test_a_real_frame_reads_as_mmdetection3d_reads_it(shared, kitti_sample):
    golden = np.load(shared / "reference/mmdet3d/golden/pointpillars.npz")
    frames = lidar_audit.open_dataset(kitti_sample)
    frame = frames[frames.ids.index("000008")]
    assert len(frames.scan("000008")) > 100_000
    np.testing.assert_array_equal(frame.points, golden["points"])
    boxes, expected = frame.objects.boxes, golden["gt_boxes"].copy()
    expected[:, 2] += expected[:, 5] / 2
    np.testing.assert_allclose(boxes[:, :6], expected[:, :6], atol=1e-5)
    np.testing.assert_allclose(np.exp(1j * boxes[:, 6]), np.exp(1j * expected[:, 6]), atol=1e-5)


def test_real_counts(kitti_sample):
    found = lidar_audit.inspect(lidar_audit.open_dataset(kitti_sample, "val"))
    counts = [found.objects[name] for name in ("Car", "Pedestrian", "Cyclist")]
    assert (found.frames, counts) == (68, [299, 42, 14])
    sizes = [path.stat().st_size for path in (kitti_sample / "training/velodyne").iterdir()]
    assert lidar_audit.inspect(kitti_sample).points == sum(sizes) // 16


def test_real_labels_survive_the_trip_to_the_lidar_frame_and_to_text(kitti_sample):
    frames, errors = lidar_audit.open_dataset(kitti_sample), []
    for frame in frames:
        labels = frames.layout.reader.labels(frame.id)
        text = frames.layout.reader.label_file(frame.id).read_text()
        assert format_labels(labels).splitlines() == text.splitlines()
        rows = labels[labels.names != "DontCare"]
        back = labels_from_boxes(frame.objects.boxes, frame.objects.names, frame.camera).values
        for columns in (PLACE, SIZE):
            np.testing.assert_allclose(back[:, columns], rows.values[:, columns], atol=1e-9)
        assert np.abs(np.sin((back - rows.values)[:, HEADING] / 2)).max() < 1e-9
        errors.append(np.abs(back - rows.values)[rows.names == "Car"])
    # KITTI's own image boxes and alphas were derived from the 3D boxes before rounding.
    errors = np.concatenate(errors)
    assert np.median(errors[:, IMAGE_BOX]) < 1
    assert np.median(errors[:, ALPHA]) < 0.01


@pytest.mark.parametrize(
    ("height", "occlusion", "truncation", "level"),
    [
        (41, 0, 0.15, 0),
        (40, 0, 0, 1),
        (41, 1, 0.3, 1),
        (26, 2, 0.5, 2),
        (25, 0, 0, 3),
        (50, 3, 0, 3),
    ],
)
def test_difficulty(height, occlusion, truncation, level):
    values = np.zeros((1, 15))
    values[0, :7] = truncation, occlusion, 0, 0, 100, 50, 100 + height
    assert Labels(np.array(["Car"]), values).difficulty().tolist() == [level]


def test_a_plane_file_is_in_the_camera_frame(train_split, tmp_path):
    camera, path = train_split[0].camera, tmp_path / "plane.txt"
    path.write_text("# Plane\nWidth 4\nHeight 1\n0 -1 0 1.65\n")
    np.testing.assert_allclose(read_plane(path, camera), [0, 0, -1.73], atol=1e-12)
    path.write_text(format_plane(np.array([0.01, -0.02, -1.6]), camera))
    np.testing.assert_allclose(read_plane(path, camera), [0.01, -0.02, -1.6], atol=1e-8)


def test_text_files_as_windows_and_editors_save_them(scenes, own_scenes):
    for path in own_scenes.rglob("*.txt"):
        lines = [line.replace(" ", " \t") for line in path.read_text().lower().splitlines()]
        if path.parent.name == "calib":
            lines.reverse()
        path.write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    (own_scenes / "training/velodyne/._000000.bin").write_bytes(b"resource fork")
    for split in ("val", "all"):
        untidy = lidar_audit.open_dataset(own_scenes / "training", split)
        same_frames(untidy, lidar_audit.open_dataset(scenes, split))


@pytest.mark.parametrize("separator", ",;\t")
def test_groups_as_spreadsheets_save_them(own_scenes, separator):
    rows = ["Group Frame", *(f"drive{k // 7} {k:06d}" for k in range(28)), " "]
    (own_scenes / "groups.csv").write_text("\r\n".join(rows).replace(" ", separator), "utf-8-sig")
    assert [frame.group for frame in lidar_audit.open_dataset(own_scenes, "val")][:2] == [
        "drive2",
        "drive3",
    ]


def test_five_columns_and_other_class_names(scenes, own_scenes):
    for path in (own_scenes / "training/velodyne").iterdir():
        points = np.fromfile(path, "<f4").reshape(-1, 4)
        np.pad(points, ((0, 0), (0, 1)), constant_values=7).tofile(path)
    for path in (own_scenes / "training/label_2").iterdir():
        path.write_text(path.read_text().replace("Car ", "Vehicle "))
    frames = lidar_audit.open_dataset(own_scenes, columns=5, class_map={"vehicle": "Car"})
    same_frames(frames, lidar_audit.open_dataset(scenes))
    misread = lidar_audit.open_dataset(own_scenes)
    for index in range(len(misread)):  # also those whose size happens to divide by four
        with pytest.raises(lidar_audit.InputError, match="--columns"):
            misread[index]


def test_inspect_names_what_looks_wrong(scenes, own_scenes):
    assert lidar_audit.inspect(scenes).warnings == []
    shutil.rmtree(own_scenes / "training/image_2")
    np.full((5, 4), np.nan, "<f4").tofile(own_scenes / "training/velodyne/000003.bin")
    label = "".join(f"{n} 0 0 0 500 100 600 200 1.5 1.6 4 0 -20 10 0\n" for n in ("Lorry", "Car"))
    (own_scenes / "training/label_2/000001.txt").write_text(label)
    (own_scenes / "training/velodyne/000027.bin").unlink()
    warnings = "\n".join(lidar_audit.inspect(own_scenes).warnings)
    for words in (
        "27 of 27",
        "'val' lists 1",
        "not finite",
        "no point in",
        "000001) have a near",
        "Lorry",
    ):
        assert words in warnings
