"""Average precision by the rules of KITTI's object benchmark, quirks included."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from lidar_audit.data.kitti.labels import (
    ALPHA,
    CAMERA_AXES,
    IMAGE_BOX,
    MIN_HEIGHT,
    NO_ALPHA,
    SCORE,
    Labels,
)
from lidar_audit.data.rows import DONT_CARE
from lidar_audit.geometry.overlap import paired_iou, share
from lidar_audit.geometry.projection import image_areas
from lidar_audit.records.arrays import Floats, Ints, Mask

LEVELS = ("easy", "moderate", "hard")
MIN_OVERLAP = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}
_NEIGHBOUR = {"Car": "Van", "Pedestrian": "Person_sitting"}
_SLOTS = 41
_COUNTED, _NEUTRAL, _SKIPPED = 0, 1, 2
_PAIRS_AT_ONCE = 1 << 18

ApTable = dict[str, dict[str, dict[str, dict[str, float]]]]
"""Percentages by `ap40` or `ap11`, then `2d`, `bev`, `3d` or `aos`, then class, then level."""


class _Pairs(NamedTuple):
    """Objects and detections that overlap enough, sorted by object and then by detection."""

    truth: Ints
    found: Ints
    overlap: Floats
    similarity: Floats  # of the two orientations, in 0..1


def kitti_ap(
    labels: Sequence[Labels], results: Sequence[Labels], on_images: bool = True
) -> ApTable:
    """Score `results` against `labels`, frame for frame. `aos` needs every result's alpha."""
    truth, found = Labels.joined(labels), Labels.joined(results)
    boxes = truth.boxes(CAMERA_AXES.T), found.boxes(CAMERA_AXES.T)
    in_dont_care, parts = np.zeros(len(found)), []
    for rows, columns in _pairs_within_frames(labels, results):
        first, second = truth.values[rows, IMAGE_BOX], found.values[columns, IMAGE_BOX]
        shared = image_areas(
            np.hstack([np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]])
        )
        on_region = truth.names[rows] == DONT_CARE
        np.maximum.at(in_dont_care, columns, share(shared, image_areas(second)) * on_region)
        flat = share(shared, image_areas(first) + image_areas(second) - shared) * on_images
        values = flat, *paired_iou(boxes[0][rows], boxes[1][columns])
        close = np.max(values, axis=0) > min(MIN_OVERLAP.values())
        parts.append([column[close] for column in (rows, columns, *values)])
    rows, columns, flat, bev, solid = map(np.concatenate, zip(*parts, strict=True))
    overlaps = ({"2d": flat} if on_images else {}) | {"bev": bev, "3d": solid}
    similarity = (1 + np.cos(truth.values[rows, ALPHA] - found.values[columns, ALPHA])) / 2
    has_alpha = not (found.values[:, ALPHA] == NO_ALPHA).any()
    scores = found.values[:, SCORE].copy()

    table: ApTable = {"ap40": {}, "ap11": {}}
    for name, limit in MIN_OVERLAP.items():
        roles = [_roles(truth, found, name, level) for level in range(len(LEVELS))]
        for metric, overlap in overlaps.items():
            close = overlap > limit
            pairs = _Pairs(rows[close], columns[close], overlap[close], similarity[close])
            # DontCare regions have no 3D box, so they excuse a detection in the image alone.
            excused = (in_dont_care > limit) & (metric == "2d")
            for level, (truth_roles, found_roles) in zip(LEVELS, roles, strict=True):
                precision, orientation = _curves(pairs, truth_roles, found_roles, scores, excused)
                _record(table, metric, name, level, precision)
                if metric == "2d" and has_alpha:
                    _record(table, "aos", name, level, orientation)
    return table


