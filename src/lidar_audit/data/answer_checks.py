"""What would make results score 0 through their form alone, or that of their labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lidar_audit.data.faults import USUAL_SIZES, form_fault, is_half_off
from lidar_audit.data.kitti.labels import MIN_HEIGHT, OCCLUSION, PLACE, SIZE, Labels
from lidar_audit.data.reading import Reading
from lidar_audit.data.rows import DONT_CARE, KITTI_NAMES
from lidar_audit.records.frame import UNRATED
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import log

_FULL_CURVE = 41  # objects, one for each of KITTI's steps of recall
_CLOSE = 20  # metres, within which anything is tall on an image
_SAME_PLACE = 0.5  # metres
_ENOUGH_BOXES, _ENOUGH_FRAMES = 500, 100


class Side(NamedTuple):
    """The labels, or the results."""

    folder: Path
    frames: Sequence[Labels]
    in_kitti_form: bool
    reading: Reading
    option: Callable[[str, str], str]  # the words that set a key of `reading`


def check_answers(truth: Side, found: Side) -> None:
    rows = Labels.joined(truth.frames), Labels.joined(found.frames)
    for side, own, other in ((truth, *rows), (found, *rows[::-1])):
        if fault := _fault(side, own):
            raise InputError(f"{side.folder}: {fault}")
        lacking = (USUAL_SIZES.keys() & set(other.names.tolist())) - set(own.names.tolist())
        if lacking and (foreign := set(own.names.tolist()) - set(KITTI_NAMES)):
            log.warning(
                "note: %s has no %s, but has %s; --class-map renames classes",
                *(side.folder, " or ".join(sorted(lacking)), ", ".join(sorted(foreign)[:5])),
            )
    if not (truth.reading.origin or found.reading.origin):
        _require_same_origin(truth, found)
    _note_few(rows[0])


def _fault(side: Side, rows: Labels) -> str | None:
    sizes, users = rows.values[:, SIZE][:, ::-1], np.isin(rows.names, list(USUAL_SIZES))
    solid = (sizes > 0).all(axis=1)  # Results may hold 2D boxes alone.
    by_class = {n: list(sizes[solid & (rows.names == n)][:_ENOUGH_BOXES]) for n in USUAL_SIZES}
    if fault := form_fault(by_class, side.in_kitti_form, side.reading, side.option):
        return fault
    if (rows.names != DONT_CARE).any() and not users.any():
        names = ", ".join(name for name, _ in Counter(rows.names.tolist()).most_common(5))
        return f"no class here ({names}) is Car, Pedestrian or Cyclist; --class-map renames them"
    close = users & solid & (rows.distances() < _CLOSE)
    uncounted = (rows.pixel_heights() < min(MIN_HEIGHT)) | (rows.values[:, OCCLUSION] > 2)
    if close.sum() >= 3 and uncounted[close].all():
        return (
            "the 2D boxes or occlusions are dummies, by which KITTI's rules count nothing; give "
            "--no-camera"
        )
    return None


def _require_same_origin(truth: Side, found: Side) -> None:
    lifts = []
    for ours, theirs in list(zip(truth.frames, found.frames, strict=True))[:_ENOUGH_FRAMES]:
        gaps = ours.values[:, None, PLACE] - theirs.values[:, PLACE]  # y points down
        same = (np.hypot(gaps[..., 0], gaps[..., 2]) < _SAME_PLACE) & (
            (ours.names[:, None] == theirs.names) & (ours.names != DONT_CARE)[:, None]
        )
        lifts += (gaps[..., 1] / ours.values[:, [SIZE.start]])[same].tolist()
    for side, sign in ((found, 1), (truth, -1)):
        if likely := is_half_off([sign * lift for lift in lifts], side.in_kitti_form):
            raise InputError(
                f"{side.folder}: its boxes lie half their height off the others, as if placed by "
                f"their {likely}; give {side.option('origin', likely)}, or the other origin if "
                "they are right"
            )


def _note_few(truth: Labels) -> None:
    levels = truth.difficulty()
    for name in USUAL_SIZES:
        counts = [int(np.sum((truth.names == name) & (levels <= k))) for k in range(UNRATED)]
        if name in truth.names and counts[0] < _FULL_CURVE:
            log.warning(
                "note: %s has %d easy, %d moderate and %d hard objects; with 40 or fewer, even "
                "perfect results score under 100",
                *(name, *counts),
            )
