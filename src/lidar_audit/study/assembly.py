"""From measured cells to the results: whatever relates one cell to another."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from lidar_audit.attacks.mirage import Mirage
from lidar_audit.data.survey import Survey
from lidar_audit.metrics.intervals import difference
from lidar_audit.records.estimate import Estimate
from lidar_audit.records.results import UNTRIGGERED, Cell, Data, Results, Role, Unfinished, Victim
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.cells import Measured, describe_cell
from lidar_audit.study.plan import CellPlan, StudyPlan
from lidar_audit.study.spec import EXTERNAL
from lidar_audit.support.errors import InputError, TrainingDivergedError

Outcome = Measured | BaseException

_SHOWN_IN_FULL = 4  # cells of a crowded sweep


def assemble(
    plan: StudyPlan,
    device: torch.device,
    outcomes: Mapping[int, Outcome],
    waiting: Mapping[str, int] | None = None,
) -> Results:
    """`outcomes` go by the number of the planned cell. Those of `waiting` victims are left out."""
    pairs = [
        (cell, outcomes.get(number))
        for number, cell in enumerate(plan.cells)
        if number in outcomes or cell.victim not in (waiting or {})
    ]
    measured = [each for _, each in pairs if isinstance(each, Measured)]
    triggers: list[Trigger] = []
    for trigger in (each.plan.variant.trigger for each in measured):
        triggers += [trigger] if trigger and trigger not in triggers else []
    spec = plan.spec
    return Results(
        version=version("lidar-audit"),
        study=Path(plan.name).stem,
        scale=spec.scale,
        device=device.type,
        base_seed=spec.base_seed,
        margin=spec.margin,
        data=_describe_data(plan.train, plan.val),
        victims=[
            own.describe() if own else Victim(name=name, model=EXTERNAL)
            for name, own in plan.victims.items()
        ],
        cells=_with_few_examples(list(relate(pairs, triggers, spec.margin))),
        triggers=triggers,
        waiting=dict(waiting or {}),
    )


def cause_of(error: BaseException) -> str:
    plain = isinstance(error, InputError | TrainingDivergedError)
    return str(error) if plain else f"{type(error).__name__}: {error}"


def relate(
    pairs: Sequence[tuple[CellPlan, Outcome | None]], triggers: list[Trigger], margin: float
) -> Iterator[Cell | Unfinished]:
    """Each cell, with what it owes to its positive control, its baseline and its attack's cell."""
    measured = [each for _, each in pairs if isinstance(each, Measured)]
    formed = {
        m.cell.victim for m in measured if m.cell.positive_control and m.cell.verdict == "backdoor"
    }
    undefended = {(c.victim, c.variant): k for k, (c, _) in enumerate(pairs) if not c.defence}
    baselines = [m for m in measured if m.cell.attack == "random-sphere" and not m.cell.defence]
    for number, (planned, outcome) in enumerate(pairs):
        if not isinstance(outcome, Measured):
            yield Unfinished(
                **describe_cell(planned.victim, planned.variant, planned.defence),
                status="pending" if outcome is None else "failed",
                cause=None if outcome is None else cause_of(outcome),
            )
            continue
        cell, trigger = outcome.cell, outcome.plan.variant.trigger
        verdict, doubt = outcome.controls.verdict(margin, outcome.exposed, cell.victim in formed)
        paths = {r.seed: f"manifests/cell-{number}-seed-{r.seed}.json" for r in cell.runs}
        changes: dict[str, Any] = {
            "verdict": verdict,
            "doubt": doubt,
            "trigger": triggers.index(trigger) if trigger else None,
            "runs": [run.model_copy(update={"manifest": paths[run.seed]}) for run in cell.runs],
        }
        if cell.defended:
            own = {"undefended_cell": undefended[planned.victim, planned.variant]}
            changes["defended"] = cell.defended.model_copy(update=own)
        else:
            changes["gain_over_random"] = _gain_over_random(outcome, baselines)
        yield cell.model_copy(update=changes)


def _gain_over_random(ours: Measured, baselines: Sequence[Measured]) -> dict[Role, Estimate] | None:
    """The two attacks trigger the same objects, and share their seeds and twins."""
    if not (baselines and isinstance(ours.plan.attack, Mirage)):
        return None
    wanted = ours.cell.victim, ours.cell.seeds, ours.plan.attack.baseline()
    for other in baselines:
        if (other.cell.victim, other.cell.seeds, other.plan.attack) == wanted:
            own, theirs = ours.controls.success, other.controls.success
            return {
                role: difference(own[role].astype(float) - theirs[role], ours.controls.groups)
                for role in UNTRIGGERED
            }
    return None


def _with_few_examples(cells: list[Cell | Unfinished]) -> list[Cell | Unfinished]:
    """A crowded sweep keeps those of a few cells, from its weakest to its strongest."""
    sweeps = defaultdict(list)
    for cell in cells:
        if isinstance(cell, Cell) and cell.place and cell.place.crowded and cell.examples:
            sweeps[cell.victim, cell.place.table].append(cell)
    for sweep in sweeps.values():
        sweep.sort(key=lambda cell: cell.success["poisoned"] or 0)
        last = _SHOWN_IN_FULL - 1
        kept = {round(k * (len(sweep) - 1) / last) for k in range(_SHOWN_IN_FULL)}
        for rank, cell in enumerate(sweep):
            cell.examples = cell.examples if rank in kept else []
    return cells


def _describe_data(train: Survey, val: Survey) -> Data:
    layout = val.dataset.layout
    rated = (frame.objects.names[frame.objects.difficulty <= 1].tolist() for frame in val.outlines)
    return Data(
        name=layout.name,
        simulated=layout.simulated,
        train_frames=len(train.outlines),
        val_frames=len(val.outlines),
        val_groups=len({frame.group for frame in val.outlines}),
        val_objects=dict(sorted(Counter(name for names in rated for name in names).items())),
    )
