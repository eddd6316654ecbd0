"""A folder of results, paired frame by frame with the labels that it answers."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from lidar_audit.data.faults import USUAL_SIZES, size_fault
from lidar_audit.data.files import id_matcher, label_folder, stems
from lidar_audit.data.kitti.labels import (
    MIN_HEIGHT,
    SIZE,
    Labels,
    read_labels,
    read_results,
    results_from_detections,
)
from lidar_audit.data.kitti.reader import ALL_ROUND, KittiReader
from lidar_audit.data.layout import ALL, Layout
from lidar_audit.data.reading import Reading
from lidar_audit.data.results import is_kitti_text, read_detections
from lidar_audit.data.rows import DONT_CARE
from lidar_audit.records.frame import UNRATED
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import log

Missing = Literal["error", "skip", "empty"]
"""What to make of a frame without a result file."""

_FULL_CURVE = 41  # objects, one for each of KITTI's steps of recall
_EVEN_CLOSE = 20  # metres, within which anything is tall on an image


class Answers(NamedTuple):
    labels: list[Labels]
    results: list[Labels]
    on_images: bool  # whether KITTI's rules for 2D boxes apply


def read_answers(
    labels: Path, results: Path, split: str | None, missing: Missing, ours: Reading, theirs: Reading
) -> Answers:
    """`labels` is a folder of label files, or a data set. `theirs` is how results are read."""
    for folder in (labels, results):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
    source = _Source(labels, ours)
    matched = id_matcher(source.ids)
    files = {matched(stem): results / f"{stem}.txt" for stem in stems(results, ".txt")}
    if not files:
        raise InputError(f"{results}: holds no .txt result files")
    ids = source.to_score(set(files), split)
    if unanswered := [frame_id for frame_id in ids if frame_id not in files]:
        if missing == "error" or len(unanswered) == len(ids):
            raise InputError(
                f"{results / unanswered[0]}.txt: no such file; {len(unanswered)} of {len(ids)} "
                "frames have no results; give --split, --missing skip or --missing empty"
            )
        if missing == "skip":
            ids = [frame_id for frame_id in ids if frame_id in files]

    in_kitti_form = _first_answer(map(is_kitti_text, files.values()), source.in_kitti_form)
    truth, answer = source.readers(in_kitti_form, theirs)
    found = [answer(id_, files[id_]) if id_ in files else Labels.none() for id_ in ids]
    answers = Answers(list(map(truth, ids)), found, source.on_images)
    _check(
        every := Labels.joined(answers.labels), labels, source.in_kitti_form, ours, "--size-order"
    )
    _check(Labels.joined(found), results, in_kitti_form, theirs, "--result-size-order")
    _note_few(every)
    return answers


class _Source:
    def __init__(self, path: Path, reading: Reading) -> None:
        if reading.format and ":" in reading.format:
            self.layout = Layout.find(path, reading)
            self.folder, self.ids, self.in_kitti_form = path, self.layout.ids(ALL), False
        else:
            frames = path / "training" if (path / "training").is_dir() else path
            usual = (*KittiReader.LABELS, "labels")
            self.folder = label_folder(frames, reading.label_folder, usual) or path
            self.ids = stems(self.folder, ".txt")
            forms = (is_kitti_text(self.folder / f"{id_}.txt") for id_ in self.ids)
            self.in_kitti_form = _first_answer(forms, True)
            whole = self.folder.absolute()
            own = {"label_folder": whole.name, "format": "kitti" if self.in_kitti_form else "plain"}
            self.layout = Layout.around(whole.parent, reading.model_copy(update=own))
        self.on_images = self.in_kitti_form and reading.camera and self.folder.name != ALL_ROUND

    def to_score(self, answered: set[str], split: str | None) -> list[str]:
        """The named split; else the shortest list that holds every result; else all frames."""
        if split and split != ALL:
            return self.layout.ids(split, self.ids)
        if strays := sorted(answered - set(self.ids)):
            raise InputError(f"{self.folder / strays[0]}.txt: no such file, but it has results")
        lists = [] if split else self.layout.labelled_splits(self.ids).values()
        return min((ids for ids in (*lists, self.ids) if answered <= set(ids)), key=len)

    def readers(
        self, kitti_results: bool, theirs: Reading
    ) -> tuple[Callable[[str], Labels], Callable[[str, Path], Labels]]:
        """Of a frame's labels and of its results, in one frame of reference."""
        if self.in_kitti_form and kitti_results:  # These need no calibration.

            def ruled(rows: Labels) -> Labels:
                return rows if self.on_images else rows.off_the_image()

            return (
                lambda id_: ruled(read_labels(self.folder / f"{id_}.txt", self.layout.reading)),
                lambda _, path: ruled(read_results(path, theirs)),
            )
        reader = self.layout.reader
        if reason := reader.no_labels():
            raise InputError(f"{self.folder}: cannot be set beside these results, as {reason}")

        def answer(frame_id: str, path: Path) -> Labels:
            camera = reader.camera(frame_id) if isinstance(reader, KittiReader) else None
            found = read_detections(path, camera, theirs)
            return results_from_detections(found, camera if self.on_images else None)

        return reader.labels, answer


def _first_answer(answers: Iterable[bool | None], otherwise: bool) -> bool:
    return next((answer for answer in answers if answer is not None), otherwise)


def _check(rows: Labels, folder: Path, in_kitti_form: bool, reading: Reading, option: str) -> None:
    sizes, order = rows.values[:, SIZE][:, ::-1], "hwl" if in_kitti_form else "lwh"
    solid = (sizes > 0).all(axis=1)  # Results may hold 2D boxes alone.
    by_class = {name: list(sizes[solid & (rows.names == name)][:500]) for name in USUAL_SIZES}
    if not reading.size_order and (likely := size_fault(by_class, order)):
        raise InputError(
            f"{folder}: the sizes seem to be in the order {', '.join(likely)}, which would score "
            f"0 in 3D; give {option} {likely}, or {order} if they are right"
        )
    if (rows.names != DONT_CARE).any() and not np.isin(rows.names, list(USUAL_SIZES)).any():
        names = ", ".join(name for name, _ in Counter(rows.names.tolist()).most_common(5))
        raise InputError(
            f"{folder}: no class here ({names}) is Car, Pedestrian or Cyclist; --class-map "
            "renames them"
        )
    close = np.isin(rows.names, list(USUAL_SIZES)) & solid & (rows.distances() < _EVEN_CLOSE)
    if close.sum() >= 3 and (rows.pixel_heights()[close] < min(MIN_HEIGHT)).all():
        raise InputError(
            f"{folder}: the 2D boxes are dummies, by which KITTI's rules count nothing; give "
            "--no-camera"
        )


def _note_few(truth: Labels) -> None:
    levels = truth.difficulty()
    for name in USUAL_SIZES:
        counts = [int(np.sum((truth.names == name) & (levels <= k))) for k in range(UNRATED)]
        if counts[-1] and counts[0] < _FULL_CURVE:
            log.warning(
                "note: %s has %d easy, %d moderate and %d hard objects; with 40 or fewer, even "
                "perfect results score under 100",
                *(name, *counts),
            )
