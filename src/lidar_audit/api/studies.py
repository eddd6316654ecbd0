"""Public functions that run studies and report on them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.data.formats import kitti_layout
from lidar_audit.detectors.loading import choose_device
from lidar_audit.records.results import REPORT_FILE, RESULTS_FILE, Results, Scale
from lidar_audit.report.page import render
from lidar_audit.study.output import STORE, require_run_folder, write_results
from lidar_audit.study.runner import run_study
from lidar_audit.study.spec import read_study
from lidar_audit.study.store import Store
from lidar_audit.support.files import PathLike, require_outside, write_text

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
) -> Results:
    """Run a study file or a bundled study, and write its results and report to `out`.

    `changes` is like `{"attack.moba.rate": 0.3}`. Finished stages are kept in `store`, by default
    `out/store`, and are not run again. `waiting` in the results names any external victims whose
    results are still to come. A study with two scales runs at the paper's unless told otherwise.
    """
    given = {"data.path": os.fspath(data), "data.simulate": None} if data else {}
    spec = read_study(study, {**given, **(changes or {})}, scale)
    out = Path(out) if out else default_folder(study)
    store = Path(store) if store else out / STORE
    require_run_folder(out)
    if spec.data.path:
        for folder in (out, store):
            require_outside(folder, kitti_layout(Path(spec.data.path), spec.data).root)
    results, evidence = run_study(spec, os.fspath(study), out, Store(store), choose_device(device))
    if results.cells:
        write_results(out, results, evidence)
        write_report(out)
    return results


def demo(
    out: PathLike = "runs/demo", changes: Mapping[str, Any] | None = None, *, device: str = "auto"
) -> Results:
    """Run the study `quick` on simulated scenes."""
    return run("quick", out, {"data.simulate": _DEMO_FRAMES, **(changes or {})}, device=device)


def write_report(folder: PathLike) -> Path:
    """Build `report.html` from the `results.json` in `folder`, and return its path."""
    path = Path(folder) / REPORT_FILE
    write_text(path, render(Results.read(Path(folder) / RESULTS_FILE)))
    return path


def default_folder(study: PathLike) -> Path:
    return Path("runs") / Path(study).stem
