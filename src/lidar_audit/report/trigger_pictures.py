"""An optimised trigger: its points before and after, and its loss curve."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lidar_audit.records.trigger import Descent
from lidar_audit.report.pictures import COLOURS, as_png, tidy


def draw_points(descent: Descent) -> bytes:
    figure = Figure(figsize=(5.2, 2.9), dpi=150, layout="constrained")
    start, final = np.array(descent.start), np.array(descent.pattern)
    limit = 1.08 * max(np.abs(points[:, :3]).max() for points in (start, final))
    for axes, title, up in zip(
        figure.subplots(1, 2), ("from above (m)", "from the side (m)"), (1, 2), strict=True
    ):
        for points, colour, size in (
            (start, COLOURS["scan"], 1.6),
            (final, COLOURS["trigger"], 2.6),
        ):
            axes.plot(points[:, 0], points[:, up], "o", color=colour, ms=size, mew=0)
        axes.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
        tidy(axes, title)
    return as_png(figure)


def draw_loss(descent: Descent) -> bytes:
    figure = Figure(figsize=(5.2, 2.9), dpi=150, layout="constrained")
    axes, passes = figure.subplots(), descent.passes
    numbers = np.arange(len(passes)) + 1
    totals = np.array([each.loss for each in passes], float)
    axes.plot(numbers, totals, "o-", color=COLOURS["truth"], ms=2.5, label="total")
    for name in passes[0].terms:
        values = [each.terms[name] for each in passes]
        axes.plot(numbers, values, ".-", ms=2, linewidth=0.9, label=name.replace("_", " "))
    if descent.loss_without_trigger is not None:
        bare = descent.loss_without_trigger
        axes.axhline(bare, color=COLOURS["scan"], ls="--", linewidth=1, label="total, no trigger")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right center", fontsize=7, frameon=False)
    tidy(axes, "mean weighted loss, by pass")
    return as_png(figure)