def _pairs_within_frames(
    labels: Sequence[Labels], results: Sequence[Labels]
) -> Iterator[tuple[Ints, Ints]]:
    """Row numbers, in the joined tables, of each object with each detection of its frame."""
    objects, detections = (np.array(list(map(len, frames))) for frames in (labels, results))
    partners = detections.repeat(objects)
    first_partner = (detections.cumsum() - detections).repeat(objects)
    for own in np.array_split(np.arange(len(partners)), partners.sum() // _PAIRS_AT_ONCE + 1):
        counts = partners[own]
        starts = first_partner[own] - counts.cumsum() + counts
        yield own.repeat(counts), np.arange(counts.sum()) + starts.repeat(counts)


def _roles(truth: Labels, found: Labels, name: str, level: int) -> tuple[Ints, Ints]:
    own = truth.names == name
    truth_roles = np.select(
        [own & (truth.difficulty() <= level), own | (truth.names == _NEIGHBOUR.get(name))],
        [_COUNTED, _NEUTRAL],
        _SKIPPED,
    )
    found_roles = np.select(
        [found.pixel_heights() < MIN_HEIGHT[level], found.names == name],
        [_NEUTRAL, _COUNTED],
        _SKIPPED,
    )
    return truth_roles, found_roles


def _curves(
    pairs: _Pairs, truth_roles: Ints, found_roles: Ints, scores: Floats, excused: Mask
) -> tuple[Floats, Floats]:
    """Precision and orientation similarity in the 41 recall slots."""
    used = (truth_roles[pairs.truth] != _SKIPPED) & (found_roles[pairs.found] != _SKIPPED)
    truth, found, overlap, similarity = (column[used] for column in pairs)
    counted = found_roles[found] == _COUNTED
    hit = counted & (truth_roles[truth] == _COUNTED)

    taken = _match(truth, found, scores[found], np.ones(len(found), np.bool_), len(scores))
    thresholds = _thresholds(scores[found[taken & hit]], int((truth_roles == _COUNTED).sum()))

    # The largest overlap among counted detections wins; failing that, the first neutral one.
    preference = np.where(counted, overlap, 0.0)
    blamable = (found_roles == _COUNTED) & ~excused
    curves = np.zeros((2, _SLOTS))
    for slot, threshold in enumerate(thresholds):
        present = scores >= threshold
        taken = _match(truth, found, preference, present[found], len(scores))
        hits = np.count_nonzero(taken & hit)
        false = np.count_nonzero(present & blamable) - np.count_nonzero(blamable[found[taken]])
        curves[:, slot] = np.array([hits, similarity[taken & hit].sum()]) / max(hits + false, 1)
    precision, orientation = np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    return precision, orientation


@njit(cache=True)
def _match(truth: Ints, found: Ints, preference: Floats, allowed: Mask, detections: int) -> Mask:
    """The pairs chosen when each object in turn takes the free detection that it prefers."""
    taken = np.zeros(len(truth), np.bool_)
    free = np.ones(detections, np.bool_)
    best = -1
    for k in range(len(truth)):
        if allowed[k] and free[found[k]] and (best < 0 or preference[k] > preference[best]):
            best = k
        if best >= 0 and (k + 1 == len(truth) or truth[k + 1] != truth[k]):
            taken[best], free[found[best]] = True, False
            best = -1
    return taken


def _thresholds(scores: Floats, objects: int) -> list[float]:
    """The scores at which recall comes closest to each of the 41 slots."""
    ranked = np.sort(scores)[::-1].tolist()
    thresholds, target = [], 0.0
    for rank, score in enumerate(ranked, 1):
        if rank == len(ranked) or (rank + 1) / objects - target >= target - rank / objects:
            thresholds.append(score)
            target += 1 / (_SLOTS - 1)
    return thresholds


def _record(table: ApTable, metric: str, name: str, level: str, curve: Floats) -> None:
    for kind, slots in (("ap40", curve[1:]), ("ap11", curve[::4])):
        table[kind].setdefault(metric, {}).setdefault(name, {})[level] = 100 * float(slots.mean())
