"""Where a data set keeps its frames, split lists and groups."""

import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lidar_audit.data.files import by_stem, child, id_matcher, listed, scan_suffix
from lidar_audit.data.reader import Reader
from lidar_audit.data.reading import Reading
from lidar_audit.support import plugins
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, read_table

ALL = "all"
"""The split that holds every scan."""

READERS = {
    "kitti": "lidar_audit.data.kitti.reader:KittiReader",
    "plain": "lidar_audit.data.plain.reader:PlainReader",
}
# Files that mark a data set of our own making.
SIMULATION_RECORD = "simulation.json"
POISON_NOTICE = "POISONED.txt"

_FRAME_ID = re.compile(r"[^/\\:.\x00-\x1f][^/\\:\x00-\x1f]*")  # It cannot leave its folder.


def folder_format(path: Path) -> str | None:
    """`kitti` or `plain`, by what a data set's root or `training` folder holds."""
    frames = frames_folder(path)
    if child(frames, "velodyne").is_dir():
        return "kitti"
    return "plain" if child(frames, "points").is_dir() or scan_suffix(frames) else None


def frames_folder(path: Path) -> Path:
    return child(path, "training") if child(path, "training").is_dir() else path


@dataclass(frozen=True)
class Layout:
    root: Path  # holds ImageSets and groups.csv
    frames: Path  # holds the folders of scans, labels and so on
    reading: Reading  # with a format

    @classmethod
    def find(cls, path: PathLike, reading: Reading) -> Layout:
        """`path` is the data set's root or its `training` folder."""
        path = Path(path)
        if not path.is_dir():
            raise InputError(f"{path}: {'is not a' if path.exists() else 'no such'} folder")
        if not (name := reading.format or folder_format(path)):
            raise InputError(
                f"{path}: holds no scans, and no velodyne or points folder; --format names a "
                "reader of your own"
            )
        reading = reading.model_copy(update={"format": name})
        if name in READERS and frames_folder(path) != path:
            return cls(path, frames_folder(path), reading)
        return cls.around(path, reading)

    @classmethod
    def around(cls, frames: Path, reading: Reading) -> Layout:
        """The layout whose frames lie in this folder."""
        whole = Path(os.path.normpath(frames.absolute()))  # Links are not followed.
        return cls(whole.parent if whole.name.lower() == "training" else frames, frames, reading)

    @property
    def reader(self) -> Reader:
        """Each process makes its own, as one may hold open files."""
        if os.getpid() not in self._readers:
            self._readers[os.getpid()] = self._new_reader()
        return self._readers[os.getpid()]

    @cached_property
    def _readers(self) -> dict[int, Reader]:
        return {}

    def _new_reader(self) -> Reader:
        kind = plugins.load(name := str(self.reading.format), READERS, "format")
        if not (isinstance(kind, type) and issubclass(kind, Reader)):
            raise InputError(f"'{name}' is not a subclass of lidar_audit.data.reader.Reader")
        return kind(self.frames, self.reading)

    def __getstate__(self) -> dict[str, Any]:
        return {"root": self.root, "frames": self.frames, "reading": self.reading}

    @property
    def is_kitti(self) -> bool:
        return self.reading.format == "kitti"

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
        if self.reading.val_share:
            return ["train", "val"]
        return list(self._lists())

    def labelled_splits(self, known: Collection[str] | None = None) -> dict[str, list[str]]:
        """Every list but KITTI's `test`, whose ids name other frames, in the `testing` folder."""
        splits = {name: self.ids(name, known) for name in self.split_names()}
        reused = set(splits.get("test", ())) & {*splits.get("train", ()), *splits.get("val", ())}
        if reused or child(self.root, "testing").is_dir():
            splits.pop("test", None)
        return splits

    def split_or_all(self, split: str) -> str:
        """`split`, or every frame for a data set that has no split lists."""
        return split if self.split_names() else ALL

    def require_clean(self) -> None:
        if self.poisoned:
            raise InputError(f"{self.root / POISON_NOTICE}: this data set is already poisoned")

    def ids(self, split: str, known: Collection[str] | None = None) -> list[str]:
        """Listed ids are matched to the `known` ones, by default those of the scans."""
        split, absent = split.lower(), self.root / "ImageSets" / f"{split}.txt"
        source = self.frames if split == ALL else self._lists().get(split, absent)
        ids = list(self.reader.ids() if known is None else known)
        if split != ALL and split not in (names := self.split_names()):
            hint = "" if names else ", or give --val-share 0.3 to split it"
            offered = ", ".join([*names, ALL])
            raise InputError(f"{source}: no such split list; this data set offers {offered}{hint}")
        if split != ALL:
            share = self.reading.val_share
            ids = (
                self._part(ids, split, share) if share else [*map(id_matcher(ids), listed(source))]
            )
        for frame_id, count in Counter(ids).items():
            if not (isinstance(frame_id, str) and _FRAME_ID.fullmatch(frame_id)):
                raise InputError(f"{source}: {frame_id!r} is not a plain frame id")
            if count > 1:
                raise InputError(f"{source}: lists frame {frame_id} {count} times")
        return ids

    def groups(self, ids: list[str]) -> dict[str, str]:
        """Each frame's group. Without `groups.csv`, a frame is its own."""
        path = self._beside("groups.csv")
        if not path.exists():
            return {frame_id: frame_id for frame_id in ids}
        matched, rows = id_matcher(self.reader.ids()), read_table(path, "frame", "group")
        groups = {matched(row["frame"]): row["group"] for row in rows}
        for frame_id in ids:
            if not groups.get(frame_id):
                raise InputError(f"{path}: gives no group for frame {frame_id}")
        return groups

    def _beside(self, name: str) -> Path:
        at_root = child(self.root, name)
        return at_root if at_root.exists() else child(self.frames, name)

    def _lists(self) -> dict[str, Path]:
        return {stem.lower(): p for stem, p in by_stem(self._beside("ImageSets"), ".txt").items()}

    def _part(self, ids: list[str], split: str, share: float) -> list[str]:
        """Val is the end, in whole groups: neighbouring frames are often nearly the same."""
        ids = sorted(ids, key=lambda id_: re.sub(r"\d+", lambda run: run[0].zfill(20), id_))
        groups, cut = self.groups(ids), round(len(ids) * (1 - share))
        in_train = {groups[frame_id] for frame_id in ids[:cut]}
        return [id_ for id_ in ids if (groups[id_] in in_train) == (split == "train")]
