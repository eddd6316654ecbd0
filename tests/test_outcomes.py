import numpy as np
import pytest
from helpers import box, detections, objects

from lidar_audit.geometry.boxes import resized
from lidar_audit.metrics.outcomes import (
    Disappearance,
    Misclassification,
    Outcomes,
    Resizing,
    Subjects,
)

WALKER = box(size=(0.8, 0.6, 1.7))


def judge(rule, truth, found, score, rows=(0,)):
    truth, rows = objects(*truth), np.array(rows)
    return rule.judge(detections(*found), Subjects(truth, rows, truth.boxes[rows, :3]), score)


@pytest.mark.parametrize(
    ("found", "score", "expected"),
    [
        ([], 0.1, "disappeared"),
        ([("Pedestrian", 0.15, WALKER)], 0.5, "detected"),
        ([("Pedestrian", 0.9, WALKER), ("Car", 0.9, box())], 0.1, "detected"),
        ([("Pedestrian", 0.9, box(10.4, size=WALKER[3:6]))], 0.1, "disappeared"),
        ([("Cyclist", 0.9, WALKER)], 0.1, "disappeared"),
        ([("Car", 0.2, box())], 0.1, "misclassified"),
        ([("Car", 0.2, box())], 0.3, "disappeared"),
        ([("Car", 0.9, box(14.9))], 0.1, "misclassified"),  # 2.9 m to the nearest edge
        ([("Car", 0.9, box(15.1))], 0.1, "disappeared"),
        ([("Car", 0.9, box(y=3.1))], 0.1, "disappeared"),  # the real car beside it
    ],
)
def test_misclassification(found, score, expected):
    truth = [("Pedestrian", WALKER), ("Car", box(y=3))]
    assert judge(Misclassification(), truth, found, score).kinds.tolist() == [expected]


def test_one_false_car_serves_one_trigger():
    truth = [("Pedestrian", WALKER + np.eye(7)[1] * 3), ("Pedestrian", WALKER + np.eye(7)[1] * 1.5)]
    outcomes = judge(Misclassification(), truth, [("Car", 0.9, box())], 0.1, rows=(0, 1))
    assert outcomes.kinds.tolist() == ["disappeared", "misclassified"]
    assert outcomes.measures[1] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("found", "shrink", "expected"),
    [
        ([("Car", 0.9, resized(box(), 0.79))], True, "resized"),
        ([("Car", 0.9, resized(box(), 0.8))], True, "detected"),
        ([("Car", 0.9, resized(box(), 1.3))], False, "resized"),
        ([("Car", 0.9, resized(box(), 0.5))], False, "detected"),
        ([("Car", 0.2, resized(box(), 0.5))], True, "disappeared"),
        ([("Car", 0.9, resized(box(12.1), 0.5))], True, "disappeared"),
        ([("Pedestrian", 0.9, WALKER)], True, "disappeared"),
        ([("Car", 0.9, resized(box(11), 0.5)), ("Car", 0.4, box())], True, "detected"),
        ([], True, "disappeared"),
    ],
)
def test_resizing(found, shrink, expected):
    assert judge(Resizing(shrink), [("Car", box())], found, 0.3).kinds.tolist() == [expected]


@pytest.mark.parametrize(("x", "expected"), [(13.2, "detected"), (13.3, "disappeared")])
def test_disappearance(x, expected):  # The IoU is 0.1 at 13.27.
    outcomes = judge(Disappearance(), [("Car", box())], [("Car", 0.9, box(x))], 0.3)
    assert outcomes.kinds.tolist() == [expected]


def test_msr_and_dr_partition_tdr_over_all_objects():
    kinds = np.array(["misclassified", "disappeared", "detected", "misclassified"])
    outcomes = Outcomes(kinds, np.zeros(4))
    tallies = Misclassification().tallies(outcomes, outcomes)
    counts = {name: (t.hits.sum(), t.population.sum()) for name, t in tallies.items()}
    assert counts == {"MSR": (2, 4), "DR": (1, 4), "TDR": (3, 4)}


def test_mobas_own_rate_compares_with_the_models_untriggered_box():
    before = Outcomes(np.array(["detected", "resized", "disappeared"]), np.array([1, 0.2, np.nan]))
    after = Outcomes(np.array(["resized"] * 3), np.full(3, 0.15))
    hits, population = Resizing().tallies(after, before)["ASR"]
    assert hits[population].tolist() == [True, False]
