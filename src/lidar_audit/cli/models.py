"""Commands that train or run one detector, or optimise against one."""

from pathlib import Path
from typing import Annotated

from typer import Option

import lidar_audit
from lidar_audit.cli import options as shared
from lidar_audit.cli import output
from lidar_audit.cli.reading import Given, open_data
lazy from lidar_audit.report.wording import check_result


def train(
    data: shared.Data,
    model: shared.Model,
    out: Annotated[Path, Option(help="A new model file.")],
    weights: Annotated[str | None, Option(help="Fine-tune these weights.")] = None,
    assignments: shared.Set = None,
    device: shared.Device = "auto",
    seed: shared.Seed = 0,
    split: shared.Split = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Train a detector on the train split.

    The same command resumes an interrupted run.
    """
    dataset = open_data(data, split, "train", reading)
    changes = shared.changes(assignments)
    detector = lidar_audit.train(
        dataset, model, out, changes, weights=weights, device=device, seed=seed
    )
    record = {"out": str(out), "frames": len(dataset), "parameters": detector.parameter_count()}
    output.show(as_json, record, f"Trained {model} on {len(dataset):,} frames; the model is {out}")


def detect(
    data: shared.Data,
    model: shared.Model,
    weights: shared.Weights,
    out: Annotated[Path, Option(help="A new folder.")],
    assignments: shared.Set = None,
    device: shared.Device = "auto",
    seed: shared.Seed = 0,
    split: shared.Split = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Write result files for the val split."""
    dataset = open_data(data, split, "val", reading)
    changes = shared.changes(assignments)
    detector = lidar_audit.load_detector(model, weights, changes, device=device, seed=seed)
    boxes = lidar_audit.detect(dataset, detector, out)
    record = {"out": str(out), "frames": len(dataset), "boxes": boxes}
    output.show(as_json, record, f"Wrote {boxes:,} boxes for {len(dataset):,} frames to {out}")


def optimise(
    data: shared.Data,
    out: Annotated[Path, Option(help="A new trigger file.")],
    store: Annotated[Path | None, Option(help="Keep the surrogate and other stages here.")] = None,
    assignments: shared.Set = None,
    device: shared.Device = "auto",
    seed: shared.Seed = 0,
    split: shared.Split = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Optimise Mirage's simulated trigger against a surrogate.

    The same command resumes an interrupted run.
    """
    dataset = open_data(data, split, "train", reading)
    settings = shared.changes(assignments)
    trigger = lidar_audit.optimise(dataset, out, settings, store=store, device=device, seed=seed)
    record = trigger.model_dump(mode="json", exclude={"descent": {"start", "pattern"}})
    lines = [*map(check_result, trigger.checks), f"The trigger is {out}"]
    output.show(as_json, {"out": str(out), **record}, *lines)
