"""The tables that a run writes: one row for each cell, and each sweep's lowest rates."""

from collections.abc import Mapping

from lidar_audit.records.results import Cell, Results, Unfinished
from lidar_audit.report.sweeps import RATE, Sweep, ap_change, in_percent, papers_share, where

Table = list[list[object]]


def cell_table(cells: Mapping[int, Cell | Unfinished], named: bool = True) -> Table:
    """Shares are in percent. Columns that no cell fills are left out."""
    axes = list(dict.fromkeys([RATE, *(key for cell in cells.values() for key in where(cell))]))
    rows = []
    for number, cell in cells.items():
        row: dict[str, object] = {"cell": number}
        if named:
            row |= {
                "attack": cell.label or cell.attack,
                "victim": cell.victim,
                "defence": cell.defence,
            }
        row |= {key: where(cell).get(key) for key in axes} | {RATE: cell.settings[RATE]}
        row["verdict"] = cell.verdict or cell.status
        rows.append(row | (_figures(cell) if isinstance(cell, Cell) else {}))
    keys = dict.fromkeys(key for row in rows for key in row)
    header = [key for key in keys if any(row.get(key) is not None for row in rows)]
    return [[*header], *([row.get(key) for key in header] for row in rows)]


def lowest_rates(sweep: Sweep) -> Table:
    keys = [key for key in sweep.axes if key != RATE]
    rows = (
        [*at.values(), sweep.lowest_rate(at)[1].replace("≤", "at most")]
        for at in sweep.places(keys)
    )
    return [[*keys, "lowest rate with a backdoor"], *rows]


def all_tables(results: Results, sweeps: list[Sweep]) -> dict[str, Table]:
    by_rate = {f"{s.name}-lowest-rate": lowest_rates(s) for s in sweeps if RATE in s.axes}
    return {"cells": cell_table(dict(enumerate(results.cells))), **by_rate}


def _figures(cell: Cell) -> dict[str, object]:
    shares = {
        **{"poisoned": cell.success["poisoned"], "twin": cell.success["twin"]},
        **{"lift": cell.lift.value, "low": cell.lift.low, "high": cell.lift.high},
    }
    values = {name: in_percent(share) for name, share in shares.items()}
    values |= {metric: papers_share(cell, metric) for metric in ("MSR", "DR")}
    values["AP change"] = ap_change(cell)
    rounded = {k: None if value is None else round(value, 1) + 0 for k, value in values.items()}
    return {"seeds": len(cell.seeds), "objects": cell.objects, **rounded}
