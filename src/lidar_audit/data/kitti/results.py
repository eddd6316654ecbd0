"""Pairing a folder of result files with the labels that they are scored against."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from lidar_audit.data.kitti.labels import Labels, read_labels
from lidar_audit.data.kitti.layout import ALL, Layout, stems
from lidar_audit.support.errors import InputError

Missing = Literal["error", "skip", "empty"]
"""What to make of a frame without a result file."""


def read_pairs(
    labels: Path, results: Path, split: str | None, missing: Missing, class_map: Mapping[str, str]
) -> tuple[list[Labels], list[Labels]]:
    """`labels` is a folder of label files, or a data set that holds one."""
    for folder in (labels, results):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
    labels = next(
        (p for p in (labels / "training/label_2", labels / "label_2") if p.is_dir()), labels
    )
    answered = set(stems(results, ".txt"))
    if not answered:
        raise InputError(f"{results}: holds no .txt result files")
    ids = _frames_to_score(labels, answered, split)

    if unanswered := [frame_id for frame_id in ids if frame_id not in answered]:
        if missing == "error" or len(unanswered) == len(ids):
            raise InputError(
                f"{results / unanswered[0]}.txt: no such file; {len(unanswered)} of {len(ids)} "
                "frames have no results; give --split, --missing skip or --missing empty"
            )
        if missing == "skip":
            ids = [frame_id for frame_id in ids if frame_id in answered]
    return (
        [read_labels(labels / f"{frame_id}.txt", class_map) for frame_id in ids],
        [
            read_labels(results / f"{frame_id}.txt", class_map, scored=True)
            if frame_id in answered
            else Labels.none()
            for frame_id in ids
        ],
    )


def _frames_to_score(labels: Path, answered: set[str], split: str | None) -> list[str]:
    """The named split; else the shortest list that holds every result; else all labelled frames."""
    layout = Layout.around(labels.absolute().parent)
    if split and split != ALL:
        return layout.ids(split)
    labelled = stems(labels, ".txt")
    if strays := sorted(answered - set(labelled)):
        raise InputError(f"{labels / strays[0]}.txt: no such file, but this frame has results")
    lists = [labelled] if split else [*layout.labelled_splits().values(), labelled]
    return min((ids for ids in lists if answered <= set(ids)), key=len)
