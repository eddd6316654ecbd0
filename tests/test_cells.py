"""From detections to results and report, with made-up models whose behaviour is known."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch

import lidar_audit
from lidar_audit.attacks.mirage import Mirage
from lidar_audit.data.survey import Survey
from lidar_audit.geometry.boxes import resized
from lidar_audit.records.exposure import Exposure
from lidar_audit.records.frame import Detections
from lidar_audit.records.results import Data, Results
from lidar_audit.report.page import render
from lidar_audit.study.assembly import relate
from lidar_audit.study.cells import measure
from lidar_audit.study.evidence import Evidence, Trial
from lidar_audit.study.plan import CellPlan
from lidar_audit.study.reading import read_study
from lidar_audit.study.site import AttackPlan, Site
from lidar_audit.study.store import Store
from lidar_audit.study.variants import resolve_attacks


@pytest.fixture(scope="module")
def study(scenes, tmp_path_factory):
    spec = read_study("quick", {"data.path": str(scenes), "seeds": [0, 1]})
    spec = spec.model_copy(update={"attack": [a for a in spec.attack if a.name != "mirage"]})
    val = Survey.of(lidar_audit.open_dataset(scenes))
    site = Site(val, val, Store(tmp_path_factory.mktemp("store")), torch.device("cpu"), 0)
    return val, [AttackPlan.of(site, variant) for variant in resolve_attacks(spec, "test")]


def make_cells(made_up, val, margin):
    pairs = [(CellPlan(e.victim, e.plan.variant), measure(e, val, margin)) for e in made_up]
    return list(relate(pairs, [], margin))


def model(val, plan=None, react=None):
    """It finds every true box, but `react(name, box)` replaces those that `plan` triggers."""
    found = {}
    for k, frame in enumerate(val.outlines):
        names, boxes = frame.objects.names.astype("U16"), frame.objects.boxes.copy()
        for placement in plan.test.frames.get(frame.id, []) if plan else []:
            row = placement.object
            names[row], boxes[row] = react(names[row], boxes[row])
        found[frame.id] = Detections(boxes, np.full(len(boxes), 0.9 - k / 1000), names)
    return found


def as_car(name, box):
    return "Car", box


def halved(name, box):
    return name, resized(box, 0.5)


def evidence(val, plan, poisoned=None, twin=None):
    clean = model(val)
    found = {
        "poisoned": model(val, plan, poisoned) if poisoned else clean,
        "twin": model(val, plan, twin) if twin else clean,
        "poisoned_untriggered": clean,
        "twin_untriggered": clean,
    }
    trials = [Trial(seed, Exposure(triggers=100 + 50 * seed), found) for seed in (0, 1)]
    return Evidence("victim", plan, val.outlines, clean, trials)


@pytest.fixture(scope="module")
def cells(study):
    val, (sphere, moba, ball) = study
    made_up = [
        evidence(val, sphere, as_car, as_car),
        evidence(val, moba),
        evidence(val, ball, halved),
    ]
    return make_cells(made_up, val, margin=0.15)


def test_each_behaviour_gets_its_verdict(cells):
    sphere, moba, ball = cells
    assert [cell.verdict for cell in cells] == ["evasion", "not-formed", "backdoor"]
    assert sphere.no_room_for_lift and (sphere.lift.value, sphere.evasion.value) == (0, 1)
    assert ball.success == {
        "poisoned": 1,
        "twin": 0,
        "poisoned_untriggered": 0,
        "twin_untriggered": 0,
    }
    assert ball.success_counts["poisoned"] == 2 * ball.objects
    assert ball.clean_ap["poisoned"]["Car"] == ball.poisoned_ap["twin"]["Car"] == 100
    assert ball.poisoned_ap["poisoned"]["Car"] < 5
    assert moba.exposures == 125 and not moba.provisional
    rates = {(r.metric, r.name, r.model, r.score): r.share for r in sphere.rates}
    assert {m.value for m in sphere.medians} == {0}
    assert [rates[metric, "all", "twin", 0.5] for metric in ("MSR", "DR", "TDR")] == [1, 0, 1]


def test_without_a_positive_control_nothing_is_called_not_formed(study):
    val, (_, moba, ball) = study
    cells = make_cells([evidence(val, moba), evidence(val, ball)], val, margin=0.15)
    assert [cell.doubt for cell in cells] == ["failed-positive-control"] * 2


def test_the_seed_control_compares_two_twins(study, cells):
    val, (_, _, ball) = study
    assert cells[2].seed_control.lift.value == 0
    steady, odd = evidence(val, ball), evidence(val, ball, twin=halved)
    [cell] = make_cells([replace(steady, trials=[steady.trials[0], odd.trials[1]])], val, 0.05)
    assert (cell.seed_control.lift.value, cell.seed_control.verdict) == (1, "backdoor")


def test_controls_use_only_the_objects_that_the_base_model_finds(study, cells):
    val, (_, _, ball) = study
    whole, blind = evidence(val, ball, halved), next(iter(ball.test.frames))
    base = {**whole.base, blind: whole.base[blind].of("nothing", 0)}
    [cell] = make_cells([replace(whole, base=base)], val, 0.05)
    assert cell.objects == cells[2].objects - len(ball.test.frames[blind])
    assert cell.rates == cells[2].rates


def test_the_second_population_leaves_out_what_a_model_misses_without_a_trigger(study):
    val, (sphere, _, ball) = study
    whole, blind = evidence(val, sphere), next(iter(sphere.test.frames))
    missing = {**whole.base, blind: whole.base[blind].of("nothing", 0)}
    found = whole.trials[0].found | {"poisoned": missing, "poisoned_untriggered": missing}
    made_up = [replace(whole, trials=[Trial(0, None, found)]), evidence(val, ball)]
    cell, _ = make_cells(made_up, val, 0.05)
    rates = {
        (r.model, r.population): (r.hits, r.objects)
        for r in cell.rates
        if (r.metric, r.name, r.score) == ("DR", "all", 0.1)
    }
    count = len(sphere.test.frames)
    assert rates == {
        ("poisoned", "paper"): (1, count),
        ("poisoned", "detected"): (0, count - 1),
        ("twin", "paper"): (0, count),
        ("twin", "detected"): (0, count),
    }


def test_an_optimised_trigger_is_compared_with_its_random_start(study):
    val, (sphere, _, ball) = study
    pattern = sphere.attack.own_points().tolist()
    optimised, other_rate = (
        replace(sphere, variant=replace(sphere.variant, attack=Mirage(rate=rate, pattern=pattern)))
        for rate in (0.1, 0.5)
    )
    made_up = [evidence(val, plan, as_car) for plan in (optimised, other_rate)]
    made_up += [evidence(val, sphere, None, as_car), evidence(val, ball)]
    first, second, _, _ = make_cells(made_up, val, 0.05)
    assert {k: gain.value for k, gain in first.gain_over_random.items()} == {
        "poisoned": 1,
        "twin": -1,
    }
    assert second.gain_over_random is None


def test_the_report_leads_with_verdicts_needs_no_network_and_keeps_text_as_text(cells):
    data = Data(
        name="<script>x</script>",
        simulated=True,
        train_frames=1,
        val_frames=1,
        val_groups=1,
        val_objects={},
    )
    results = Results(
        version="0",
        study="s",
        device="cpu",
        base_seed=0,
        margin=0.15,
        data=data,
        victims=[],
        cells=cells,
    )
    results = results.model_copy(deep=True)
    results.cells[1].clean_ap["poisoned"]["Car"] = 80
    page = render(results, [])
    assert page.count("Car AP is") == page.count("Car AP is 80.0 against") == 1
    for words in ("planted a backdoor", "never poisoned", "No backdoor formed in 125 exposures"):
        assert page.index(words) < page.index("<h2")
    assert "no room for a lift" in page and "is simulated" in page
    assert "<script>x" not in page and not re.search(r"\bsafe\b", page)
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert page.count("<img") == 3 * 4
