"""What the writers of all formats share."""

import csv
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from lidar_audit.records.arrays import Floats


class Writer(ABC):
    FILES: ClassVar[dict[str, str]]  # each part of a frame, with `{}` for its id

    def __init__(self, root: Path) -> None:
        self.root = root
        for file in (*self.FILES.values(), "ImageSets/{}"):
            (root / file).parent.mkdir(parents=True)

    @abstractmethod
    def write_points(self, frame_id: str, points: Floats) -> None: ...

    def unlinked(self, part: str, frame_id: str) -> Path:
        """A path for a new file, so that nothing is written through a link."""
        path = self.root / self.FILES[part].format(frame_id)
        path.unlink(missing_ok=True)
        return path

    def link_frame(self, frame_id: str, other: Path) -> None:
        """Share a frame's files with another data set that this class wrote."""
        for file in (each.format(frame_id) for each in self.FILES.values()):
            try:
                (self.root / file).hardlink_to(other / file)
            except OSError:  # Some file systems have no links.
                shutil.copyfile(other / file, self.root / file)

    def protect_frame(self, frame_id: str) -> None:
        for file in self.FILES.values():
            (self.root / file.format(frame_id)).chmod(0o444)

    def write_splits(self, splits: Mapping[str, Sequence[str]]) -> None:
        for name, ids in splits.items():
            text = "".join(f"{frame_id}\n" for frame_id in ids)
            (self.root / "ImageSets" / f"{name}.txt").write_bytes(text.encode())

    def write_groups(self, groups: Mapping[str, str]) -> None:
        with (self.root / "groups.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows([("frame", "group"), *groups.items()])
