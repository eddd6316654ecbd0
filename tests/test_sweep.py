"""A sweep from its plan to its files, with a model too small to learn anything."""

import csv
import json
import logging
import shutil

import pytest
from helpers import TINY_VICTIM

import lidar_audit
from lidar_audit import InputError
from lidar_audit.records.results import Results
from lidar_audit.study import runner

FRAGILE = """
from lidar_audit.attacks.random_sphere import RandomSphere

class Fragile(RandomSphere):
    def own_points(self):
        if self.radius == 0.7:
            raise ZeroDivisionError("<b>no ball</b>")
        return super().own_points()
"""
STUDY = f"""{TINY_VICTIM}
[[attack]]
name = "fragile_attack:Fragile"
rate = [0.2, 0.4]
radius = [0.5, 0.7, 1.0]
"""


@pytest.fixture(scope="module")
def first_run(scenes, cli, tmp_path_factory):
    """Its folder, what it printed, and the results as they stood after the first finished cell."""
    folder, seen = tmp_path_factory.mktemp("sweep"), []
    (folder / "study.toml").write_text(STUDY)
    (folder / "fragile_attack.py").write_text(FRAGILE)
    write_progress = runner.write_progress

    def watched(out, results):
        write_progress(out, results)
        seen.extend([(out / "progress.json").read_text()] * bool(results.finished()))

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(runner, "write_progress", watched)
        arguments = "--data", scenes, "--out", folder / "out", "--device", "cpu"
        yield folder, cli("run", folder / "study.toml", *arguments), seen[0]


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run[0] / "out", tmp_path / "out")


def test_failed_cells_are_recorded_and_stop_no_other(first_run):
    folder, result, _ = first_run
    cells = json.loads((folder / "out/results.json").read_text())["cells"]
    assert [cell["status"] for cell in cells] == ["done", "failed", "done"] * 2 + ["done"]
    assert cells[4]["place"]["at"] == {"rate": 0.4, "radius": 0.7}
    assert cells[4]["cause"] == "ZeroDivisionError: <b>no ball</b>"
    assert result.exit_code == 4 and "at 40%, radius 0.7: ZeroDivisionError" in result.stdout
    page = (folder / "out/report.html").read_text()
    assert "&lt;b&gt;no ball" in page and "<b>no ball" not in page
    with (folder / "out/outcomes.csv").open() as file:
        assert {row["cell"] for row in csv.DictReader(file)} == set("02356")
    assert not (folder / "out/progress.json").exists()


def test_shared_stages_run_once_and_no_scan_is_copied(first_run):
    folder, result, _ = first_run
    trained = [line for line in result.stderr.splitlines() if line.startswith("train ")]
    assert len(trained) == len(set(trained)) == 2 + 4 + 1  # base, twin, cells and control
    assert {path.suffix for path in (folder / "out/store").glob("*-*/*")} == {
        ".json",
        ".safetensors",
    }


def test_figures_and_tables_are_written(first_run):
    out = first_run[0] / "out"
    figures = "msr", "dr", "lift", "clean-ap", "by-rate", "lowest-rate", "pareto"
    for name in (f"1-fragile-attack-fragile-{name}" for name in figures):
        assert (out / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (out / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    with (out / "tables/cells.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(r["rate"], r["radius"], r["verdict"]) for r in rows[3:5]] == [
        ("0.4", "0.5", "inconclusive"),
        ("0.4", "0.7", "failed"),
    ]
    assert all((out / f"tables/cells.{suffix}").exists() for suffix in ("md", "tex"))


def test_a_running_sweep_has_a_report_that_replaces_no_finished_one(first_run, out, tmp_path):
    (out / "progress.json").write_text(first_run[2])
    finished = (out / "report.html").read_bytes()
    assert Results.read(out / "progress.json").unfinished("pending")
    assert "has not finished" in lidar_audit.write_report(out).read_text()
    assert (out / "report.html").read_bytes() == finished
    (out / "results.json").unlink()
    assert lidar_audit.write_report(out) == out / "report.html"


def test_a_dry_run_lists_just_what_then_runs(first_run, out, scenes, cli, caplog):
    study, changes = first_run[0] / "study.toml", {"attack.radius": 1.0, "attack.rate": [0.2, 1.0]}
    forecast = lidar_audit.forecast(study, out, changes, data=scenes, device="cpu")
    with caplog.at_level(logging.INFO, "lidar_audit"):
        lidar_audit.run(study, out, changes, data=scenes, device="cpu")
    ran = [m for m in caplog.messages if m.startswith(("place", "train", "test", "count"))]
    to_run = {stage.title for stage in forecast.stages if not stage.stored}
    assert len(to_run) == 4 and to_run == {m for m in ran if not m.endswith(": stored")}
    listed = cli("run", study, "--data", scenes, "--out", out, "--device", "cpu", "--dry-run")
    assert "stored  train twin of" in listed.stdout and "to run  place" in listed.stdout


def test_pruning_keeps_what_kept_runs_need(first_run, out, scenes, cli, tmp_path):
    def narrowed(folder, radius):
        changes = {"attack.radius": radius, "attack.rate": 0.2}
        return first_run[0] / "study.toml", folder, changes

    where = {"data": scenes, "store": out / "store", "device": "cpu"}
    (out / "store/notes.txt").write_text("mine")
    assert lidar_audit.inspect_store(out).unneeded_entries == 0
    lidar_audit.run(*narrowed(out, 0.5), **where)
    lidar_audit.run(*narrowed(tmp_path / "other", 1.0), **where)
    before = lidar_audit.inspect_store(out)
    assert before.unneeded_entries == 2 * 4  # a manifest, a model and two tests for each cell
    assert "Removed 8 entries" in cli("store", out, "--prune").stdout
    assert lidar_audit.inspect_store(out).bytes == before.bytes - before.unneeded_bytes
    for run in (narrowed(out, 0.5), narrowed(tmp_path / "other", 1.0)):
        assert all(stage.stored for stage in lidar_audit.forecast(*run, **where).stages)
    shutil.rmtree(tmp_path / "other")
    assert lidar_audit.inspect_store(out, prune=True).removed_entries > 4
    assert (out / "store/notes.txt").exists()
    with pytest.raises(InputError, match="not a store"):
        lidar_audit.inspect_store(scenes, prune=True)
