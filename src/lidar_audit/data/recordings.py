"""A user's own recordings of objects that really carry a trigger."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from lidar_audit.data.files import id_matcher
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.layout import ALL, Layout
from lidar_audit.data.reading import Reading
from lidar_audit.data.survey import Survey
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_table

OBJECT_LIST = "triggered.csv"


@dataclass(frozen=True)
class Recordings:
    survey: Survey  # of the frames with a listed object
    triggered: dict[str, list[int]]  # by frame: label rows, not counting DontCare

    @classmethod
    def read(cls, folder: Path, reading: Reading) -> Recordings:
        layout = Layout.find(folder, reading)
        path, known = layout.root / OBJECT_LIST, set(layout.ids(ALL))
        matched = id_matcher(known)
        triggered: defaultdict[str, list[int]] = defaultdict(list)
        for record in read_table(path, "frame", "object"):
            given, row = record["frame"], record["object"]
            if (frame := matched(given)) not in known:
                raise InputError(f"{path}: frame '{given}' has no scan")
            if not row.isdecimal():
                raise InputError(f"{path}: frame {frame}: object '{row}' is not a row number")
            if int(row) in triggered[frame]:
                raise InputError(f"{path}: lists object {row} of frame {frame} twice")
            triggered[frame].append(int(row))
        if not triggered:
            raise InputError(f"{path}: lists no object")

        frames = FolderDataset(layout, "recordings", sorted(triggered))
        frames.require_labels()
        survey = Survey.of(frames)
        for outline in survey.outlines:
            if (last := max(triggered[outline.id])) >= len(outline.objects):
                raise InputError(
                    f"{path}: frame {outline.id} has no object {last}; rows count from 0, and "
                    "leave out DontCare"
                )
        return cls(survey, dict(triggered))

    def names(self) -> set[str]:
        outlines = self.survey.outlines
        return {name for f in outlines for name in f.objects.names[self.triggered[f.id]].tolist()}
