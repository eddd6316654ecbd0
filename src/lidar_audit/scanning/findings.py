"""From the checks' scores to ranked, grouped findings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lidar_audit.geometry.boxes import distance_to_footprints, rotate
from lidar_audit.records.findings import CheckRun, Finding, Findings
from lidar_audit.records.frame import Objects
from lidar_audit.scanning.checks.base import Spots
from lidar_audit.scanning.checks.beams import FreeSpace, OffBeam, SharedRays
from lidar_audit.scanning.checks.boxes import BoxFit, BoxSize
from lidar_audit.scanning.scanner import CHECKS, Scanner, Summary
from lidar_audit.scanning.sizes import UsualSizes

_ONE_PLACE = 1.5  # metres
_ON_AN_OBJECT, _ON_THE_BOX = 1.0, 0.3
_BOX_CHECKS = BoxSize.name, BoxFit.name
_BEAM_CHECKS = OffBeam.name, FreeSpace.name, SharedRays.name
_SENSOR_CHECKS = {kind.name for kind in CHECKS if kind.of_sensor}


def conclude(scanner: Scanner, data: str, split: str) -> Findings:
    summaries = scanner.summaries
    spots = scanner.spots(summaries)
    pairs = zip(summaries, spots, strict=True)
    found = [each for pair in pairs for each in findings_in(*pair, scanner.sample.sizes)]
    found.sort(key=_gravity, reverse=True)
    groups: dict[object, int] = {}
    for finding in found:
        likeness = finding.check, finding.near, finding.place
        finding.group = groups.setdefault(likeness, len(groups) + 1)

    judged = Counter(name for by_check in spots for name in by_check)
    fired = Counter(k for by_check in spots for k, v in by_check.items() if (v[:, 3] >= 1).any())
    checks = []
    for kind in CHECKS:
        name, left_out = kind.name, len(summaries) - judged[kind.name]
        in_part = f"left out {left_out:,} of {len(summaries):,} frames: {kind.leaves_out}"
        checks.append(
            CheckRun(
                name=name,
                finds=(kind.__doc__ or "").splitlines()[0],
                ran=name in scanner.checks,
                reason=scanner.reasons.get(name, in_part if left_out else ""),
                frames=judged[name],
                flagged=fired[name],
            )
        )
    on_beams = judged[OffBeam.name] == len(summaries)
    return Findings(
        data=data,
        split=split,
        verdict="flagged" if found else "nothing-found" if on_beams else "unchecked",
        frames=len(summaries),
        checks=checks,
        flagged=found,
    )


def findings_in(
    summary: Summary, by_check: dict[str, Spots], sizes: UsualSizes
) -> Iterator[Finding]:
    """One for each place, under the check that speaks most clearly."""
    raw = [
        Finding(
            frame=summary.id,
            check=name,
            score=round(score, 3),
            centre=np.round(centre, 3).tolist(),
            also=[],
            impossible=name in _SENSOR_CHECKS,
        )
        for name, spots in by_check.items()
        for *centre, score in spots[spots[:, 3] >= 1].tolist()
    ]
    raw.sort(key=_gravity, reverse=True)
    while raw:
        first, objects = raw[0], replace(summary.objects, boxes=sizes.restored(summary.objects))
        same = [np.hypot(*np.subtract(f.centre, first.centre)[:2]) < _ONE_PLACE for f in raw]
        first.also = sorted({f.check for f, s in zip(raw, same, strict=True) if s} - {first.check})
        if first.check in _BOX_CHECKS:
            _point_at_strays(first, by_check, objects)
        _relate(first, objects)
        raw = [f for f, s in zip(raw, same, strict=True) if not s]
        yield first


def _point_at_strays(finding: Finding, by_check: dict[str, Spots], objects: Objects) -> None:
    """A stray or two prove nothing, but on an object with an odd label they show where to look."""
    row = np.linalg.norm(objects.boxes[:, :2] - finding.centre[:2], axis=1).argmin()
    spots = np.concatenate(
        [np.zeros((0, 4)), *(by_check[k] for k in _BEAM_CHECKS if k in by_check)]
    )
    spots = spots[distance_to_footprints(spots[:, :2], objects.boxes[[row]])[:, 0] < _ON_THE_BOX]
    if len(spots) and spots[:, 3].max() < 1:  # Any more has a finding of its own.
        finding.centre = tuple(spots[spots[:, 3].argmax(), :3].round(3).tolist())


def _relate(finding: Finding, objects: Objects) -> None:
    gaps = distance_to_footprints(np.array([finding.centre[:2]]), objects.boxes)[0]
    if gaps.min(initial=np.inf) >= _ON_AN_OBJECT:
        return
    finding.near, box = str(objects.names[gaps.argmin()]), objects.boxes[gaps.argmin()]
    forward, left, up = rotate(finding.centre - box[:3], -box[6]) / (box[3:6] / 2)
    if up > 0.95:
        finding.place = "above"
    elif abs(forward) > 0.7:
        finding.place = "at the front of" if forward > 0 else "at the rear of"
    else:
        finding.place = "beside" if abs(left) > 1 else "on"


def _gravity(finding: Finding) -> tuple[bool, float]:
    return finding.impossible, finding.score
