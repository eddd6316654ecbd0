"""Public functions that run studies and report on them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.data.formats import folder_layout
from lidar_audit.records.results import PROGRESS_FILE, PROGRESS_REPORT, RESULTS_FILE, Results, Scale
from lidar_audit.records.usage import Forecast, Usage
from lidar_audit.report.files import write_files
from lidar_audit.study.output import STORE, require_run_folder
from lidar_audit.study.reading import read_study
from lidar_audit.study.runner import Where, forecast_study, run_study
from lidar_audit.study.spec import StudySpec
from lidar_audit.study.upkeep import usage
from lidar_audit.support.files import PathLike, require_outside

_DEMO_FRAMES = 1400


def run(
    study: PathLike,
    out: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    data: PathLike | None = None,
    store: PathLike | None = None,
    scale: Scale | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    workers: int | None = None,
) -> Results:
    """Run a study file or a bundled study, and write its results and report to `out`.

    `changes` is like `{"attack.moba.rate": 0.3}`. Finished stages are kept in `store`, by default
    `out/store`, and are not run again. A cell that fails has the `status` "failed". `waiting` in
    the results names any external victims whose results are still to come. A study with two scales
    runs at the paper's unless told otherwise. Stages run on the workers of a Dask `scheduler`, or
    on `workers` local ones.
    """
    spec, out, store = _resolved(study, out, changes, data, store, scale)
    results = run_study(spec, os.fspath(study), out, Where(store, device, scheduler, workers))
    if results.cells:
        write_files(results, out)
    return results


def forecast(
    study: PathLike,
    out: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    data: PathLike | None = None,
    store: PathLike | None = None,
    scale: Scale | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Forecast:
    """The stages of the same `run`: which are stored, and about what the others would cost."""
    spec, _, store = _resolved(study, out, changes, data, store, scale)
    return forecast_study(spec, os.fspath(study), Where(store, device, scheduler, None))


def demo(
    out: PathLike = "runs/demo", changes: Mapping[str, Any] | None = None, *, device: str = "auto"
) -> Results:
    """Run the study `quick` on simulated scenes."""
    return run("quick", out, {"data.simulate": _DEMO_FRAMES, **(changes or {})}, device=device)


def write_report(folder: PathLike) -> Path:
    """Build the page, figures and tables from the results in `folder`, and return the page's path.

    Those of a run that has not finished do not replace those of an earlier one that has.
    """
    folder = Path(folder)
    if not (folder / PROGRESS_FILE).exists():
        return write_files(Results.read(folder / RESULTS_FILE), folder)
    beside = folder / PROGRESS_REPORT if (folder / RESULTS_FILE).exists() else folder
    return write_files(Results.read(folder / PROGRESS_FILE), beside)


def inspect_store(folder: PathLike, *, prune: bool = False) -> Usage:
    """The size of a store, or of a run's own. `prune` removes what no kept run needs."""
    folder = Path(folder)
    return usage(folder / STORE if (folder / STORE).is_dir() else folder, prune)


def default_folder(study: PathLike) -> Path:
    return Path("runs") / Path(study).stem


def _resolved(
    study: PathLike,
    out: PathLike | None,
    changes: Mapping[str, Any] | None,
    data: PathLike | None,
    store: PathLike | None,
    scale: Scale | None,
) -> tuple[StudySpec, Path, Path]:
    given = {"data.path": os.fspath(data), "data.simulate": None} if data else {}
    spec = read_study(study, {**given, **(changes or {})}, scale)
    out = Path(out) if out else default_folder(study)
    store = Path(store) if store else out / STORE
    require_run_folder(out)
    if spec.data.path:
        for folder in (out, store):
            require_outside(folder, folder_layout(Path(spec.data.path), spec.data).root)
    return spec, out, store
