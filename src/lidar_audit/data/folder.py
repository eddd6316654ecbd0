"""A folder of scans as a sequence of frames, read on demand."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lidar_audit.data.layout import Layout
from lidar_audit.data.scans import as_points
from lidar_audit.geometry.projection import usable
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame, Objects
from lidar_audit.support.errors import InputError


class FolderDataset:
    """One split. With a camera it is cropped to that view, as nothing outside it is labelled."""

    def __init__(self, layout: Layout, split: str, ids: list[str] | None = None) -> None:
        self.layout, self.split = layout, split
        self.root, self.reading = layout.root, layout.reading
        self.ids = layout.ids(split) if ids is None else ids
        if not self.ids:
            raise InputError(f"{layout.root}: the split '{split}' holds no frames")
        self.groups = layout.groups(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Frame:
        frame_id, reader = self.ids[index], self.layout.reader
        frame = reader.frame(frame_id, self.scan(frame_id))
        return replace(
            frame,
            points=frame.points.compress(usable(frame.points, frame.camera), axis=0),
            group=self.groups[frame_id],
            ground=reader.ground(frame_id, frame.camera),
        )

    def as_recorded(self, index: int) -> Frame:
        """With the whole scan, and reflectance on the file's scale. It may be all there is."""
        frame_id, reader = self.ids[index], self.layout.reader
        points, group = self.scan(frame_id, full=None), self.groups[frame_id]
        if reader.no_labels():
            return Frame(frame_id, points, Objects.none(), None, group)
        return replace(reader.frame(frame_id, points), group=group)

    def only(self, ids: Iterable[str]) -> FolderDataset:
        """These frames, in this data set's order."""
        wanted = set(ids)
        return FolderDataset(self.layout, self.split, [id_ for id_ in self.ids if id_ in wanted])

    def require_labels(self) -> None:
        if reason := self.layout.reader.no_labels():
            raise InputError(f"{self.layout.frames}: labels are needed, but {reason}")

    def scan(self, frame_id: str, full: float | None = 1) -> Floats:
        """`(N, 4)`: every row of the file, before any crop."""
        reader = self.layout.reader
        return as_points(reader.scan(frame_id), reader.scan_name(frame_id), self.reading, full)
