import numpy as np
import pytest
from helpers import box, detections, objects

from lidar_audit.geometry.boxes import resized
from lidar_audit.metrics.outcomes import (
    Disappearance,
    Displacement,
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
        ([("Pedestrian", 0.9, WALKER), ("Car", 0.9, box())], 0.1, "phantom"),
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


@pytest.mark.parametrize(
    ("metres", "x", "expected"),
    [
        (2, 11.1, "moved"),
        (2, 10.9, "detected"),
        (-2, 11.1, "detected"),
        (-2, 8.9, "moved"),
        (2, 13.1, "disappeared"),
    ],
)
def test_moving(metres, x, expected):
    outcomes = judge(Displacement(metres), [("Car", box())], [("Car", 0.9, box(x))], 0.3)
    assert outcomes.kinds.tolist() == [expected]


def test_displacement_is_to_the_nearest_false_box_however_far():
    truth, far = [("Pedestrian", WALKER), ("Car", box(y=3))], [box(20), box(30), box(y=3)]
    found = [("Car", 0.9, each) for each in far]
    assert judge(Misclassification(), truth, found, 0.1).measures.tolist() == [8]
    assert np.isnan(judge(Misclassification(), truth, found[2:], 0.1).measures).all()


@pytest.mark.parametrize(("x", "expected"), [(11.9, "misclassified"), (12.1, "disappeared")])
def test_the_stricter_reading_measures_two_metres_to_the_centre(x, expected):
    [strict] = Misclassification().other_readings
    outcomes = judge(strict, [("Pedestrian", WALKER)], [("Car", 0.9, box(x))], 0.1)
    assert outcomes.kinds.tolist() == [expected]


def test_msr_and_dr_partition_tdr_over_all_objects():
    after = np.array(["misclassified", "disappeared", "detected", "misclassified", "phantom"])
    before = np.array(["detected", "misclassified", "phantom", "disappeared", "phantom"])
    tallies = Misclassification().tallies(*(Outcomes(k, np.zeros(5)) for k in (after, before)))
    assert all(tally.population.all() for tally in tallies.values())
    assert {name: tally.hits.sum() for name, tally in tallies.items()} == {
        "MSR": 2,
        "DR": 1,
        "TDR": 3,
        "phantom": 1,
        "false box without trigger": 3,
    }


def test_mobas_own_rate_compares_with_the_models_untriggered_box():
    before = Outcomes(np.array(["detected", "resized", "disappeared"]), np.array([1, 0.2, np.nan]))
    after = Outcomes(np.array(["resized"] * 3), np.full(3, 0.15))
    hits, population = Resizing().tallies(after, before)["ASR"]
    assert hits[population].tolist() == [True, False]
