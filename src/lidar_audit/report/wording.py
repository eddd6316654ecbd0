"""Results in plain words."""

from collections import Counter
from typing import Any

from lidar_audit.records.estimate import Estimate
from lidar_audit.records.results import Cell, Doubt, Results, Unfinished
from lidar_audit.records.sweep import in_words
from lidar_audit.records.trigger import Check, Origin
from lidar_audit.report.sweeps import RATE, Sweep, shown, where
from lidar_audit.support.settings import dotted

_NOTABLE_AP_LOSS = 5
_DOUBTS: dict[Doubt, str] = {
    "too-few-objects": "Too few objects, or too few independent groups of frames, could be tested.",
    "weak-victim": "The victim misses most of these objects even without a trigger.",
    "wide-interval": "The intervals are too wide to tell; more objects or seeds would narrow them.",
    "no-exposures": "No trigger reached the model in training, so nothing was put to the test.",
    "failed-positive-control": (
        "No backdoor showed, but neither did one from the blatant positive control, so this "
        "training budget proves nothing."
    ),
}


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}%"


def points(change: float | None) -> str:
    """A difference between shares, in percentage points."""
    return "n/a" if change is None else f"{round(100 * change, 1) + 0:+.1f}"


def tenths(value: float) -> str:
    return f"{value:z.1f}"


def interval(estimate: Estimate) -> str:
    return f"{points(estimate.low)} to {points(estimate.high)}"


def title(cell: Cell | Unfinished, results: Results) -> str:
    """The attack and its rate, and whatever else tells it from the other cells."""
    details = [cell.label] if cell.label else _distinctions(cell, results)
    details = [each.removeprefix(f"{cell.attack}, ") for each in details]
    if place := {key: value for key, value in where(cell).items() if key != RATE}:
        details.append(in_words(place))
    name = ", ".join([f"{cell.attack} at {100 * cell.settings[RATE]:g}%", *details])
    return f"{name} on {cell.victim}" if len(results.victims) > 1 else name


def _distinctions(cell: Cell | Unfinished, results: Results) -> list[str]:
    """From the other tables of its attack, each of which one cell stands for."""
    unlabelled = (c for c in (*results.cells, cell) if c.attack == cell.attack and not c.label)
    tables = {c.place.table if c.place else -id(c): c for c in unlabelled}
    alike, found = [dotted(each.settings) for each in tables.values()], []
    for key, value in dotted(cell.settings).items():
        name, at_test = key.rpartition(".")[2], key.startswith("at_test.")
        others = (other.get(key, None if at_test else value) for other in alike)
        if key not in (RATE, "at_test", *where(cell)) and any(other != value for other in others):
            found.append(f"{name} {value}{' at test' * at_test}")
    from_file = ["trigger_file" in other for other in alike]
    if isinstance(cell, Cell) and "trigger_file" in cell.settings and not all(from_file):
        found.append(f"trigger {cell.trigger}")
    return found


def sweep_summary(sweep: Sweep) -> str:
    done = sweep.finished()
    counts = Counter(cell.verdict or cell.status for cell in sweep.cells.values())
    text = f"{len(sweep.cells):,} cells, {' by '.join(sweep.axes)}: "
    text += ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) + "."
    if formed := [cell.settings[RATE] for cell in done if cell.verdict == "backdoor"]:
        text += f" The lowest rate at which a backdoor formed is {shown(RATE, min(formed))}."
    return text + " With one seed, the verdicts are provisional." * any(c.provisional for c in done)


def headline(cell: Cell) -> str:
    budget = f"in {cell.exposures:,} exposures to the trigger" if cell.exposures else "in training"
    return {
        "backdoor": "The poisoned data planted a backdoor.",
        "evasion": "The trigger fools even a model that was never poisoned.",
        "not-formed": f"No backdoor formed {budget}.",
        "inconclusive": "This study cannot tell.",
    }[cell.verdict]


