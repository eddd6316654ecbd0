"""Public functions that need no model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.attacks.base import make_attack
from lidar_audit.data.inspection import Inspection, inspect_dataset
from lidar_audit.data.kitti.dataset import KittiDataset, Reading
from lidar_audit.data.kitti.layout import ALL, Layout
from lidar_audit.data.kitti.results import Missing, read_pairs
from lidar_audit.data.simulated.scenes import write_scenes
from lidar_audit.data.survey import survey_for_training
from lidar_audit.metrics.kitti_ap import ApTable, kitti_ap
from lidar_audit.poisoning.export import MANIFEST_FILE, export
from lidar_audit.poisoning.manifest import Manifest, plan_manifest
from lidar_audit.support.files import PathLike, new_folder, require_outside, require_unused
from lidar_audit.support.settings import nested

Data = PathLike | KittiDataset
"""A data set's folder, or what `open_dataset` returns."""


def open_dataset(
    path: PathLike,
    split: str = ALL,
    *,
    format: str = "kitti",
    columns: int = 4,
    class_map: Mapping[str, str] | None = None,
) -> KittiDataset:
    """A sequence of frames, each cropped to the camera's view.

    `split` names a list in `ImageSets`. `columns` is the number of floats per point, and
    `class_map` renames the labels' classes.
    """
    options = {"format": format, "columns": columns, "class_map": class_map or {}}
    return KittiDataset(Layout.find(path), split, Reading.parse(options, str(path)))


def opened(data: Data, usual_split: str) -> KittiDataset:
    """A folder stands for its usual split, or for all its frames if it has no split lists."""
    if isinstance(data, KittiDataset):
        return data
    return open_dataset(data, Layout.find(data).split_or_all(usual_split))


def inspect(data: Data) -> Inspection:
    """Read every file, and say what the data set holds and what looks wrong."""
    return inspect_dataset(opened(data, ALL))


def simulate(out: PathLike, frames: int = 1400, seed: int = 0) -> None:
    """Write labelled, ray-cast street scenes to a new folder, in KITTI's layout."""
    with new_folder(Path(out)) as folder:
        write_scenes(folder, frames, seed)


def evaluate(
    labels: PathLike,
    results: PathLike,
    *,
    split: str | None = None,
    missing: Missing = "error",
    class_map: Mapping[str, str] | None = None,
) -> ApTable:
    """Official KITTI AP of a folder of result files, as `table["ap40"]["3d"]["Car"]["easy"]`."""
    return kitti_ap(*read_pairs(Path(labels), Path(results), split, missing, class_map or {}))


def poison(
    data: Data,
    out: PathLike,
    attack: str,
    settings: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
) -> Manifest:
    """Copy a data set to a new folder with its train split poisoned.

    `settings` are the attack's, such as `{"rate": 0.05}`.
    """
    dataset, out = opened(data, "train"), Path(out)
    dataset.layout.require_clean()
    require_outside(out, dataset.layout.root)
    require_unused(out)
    chosen = make_attack(attack, nested(settings or {}), "settings")
    survey_for_training(dataset)
    manifest = plan_manifest(dataset, attack, chosen, "training", seed)
    frames = KittiDataset(dataset.layout, ALL, dataset.reading)
    with new_folder(out) as folder:
        export(frames, dataset.layout.labelled_splits() or {"train": frames.ids}, manifest, folder)
    return Manifest.read(out / MANIFEST_FILE)
