"""Opening a data set of any format."""

from pathlib import Path

from lidar_audit.data.kitti.dataset import KittiDataset
from lidar_audit.data.kitti.layout import Layout
from lidar_audit.data.nuscenes.dataset import NuScenesDataset
from lidar_audit.data.nuscenes.tables import table_folders
from lidar_audit.data.reading import Reading
from lidar_audit.support.errors import InputError

Dataset = KittiDataset | NuScenesDataset


def open_split(path: Path, split: str | None, usual: str, reading: Reading) -> Dataset:
    """Without `split`: the `usual` one, or all frames of a data set that has no split lists."""
    if _is_nuscenes(path, reading):
        return NuScenesDataset(path, split, reading, usual)
    layout = Layout.find(path)
    return KittiDataset(layout, split or layout.split_or_all(usual), reading)


def kitti_layout(path: Path, reading: Reading) -> Layout:
    if _is_nuscenes(path, reading):
        raise _needs_kitti(path)
    return Layout.find(path)


def as_kitti(dataset: Dataset) -> KittiDataset:
    if isinstance(dataset, NuScenesDataset):
        raise _needs_kitti(dataset.root)
    return dataset


def _is_nuscenes(path: Path, reading: Reading) -> bool:
    if reading.format:
        return reading.format == "nuscenes"
    has_scans = any((path / name).is_dir() for name in ("velodyne", "training/velodyne"))
    return not has_scans and bool(table_folders(path))


def _needs_kitti(path: Path) -> InputError:
    return InputError(
        f"{path}: this needs KITTI's layout; nuScenes serves for inspect, train and a surrogate's "
        "pretrain_on"
    )
