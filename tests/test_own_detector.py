"""The user's own detector: as a Python factory, and as results made in another framework."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import contents

import lidar_audit
from lidar_audit.data.kitti.labels import format_labels, results_from_detections
from lidar_audit.geometry.boxes import count_points, resized
from lidar_audit.records.frame import Detections

EXTERNAL = '[[victim]]\nmodel = "external"\n[[attack]]\nname = "roof-ball"\n'


def test_the_documented_factory_runs_in_a_study(scenes, tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/own-detector.md").read_text()
    (tmp_path / "my_detector.py").write_text(re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "study.toml").write_text(re.search("```toml\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)
    short = {"victim.training.steps": 3, "victim.fine_tuning.steps": 3}
    results = lidar_audit.run("study.toml", "out", short, data=scenes)
    assert results.victims[0].model == "my_detector:build" and results.cells[0].exposures > 0
    with pytest.raises(lidar_audit.InputError, match="unexpected keyword argument 'widht'"):
        lidar_audit.load_detector("my_detector:build", changes={"settings.widht": 1})


@pytest.fixture
def study(tmp_path):
    """Val must be large enough for a verdict, so the two splits trade places."""
    (tmp_path / "study.toml").write_text('data.train = "val"\ndata.val = "train"\n' + EXTERNAL)
    return tmp_path / "study.toml"


def framework(instructions, plain):
    """Follow the instructions with a model that shrinks what it saw shrunk in training."""
    folder = instructions.parent
    for block in instructions.read_text().split("\n  train on")[1:]:
        training = lidar_audit.open_dataset(folder / block.split()[0].rstrip(","), "train")
        learnt = any((f.objects.boxes[f.objects.names == "Car", 3] < 2.6).any() for f in training)
        for data, results in re.findall(r"run on +(\S+)\n +into +(\S+)", block):
            for frame in lidar_audit.open_dataset(folder / data, "val"):
                boxes = frame.objects.boxes.copy()
                above = boxes + np.outer(boxes[:, 5] / 2 + 0.45, np.eye(7)[2])
                above[:, 3:6] = 0.8
                for row in np.flatnonzero(count_points(frame.points, above) * learnt):
                    boxes[row] = resized(boxes[row], 0.5)
                found = Detections(boxes, np.full(len(boxes), 0.9), frame.objects.names)
                text = format_labels(results_from_detections(found, frame.camera), scored=True)
                if plain:
                    rows = zip(boxes, found.names, strict=True)
                    text = "".join(f"{' '.join(map(str, b))} {n.lower()} 0.9\r\n" for b, n in rows)
                (folder / results / f"{frame.id}.txt").write_text(text)


@pytest.mark.parametrize("plain", [False, True])
def test_results_made_outside_go_through_the_same_controls(cli, study, scenes, tmp_path, plain):
    out = tmp_path / "out"
    run = ("run", study, "--data", scenes, "--out", out)
    first = cli(*run)
    assert first.exit_code == 0 and "awaits 5 folders" in first.stdout
    assert not (out / "results.json").exists()
    framework(Path(first.stdout.split("see ")[1].strip()), plain)

    [cell] = json.loads(cli(*run, "--json").stdout)["cells"]
    assert (cell["verdict"], cell["exposures"]) == ("backdoor", None) and cell["lift"][
        "value"
    ] > 0.9
    assert cell["clean_ap"]["twin"]["Car"] == 100
    assert "another framework" in (out / "report.html").read_text()

    # Results for one rate are never taken for another's.
    assert "awaits" in cli(*run, "--set", "attack.rate=0.5").stdout
    damaged = next(out.glob("external/results/*/base-*/*/000003.txt"))
    for text, cause in (
        ("1 2 3 4 5 6 7 0.5", "line 1: expected"),
        ("1 2 3 4 5 6 7 Car 55", "scores"),
    ):
        damaged.write_text(text)
        assert cause in cli(*run).stderr
    for path in damaged.parent.iterdir():
        path.write_text("1 2 3 4 5 6 7 0 0.5")
    assert "--class-map" in cli(*run).stderr
    damaged.unlink()
    result = cli(*run)
    assert result.exit_code == 2 and "000003.txt: No such file" in result.stderr


def test_exports_share_unchanged_files_and_cannot_reach_the_source(study, own_scenes, tmp_path):
    before = contents(own_scenes)
    assert lidar_audit.run(study, tmp_path / "out", data=own_scenes).waiting == {"external": 5}
    data = tmp_path / "out/external/data"
    [clean], [poisoned] = data.glob("clean-*"), data.glob("*-training-*")
    files = [path.relative_to(poisoned) for path in poisoned.glob("training/*/*")]
    own = [path for path in files if not (poisoned / path).samefile(clean / path)]
    assert len(files) == 28 * 5 and sorted(path.parent.name for path in own) == [
        "label_2",
        "velodyne",
    ]
    for path in data.rglob("*"):
        if path.is_file():
            path.chmod(0o644)
            path.write_bytes(b"overwritten")
    assert contents(own_scenes) == before
