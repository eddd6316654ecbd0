"""A folder of results, paired frame by frame with the labels that it answers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from lidar_audit.data.answer_checks import Side, check_answers
from lidar_audit.data.files import by_stem, id_matcher, label_folder
from lidar_audit.data.kitti.labels import (
    Labels,
    read_labels,
    read_results,
    results_from_detections,
)
from lidar_audit.data.kitti.reader import KittiReader, labelled_in_view
from lidar_audit.data.layout import ALL, Layout, frames_folder
from lidar_audit.data.reading import Reading, as_option
from lidar_audit.data.results import is_kitti_text, read_result_file
from lidar_audit.support.errors import InputError

Missing = Literal["error", "skip", "empty"]
"""What to make of a frame without a result file."""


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
    source, files = _Source(labels, ours), dict[str, Path]()
    matched = id_matcher(source.ids)
    # The devkit wants them one folder down.
    for stem, path in (by_stem(results, ".txt") or by_stem(results / "data", ".txt")).items():
        if (other := files.setdefault(matched(stem), path)) != path:
            raise InputError(f"{path}: is for the same frame as {other.name}; keep one")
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
    check_answers(
        Side(labels, answers.labels, source.in_kitti_form, ours, as_option),
        Side(results, found, in_kitti_form, theirs, "--results-as {}={}".format),
    )
    return answers


class _Source:
    def __init__(self, path: Path, reading: Reading) -> None:
        if reading.format and ":" in reading.format:
            self.layout = Layout.find(path, reading)
            self.folder, self.ids, self.in_kitti_form = path, self.layout.ids(ALL), False
        else:
            usual = (*KittiReader.LABELS, "labels")
            self.folder = label_folder(frames_folder(path), reading.label_folder, usual) or path
            self.files = by_stem(self.folder, ".txt")
            self.ids = list(self.files)
            forms = map(is_kitti_text, self.files.values())
            self.in_kitti_form = _first_answer(forms, True)
            whole = self.folder.absolute()
            own = {"label_folder": whole.name, "format": "kitti" if self.in_kitti_form else "plain"}
            self.layout = Layout.around(whole.parent, reading.model_copy(update=own))
        self.on_images = self.in_kitti_form and labelled_in_view(self.folder, reading)

    def to_score(self, answered: set[str], split: str | None) -> list[str]:
        """The named split; else the shortest list that holds every result; else all frames."""
        if split and split != ALL:
            return self.layout.ids(split, self.ids)
        if strays := sorted(answered - set(self.ids)):
            raise InputError(f"{self.folder / strays[0]}.txt: no such file, but it has results")
        lists = [] if split else self.layout.labelled_splits(self.ids).values()
        return min((ids for ids in (*lists, self.ids) if answered <= set(ids)), key=len)

    def _file(self, frame_id: str) -> Path:
        return self.files.get(frame_id) or self.folder / f"{frame_id}.txt"

    def readers(
        self, kitti_results: bool, theirs: Reading
    ) -> tuple[Callable[[str], Labels], Callable[[str, Path], Labels]]:
        """Of a frame's labels and of its results, in one frame of reference."""
        if self.in_kitti_form and kitti_results:  # These need no calibration.

            def ruled(rows: Labels) -> Labels:
                return rows if self.on_images else rows.off_the_image()

            return (
                lambda id_: ruled(read_labels(self._file(id_), self.layout.reading)),
                lambda _, path: ruled(read_results(path, theirs)),
            )
        reader = self.layout.reader
        if reason := reader.no_labels():
            raise InputError(f"{self.folder}: cannot be set beside these results, as {reason}")

        def answer(frame_id: str, path: Path) -> Labels:
            camera = reader.camera(frame_id) if isinstance(reader, KittiReader) else None
            found = read_result_file(path, camera, theirs)
            return results_from_detections(found, camera if self.on_images else None)

        return reader.labels, answer


def _first_answer(answers: Iterable[bool | None], otherwise: bool) -> bool:
    return next((answer for answer in answers if answer is not None), otherwise)
