"""The folder that a study writes to."""

import csv
import itertools
from collections.abc import Sequence
from pathlib import Path

from lidar_audit.records.results import OUTCOMES_FILE, REPORT_FILE, RESULTS_FILE, Results
from lidar_audit.study.evidence import Evidence
from lidar_audit.study.spec import EXTERNAL
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import atomic, write_text
from lidar_audit.support.progress import log

STORE = "store"
_EARLIER = "earlier"
_OUTPUTS = (RESULTS_FILE, OUTCOMES_FILE, REPORT_FILE, "manifests", "triggers")


def require_run_folder(out: Path) -> None:
    """`out` must be new, empty, or a folder that a study has written to before."""
    if out.is_file():
        raise InputError(f"{out}: is a file, not a folder")
    if (
        out.exists()
        and any(out.iterdir())
        and not any((out / n).exists() for n in (STORE, EXTERNAL, RESULTS_FILE))
    ):
        raise InputError(f"{out}: holds other files; choose a new or empty folder")


def write_results(out: Path, results: Results, evidence: Sequence[Evidence]) -> None:
    """`results.json` is written last, so that it marks a finished run."""
    text = results.text()
    if (out / RESULTS_FILE).exists() and (out / RESULTS_FILE).read_bytes() != text.encode():
        _set_aside(out)
    for number, (cell, each) in enumerate(zip(results.cells, evidence, strict=True)):
        each.plan.test.write(out / "manifests" / f"cell-{number}-test.json")
        for run in cell.runs:
            each.plan.training[run.seed].write(out / run.manifest)
    for number, trigger in enumerate(results.triggers):
        trigger.write(out / "triggers" / f"trigger-{number}.json")
    _write_outcomes(out / OUTCOMES_FILE, evidence)
    write_text(out / RESULTS_FILE, text)


def _set_aside(out: Path) -> None:
    folders = (out / _EARLIER / str(number) for number in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    for name in _OUTPUTS:
        if (out / name).exists():
            (out / name).rename(folder / name)
    log.info("the earlier, different results are now in %s", folder)


def _write_outcomes(path: Path, evidence: Sequence[Evidence]) -> None:
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["cell", "attack", "victim", *Evidence.COLUMNS])
        for number, each in enumerate(evidence):
            for row in each.rows():
                writer.writerow(map(_as_text, [number, each.plan.name, each.victim, *row]))


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
