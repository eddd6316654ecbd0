"""Running one model over clean frames, or over those that get a trigger."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.survey import Content
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.frame import Detections
from lidar_audit.support.progress import track

_ARRAYS, _INDEX = "detections.safetensors", "names.json"


def detection(
    folder: Path,
    snapshot: Path,
    *,
    model: Blueprint,
    data: Content[FolderDataset],
    manifest: Manifest | None,
    device: torch.device,
) -> None:
    frames = PoisonedView(data.frames, manifest) if manifest else data.frames
    ids = {
        k: id_ for k, id_ in enumerate(data.frames.ids) if not manifest or id_ in manifest.frames
    }
    found = model.build(device).detect(frames[k] for k in track(ids, "detecting", len(ids)))
    write_detections(folder, dict(zip(ids.values(), found, strict=True)))


def write_detections(folder: Path, found: Mapping[str, Detections]) -> None:
    arrays = {
        "boxes": np.concatenate([np.zeros((0, 7)), *(each.boxes for each in found.values())]),
        "scores": np.concatenate([np.zeros(0), *(each.scores for each in found.values())]),
    }
    (folder / _ARRAYS).write_bytes(safetensors.numpy.save(arrays))
    (folder / _INDEX).write_text(json.dumps({k: each.names.tolist() for k, each in found.items()}))


def read_detections(folder: Path) -> dict[str, Detections]:
    """By frame id."""
    arrays = safetensors.numpy.load((folder / _ARRAYS).read_bytes())
    found, start = {}, 0
    for frame_id, names in json.loads((folder / _INDEX).read_bytes()).items():
        rows, start = slice(start, start + len(names)), start + len(names)
        found[frame_id] = Detections(
            arrays["boxes"][rows], arrays["scores"][rows], np.array(names, np.str_)
        )
    return found
