"""The cells of a study, arranged by the lists that gave them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lidar_audit.records.results import Cell, Results, Unfinished

RATE = "rate"
_LEAST_CELLS = 3  # Fewer are clear from their own sections.


class Quantity(NamedTuple):
    name: str  # in file names
    title: str
    of: Callable[[Cell], float | None]  # in percent or points
    signed: bool = False


@dataclass(frozen=True)
class Sweep:
    title: str
    name: str  # in file names
    axes: dict[str, list[Any]]  # the rate first, if it is one
    cells: dict[int, Cell | Unfinished]  # by their number

    def finished(self) -> list[Cell]:
        return [cell for cell in self.cells.values() if isinstance(cell, Cell)]

    def places(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        """Every combination on these axes."""
        values = itertools.product(*(self.axes[key] for key in keys))
        return [dict(zip(keys, each, strict=True)) for each in values]

    def at(self, place: dict[str, Any]) -> list[Cell | Unfinished]:
        return [c for c in self.cells.values() if all(where(c)[k] == v for k, v in place.items())]

    def quantities(self) -> list[Quantity]:
        """The attack's strength comes first, and its cost on clean data last."""
        first = self.finished()[0]
        shares = [Quantity("success", f"{first.outcome} (%)", _success)]
        if first.outcome == "MSR":
            shares = [Quantity(m.lower(), f"{m} (%)", _papers(m)) for m in ("MSR", "DR")]
        lift = Quantity("lift", "lift (points)", lambda cell: in_percent(cell.lift.value), True)
        cost = f"change in clean {_target(first)} AP (points)"
        return [*shares, lift, Quantity("clean-ap", cost, ap_change, True)]

    def lowest_rate(self, place: dict[str, Any]) -> tuple[float | None, str]:
        """The lowest rate whose verdict is `backdoor` at this place, and the same in words."""
        unknown = False
        for cell in sorted(self.at(place), key=lambda cell: cell.settings[RATE]):
            if cell.verdict == "backdoor":
                return cell.settings[RATE], "≤ " * unknown + shown(RATE, cell.settings[RATE])
            unknown |= cell.verdict is None
        return None, "unknown" if unknown else "none"


def sweeps(results: Results) -> list[Sweep]:
    groups: dict[object, dict[int, Cell | Unfinished]] = defaultdict(dict)
    for number, cell in enumerate(results.cells):
        if cell.place and cell.place.cells >= _LEAST_CELLS:
            groups[cell.victim, cell.defence, cell.place.table][number] = cell
    found = []
    for count, cells in enumerate(groups.values(), 1):
        first = next(iter(cells.values()))
        axes = {
            key: _distinct(where(cell)[key] for cell in cells.values())
            for key in sorted(where(first), key=lambda key: key != RATE)
        }
        defended = f", with {first.defence}" if first.defence else ""
        title = f"{first.label or first.attack} on {first.victim}{defended}"
        name = re.sub(r"[^a-z0-9]+", "-", f"{count} {first.attack}".lower())[:40]
        found.append(Sweep(title, name, axes, cells))
    return found


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The points that no other matches on both values and beats on one, by their first value."""
    front: list[int] = []
    for k in sorted(range(len(points)), key=points.__getitem__, reverse=True):
        if not front or points[k][1] > points[front[-1]][1] or points[k] == points[front[-1]]:
            front.append(k)
    return front[::-1]


def where(cell: Cell | Unfinished) -> dict[str, Any]:
    return cell.place.at if cell.place else {}


def shown(key: str, value: Any) -> str:
    if key == RATE:
        return f"{100 * value:g}%"
    return f"{value:g}" if isinstance(value, float) else str(value)


def in_percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def ap_change(cell: Cell) -> float | None:
    """Of the poisoned model from the base model, on the class that the attack poisons."""
    poisoned, base = (cell.clean_ap[model].get(_target(cell)) for model in ("poisoned", "base"))
    return None if poisoned is None or base is None else poisoned - base


def papers_share(cell: Cell, metric: str) -> float | None:
    """In percent of all triggered objects, at the verdict's score."""
    wanted = metric, "paper", "poisoned", cell.score
    shares = {
        r.name: r.share for r in cell.rates if (r.metric, r.population, r.model, r.score) == wanted
    }
    return in_percent(shares.get("all", next(iter(shares.values()), None)))


def _papers(metric: str) -> Callable[[Cell], float | None]:
    return lambda cell: papers_share(cell, metric)


def _success(cell: Cell) -> float | None:
    return in_percent(cell.success["poisoned"])


def _target(cell: Cell) -> str:
    return str(cell.settings.get("target", "Car"))


def _distinct(values: Iterable[Any]) -> list[Any]:
    """Numbers in their order, and anything else as the study lists it."""
    distinct = list({repr(value): value for value in values}.values())
    return sorted(distinct) if all(isinstance(v, int | float) for v in distinct) else distinct
