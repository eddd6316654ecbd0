"""Planning Mirage's 320 cells with three seeds, and the size and speed of their report.

    python benchmarks/sweep_scale.py DATA RUN

RUN is the folder of a finished small `mirage-sweep`. Its cells, repeated, fill the large grid, so
the page has the right size but made-up figures. Needs chromium on PATH.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from lidar_audit.records.results import Results
from lidar_audit.records.sweep import Place
from lidar_audit.report.files import write_files

# The paper's 0.1% poisons no frame of a set of 1,000.
GRID = {
    "rate": [0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.12],
    "radius": [0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5, 2.0],
    "copies": [0.5, 1, 2, 4],
}


def time_planning(data, out):
    changes = ["seeds=[0,1,2]", *(f"attack.{key}={values}" for key, values in GRID.items())]
    command = [sys.executable, "-m", "lidar_audit", "run", "mirage-sweep", "--scale", "small"]
    command += ["--data", data, "--out", out, "--dry-run", "--json"]
    started = time.perf_counter()
    done = subprocess.run(
        [*command, *(f"--set={c}" for c in changes)], check=True, capture_output=True
    )
    seconds, forecast = time.perf_counter() - started, json.loads(done.stdout)
    print(f"{forecast['cells']} cells, {len(forecast['stages'])} stages")
    print(f"planning: {forecast['planning_seconds']:.2f} s; the whole dry run: {seconds:.2f} s")


def enlarged(results):
    *small, control = results.cells
    places = [dict(zip(GRID, each, strict=True)) for each in itertools.product(*GRID.values())]
    cells = []
    for number, (at, cell) in enumerate(zip(places, itertools.cycle(small))):
        changes = {
            "settings": cell.settings | at,
            "place": Place(table=0, cells=len(places), at=at),
            "examples": cell.examples if number < len(small) else [],
        }
        cells.append(cell.model_copy(update=changes))
    triggers = list(itertools.islice(itertools.cycle(results.triggers), len(GRID["radius"])))
    return results.model_copy(update={"cells": [*cells, control], "triggers": triggers})


def time_report(results, out):
    started = time.perf_counter()
    path = write_files(results, out)
    seconds, megabytes = time.perf_counter() - started, path.stat().st_size / 1e6
    print(f"report: built in {seconds:.1f} s, {megabytes:.1f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(path.absolute().as_uri())
        page.wait_for_selector("output b")
        print(f"opens in {time.perf_counter() - started:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "run", "--keep"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_planning(args.data, folder)
        time_report(enlarged(Results.read(args.run / "results.json")), args.keep or Path(folder))


if __name__ == "__main__":
    main()
