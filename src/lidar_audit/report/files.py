"""What is built from a study's results: the page, figures and tables."""

from pathlib import Path

from lidar_audit.records.results import FIGURES, REPORT_FILE, TABLES, Results
from lidar_audit.report.cell_tables import all_tables
from lidar_audit.report.page import render
from lidar_audit.report.sweep_figures import draw_sweep
from lidar_audit.report.sweeps import sweeps
from lidar_audit.support.files import write_bytes, write_text
from lidar_audit.support.tables import as_csv, as_latex, as_markdown


def write_files(results: Results, folder: Path) -> Path:
    """Returns the page's path."""
    found = sweeps(results)
    drawn = [draw_sweep(sweep) for sweep in found]
    for figure in (figure for figures in drawn for figure in figures):
        write_bytes(folder / FIGURES / f"{figure.name}.png", figure.png)
        write_bytes(folder / FIGURES / f"{figure.name}.pdf", figure.pdf)
    for name, rows in all_tables(results, found).items():
        for suffix, as_text in (("csv", as_csv), ("md", as_markdown), ("tex", as_latex)):
            write_text(folder / TABLES / f"{name}.{suffix}", as_text(rows))
    write_text(folder / REPORT_FILE, render(results, list(zip(found, drawn, strict=True))))
    return folder / REPORT_FILE
