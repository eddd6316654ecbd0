"""The public function that looks for tampered frames."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lidar_audit.api.data import Data, opened
from lidar_audit.attacks.known import known_triggers
from lidar_audit.data.faults import Faults
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.formats import Dataset
from lidar_audit.data.layout import ALL
from lidar_audit.records.findings import Findings
from lidar_audit.records.frame import spread_indices
from lidar_audit.scanning.checks.base import PointCheck
from lidar_audit.scanning.findings import conclude
from lidar_audit.scanning.planting import self_test as plant_and_scan
from lidar_audit.scanning.scanner import Scanner
from lidar_audit.scanning.scene import Scene
from lidar_audit.support.files import (
    PathLike,
    new_folder,
    require_outside,
    require_unused,
    write_text,
)
from lidar_audit.support.progress import log
lazy from lidar_audit.report.finding_pictures import draw
lazy from lidar_audit.report.page import render_scan

_MOST_PICTURES, _FRAMES_FOR_FAULTS = 500, 16


def scan(
    data: Data, out: PathLike | None = None, *, self_test: bool = False, seed: int = 0
) -> Findings:
    """Look for tampered frames, with no model and no clean reference.

    A new folder `out` gets the findings, a page of pictures, and lists without the flagged frames.
    `self_test` also plants known triggers in copies of the frames, by `seed`.
    """
    dataset = opened(data, ALL)
    if out is not None:
        require_outside(Path(out), dataset.root)
        require_unused(Path(out))
    if isinstance(dataset, FolderDataset):
        _note_faults(dataset)
    scanner = Scanner(dataset.as_recorded, len(dataset))
    findings = conclude(scanner, dataset.root.resolve().name, dataset.split)
    if self_test:
        findings.self_test = plant_and_scan(scanner, dataset.as_recorded, known_triggers(), seed)
    if out is not None:
        with new_folder(Path(out)) as folder:
            findings.write(folder / "findings.json")
            pictures = _pictures(findings, dataset, scanner)
            write_text(folder / "findings.html", render_scan(findings, pictures))
            for name, ids in _splits(dataset).items():
                write_text(folder / "ImageSets" / f"{name}.txt", _kept(ids, findings))
    return findings


def _note_faults(dataset: FolderDataset) -> None:
    if reason := dataset.layout.reader.no_labels():
        log.info("scanning without labels, as %s", reason)
        return
    faults = Faults(dataset.reading, dataset.layout.is_kitti)
    for index in spread_indices(len(dataset), _FRAMES_FOR_FAULTS):
        faults.add(dataset.as_recorded(index))
    if fault := next(faults.found(), None):
        log.warning("warning: the label checks will mislead, as %s", fault)


def _splits(dataset: Dataset) -> dict[str, list[str]]:
    """Those that were scanned whole."""
    splits = {dataset.split: dataset.ids}
    if isinstance(dataset, FolderDataset) and dataset.split == ALL:
        return dataset.layout.labelled_splits() or splits
    return splits


def _kept(ids: Iterable[str], findings: Findings) -> str:
    flagged = findings.flagged_frames()
    return "".join(f"{id_}\n" for id_ in ids if id_ not in flagged)


def _pictures(findings: Findings, dataset: Dataset, scanner: Scanner) -> dict[object, bytes]:
    wanted, pictures = defaultdict(list), dict[object, bytes]()
    for finding in findings.flagged[:_MOST_PICTURES]:
        wanted[finding.frame].append(finding)
    for frame_id, found in wanted.items():
        scene = Scene(dataset.as_recorded(dataset.ids.index(frame_id)))
        for finding in found:
            check = scanner.checks[finding.check]
            suspects = check.suspects(scene) if isinstance(check, PointCheck) else None
            suspects = np.zeros(len(scene.points), np.bool_) if suspects is None else suspects
            pictures[frame_id, finding.centre] = draw(scene.frame, finding.centre, suspects)
    return pictures