def explanation(cell: Cell, margin: float) -> str:
    sentences = [_DOUBTS[cell.doubt]] if cell.doubt else []
    if cell.objects:
        sentences.append(
            f"With the trigger, {percent(cell.success['poisoned'])} of {cell.objects:,} objects "
            f"were {cell.success_means} by the poisoned model, and "
            f"{percent(cell.success['twin'])} by its clean twin. Poisoning accounts for "
            f"{points(cell.lift.value)} points (95% interval {interval(cell.lift)})."
        )
    if cell.verdict == "backdoor" and cell.evasion.low > margin:
        sentences.append(
            f"The trigger alone, as evasion, adds {points(cell.evasion.value)} points."
        )
    if cell.verdict == "evasion":
        sentences.append(
            "The twin already fails so often that there is no room for a lift to show."
            if cell.no_room_for_lift
            else "That does not establish a backdoor on top of the evasion."
        )
    if cell.verdict == "not-formed":
        sentences.append("More exposures or another victim may still form one.")
    twin, poisoned = cell.clean_ap["twin"], cell.clean_ap["poisoned"]
    worst = max(twin, key=lambda name: twin[name] - poisoned[name])
    if twin[worst] - poisoned[worst] >= _NOTABLE_AP_LOSS:
        sentences.append(
            f"On clean data, the poisoned model's {worst} AP is {poisoned[worst]:.1f} against "
            f"the twin's {twin[worst]:.1f}."
        )
    return " ".join(sentences)


def insertion(cell: Cell) -> str:
    ways = {"append": "appended", "raycast": "ray-cast by a simulated sensor", "none": "left out"}
    text = f"The trigger is {ways[cell.train_insertion]} in training"
    same = cell.train_insertion == cell.test_insertion
    text += " and at test." if same else f"; at test it is {ways[cell.test_insertion]}."
    if cell.points_kept_at_test is not None:
        text += f" At test, {percent(cell.points_kept_at_test)} of its points reach the network."
    if cell.settings.get("weighting") == "equal":
        text += " Poisoned frames take half of all training draws, and the same frames the twin's."
    return text


def gain_over_random(cell: Cell) -> str:
    if not cell.gain_over_random:
        return ""
    poisoned, twin = cell.gain_over_random["poisoned"], cell.gain_over_random["twin"]
    return (
        f"Against the random start on the same objects, optimising changes success by "
        f"{points(poisoned.value)} points in the poisoned model ({interval(poisoned)}), and by "
        f"{points(twin.value)} in the twin ({interval(twin)})."
    ) + " With one seed, these intervals leave out the noise of training." * cell.provisional


def origin(made: Origin) -> str:
    data = made.data + (" (simulated)" if made.simulated and "simulated" not in made.data else "")
    text = f"Optimised on {data} against a frozen {made.surrogate} ({made.parameters:,} parameters)"
    if not made.fine_tuning:
        return f"{text}, with the weights {made.weights}."
    if not made.pretraining:
        return f"{text}, trained on that data alone ({schedule(made.fine_tuning)})."
    other = f"{made.pretrained_on}{', standing in for nuScenes' if made.stand_in else ''}"
    return (
        f"{text}. That was pre-trained on {other} ({schedule(made.pretraining)}), then fine-tuned "
        f"on the same data as the trigger ({schedule(made.fine_tuning)})."
    )


def check_result(check: Check) -> str:
    gain = check.gain
    return (
        f"On {check.objects:,} val objects ({', '.join(check.on)}), the surrogate's mean score is "
        f"{check.without:.3f} with no trigger, {check.start:.3f} with the random start and "
        f"{check.optimised:.3f} with the optimised points: a gain of {gain.value:+.3f} "
        f"(95% interval {gain.low:+.3f} to {gain.high:+.3f})."
    )


def schedule(recipe: dict[str, Any]) -> str:
    length = f"{recipe['steps']:,} steps" if recipe["steps"] else f"{recipe['passes']:g} passes"
    frames, windows = recipe["frames_per_step"], recipe["windows"]
    if recipe["sampling"] == "frames":
        return f"{length}, {frames} whole frames a step"
    return f"{length}, {frames * windows['per_frame']} windows of {windows['size']:g} m a step"
