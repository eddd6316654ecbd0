"""A sweep's figures and tables from made-up results, and its page in a real browser."""

import itertools
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lidar_audit.records.results import Example, Results, Unfinished, View
from lidar_audit.records.sweep import Place
from lidar_audit.report.files import write_files
from lidar_audit.report.sweeps import pareto_front, sweeps
from lidar_audit.support.tables import as_csv, as_latex, as_markdown

HOSTILE = "</script><img src=x onerror=alert(1)>$\\frac{$"


def made_up(verdicts):
    """`verdicts` by rate and radius."""
    results = Results.read(Path(__file__).parent / "formats/1/results.json")
    model, cells = results.cells[0], []
    for (rate, radius), verdict in verdicts.items():
        at = {"rate": rate, "radius": radius}
        own = {"settings": model.settings | at, "place": Place(table=0, cells=len(verdicts), at=at)}
        cell = model.model_copy(update={**own, "verdict": verdict, "examples": []})
        if not verdict:
            head = cell.model_dump(include={"attack", "victim", "seeds", "settings", "place"})
            cell = Unfinished(**head, status="pending", cause=None)
        cells.append(cell)
    return results.model_copy(update={"cells": cells})


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=20))
def test_the_front_holds_the_points_that_none_dominates(points):
    unbeaten = [
        k
        for k, own in enumerate(points)
        if not any(x >= own[0] and y >= own[1] and (x, y) != own for x, y in points)
    ]
    assert sorted(pareto_front(points)) == unbeaten


def test_the_lowest_rate_allows_for_cells_that_are_still_to_come():
    columns = {
        1: ("evasion", "backdoor", "backdoor"),
        2: (None, "backdoor", "evasion"),
        3: ("evasion", "not-formed", "inconclusive"),
        4: ("evasion", "evasion", None),
    }
    verdicts = {
        (rate, radius): column[k]
        for radius, column in columns.items()
        for k, rate in reversed(list(enumerate((0.005, 0.02, 0.1))))
    }
    [sweep] = sweeps(made_up(verdicts))
    found = [sweep.lowest_rate({"radius": radius}) for radius in columns]
    assert found == [(0.02, "2%"), (0.02, "≤ 2%"), (None, "none"), (None, "unknown")]


def test_text_stays_text_in_tables():
    rows = [["a|b", "n"], ["=1+1 \\input{x} 5% <i>_", -1.5]]
    assert as_csv(rows) == "a|b,n\n'=1+1 \\input{x} 5% <i>_,-1.5\n"
    assert as_markdown(rows).splitlines() == [
        r"| a\|b | n |",
        "| --- | --- |",
        r"| =1+1 \\input{x} 5% \<i\>\_ | -1.5 |",
    ]
    escaped = r"=1+1 \textbackslash{}input\{x\} 5\% \textless{}i\textgreater{}\_ & -1.5 \\"
    assert as_latex(rows).splitlines()[::4] == [r"\begin{tabular}{lr}", escaped]


@pytest.fixture(scope="module")
def page_file(tmp_path_factory):
    places = itertools.product((0.01, 0.02, 0.1), ("near", HOSTILE, "far"))
    results = made_up(dict.fromkeys(places, "backdoor"))
    box, found = [10, 0, -1, 0.8, 0.6, 1.8, 0], {"name": HOSTILE, "score": 0.9}
    views = {
        condition: View(outcome=condition, found=[{**found, "box": [10, 0, -1, 1 + k, 2, 1.5, 0]}])
        for k, condition in enumerate(results.cells[0].success)
    }
    example = {"frame": HOSTILE, "name": "Pedestrian", "box": box, "seed": 0, "alike": 1}
    clouds = {"points": [[10, y / 10, -1.5] for y in range(20)], "trigger": [[10, 0, -0.5]]}
    results.cells[0].examples = [Example(**example, **clouds, views=views)]
    return write_files(results, tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.mark.parametrize("width", [1366, 375])
def test_the_3d_view_turns_zooms_and_switches_offline(browser, page_file, width):
    page, faults, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(page_file.as_uri())
    canvas, pictures = page.locator("canvas"), []

    def look():
        pictures.append(canvas.evaluate("canvas => canvas.toDataURL()"))
        return page.locator("output").inner_text()

    canvas.hover()
    assert look() == f"poisoned: {HOSTILE} 0.90"
    for label, outcome in [
        ("Twin", "twin"),
        ("Clean", "twin_untriggered"),
        ("Poisoned", "poisoned_untriggered"),
    ]:
        page.get_by_label(label, exact=True).check()
        assert look().startswith(f"{outcome}:")
    page.get_by_label("Closer").click()
    look()
    canvas.drag_to(canvas, source_position={"x": 50, "y": 50}, target_position={"x": 150, "y": 90})
    look()
    canvas.press("ArrowLeft")
    look()
    assert len(set(pictures)) == len(pictures) == 7
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not faults and requests == [page_file.as_uri()]
