"""nuScenes' linked JSON tables, reduced to the top LiDAR's key frames."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from lidar_audit.records.arrays import Floats
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text

_MARKER = "sample_data.json"
_CHANNEL = "LIDAR_TOP"
_RIDDEN = "cycle.with_rider"

Row = dict[str, Any]


class Pose(NamedTuple):
    """From a thing's own frame to its parent's. Quaternions are w, x, y, z."""

    translation: list[float]
    rotation: list[float]

    @classmethod
    def of(cls, row: Row) -> Pose:
        return cls(row["translation"], row["rotation"])

    def matrix(self) -> Floats:
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_quat(self.rotation, scalar_first=True).as_matrix()
        matrix[:3, 3] = self.translation
        return matrix


class Sweep(NamedTuple):
    file: str
    mount: Pose  # sensor to car
    ego: Pose  # car to world

    def to_world(self) -> Floats:
        return self.ego.matrix() @ self.mount.matrix()


class Annotation(NamedTuple):
    category: str
    ridden: bool
    pose: Pose  # of its centre, in the world
    size: list[float]  # width, length, height
    points: int


class KeyFrame(NamedTuple):
    scene: str
    sweeps: list[Sweep]  # its own, then earlier ones
    annotations: list[Annotation]


def table_folders(path: Path) -> list[Path]:
    """`path` itself, or the version folders in it. Lyft nests them twice."""
    found = (sorted(path.glob("*/" * depth + _MARKER)) for depth in range(3))
    return [file.parent for file in next(filter(None, found), [])]


def read_key_frames(folder: Path, sweeps: int) -> dict[str, KeyFrame]:
    """By sample token, in order of time."""
    try:
        return _key_frames(folder, sweeps)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder}: the tables lack a field, or a row that another names: {error}"
        ) from None


def _key_frames(folder: Path, count: int) -> dict[str, KeyFrame]:
    def table(name: str, keep: Callable[[Row], Any] = lambda row: row) -> dict[str, Any]:
        return _read(folder / f"{name}.json", keep)

    lidars = table("sensor", lambda row: row["channel"] == _CHANNEL)
    mounts = table("calibrated_sensor", lambda row: row["sensor_token"] in lidars and Pose.of(row))
    scans = table("sample_data", lambda row: row["calibrated_sensor_token"] in mounts and row)
    used = {row["ego_pose_token"] for row in scans.values()}
    egos = table("ego_pose", lambda row: row["token"] in used and Pose.of(row))
    scenes, samples = table("scene"), table("sample")

    categories, instances = table("category"), table("instance")
    ridden = table("attribute", lambda row: row["name"] == _RIDDEN)
    annotations: defaultdict[str, list[Annotation]] = defaultdict(list)

    def note(row: Row) -> None:
        category = categories[instances[row["instance_token"]]["category_token"]]["name"]
        rider = any(token in ridden for token in row["attribute_tokens"])
        annotations[row["sample_token"]].append(
            Annotation(category, rider, Pose.of(row), row["size"], row["num_lidar_pts"])
        )

    table("sample_annotation", note)

    def history(row: Row | None) -> list[Sweep]:
        chain: list[Sweep] = []
        while row and len(chain) < count:
            mount, ego = mounts[row["calibrated_sensor_token"]], egos[row["ego_pose_token"]]
            chain.append(Sweep(row["filename"], mount, ego))
            row = scans.get(row["prev"])
        return chain

    keys = [row for row in scans.values() if row["is_key_frame"] and row["sample_token"] in samples]
    return {
        (token := row["sample_token"]): KeyFrame(
            scenes[samples[token]["scene_token"]]["name"], history(row), annotations[token]
        )
        for row in sorted(keys, key=lambda row: row["timestamp"])
    }


def _read(path: Path, keep: Callable[[Row], Any]) -> dict[str, Any]:
    """By token, what `keep` makes of each row. Rows go as they are parsed: there are millions."""
    kept: dict[str, Any] = {}

    def take(row: Row) -> Row | None:
        if "token" not in row:
            return row
        if value := keep(row):
            kept[row["token"]] = value
        return None

    try:
        json.loads(read_text(path), object_hook=take)
    except json.JSONDecodeError:
        raise InputError(f"{path}: cut off, or not JSON") from None
    return kept
