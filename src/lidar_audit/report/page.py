"""The report: one HTML file that needs nothing else."""

import base64

import jinja2

from lidar_audit.records.results import Results
from lidar_audit.report import pictures, tables, trigger_pictures, wording
from lidar_audit.support.settings import dotted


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
        pictures=pictures,
        trigger_pictures=trigger_pictures,
        png=lambda image: "data:image/png;base64," + base64.b64encode(image).decode(),
        dotted=dotted,
        by_score=tables.by_score,
        mirage_rows=tables.mirage_table(results),
    )
