"""Training or fine-tuning one model."""

from pathlib import Path

import torch

from lidar_audit.data.survey import Content
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.frame import Frames
from lidar_audit.records.recipe import Recipe
from lidar_audit.training.loop import train

MODEL_FILE, EXPOSURE_FILE = "model.safetensors", "exposure.json"


def training(
    folder: Path,
    snapshot: Path,
    *,
    start: Blueprint,
    data: Content[Frames],
    manifest: Manifest | None,
    recipe: Recipe,
    seed: int,
    device: torch.device,
    favoured: tuple[str, ...] = (),
) -> None:
    detector = start.build(device, seed)
    frames = PoisonedView(data.frames, manifest) if manifest else data.frames
    exposure = train(detector, frames, recipe, seed, snapshot, favoured)
    start.save(detector, folder / MODEL_FILE, recipe, seed, manifest.attack if manifest else None)
    (folder / EXPOSURE_FILE).write_text(exposure.model_dump_json())
