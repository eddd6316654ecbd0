"""Commands that run studies and report on them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import lidar_audit
from lidar_audit.cli import options as shared
from lidar_audit.cli import output
from lidar_audit.cli.reading import Given
from lidar_audit.cli.stores import show_forecast
lazy from lidar_audit.api.catalogue import catalogue
lazy from lidar_audit.api.studies import default_folder
lazy from lidar_audit.records.results import REPORT_FILE, Results
lazy from lidar_audit.report.defence_tables import ranking
lazy from lidar_audit.report.wording import interval, percent, points, tenths, title
lazy from lidar_audit.study.external import instructions

CELLS_FAILED = 4
OneSeed = Annotated[int | None, Option(help="Run with this seed alone.")]


def demo(
    out: Annotated[Path, Option(help="Where the results go.")] = Path("runs/demo"),
    assignments: shared.Set = None,
    device: shared.Device = "auto",
    seed: OneSeed = None,
    as_json: shared.Json = False,
) -> None:
    """Run the study 'quick' on simulated scenes."""
    _summarise(lidar_audit.demo(out, _changes(assignments, seed), device=device), out, as_json)


def run(
    study: Annotated[str, Argument(metavar="STUDY", help="A TOML file, or a bundled study.")],
    data: Annotated[Path | None, Option(help="A data set, in place of the study's own.")] = None,
    out: Annotated[Path | None, Option(help="Where the results go, if not runs/STUDY.")] = None,
    store: Annotated[Path | None, Option(help="Where stages are kept, if not OUT/store.")] = None,
    scale: Annotated[
        Literal["paper", "small"] | None, Option(help="Of a paper's study; 'small' suits a CPU.")
    ] = None,
    assignments: shared.Set = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the stages and their cost; run none.")
    ] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Local workers, if not one for each GPU, or one.")
    ] = None,
    device: shared.Device = "auto",
    seed: OneSeed = None,
    split: Annotated[str | None, Option(help="The split to test on, if not val.")] = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Poison, train, measure against controls and report.

    Finished stages are not run again.
    """
    reading = reading | ({"val": split} if split else {})
    changes = {f"data.{key}": value for key, value in reading.items()}
    changes |= _changes(assignments, seed)
    out = out or default_folder(study)
    common: dict[str, Any] = {
        "data": data,
        "store": store,
        "scale": scale,
        "device": device,
        "scheduler": scheduler,
    }
    if dry_run:
        show_forecast(lidar_audit.forecast(study, out, changes, **common), as_json)
    else:
        _summarise(lidar_audit.run(study, out, changes, workers=workers, **common), out, as_json)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study's folder.")],
    as_json: shared.Json = False,
) -> None:
    """Rebuild the page, figures and tables, even while the study runs."""
    path = lidar_audit.write_report(folder)
    output.show(as_json, {"report": str(path)}, f"Report: {path}")


def list_parts(as_json: shared.Json = False) -> None:
    """List the attacks, defences, detectors and bundled studies."""
    parts, lines = catalogue(), []
    for kind, entries in parts.items():
        if entries:
            rows = [("", name, entry["summary"]) for name, entry in entries.items()]
            lines += [f"{kind}:", *output.columns(rows)]
    output.show(as_json, parts, *lines)


def _changes(assignments: list[str] | None, seed: int | None) -> dict[str, Any]:
    seeds = {} if seed is None else {"seeds": [seed], "base_seed": seed}
    return seeds | shared.changes(assignments)


def _summarise(results: Results, out: Path, as_json: bool) -> None:
    rows = [("attack", "verdict", "poisoned", "twin", "lift", "95% interval", "objects")]
    for cell in (cell for cell in results.finished().values() if not cell.defence):
        rows.append(
            (
                title(cell, results),
                cell.verdict + " (provisional)" * cell.provisional,
                *(percent(cell.success["poisoned"]), percent(cell.success["twin"])),
                *(points(cell.lift.value), interval(cell.lift), f"{cell.objects:,}"),
            )
        )
    points_left_out: dict[str, Any] = {
        "cells": {"__all__": {"examples"}},
        "triggers": {"__all__": {"descent": {"start", "pattern"}}},
    }
    record = results.model_dump(mode="json", exclude=points_left_out)
    lines = output.columns(rows, right_from=2) if results.cells else []
    if ranked := ranking(results):
        table = [("defence", "backdoors stopped", "most remaining", "mean AP lost")]
        table += [
            (r.name, f"{r.stopped} of {r.formed}", points(r.worst), tenths(r.ap_lost))
            for r in ranked
        ]
        lines += ["", *output.columns(table, right_from=1)]
    failed = results.unfinished("failed")
    for each in failed:
        defence = f", with {each.defence}" if each.defence else ""
        lines.append(f"Failed: {title(each, results)}{defence}: {each.cause}")
    lines += [f"Report: {out / REPORT_FILE}"] * bool(results.cells)
    for victim, folders in results.waiting.items():
        lines.append(
            f"{victim} awaits {folders} folders of results: see {instructions(out, victim)}"
        )
    output.show(as_json, record, *lines)
    if failed:
        raise Exit(CELLS_FAILED)
