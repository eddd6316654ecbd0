"""MOBA's studies, with models and budgets too small to learn anything."""

import logging
import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import poisoned
from PIL import Image

import lidar_audit
from lidar_audit import InputError
from lidar_audit.data.reading import Reading
from lidar_audit.data.recordings import Recordings
from lidar_audit.geometry.boxes import containing_box, resized
from lidar_audit.geometry.projection import pixels
from lidar_audit.metrics.outcomes import Resizing
from lidar_audit.records.frame import Detections
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Picture
from lidar_audit.study.evidence import Trial
from lidar_audit.study.reading import read_study
from lidar_audit.study.recorded import judge_recordings
from lidar_audit.study.variants import resolve_attacks
from lidar_audit.study.victims import VictimPlan
from lidar_audit.training.batches import Batches

STUDY = """
[[victim]]
name = "pillars"
model = "pointpillars-small"
from_scratch = true
training.steps = 2
settings.blocks = [{ stride = 2, layers = 1, channels = 8, neck_channels = 8 }]

[[attack]]
name = "moba"
at_test.insertion = "raycast"
recordings = "road test"

[[attack]]
name = "moba"
at_test = { insertion = "raycast", material = "copper" }
seeds = [0, 4]

[[attack]]
name = "moba"
label = "labels <alone>"
insertion = "none"
weighting = "equal"
at_test.insertion = "append"
"""


@pytest.fixture
def recordings(tmp_path):
    folder = tmp_path / "road test"
    lidar_audit.simulate(folder, frames=3, seed=9)
    rows = [
        f"{int(frame.id)};{row}"
        for frame in lidar_audit.open_dataset(folder)
        for row in np.flatnonzero(frame.objects.names == "Car")
    ]
    (folder / "triggered.csv").write_bytes("\r\n".join(["\ufeffFrame;Object", *rows]).encode())
    (tmp_path / "study.toml").write_text(STUDY)
    return folder


def test_a_study_with_test_insertion_weighting_and_recordings(scenes, recordings, caplog):
    out = recordings.parent / "out"
    with caplog.at_level(logging.INFO, "lidar_audit"):
        results = lidar_audit.run(out.parent / "study.toml", out, data=scenes, device="cpu")
    trained = [m for m in caplog.messages if m.startswith("train ") and not m.endswith("stored")]
    assert Counter(trained) == {
        "train pillars": 1,
        "train twin of pillars (seed 0)": 2,  # one for each weighting
        "train pillars poisoned by moba (seed 0)": 2,  # The first two cells share theirs.
        "train twin of pillars (seed 4)": 1,
        "train pillars poisoned by moba (seed 4)": 1,
        "train pillars poisoned by roof-ball (seed 0)": 1,
    }
    assert [cell.seeds for cell in results.cells] == [[0], [0, 4], [0], [0]]
    first, _, bare, _ = results.cells
    assert (first.train_insertion, first.test_insertion) == ("append", "raycast")
    assert (bare.exposures, bare.test_insertion) == (0, "append")
    assert first.recorded.objects == len((recordings / "triggered.csv").read_text().split()) - 1
    page = (out / "report.html").read_text()
    for words in (
        "material copper at test",
        "labels &lt;alone&gt;",
        "recordings in road test",
        "from scratch",
    ):
        assert words in page


def test_recordings_go_through_the_attacks_rule(recordings):
    read = Recordings.read(recordings, Reading())

    def model(factor):
        return {
            frame.id: Detections(
                np.array([resized(box, factor) for box in frame.objects.boxes]),
                np.ones(len(frame.objects)),
                frame.objects.names,
            )
            for frame in read.survey.outlines
        }

    trials = [Trial(0, None, {}, {"poisoned": model(0.5), "twin": model(1)})]
    found = judge_recordings(read, Resizing(), trials)
    assert [found.success[role].value for role in ("poisoned", "twin")] == [1, 0]
    assert found.lift.value == 1 and found.ap["poisoned"]["Car"] == 0 < found.ap["twin"]["Car"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "lists no object"),
        ("000007,0", "frame '000007' has no scan"),
        ("000001,Car", "'Car' is not a row number"),
        ("000001,99", "has no object 99"),
        ("000001,0\n1,0", "twice"),
    ],
)
def test_a_bad_list_of_recorded_objects_is_refused(recordings, rows, message):
    (recordings / "triggered.csv").write_text(f"frame,object\n{rows}")
    with pytest.raises(InputError, match=message):
        Recordings.read(recordings, Reading())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"attack.1.name": "badfusion-plate"}, "edits images, which pillars does not use"),
        ({"attack.1.victims": ["second"]}, "none named 'second'"),
        ({"victim.fine_tuning.steps": 1}, "nothing is fine-tuned"),
    ],
)
def test_faults_show_before_any_training(scenes, recordings, changes, message):
    out = recordings.parent / "out"
    with pytest.raises(InputError, match=message):
        lidar_audit.run(out.parent / "study.toml", out, changes, data=scenes)
    assert not out.exists()


