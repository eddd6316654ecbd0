"""What a store holds, and what a study would add to it."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lidar_audit
from lidar_audit.cli import options as shared
from lidar_audit.cli import output
from lidar_audit.support.units import duration, size
lazy from lidar_audit.records.usage import Forecast

_MOST_LISTED = 200


def store(
    folder: Annotated[Path, Argument(metavar="DIR", help="A store, or a run's folder.")],
    prune: Annotated[bool, Option("--prune", help="Remove what no kept run needs.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Show a store's size, and remove what no kept run needs."""
    usage = lidar_audit.inspect_store(folder, prune=prune)
    lines = [f"{usage.entries:,} entries, {size(usage.bytes)}"]
    lines += [f"  used by {run}" for run in usage.runs]
    lines += [f"  once used by {run}, which is gone" for run in usage.lost_runs]
    unneeded = f"{usage.unneeded_entries:,} entries, {size(usage.unneeded_bytes)}"
    if prune:
        lines.append(f"Removed {usage.removed_entries:,} entries, {size(usage.removed_bytes)}")
    else:
        lines.append(
            f"No kept run needs {unneeded}"
            + "; --prune removes them" * bool(usage.unneeded_entries)
        )
    output.show(as_json, usage.model_dump(), *lines)


def show_forecast(forecast: Forecast, as_json: bool) -> None:
    stages, by_kind = forecast.stages, defaultdict(list)
    lines = output.columns(("stored" if s.stored else "to run", s.title) for s in stages)
    if len(lines) > _MOST_LISTED:
        lines = [f"--json lists all {len(stages):,} stages."]
    for stage in stages:
        by_kind[stage.kind].append(stage)
    rows = [("stages", "stored", "to run", "time", "disk")]
    for kind, own in {**by_kind, "all": stages}.items():
        stored, seconds = sum(s.stored for s in own), sum(s.seconds for s in own)
        counts = f"{stored:,}", f"{len(own) - stored:,}"
        rows.append((kind, *counts, duration(seconds), size(sum(s.bytes for s in own))))
    lines += ["", *output.columns(rows, right_from=1), ""]
    lines.append(
        f"{forecast.cells:,} cells. Times are estimates, for one {forecast.device} worker."
    )
    output.show(as_json, forecast.model_dump(), *lines)
