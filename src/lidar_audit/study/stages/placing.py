"""Choosing the objects that get a trigger."""

from pathlib import Path

from lidar_audit.attacks.base import Attack, Purpose
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.survey import Content
from lidar_audit.poisoning.manifest import plan_manifest

MANIFEST_FILE = "manifest.json"


def placing(
    folder: Path,
    snapshot: Path,
    *,
    data: Content[FolderDataset],
    name: str,
    attack: Attack,
    purpose: Purpose,
    seed: int,
) -> None:
    plan_manifest(data.frames, name, attack, purpose, seed).write(folder / MANIFEST_FILE)
