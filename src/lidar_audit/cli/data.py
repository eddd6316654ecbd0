"""Commands that need no model."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import lidar_audit
from lidar_audit.cli import options as shared
from lidar_audit.cli import output
from lidar_audit.cli.reading import Given, open_data

NewFolder = Annotated[Path, Argument(metavar="OUT", help="A new folder.")]


def inspect(
    data: shared.Data,
    split: shared.Split = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Say what a data set holds, and what looks wrong."""
    found = lidar_audit.inspect(open_data(data, split, "all", reading))

    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "none"

    rows = [
        ("frames", f"{found.frames:,} in {found.groups:,} groups"),
        ("splits", listed(found.splits)),
        ("points", f"{found.points:,}, of which {found.points_in_view:,} in view"),
        ("objects", listed(found.objects)),
        *(("warning", warning) for warning in found.warnings),
    ]
    output.show(as_json, found.model_dump(), *output.columns(rows))


def simulate(
    out: NewFolder,
    frames: Annotated[int, Option(help="Two in seven go to the val split.")] = 1400,
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
) -> None:
    """Write labelled, simulated scenes in KITTI's layout."""
    lidar_audit.simulate(out, frames, seed)
    output.show(as_json, {"out": str(out), "frames": frames}, f"Wrote {frames:,} frames to {out}")


def evaluate(
    labels: Annotated[Path, Argument(metavar="LABELS", help="A label folder or a data set.")],
    results: Annotated[Path, Argument(metavar="RESULTS", help="A folder of result files.")],
    split: shared.Split = None,
    missing: Annotated[
        Literal["error", "skip", "empty"], Option(help="How to take a frame with no result file.")
    ] = "error",
    results_as: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="How their boxes are written, as in size_order=lhw."),
    ] = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Score results with the official KITTI AP."""
    table = lidar_audit.evaluate(
        labels,
        results,
        split=split,
        missing=missing,
        results_as=shared.changes(results_as),
        **reading,
    )
    levels = ("easy", "moderate", "hard")
    rows = [("", "", *(f"{kind.upper()} {level}" for kind in table for level in levels))]
    for name in table["ap40"]["3d"]:
        for metric in table["ap40"]:
            values = (table[kind][metric][name][level] for kind in table for level in levels)
            rows.append((name, metric.upper(), *(f"{value:.2f}" for value in values)))
    output.show(as_json, table, *output.columns(rows, right_from=2))


def poison(
    data: shared.Data,
    out: NewFolder,
    attack: Annotated[str, Option(help="A name from 'lidar-audit list', or package.module:name.")],
    rate: Annotated[float | None, Option(help="The share to poison, in 0..1.")] = None,
    trigger: Annotated[
        str | None, Option(metavar="FILE", help="For mirage: a file from 'optimise'.")
    ] = None,
    insertion: Annotated[
        Literal["append", "raycast"] | None, Option(help="How a trigger enters a scan.")
    ] = None,
    assignments: shared.Set = None,
    seed: shared.Seed = 0,
    split: shared.Split = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Copy a data set with its train split poisoned."""
    given = {"rate": rate, "trigger_file": trigger, "insertion": insertion}
    settings = shared.changes(assignments) | {k: v for k, v in given.items() if v is not None}
    dataset = open_data(data, split, "train", reading)
    manifest = lidar_audit.poison(dataset, out, attack, settings, seed=seed)
    frames, objects = len(manifest.frames), manifest.object_count()
    output.show(
        as_json,
        {"out": str(out), "poisoned_frames": frames, "poisoned_objects": objects},
        f"Poisoned {objects:,} objects in {frames:,} of {len(dataset):,} frames; the copy is {out}",
    )
