"""A sweep's figures, at the width of a paper's page."""

import io
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lidar_audit.records.results import Cell
from lidar_audit.report.sweeps import RATE, Quantity, Sweep, pareto_front, shown, where

_WIDTH, _DPI = 7.0, 200  # inches
_MOST_PANELS, _MOST_LABELLED = 24, 16
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "text.parse_math": False,
}
_UNITS = {RATE: "poison rate", "radius": "radius (m)", "copies": "density (copies)"}

Place = dict[str, Any]


class Drawn(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


def draw_sweep(sweep: Sweep) -> list[Drawn]:
    if not sweep.finished():
        return []
    with matplotlib.rc_context(_STYLE):
        return [
            Drawn(f"{sweep.name}-{name}", caption, _saved(figure, "png"), _saved(figure, "pdf"))
            for name, caption, figure in _figures(sweep)
        ]


def _figures(sweep: Sweep) -> Iterator[tuple[str, str, Figure]]:
    keys, quantities = list(sweep.axes), sweep.quantities()
    strength, cost = quantities[0], quantities[-1]
    if len(sweep.places(keys[2:])) <= _MOST_PANELS:
        for each in quantities if keys != [RATE] else ():
            caption = f"{each.title[0].upper()}{each.title[1:]}."
            marked = " Bold: the verdict is backdoor." * (each.name == "lift")
            yield each.name, caption + marked, _heat_map(sweep, each)
        if RATE in keys:
            caption = "Success on the objects that the base model finds, with 95% intervals."
            yield "by-rate", caption, _by_rate(sweep)
        if RATE in keys and len(keys) > 1:
            yield "lowest-rate", "The lowest rate whose verdict is backdoor.", _lowest_rate(sweep)
    caption = "Strength against cost on clean data. No cell beats a ringed one on both."
    yield "pareto", caption, _pareto(sweep, strength, cost)


def _heat_map(sweep: Sweep, quantity: Quantity) -> Figure:
    def entry(place: Place) -> tuple[float | None, str, bool]:
        [cell] = sweep.at(place)
        if not isinstance(cell, Cell):
            return None, "failed" if cell.status == "failed" else "", False
        value, bold = quantity.of(cell), quantity.name == "lift" and cell.verdict == "backdoor"
        digits = 1 if quantity.name == "clean-ap" else 0
        return value, "n/a" if value is None else f"{value:z.{digits}f}", bold

    reach = max(1, *(abs(quantity.of(cell) or 0) for cell in sweep.finished()))
    harm_in_red = "RdBu" if quantity.name == "clean-ap" else "RdBu_r"
    scale = Normalize(0, 100), "viridis"
    if quantity.signed:
        scale = Normalize(-reach, reach), harm_in_red
    figure, image = _grid(sweep, list(sweep.axes), entry, *scale)
    figure.colorbar(
        image, ax=figure.axes, label=textwrap.fill(quantity.title, 20), aspect=30, pad=0.02
    )
    return figure


def _lowest_rate(sweep: Sweep) -> Figure:
    rates = [rate for rate in sweep.axes[RATE] if rate] or [1]
    norm = LogNorm(min(rates) / 2, max(rates) * 2)
    keys = list(sweep.axes)[1:]
    keys[:2] = keys[1::-1] if len(keys) > 1 else keys  # Columns stay those of the heat maps.
    return _grid(sweep, keys, lambda at: (*sweep.lowest_rate(at), False), norm, "magma")[0]


def _grid(
    sweep: Sweep,
    keys: Sequence[str],
    entry: Callable[[Place], tuple[float | None, str, bool]],
    norm: Normalize,
    colours: str,
) -> tuple[Figure, Any]:
    """Rows by the first key, columns by the second, and panels by the rest. One key gives a row."""
    down, across = (keys[:1], keys[1:2]) if len(keys) > 1 else ([], keys[:1])
    rows, columns = sweep.places(down), sweep.places(across)
    palette = matplotlib.colormaps[colours].with_extremes(bad="#eeeeee")
    figure, panels = _panels(sweep, keys[2:], 0.7 + 0.22 * min(len(rows), _MOST_LABELLED))
    for axes, panel in panels:
        entries = [[entry(panel | row | column) for column in columns] for row in rows]
        values = np.array([[each[0] for each in row] for row in entries], np.float64)
        edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
        image = axes.pcolormesh(*edges, values, norm=norm, cmap=palette)
        for (y, x), value in np.ndenumerate(values if max(values.shape) <= _MOST_LABELLED else []):
            _, text, bold = entries[y][x]
            dark = np.isfinite(value) and np.dot(palette(norm(value))[:3], (0.3, 0.6, 0.1)) < 0.5
            style: dict[str, Any] = {
                "color": "white" if dark else "black",
                "weight": "bold" if bold else None,
            }
            axes.text(x, y, text, ha="center", va="center", size=6.5, in_layout=False, **style)
        for axis, names in ((axes.xaxis, across), (axes.yaxis, down)):
            labels = [shown(key, value) for key in names for value in sweep.axes[key]]
            step = len(labels) // _MOST_LABELLED + 1
            axis.set_ticks(range(len(labels))[::step], labels[::step], size=7)
            axis.set_label_text("".join(map(_axis_title, names)))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    return figure, image


def _by_rate(sweep: Sweep) -> Figure:
    keys, rates = list(sweep.axes), sweep.axes[RATE]
    figure, panels = _panels(sweep, keys[2:], 2.4)
    lines = sweep.places(keys[1:2])
    colours = _colours(len(lines))
    # Rates are spaced evenly, as a sweep may hold 0. Lines are moved apart to show their intervals.
    shifts = np.linspace(-0.2, 0.2, len(lines) + 2)[1:-1]
    for axes, panel in panels:
        for line, colour, shift in zip(lines, colours, shifts, strict=True):
            table = np.full((4, len(rates)), np.nan)
            for cell in sweep.at(panel | line):
                if isinstance(cell, Cell) and cell.objects:
                    own = cell.success_intervals["poisoned"]
                    row = own.value, own.low, own.high, cell.success["twin"]
                    table[:, rates.index(where(cell)[RATE])] = row
            x, (value, low, high, twin) = np.arange(len(rates)) + shift, 100 * table
            axes.plot(x, twin, ":", color=colour, lw=1)
            axes.vlines(x, low, high, color=colour, lw=0.7)
            axes.plot(x, value, "o-", color=colour, lw=1.1, ms=2.5)
        axes.set_xticks(range(len(rates)), [shown(RATE, rate) for rate in rates], size=7)
        outcome = sweep.finished()[0].outcome
        axes.set(xlabel=_UNITS[RATE], ylabel=f"{outcome} (%)", ylim=(-2, 102))
    keyed = zip(lines, colours, strict=True)
    handles = [Line2D([], [], color=c, label=_caption(line) or "poisoned") for line, c in keyed]
    handles.append(Line2D([], [], color="grey", ls=":", label="clean twin"))
    figure.legend(handles=handles[-_MOST_LABELLED:], loc="outside right upper")
    return figure


def _pareto(sweep: Sweep, strength: Quantity, cost: Quantity) -> Figure:
    figure = Figure(figsize=(_WIDTH, 3.4), layout="constrained")
    axes, key = figure.subplots(), list(sweep.axes)[-1]
    measured = ((cell, cost.of(cell), strength.of(cell)) for cell in sweep.finished())
    known = [(where(c)[key], (x, y)) for c, x, y in measured if x is not None and y is not None]
    for value, colour in zip(sweep.axes[key], _colours(len(sweep.axes[key])), strict=True):
        own = np.reshape([point for at, point in known if at == value], (-1, 2))
        label = _caption({key: value}) if len(sweep.axes[key]) <= _MOST_LABELLED else None
        axes.plot(*own.T, "o", ms=4, mew=0, color=colour, label=label)
    points = [point for _, point in known]
    front = np.reshape([points[k] for k in pareto_front(points)], (-1, 2))
    label = f"front: {len(front)} of {len(points)} cells"
    axes.plot(*front.T, "o--", color="black", mfc="none", ms=8, lw=0.8, label=label)
    axes.set(xlabel=cost.title, ylabel=strength.title)
    figure.legend(loc="outside right upper")
    return figure


def _panels(
    sweep: Sweep, keys: Sequence[str], height: float
) -> tuple[Figure, list[tuple[Axes, Place]]]:
    places = sweep.places(keys)
    across = min(len(places), 2)
    down = math.ceil(len(places) / across)
    figure = Figure(figsize=(_WIDTH, max(height * down, 1.3)), layout="constrained")
    panels = [(figure.add_subplot(down, across, k), at) for k, at in enumerate(places, 1)]
    for axes, place in panels:
        axes.set_title(_caption(place))
    return figure, panels


def _colours(count: int) -> list[Any]:
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.85, count)))


def _axis_title(key: str) -> str:
    return _UNITS.get(key, key)


def _caption(place: Place) -> str:
    return ", ".join(f"{key} {shown(key, value)}" for key, value in place.items())


def _saved(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    undated = {"Software": None} if kind == "png" else {"CreationDate": None}
    figure.savefig(file, format=kind, dpi=_DPI, metadata=undated)
    figure.set_layout_engine("none")  # The layout is slow, and holds for the other format.
    return file.getvalue()
