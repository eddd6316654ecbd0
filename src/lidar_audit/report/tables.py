"""The papers' own metrics, arranged as tables."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from lidar_audit.records.results import Cell, Median, Population, Rate, Role

_PARTITION = ("MSR", "DR", "TDR")


def by_score[T: (Rate, Median)](
    figures: Iterable[T], population: Population
) -> dict[tuple[str, str, str], list[T]]:
    """One row for each metric, class and model, with the scores across."""
    chosen = [each for each in figures if each.population == population]
    metrics = [each.metric for each in chosen]
    rows: dict[tuple[str, str, str], list[T]] = {}
    for each in sorted(chosen, key=lambda r: (metrics.index(r.metric), r.name, r.model, r.score)):
        rows.setdefault((each.metric, each.name, each.model), []).append(each)
    return rows


class MirageRow(NamedTuple):
    """A row of Mirage's Table II."""

    cell: Cell
    model: Role
    mean_ap: float
    ap_change: float  # from the base model
    shares: dict[str, list[float | None]]  # MSR, DR and TDR by class, then their mean


def mirage_table(cells: Iterable[Cell]) -> list[MirageRow]:
    cells = [cell for cell in cells if cell.outcome == _PARTITION[0]]
    classes = sorted({name for cell in cells for name in cell.triggered_objects}, reverse=True)
    roles: tuple[Role, ...] = ("poisoned", "twin")
    return [_mirage_row(cell, model, classes) for cell in cells for model in roles]


def _mirage_row(cell: Cell, model: Role, classes: list[str]) -> MirageRow:
    found = {
        (rate.name, rate.metric): rate.share
        for rate in cell.rates
        if (rate.population, rate.model, rate.score) == ("paper", model, cell.score)
    }
    shares = {name: [found.get((name, metric)) for metric in _PARTITION] for name in classes}
    known = [[s for s in column if s is not None] for column in zip(*shares.values(), strict=True)]
    shares["Mean"] = [fmean(column) if column else None for column in known]
    mean_ap, base_ap = (fmean(cell.clean_ap[each].values()) for each in (model, "base"))
    return MirageRow(cell, model, mean_ap, mean_ap - base_ap, shares)
