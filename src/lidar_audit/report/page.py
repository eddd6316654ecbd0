"""Pages: each is one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence

import jinja2

from lidar_audit.records.findings import Findings
from lidar_audit.records.results import Results
from lidar_audit.report import pictures, scan_wording, tables, trigger_pictures, wording
from lidar_audit.report.cell_tables import cell_table
from lidar_audit.report.defence_tables import ranking
from lidar_audit.report.finding_pictures import SIDE
from lidar_audit.report.scenes import scene
from lidar_audit.report.sweep_figures import Drawn
from lidar_audit.report.sweeps import Sweep
from lidar_audit.support.settings import dotted


def render(results: Results, sweeps: Sequence[tuple[Sweep, list[Drawn]]]) -> str:
    undefended = {k: cell for k, cell in results.finished().items() if not cell.defence}
    apart = {k: c for k, c in undefended.items() if not (c.place and c.place.crowded)}
    detailed = {k: cell for k, cell in undefended.items() if k in apart or cell.examples}
    return _filled(
        "report.html",
        results=results,
        apart=apart,
        detailed=detailed,
        sweeps=sweeps,
        cell_table=cell_table,
        scenes=[
            scene(example, wording.title(cell, results))
            for cell in detailed.values()
            for example in cell.examples
        ],
        wording=wording,
        colours=pictures.COLOURS,
        class_colour=pictures.class_colour,
        pictures=pictures,
        trigger_pictures=trigger_pictures,
        dotted=dotted,
        by_score=tables.by_score,
        ranking=ranking(results),
        mirage_rows=tables.mirage_table(apart.values()),
    )


def render_scan(findings: Findings, drawn: Mapping[object, bytes]) -> str:
    """`drawn` holds pictures by a finding's frame and centre."""
    return _filled("scan.html", findings=findings, wording=scan_wording, pictures=drawn, side=SIDE)


def _filled(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lidar_audit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        percent=wording.percent,
        points=wording.points,
        tenths=wording.tenths,
        interval=wording.interval,
        count=lambda number: f"{number:,}",
    )
    return environment.get_template(template).render(
        png=lambda image: "data:image/png;base64," + base64.b64encode(image).decode(), **values
    )
