"""Opening a data set of any format."""

from pathlib import Path

from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.layout import Layout, folder_format
from lidar_audit.data.nuscenes.dataset import NuScenesDataset
from lidar_audit.data.nuscenes.tables import table_folders
from lidar_audit.data.reading import Reading
from lidar_audit.support.errors import InputError

Dataset = FolderDataset | NuScenesDataset


def open_split(path: Path, split: str | None, usual: str, reading: Reading) -> Dataset:
    """Without `split`: the `usual` one, or all frames of a data set that has no split lists."""
    if _is_nuscenes(path, reading):
        return NuScenesDataset(path, split, reading, usual)
    layout = Layout.find(path, reading)
    return FolderDataset(layout, split or layout.split_or_all(usual))


def folder_layout(path: Path, reading: Reading) -> Layout:
    if _is_nuscenes(path, reading):
        raise _not_for_nuscenes(path)
    return Layout.find(path, reading)


def as_folder(dataset: Dataset) -> FolderDataset:
    if isinstance(dataset, NuScenesDataset):
        raise _not_for_nuscenes(dataset.root)
    return dataset


def _is_nuscenes(path: Path, reading: Reading) -> bool:
    if reading.format:
        return reading.format == "nuscenes"
    return not folder_format(path) and bool(table_folders(path))


def _not_for_nuscenes(path: Path) -> InputError:
    return InputError(
        f"{path}: this needs KITTI's layout or the plain one; nuScenes serves for inspect, scan, "
        "train and a surrogate's pretrain_on"
    )
