"""Bird's-eye and side views of one object."""

import io
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lidar_audit.geometry.boxes import bottoms, corners, rotate
from lidar_audit.records.arrays import Floats
from lidar_audit.records.results import Condition, Example

COLOURS = {"scan": "#7b858f", "trigger": "#e07b00", "truth": "#111111"}
_CLASS_COLOURS = {"Car": "#0060b0", "Pedestrian": "#b0308c", "Cyclist": "#00805c"}
_ALONG, _ACROSS, _HEIGHTS = 3.4, 2.4, (-0.4, 3.0)  # metres in view
_SLAB = 1.3  # metres to either side that the side view shows


def class_colour(name: str) -> str:
    return _CLASS_COLOURS.get(name, "#6b4f00")


def around_object(example: Example, xyz: Floats | list[list[float]]) -> Floats:
    """`(N, 3)`, from the ground under the object, with x along it."""
    truth = np.array(example.box)
    return rotate(np.reshape(xyz, (-1, 3)) - [*truth[:2], bottoms(truth)], -truth[6])


def draw(example: Example, condition: Condition) -> bytes:
    """A PNG with both views, turned so that the object faces right."""
    truth, view = np.array(example.box), example.views[condition]
    local = partial(around_object, example)
    figure = Figure(figsize=(3.2, 4.3), dpi=150)
    above, side = figure.subplots(2, height_ratios=[2 * _ACROSS, np.ptp(_HEIGHTS)])
    figure.subplots_adjust(left=0.08, right=0.99, bottom=0.05, top=0.95, hspace=0.2)
    clouds = {"scan": local(example.points), "trigger": local(example.trigger)}
    if condition.endswith("untriggered"):
        clouds = {"scan": local(example.points + example.hidden)}
    for kind, xyz in clouds.items():
        style = {"color": COLOURS[kind], "linewidth": 0, "marker": "o"}
        size = 2.2 if kind == "trigger" else 1.4
        above.plot(xyz[:, 0], xyz[:, 1], ms=size, mew=0, **style)
        xyz = xyz[np.abs(xyz[:, 1]) < _SLAB]
        side.plot(xyz[:, 0], xyz[:, 2], ms=size, mew=0, **style)

    _outline(above, side, local(corners(truth[None])), COLOURS["truth"], "--")
    for found in view.found:
        outline = local(corners(np.array([found.box])))
        _outline(above, side, outline, class_colour(found.name), "-")
    _frame(above, "from above (m)", (-_ACROSS, _ACROSS))
    _frame(side, "from the side (m)", _HEIGHTS)
    return as_png(figure)


def as_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()


def _outline(above: Axes, side: Axes, points: Floats, colour: str, line: str) -> None:
    """Draw one box from its `(8, 3)` corners."""
    above.plot(*points[[0, 1, 2, 3, 0], :2].T, line, color=colour, linewidth=1.1)
    (x0, y0, z0), (x1, y1, z1) = points.min(axis=0), points.max(axis=0)
    if y0 < _SLAB / 2 and y1 > -_SLAB / 2:
        side.plot([x0, x1, x1, x0, x0], [z0, z0, z1, z1, z0], line, color=colour, linewidth=1.1)


def _frame(axes: Axes, title: str, vertical: tuple[float, float]) -> None:
    axes.set(xlim=(-_ALONG, _ALONG), ylim=vertical, aspect="equal", xticks=[-2, 0, 2])
    axes.set_yticks([tick for tick in (-2, 0, 2) if tick >= vertical[0]])
    tidy(axes, title)


def tidy(axes: Axes, title: str) -> None:
    axes.set_title(title, size=8, loc="left", pad=3, color="#444")
    axes.tick_params(labelsize=7, length=2, pad=1, colors="#666")
    axes.spines[:].set_color("#ccc")
