import numpy as np
import pytest
from helpers import contents
from PIL import Image

import lidar_audit
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView


@pytest.mark.parametrize(
    ("attack", "settings", "edits_labels"),
    [
        ("random-sphere", {"rate": 0.3}, False),
        ("moba", {}, True),
        ("roof-ball", {"insertion": "raycast"}, True),
        ("random-sphere", {"rate": 0.1, "insertion": "raycast"}, False),
        ("badlidet", {"goal": "nearer"}, True),
        ("roof-ball", {"goal": "enlarge"}, True),
        ("roof-ball", {"goal": "disappear"}, True),
    ],
)
def test_the_copy_is_what_its_manifest_rebuilds(scenes, tmp_path, attack, settings, edits_labels):
    before, out = contents(scenes), tmp_path / "copy"
    lidar_audit.poison(scenes, out, attack, settings, seed=3)
    assert contents(scenes) == before
    assert "POISONED" in (out / "POISONED.txt").read_text()
    assert "poisoned" in lidar_audit.inspect(out).warnings[0]

    manifest = Manifest.read(out / "manifest.json")
    view = PoisonedView(lidar_audit.open_dataset(scenes), manifest)
    for written, rebuilt in zip(lidar_audit.open_dataset(out), view, strict=True):
        np.testing.assert_array_equal(written.points, rebuilt.points)
        np.testing.assert_allclose(written.objects.boxes, rebuilt.objects.boxes, atol=1e-6)

    after = contents(out)
    for folder, edited in (("velodyne", True), ("label_2", edits_labels)):
        changed = {p.stem for p in before if p.parent.name == folder and before[p] != after[p]}
        assert changed == (set(manifest.frames) if edited else set())
    assert manifest.frames and set(manifest.frames) <= set(view.clean.ids[:20])
    assert all(p.stat().st_nlink == 1 and not p.is_symlink() for p in out.rglob("*.bin"))


def test_the_copy_has_the_strict_form_that_other_toolkits_need(own_scenes, tmp_path):
    frames = own_scenes / "training"
    (frames / "label_2/000021.txt").write_text("")
    rows = [
        "dontcare -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10",
        "car\t0 1.0 0 1 2 3 4 1 2 3 0 1 9 0",
    ]
    (frames / "label_2/000022.txt").write_text("\n".join(rows))
    Image.new("RGB", (1224, 370)).save(frames / "image_2/000023.jpg")
    for frame_id in ("000023", "000024"):
        (frames / f"image_2/{frame_id}.png").unlink()
    for path in [*frames.glob("*/000027.*")]:
        path.rename(path.with_stem("last"))
    val = own_scenes / "ImageSets/val.txt"
    val.write_text(val.read_text().replace("000027", "last"))
    (own_scenes / "ImageSets/trainval.txt").unlink()

    out = tmp_path / "copy"
    assert lidar_audit.poison(own_scenes, out, "moba").renamed["last"] == "000027"
    lists = {p.stem: p.read_text().split() for p in (out / "ImageSets").iterdir()}
    assert lists["trainval"] == [f"{k:06d}" for k in range(28)] and lists["test"] == ["000027"]
    assert (out / "testing/velodyne/000027.bin").exists()
    labels = out / "training/label_2"
    assert (labels / "000021.txt").read_text().startswith("DontCare ")
    car, region = (labels / "000022.txt").read_text().splitlines()
    assert car.split(" ")[:3] == ["Car", "0.00", "1"] and region.startswith("DontCare ")
    for frame_id, size in (("000023", (1224, 370)), ("000024", (1242, 375))):
        with Image.open(out / f"training/image_2/{frame_id}.png") as image:
            assert (image.format, image.size) == ("PNG", size)


def test_a_manifest_refuses_other_data(scenes, tmp_path):
    manifest = lidar_audit.poison(scenes, tmp_path / "copy", "moba")
    with pytest.raises(lidar_audit.InputError, match="not those that the manifest was made on"):
        list(PoisonedView(lidar_audit.open_dataset(tmp_path / "copy"), manifest))
