"""nuScenes as a sequence of frames: merged sweeps all round the car, in our axes and scale."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numba import njit

from lidar_audit.data.files import listed
from lidar_audit.data.layout import ALL
from lidar_audit.data.nuscenes.tables import Annotation, Pose, read_key_frames, table_folders
from lidar_audit.data.reading import Reading
from lidar_audit.data.rows import class_namer
from lidar_audit.data.scans import as_points, read_rows
from lidar_audit.geometry.boxes import rotate
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import UNRATED, Frame, Objects
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike

_COLUMNS, _FULL_INTENSITY = 5, 255
_OWN_CAR = 1.0  # metres from the sensor in both x and y, within which returns are dropped
_WALKERS = ("adult", "child", "construction_worker", "police_officer")
_KITTI_NAMES = {
    **{"vehicle.car": "Car", "car": "Car", "pedestrian": "Pedestrian"},
    **{f"human.pedestrian.{kind}": "Pedestrian" for kind in _WALKERS},
}


class NuScenesDataset:
    """A split is `all`, or a list of scene names in `ImageSets`. A scene is a group."""

    def __init__(
        self, path: PathLike, split: str | None, reading: Reading, usual: str = "train"
    ) -> None:
        """Without `split`: the `usual` one if it has a list, or else all."""
        self.tables, self.reading = _one_table_folder(Path(path)), reading
        if reading.val_share:
            raise InputError(f"{path}: nuScenes is split by lists of scenes, not by --val-share")
        self._columns = reading.columns or _COLUMNS
        self._frames = read_key_frames(self.tables, reading.sweeps)
        if not self._frames:
            raise InputError(f"{self.tables}: lists no key frame of LIDAR_TOP")
        first = next(iter(self._frames.values())).sweeps[0].file
        above = self.tables.absolute().parents[:2]
        self.root = next((folder for folder in above if (folder / first).parent.is_dir()), above[0])
        self.split = split or (usual if self._scene_list(usual).is_file() else ALL)
        self.ids = list(self._frames) if self.split == ALL else self._in_listed_scenes()

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Frame:
        frame_id = self.ids[index]
        scene, sweeps, annotations = self._frames[frame_id]
        from_world = _facing_forward(sweeps[0].mount) @ np.linalg.inv(sweeps[0].to_world())
        parts = [
            _cleared_and_moved(points, from_world @ sweep.to_world())
            for sweep, points in zip(sweeps, self.scans(frame_id), strict=True)
        ]
        objects = self._objects(annotations, from_world)
        return Frame(frame_id, np.concatenate(parts), objects, camera=None, group=scene)

    def as_recorded(self, index: int) -> Frame:
        """The key frame's own sweep, in its file's axes."""
        frame_id = self.ids[index]
        scene, (sweep, *_), annotations = self._frames[frame_id]
        points = self._scan(self.root / sweep.file)
        objects = self._objects(annotations, np.linalg.inv(sweep.to_world()))
        return Frame(frame_id, points, objects, camera=None, group=scene)

    def scans(self, frame_id: str) -> list[Floats]:
        """Every row of each sweep's file, in its own sensor frame."""
        return list(map(self._scan, self._files(frame_id)))

    def digest(self) -> str:
        """Of the tables' content, and each scan's size and time: there is too much to read."""
        digest = hashlib.sha256(self.reading.model_dump_json(exclude={"format"}).encode())
        for frame_id in self.ids:
            stamps = [(s.st_size, s.st_mtime_ns) for s in map(Path.stat, self._files(frame_id))]
            digest.update(repr((frame_id, self._frames[frame_id], stamps)).encode())
        return digest.hexdigest()

    def _scan(self, path: Path) -> Floats:
        return as_points(read_rows(path, self._columns), path, self.reading, _FULL_INTENSITY)

    def _files(self, frame_id: str) -> list[Path]:
        paths = [self.root / sweep.file for sweep in self._frames[frame_id].sweeps]
        for age, path in enumerate(paths):
            if not path.is_file():
                hint = "; with key frames alone, set sweeps to 1" if age else ""
                raise InputError(f"{path}: no such file, though the tables name it{hint}")
        return paths

    def _objects(self, annotations: Sequence[Annotation], from_world: Floats) -> Objects:
        return Objects(
            np.reshape([_box(each, from_world) for each in annotations], (-1, 7)),
            np.array([self._name(each) for each in annotations], np.str_),
            np.array([0 if each.points else UNRATED for each in annotations], np.int64),
        )

    def _name(self, annotation: Annotation) -> str:
        named, category = class_namer(self.reading.class_map), annotation.category
        cyclist = category == "vehicle.bicycle" and annotation.ridden
        usual = "Cyclist" if cyclist else _KITTI_NAMES.get(category, category)
        return named(
            category if category.lower() in map(str.lower, self.reading.class_map) else usual
        )

    def _scene_list(self, split: str) -> Path:
        return self.root / "ImageSets" / f"{split}.txt"

    def _in_listed_scenes(self) -> list[str]:
        path = self._scene_list(self.split)
        if not path.is_file():
            raise InputError(f"{path}: no such list of scene names; the split 'all' needs none")
        scenes = set(listed(path))
        ids = [token for token, frame in self._frames.items() if frame.scene in scenes]
        if not ids:
            raise InputError(f"{path}: names no scene of {self.tables}")
        return ids


def _one_table_folder(path: Path) -> Path:
    folders = table_folders(path)
    if not folders:
        raise InputError(f"{path}: not nuScenes, as no folder in it holds sample_data.json")
    if len(folders) > 1:
        names = ", ".join(folder.name for folder in folders)
        raise InputError(f"{path}: holds several versions ({names}); give the folder of one")
    return folders[0]


def _facing_forward(mount: Pose) -> Floats:
    """`(4, 4)`: the whole quarter turns that bring the sensor's x nearest to the car's."""
    axis = mount.matrix()[:, 0]
    quarters = round(np.arctan2(axis[1], axis[0]) / (np.pi / 2))
    matrix = np.eye(4)
    matrix[:3, :3] = rotate(np.eye(3), quarters * np.pi / 2).T.round()
    return matrix


@njit(cache=True)
def _cleared_and_moved(points: Floats, m: Floats) -> Floats:
    """Without the car's own returns and any that are not finite, under a `(4, 4)` transform."""
    result, kept = np.empty_like(points), 0
    for i in range(len(points)):
        x, y, z, intensity = points[i, 0], points[i, 1], points[i, 2], points[i, 3]
        if max(abs(x), abs(y)) >= _OWN_CAR and np.isfinite(x + y + z + intensity):
            for axis in range(3):
                result[kept, axis] = x * m[axis, 0] + y * m[axis, 1] + z * m[axis, 2] + m[axis, 3]
            result[kept, 3] = intensity
            kept += 1
    return result[:kept]


def _box(annotation: Annotation, from_world: Floats) -> list[float]:
    pose, (width, length, height) = from_world @ annotation.pose.matrix(), annotation.size
    return [*pose[:3, 3], length, width, height, np.arctan2(pose[1, 0], pose[0, 0])]