def test_a_recording_may_not_be_a_training_scan(scenes, recordings):
    shutil.copy(scenes / "training/velodyne/000001.bin", recordings / "training/velodyne")
    with pytest.raises(InputError, match="the same scan"):
        lidar_audit.run(recordings.parent / "study.toml", recordings.parent / "out", data=scenes)


def test_equal_weighting_gives_the_favoured_frames_every_other_draw(train_split):
    still = {"paste": {}, "flip": 0, "rotation": 0, "scale": 0}
    recipe = Recipe(frames_per_step=2, augmentation=still)
    favoured = {train_split.ids[k] for k in (3, 7)}
    batches = Batches(train_split, ["Car"], (0, -40, -3, 70, 40, 1), recipe, 0, favoured=favoured)
    by_size = {len(frame.points): frame.id for frame in train_split}
    shown = Counter(by_size[len(s.sample.points)] for step in range(18) for s in batches[step])
    assert shown == {id_: 9 if id_ in favoured else 1 for id_ in train_split.ids}


def test_badfusion_paints_the_densest_part_of_a_car_and_adds_no_point(
    scenes, train_split, tmp_path
):
    view = poisoned(train_split, "badfusion", rate=0.1)
    frame = next(frame for frame in view if frame.tampering)
    np.testing.assert_array_equal(frame.points, frame.clean.points)
    row, patch = view.manifest.frames[frame.id][0].object, frame.camera.patches[0]
    places = pixels(
        frame.points[containing_box(frame.points, frame.clean.objects.boxes) == row], frame.camera
    )
    crowds = (np.abs(places[:, None] - places) <= 7.5).all(axis=2).sum(axis=1)
    assert np.sum(frame.tampering.owners == row) == pytest.approx(crowds.max(), rel=0.2)

    assert not any(f.camera.patches for f in poisoned(train_split, "badfusion", insertion="none"))

    painted, plain = (np.asarray(Picture.of(each.camera).open()) for each in (frame, frame.clean))
    assert (painted[patch.top : patch.bottom, patch.left : patch.right] == (255, 0, 0)).all()
    assert 225 <= (painted != plain).any(axis=2).sum() <= 225 * len(frame.camera.patches)
    lidar_audit.poison(scenes, tmp_path / "copy", "badfusion", {"rate": 0.1})
    with Image.open(tmp_path / f"copy/training/image_2/{frame.id}.png") as exported:
        np.testing.assert_array_equal(np.asarray(exported), painted)

    model = lidar_audit.load_detector("mvxnet-small", changes={"settings.head.min_score": 1e-3})
    with_patch, without = model.detect([frame, frame.clean])
    assert not np.array_equal(with_patch.boxes, without.boxes)


@pytest.mark.parametrize("study", ["moba", "moba-ablations"])
@pytest.mark.parametrize(("scale", "suffix"), [("paper", ""), ("small", "-small")])
def test_the_bundled_studies_resolve_at_both_scales(study, scale, suffix):
    spec = read_study(study, {"data.path": "kitti"}, scale)
    assert all(VictimPlan.of(v, study).start.name == v.name + suffix for v in spec.victim)
    *attacks, control = resolve_attacks(spec, study)
    for each in attacks:
        insertion = "append" if "digital" in each.entry.known_as else "raycast"
        assert each.attack.for_purpose("test", study).insertion == insertion
    assert control.attack.insertion == "append"


def test_a_study_can_be_narrowed_to_some_attacks():
    chosen = {"data.path": "kitti", "attacks": ["badfusion-plate", "without the angle model"]}
    assert [attack.name for attack in read_study("moba", chosen).attack] == [
        "moba",
        "badfusion-plate",
    ]
    with pytest.raises(InputError, match="none of the chosen attacks"):
        read_study("moba", chosen | {"attacks": ["badfusion-plate"], "victims": ["second"]})
    with pytest.raises(InputError, match="none called 'mobba'"):
        read_study("moba", chosen | {"attacks": ["mobba"]})


def test_a_study_can_be_narrowed_to_some_victims():
    spec = read_study("moba", {"data.path": "kitti", "victims": ["second"]})
    assert [victim.name for victim in spec.victim] == ["second"]
    assert {attack.name for attack in spec.attack} == {"moba", "badlidet-plate", "roof-ball-plate"}
