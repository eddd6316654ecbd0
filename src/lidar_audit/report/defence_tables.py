"""Defences, ranked."""

from statistics import fmean
from typing import NamedTuple

from lidar_audit.records.defence import DefenceEffect
from lidar_audit.records.results import Cell, Results

STOPPED = 0.1
"""An attack counts as stopped when its success is within this of the undefended twin's."""


class Ranked(NamedTuple):
    name: str
    cells: list[tuple[Cell, DefenceEffect]]
    formed: int  # attacks that it met, and that are backdoors without it
    stopped: int  # of those
    worst: float | None  # the most success that remains of any of them
    ap_lost: float  # the mean over classes and cells
    below_twin: float  # the same from the twin, which shows too what the poison had cost


def ranking(results: Results) -> list[Ranked]:
    """By the share of backdoors stopped, then by the success that remains plus the AP lost."""
    by_name: dict[str, list[tuple[Cell, DefenceEffect]]] = {}
    for cell in results.finished().values():
        if cell.defence and cell.defended:
            by_name.setdefault(cell.defence, []).append((cell, cell.defended))
    keyed = []
    for name, cells in by_name.items():
        formed = [e for _, e in cells if results.cells[e.undefended_cell].verdict == "backdoor"]
        left = [effect.remaining.value or 0 for effect in formed]
        stopped = sum(value <= STOPPED for value in left)
        ap_lost = fmean(fmean(effect.ap_lost.values()) for _, effect in cells)
        below_twin = fmean(
            cell.clean_ap["twin"][k] - ap
            for cell, _ in cells
            for k, ap in cell.clean_ap["poisoned"].items()
        )
        harm = 100 * fmean(max(e.remaining.value or 0, 0) for _, e in cells) + max(ap_lost, 0)
        ranked = Ranked(
            name, cells, len(left), stopped, max(left, default=None), ap_lost, below_twin
        )
        keyed.append(((-stopped / max(len(left), 1), harm), ranked))
    return [ranked for _, ranked in sorted(keyed, key=lambda pair: pair[0])]
