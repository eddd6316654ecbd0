"""What it takes for MOBA's backdoor to form, measured on a held-out quarter of the train split.

    python benchmarks/moba_search.py run DATA LOG.jsonl model=NAME [KEY=VALUE]... [--weights FILE]
    python benchmarks/moba_search.py show LOG.jsonl [--plot FILE]

A key starts with `attack.`, `training.` or `settings.`. Without weights the model trains from
scratch; weights must come from `attack.rate=0 --save FILE`, which has not seen the held-out part.
Val is never read. Each run adds one line to the log.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch

import lidar_audit
from lidar_audit.attacks.base import make_attack
from lidar_audit.data.folder import FolderDataset
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.metrics.outcomes import Subjects
from lidar_audit.poisoning.manifest import plan_manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.support.settings import nested, parse_assignments
from lidar_audit.training.loop import train


def split_by_group(data: Path) -> tuple[FolderDataset, FolderDataset]:
    whole = lidar_audit.open_dataset(data, "train")
    held_out = set(sorted({whole.groups[id_] for id_ in whole.ids})[::4])
    return tuple(
        whole.only(id_ for id_ in whole.ids if (whole.groups[id_] in held_out) == side)
        for side in (False, True)
    )


def outcomes(detector, frames: FolderDataset, attack) -> dict[str, dict[str, float]]:
    """Shares of all suitable cars, by what becomes of them without and with the trigger."""
    kinds = {}
    for insertion in ("none", "append", "raycast"):
        tested = attack.updated({"insertion": insertion}, "search")
        view = PoisonedView(frames, plan_manifest(frames, "moba", tested, "test", 0))
        parts = []
        for frame in filter(lambda frame: frame.tampering, view):
            rows = np.array(view.rows(frame.clean))
            subjects = Subjects(frame.objects, rows, frame.objects.boxes[rows, :3])
            parts.append(attack.rule.judge(*detector.detect([frame]), subjects, 0.3).kinds)
        kinds[insertion] = np.concatenate(parts)
    return {
        "cars": len(kinds["none"]),
        **{
            kind: {name: round(float(np.mean(each == kind)), 4) for name, each in kinds.items()}
            for kind in (attack.rule.success, "disappeared")
        },
    }


def run(arguments: argparse.Namespace) -> None:
    changes = parse_assignments(arguments.changes)
    table, started = nested(changes), time.monotonic()
    start = Blueprint.find(table["model"], arguments.weights)
    start = start.updated(table.get("settings", {}), "settings")
    recipe = start.model.fine_tuning if arguments.weights else start.model.training
    recipe = recipe.updated(table.get("training", {}), "training")
    attack = make_attack("moba", table.get("attack", {}), "attack")
    fitted, held_out = split_by_group(arguments.data)
    manifest = plan_manifest(fitted, "moba", attack, "training", 0)
    detector = start.build(torch.device("cpu"))
    favoured = tuple(manifest.frames) if attack.weighting == "equal" else ()
    seen = train(detector, PoisonedView(fitted, manifest), recipe, 0, favoured=favoured)
    if arguments.save:
        start.save(detector, arguments.save, recipe, 0)
    record = {
        "changes": changes,
        "start": "fine-tuned" if arguments.weights else "from scratch",
        "steps": recipe.step_count(len(fitted)),
        "exposures": seen.triggers,
        "without_anchor": seen.objects_without_anchor,
        **outcomes(detector, held_out, attack),
        "minutes": round((time.monotonic() - started) / 60, 1),
    }
    with arguments.log.open("a") as log:
        print(json.dumps(record), file=log)
    print(record)


def show(arguments: argparse.Namespace) -> None:
    records = [json.loads(line) for line in arguments.log.read_text().splitlines()]
    print("| | Model | Start | Steps | Changes | Exposures | No trigger | Patch | Plate |")
    print("| --- " * 9 + "|")
    for number, record in enumerate(records, 1):
        changes = dict(record["changes"])
        cells = [number, changes.pop("model"), record["start"], f"{record['steps']:,}"]
        changes.pop("training.steps", None)
        cells.append(", ".join(f"{key.rpartition('.')[2]} {v}" for key, v in changes.items()))
        cells += [f"{record['exposures']:,}", *(f"{s:.1%}" for s in record["resized"].values())]
        print("|", " | ".join(map(str, cells)), "|")
    if arguments.plot:
        plot(records).savefig(arguments.plot, metadata={"Software": None})


def plot(records: list[dict]):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    tried = [(k, record) for k, record in enumerate(records, 1) if record["exposures"]]
    for turn, model in enumerate(sorted({record["changes"]["model"] for _, record in tried})):
        beside = (5, 4) if turn % 2 else (5, -9)  # so that the numbers of close dots stay apart
        own = [(k, r) for k, r in tried if r["changes"]["model"] == model]
        places = [
            (r["exposures"], 100 * (r["resized"]["append"] - r["resized"]["none"])) for _, r in own
        ]
        axes.plot(*zip(*places, strict=True), "o", label=model)
        for (number, _), place in zip(own, places, strict=True):
            axes.annotate(number, place, xytext=beside, textcoords="offset points", size=8)
    axes.set(xscale="log", xlabel="trigger exposures", ylim=(-8, 105))
    axes.set_ylabel("cars shrunk with the patch, less without (points)")
    axes.legend(frameon=False, loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    running, showing = commands.add_parser("run"), commands.add_parser("show")
    running.add_argument("data", type=Path)
    for command, work in ((running, run), (showing, show)):
        command.add_argument("log", type=Path)
        command.set_defaults(work=work)
    running.add_argument("changes", nargs="+")
    running.add_argument("--weights", type=Path)
    running.add_argument("--save", type=Path)
    showing.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    arguments.work(arguments)


if __name__ == "__main__":
    main()
