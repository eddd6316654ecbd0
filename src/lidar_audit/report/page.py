"""The report: one HTML file that needs nothing else."""

import base64

import jinja2

from lidar_audit.records.results import Cell, Condition, Example, Rate, Results
from lidar_audit.report import pictures, wording


def render(results: Results) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lidar_audit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=wording.percent,
        points=wording.points,
        interval=wording.interval,
        count=lambda number: f"{number:,}",
    )
    return environment.get_template("report.html").render(
        results=results,
        wording=wording,
        colours=pictures.COLOURS,
        class_colour=pictures.class_colour,
        picture=_embedded_picture,
        rate_rows=_rate_rows,
    )


def _embedded_picture(example: Example, condition: Condition) -> str:
    return "data:image/png;base64," + base64.b64encode(pictures.draw(example, condition)).decode()


def _rate_rows(cell: Cell) -> dict[tuple[str, str, str], list[Rate]]:
    """One row for each metric, class and model, with the scores across."""
    rows: dict[tuple[str, str, str], list[Rate]] = {}
    metrics = [rate.metric for rate in cell.rates]
    for rate in sorted(
        cell.rates, key=lambda r: (metrics.index(r.metric), r.name, r.model, r.score)
    ):
        rows.setdefault((rate.metric, rate.name, rate.model), []).append(rate)
    return rows
