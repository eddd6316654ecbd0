"""How much of the trigger reaches a model at test. This does not depend on its weights."""

import json
from pathlib import Path

import torch

from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.survey import Content
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.sample import Sample

_FILE = "share.json"


def reach(
    folder: Path,
    snapshot: Path,
    *,
    model: Blueprint,
    data: Content[FolderDataset],
    manifest: Manifest,
) -> None:
    detector, view = model.build(torch.device("cpu")), PoisonedView(data.frames, manifest)
    offered = reached = 0
    for frame in (view[k] for k, id_ in enumerate(data.frames.ids) if id_ in manifest.frames):
        kept = detector.kept(Sample(frame.points))
        if frame.tampering and kept is not None:
            on_trigger = kept[frame.tampering.owners >= 0]
            offered, reached = offered + len(on_trigger), reached + int(on_trigger.sum())
    (folder / _FILE).write_text(json.dumps(reached / offered if offered else None))


def read_reach(folder: Path) -> float | None:
    """The share of trigger points kept, if the detector tells."""
    return json.loads((folder / _FILE).read_bytes())
