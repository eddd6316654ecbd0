"""Where a data set keeps its frames, split lists and groups."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, read_table, read_text

ALL = "all"
"""The split that holds every scan."""

# Files that mark a data set of our own making.
SIMULATION_RECORD = "simulation.json"
POISON_NOTICE = "POISONED.txt"

_FRAME_ID = re.compile(r"\w[\w.+ -]*")


@dataclass(frozen=True)
class Layout:
    root: Path  # holds ImageSets and groups.csv
    frames: Path  # holds velodyne, label_2, calib, image_2 and planes

    @classmethod
    def find(cls, path: PathLike) -> Layout:
        """`path` is the data set's root or its `training` folder."""
        path = Path(path)
        if not path.is_dir():
            raise InputError(f"{path}: no such folder")
        if (path / "training" / "velodyne").is_dir():
            return cls(path, path / "training")
        if not (path / "velodyne").is_dir():
            raise InputError(f"{path}: not a KITTI data set, as it has no training/velodyne folder")
        return cls.around(path)

    @classmethod
    def around(cls, frames: Path) -> Layout:
        """The layout whose frames lie in this folder."""
        whole = Path(os.path.normpath(frames.absolute()))  # Links are not followed.
        return cls(whole.parent if whole.name == "training" else frames, frames)

    @property
    def simulated(self) -> bool:
        return (self.root / SIMULATION_RECORD).exists()

    @property
    def name(self) -> str:
        """For reports. A study's own scenes lie in a store, under a hash."""
        in_store = self.simulated and self.root.name.startswith("simulation-")
        return "simulated scenes" if in_store else self.root.resolve().name

    @property
    def poisoned(self) -> bool:
        return (self.root / POISON_NOTICE).exists()

    def split_names(self) -> list[str]:
        return sorted(path.stem for path in (self.root / "ImageSets").glob("*.txt"))

    def labelled_splits(self) -> dict[str, list[str]]:
        """Every list but KITTI's `test`, whose ids name other frames, in the `testing` folder."""
        elsewhere = "test" if (self.root / "testing").is_dir() else None
        return {name: self.ids(name) for name in self.split_names() if name != elsewhere}

    def split_or_all(self, split: str) -> str:
        """`split`, or every frame for a data set that has no split lists."""
        return split if self.split_names() else ALL

    def require_clean(self) -> None:
        if self.poisoned:
            raise InputError(f"{self.root / POISON_NOTICE}: this data set is already poisoned")

    def split_file(self, split: str) -> Path:
        return self.root / "ImageSets" / f"{split}.txt"

    def ids(self, split: str) -> list[str]:
        if split == ALL:
            source = self.frames / "velodyne"
            ids = stems(source, ".bin")
        else:
            source = self.split_file(split)
            if split not in self.split_names():
                known = ", ".join([*self.split_names(), ALL])
                raise InputError(f"{source}: no such split list; this data set offers {known}")
            ids = listed(source)
        for frame_id, count in Counter(ids).items():
            if not _FRAME_ID.fullmatch(frame_id):
                raise InputError(f"{source}: {frame_id!r} is not a plain frame id")
            if count > 1:
                raise InputError(f"{source}: lists frame {frame_id} {count} times")
        return ids

    def groups(self, ids: list[str]) -> dict[str, str]:
        """Each frame's group. Without `groups.csv`, a frame is its own."""
        path = self.root / "groups.csv"
        if not path.exists():
            return {frame_id: frame_id for frame_id in ids}
        groups = {row["frame"]: row["group"] for row in read_table(path, "frame", "group")}
        for frame_id in ids:
            if not groups.get(frame_id):
                raise InputError(f"{path}: gives no group for frame {frame_id}")
        return groups


def listed(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def stems(folder: Path, suffix: str) -> list[str]:
    """Sorted names of a folder's files, less the hidden ones that some systems add."""
    return sorted(path.stem for path in folder.glob(f"*{suffix}") if not path.name.startswith("."))
