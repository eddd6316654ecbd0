import json
import shutil

import numpy as np
import pytest
from nuscenes_tables import INTENSITIES, KEYS, LANDMARKS, OBJECTS, ego, seen_from, write_drive

import lidar_audit
from lidar_audit import InputError
from lidar_audit.data.simulated.sweeps import SimulatedSweeps
from lidar_audit.geometry.boxes import count_points, wrap_angle


@pytest.fixture
def drive(tmp_path):
    return write_drive(tmp_path / "nuscenes")


def facing_forward(xyz):
    return np.column_stack([xyz[:, 1], -xyz[:, 0], xyz[:, 2]])


def test_the_real_sample_reads_as_the_devkit_reads_it(shared):
    """The values are nuscenes-devkit 1.2's, turned a quarter and with intensity over 255."""
    [frame] = lidar_audit.open_dataset(shared / "data/nuscenes-sample")
    assert (len(frame.points), frame.group) == (26_414, "scene-0061")
    np.testing.assert_allclose(
        frame.points[0], [-0.434154, 3.124373, -1.867192, 4 / 255], atol=1e-6
    )
    box = [59.516025, -18.414385, 0.769635, 0.669, 0.621, 1.642, 1.553886]
    np.testing.assert_allclose(frame.objects.boxes, [box], atol=1e-6)
    assert frame.objects.names.tolist() == ["Pedestrian"]
    assert count_points(frame.points, frame.objects.boxes).tolist() == [1]  # its num_lidar_pts


@pytest.mark.parametrize(("key", "wanted", "sweeps"), [(0, 10, 1), (10, 10, 10), (20, 3, 3)])
def test_every_sweep_puts_a_landmark_in_the_same_place(drive, key, wanted, sweeps):
    frames = lidar_audit.open_dataset(drive, sweeps=wanted)
    assert frames.ids == KEYS
    frame = frames[KEYS.index(f"key-1-{key}")]
    once = np.column_stack([facing_forward(seen_from(1, key, LANDMARKS)), INTENSITIES / 255])
    np.testing.assert_allclose(frame.points, np.tile(once, (sweeps, 1)), atol=2e-5)


def test_boxes_and_names(drive):
    objects = lidar_audit.open_dataset(drive)[1].objects
    _, _, centres, sizes, yaws, _ = map(np.array, zip(*OBJECTS, strict=True))
    assert objects.names.tolist() == ["Car", "Cyclist", "vehicle.bicycle", "Pedestrian"]
    assert objects.difficulty.tolist() == [0, 0, 3, 0]
    np.testing.assert_allclose(objects.boxes[:, :3], facing_forward(seen_from(0, 10, centres)))
    np.testing.assert_allclose(objects.boxes[:, 3:6], sizes[:, [1, 0, 2]])
    from_the_cars_heading = wrap_angle(yaws - ego(0, 10)[1][0])
    np.testing.assert_allclose(objects.boxes[:, 6], from_the_cars_heading, atol=0.01)
    renamed = lidar_audit.open_dataset(drive, class_map={"vehicle.car": "Van", "Cyclist": "Rider"})
    assert renamed[0].objects.names.tolist()[:2] == ["Van", "Rider"]


def test_a_split_is_a_list_of_scenes(drive, cli):
    (drive / "ImageSets").mkdir()
    (drive / "ImageSets/train.txt").write_bytes(b"\xef\xbb\xbfscene-1 \r\n\r\n")
    assert lidar_audit.open_dataset(drive, "train").ids == KEYS[3:]
    found = json.loads(cli("inspect", drive, "--sweeps", 2, "--json").stdout)
    assert (found["frames"], found["points"], found["objects"]["Car"]) == (6, 301 * 10, 6)
    with pytest.raises(InputError, match=r"val\.txt: no such list of scene names"):
        lidar_audit.open_dataset(drive, "val")


def test_faults_are_named(drive, tmp_path):
    shutil.copytree(drive / "v1.0-mini", drive / "v1.0-test")
    with pytest.raises(InputError, match=r"several versions \(v1.0-mini, v1.0-test\)"):
        lidar_audit.open_dataset(drive)
    mini = drive / "v1.0-mini"
    with pytest.raises(InputError, match="needs KITTI's layout"):
        lidar_audit.poison(mini, tmp_path / "out", "moba")
    with pytest.raises(InputError, match="needs KITTI's layout"):
        lidar_audit.run("quick", tmp_path / "out", data=mini)
    shutil.rmtree(drive / "sweeps")
    with pytest.raises(InputError, match="set sweeps to 1"):
        lidar_audit.inspect(mini)
    assert lidar_audit.inspect(lidar_audit.open_dataset(mini, sweeps=1)).frames == 6
    (mini / "ego_pose.json").write_text("[]")
    with pytest.raises(InputError, match="a row that another names"):
        lidar_audit.open_dataset(mini)
    (mini / "ego_pose.json").write_text('[{"token"')
    with pytest.raises(InputError, match=r"ego_pose\.json: cut off"):
        lidar_audit.open_dataset(mini)


def test_the_digest_follows_tables_scans_and_sweeps(drive):
    def digest(**options):
        return lidar_audit.open_dataset(drive, **options).digest()

    seen = [digest(), digest(sweeps=2)]
    assert digest() == seen[0]
    (drive / "sweeps/LIDAR_TOP/0-9.pcd.bin").write_bytes(b"")
    seen.append(digest())
    table = drive / "v1.0-mini/sample_annotation.json"
    table.write_text(table.read_text().replace("4.6", "4.7"))
    assert len({*seen, digest()}) == 4


def test_a_detector_trains_on_it(drive, tmp_path):
    changes = {"training.steps": 1, "training.augmentation.paste": {}}
    lidar_audit.train(drive, "3dssd-small", tmp_path / "model", changes, device="cpu")
    start, trained = (
        lidar_audit.load_detector("3dssd-small", weights, device="cpu").head.classify[-1].bias
        for weights in (None, tmp_path / "model")
    )
    assert start != trained


def test_the_stand_in_has_32_beams_at_their_height_and_its_sweeps_agree():
    one, ten = (SimulatedSweeps(5, sweeps, seed=0)[3] for sweeps in (1, 10))
    x, y, z, intensity = one.points.T
    beams = (np.degrees(np.arctan2(z, np.hypot(x, y))) + 30.67) / (41.34 / 31)
    assert np.abs(beams - beams.round()).max() < 0.03 and len(set(beams.round())) > 24
    assert np.median(z[beams < 0.5]) == pytest.approx(-1.84, abs=0.1)
    assert 0.02 < np.median(intensity) < 0.08
    np.testing.assert_array_equal(ten.points[: len(x)], one.points)
    grown = one.objects.boxes + np.array([0, 0, 0, 0.1, 0.1, 0.1, 0])
    on_objects = [count_points(frame.points, grown) for frame in (one, ten)]
    assert on_objects[0].min() > 0 and on_objects[1].sum() > 6 * on_objects[0].sum()
