"""Public functions that build, train and run one detector."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.detectors.base import Detector
from lidar_audit.detectors.loading import Blueprint, choose_device
from lidar_audit.records.frame import Frames
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, new_folder, require_new, require_outside
from lidar_audit.support.progress import track
from lidar_audit.support.settings import Settings, Table, nested
lazy from lidar_audit.api.data import Data, opened
lazy from lidar_audit.data.folder import FolderDataset
lazy from lidar_audit.data.formats import as_folder
lazy from lidar_audit.data.results import format_detections
lazy from lidar_audit.data.survey import Content, survey_for_training
lazy from lidar_audit.study.fingerprint import Fingerprints
lazy from lidar_audit.training import loop


class _ModelChanges(Settings):
    settings: Table = {}


class _TrainingChanges(_ModelChanges):
    training: Table = {}


def load_detector(
    model: str,
    weights: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    device: str = "auto",
    seed: int = 0,
) -> Detector:
    """A detector with the weights of a model file or an MMDetection3D checkpoint.

    Without `weights` it is untrained. `changes` is like `{"settings.head.min_score": 0.3}`.
    """
    parsed = _ModelChanges.parse(nested(changes or {}), model)
    return _blueprint(model, weights, parsed).build(choose_device(device), seed)


def train(
    data: Data,
    model: str,
    out: PathLike,
    changes: Mapping[str, Any] | None = None,
    *,
    weights: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Detector:
    """Train a detector, or fine-tune `weights`, and save it to a new file.

    `changes` is like `{"training.steps": 500}`. The same call resumes an interrupted run.
    """
    dataset, out = opened(data, "train"), Path(out)
    require_outside(out, dataset.root)
    require_new(out)
    parsed = _TrainingChanges.parse(nested(changes or {}), model)
    start = _blueprint(model, weights, parsed)
    recipe = start.model.fine_tuning if weights else start.model.training
    recipe = recipe.updated(parsed.training, f"{model}: training")
    detector = start.build(choose_device(device), seed)
    content: Content[Frames]
    if isinstance(dataset, FolderDataset):
        survey, _ = survey_for_training(dataset)
        survey.require_within(detector.bounds, detector.classes, model)
        content = survey.everything(detector.uses_images)
    else:
        content = Content(dataset, dataset.digest())

    inputs = {"start": start, "data": content, "recipe": recipe, "seed": seed}
    key = Fingerprints().stage_key(loop.train, {**inputs, "device": detector.device})
    snapshot = out.with_name(f".{out.name}.{key[:12]}.snapshot")
    loop.train(detector, dataset, recipe, seed, snapshot)
    start.save(detector, out, recipe, seed)
    snapshot.unlink(missing_ok=True)
    return detector


def detect(data: Data, detector: Detector, out: PathLike) -> int:
    """Write one result file for each val frame to a new folder. Returns the box count."""
    dataset, boxes = as_folder(opened(data, "val")), 0
    require_outside(Path(out), dataset.layout.root)
    if not any(len(frame.points) for frame in dataset):
        raise InputError(f"{dataset.root}: no scan has a finite point in view; see inspect")
    with new_folder(Path(out)) as folder:
        for frame in track(dataset, "detecting", len(dataset)):
            [found] = detector.detect([frame])
            text = format_detections(found, frame.camera)
            (folder / f"{frame.id}.txt").write_bytes(text.encode())
            boxes += text.count("\n")
    return boxes


def _blueprint(model: str, weights: PathLike | None, changes: _ModelChanges) -> Blueprint:
    found = Blueprint.find(model, weights)
    return found.updated(changes.settings, f"{model}: settings")
