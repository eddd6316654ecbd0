"""The folder that a study writes to."""

import itertools
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from lidar_audit.records.results import (
    FIGURES,
    OUTCOMES_FILE,
    PROGRESS_FILE,
    PROGRESS_REPORT,
    REPORT_FILE,
    RESULTS_FILE,
    TABLES,
    Results,
)
from lidar_audit.study.assembly import Outcome
from lidar_audit.study.cells import Measured
from lidar_audit.study.evidence import Evidence
from lidar_audit.study.spec import EXTERNAL
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import atomic, write_text
from lidar_audit.support.progress import log
from lidar_audit.support.tables import csv_lines

STORE = "store"
_EARLIER = "earlier"
_OUTPUTS = (RESULTS_FILE, OUTCOMES_FILE, REPORT_FILE, "manifests", "triggers", FIGURES, TABLES)


def require_run_folder(out: Path) -> None:
    """`out` must be new, empty, or a folder that a study has written to before."""
    if out.is_file():
        raise InputError(f"{out}: is a file, not a folder")
    for path in (out / name for name in (*_OUTPUTS, _EARLIER, EXTERNAL, PROGRESS_REPORT)):
        if path.is_symlink():
            raise InputError(f"{path}: is a link, and results are not written through one")
    if (
        out.exists()
        and any(out.iterdir())
        and not any((out / n).exists() for n in (STORE, EXTERNAL, RESULTS_FILE, PROGRESS_FILE))
    ):
        raise InputError(f"{out}: holds other files; choose a new or empty folder")


def write_progress(out: Path, results: Results) -> None:
    results.write(out / PROGRESS_FILE)


def end_progress(out: Path) -> None:
    (out / PROGRESS_FILE).unlink(missing_ok=True)
    shutil.rmtree(out / PROGRESS_REPORT, ignore_errors=True)


def write_results(out: Path, results: Results, outcomes: Sequence[Outcome]) -> None:
    """`results.json` is written last, so that it marks a finished run."""
    text = results.text()
    if (out / RESULTS_FILE).exists() and (out / RESULTS_FILE).read_bytes() != text.encode():
        _set_aside(out)
    measured = {k: each for k, each in enumerate(outcomes) if isinstance(each, Measured)}
    for number, cell in results.finished().items():
        plan = measured[number].plan
        plan.test.write(out / "manifests" / f"cell-{number}-test.json")
        for run in cell.runs:
            plan.training[run.seed].write(out / run.manifest)
    for number, trigger in enumerate(results.triggers):
        trigger.write(out / "triggers" / f"trigger-{number}.json")
    _write_outcomes(out / OUTCOMES_FILE, measured)
    write_text(out / RESULTS_FILE, text)


def _set_aside(out: Path) -> None:
    folders = (out / _EARLIER / str(number) for number in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    for name in _OUTPUTS:
        if (out / name).exists():
            (out / name).rename(folder / name)
    log.info("the earlier, different results are now in %s", folder)


def _write_outcomes(path: Path, measured: Mapping[int, Measured]) -> None:
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        file.writelines(csv_lines([["cell", "attack", "victim", *Evidence.COLUMNS]]))
        for number, each in measured.items():
            [start] = csv_lines([[number, each.cell.attack, each.cell.victim, ""]])
            file.writelines(start[:-1] + line for line in each.outcomes)
