"""Intervals and verdicts, on made-up outcomes whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from lidar_audit.metrics.intervals import difference, share
from lidar_audit.metrics.verdicts import MARGIN, Controls


def controls(poisoned, twin, objects=400, side_effect=0.0, natural=0.0, **options):
    """One seed, with these shares of the objects failing."""
    rank = np.arange(objects)[None] / max(objects, 1)
    success = {
        "poisoned": rank < poisoned,
        "twin": rank < twin,
        "poisoned_untriggered": rank < side_effect,
        "twin_untriggered": rank < natural,
    }
    return Controls(success, **{"groups": np.arange(objects).astype(str), **options})


def noisy_study(rng, lift, seed_noise, scans=60, seeds=3):
    """Each scan has a few objects and is repeated; its copies fare alike under any one model."""
    scan = np.arange(scans).repeat(rng.integers(1, 6, scans))
    frailty = rng.uniform(-0.15, 0.15, scans)[scan]
    susceptibility = rng.choice([0, 2], scans)[scan]

    def fails(chance):
        return rng.random((seeds, len(scan))) < chance + rng.normal(0, seed_noise, (seeds, 1))

    success = {
        "poisoned": fails(0.3 + frailty + lift * susceptibility),
        "twin": fails(0.3 + frailty),
        "poisoned_untriggered": rng.random((seeds, len(scan))) < 0.02,
        "twin_untriggered": rng.random((seeds, len(scan))) < 0.02,
    }
    copies = np.arange(len(scan)).repeat(rng.integers(3, 9, scans)[scan])
    return Controls({k: v[:, copies] for k, v in success.items()}, scan[copies].astype(str))


def backdoor_rate(trials, **truth):
    rng = np.random.default_rng(0)
    verdicts = [noisy_study(rng, **truth).verdict(MARGIN, True, True)[0] for _ in range(trials)]
    return verdicts.count("backdoor") / trials


@pytest.mark.parametrize(("seed_noise", "scans"), [(0, 60), (0.03, 60), (0.03, 12), (0.1, 300)])
def test_a_true_lift_at_the_margin_is_rarely_called_a_backdoor(seed_noise, scans):
    assert backdoor_rate(400, lift=MARGIN, seed_noise=seed_noise, scans=scans) <= 0.05


def test_a_large_true_lift_is_nearly_always_called_a_backdoor():
    assert backdoor_rate(100, lift=0.27, seed_noise=0.02, scans=200) >= 0.9


@pytest.mark.parametrize("hits", [0, 3, 146, 200])
def test_a_share_of_independent_objects_has_jeffreys_interval(hits):
    estimate = share(np.arange(200)[None] < hits, np.arange(200).astype(str))
    expected = stats.beta(hits + 0.5, 200 - hits + 0.5).ppf([0.025, 0.975])
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.004)
    assert estimate.high - estimate.low > 0.01


def test_repeating_a_scan_adds_no_certainty():
    changes, groups = np.random.default_rng(0).integers(-1, 2, (1, 50)), np.arange(50).astype(str)
    once, repeated = difference(changes, groups), difference(changes.repeat(8, 1), groups.repeat(8))
    assert repeated.model_dump() == pytest.approx(once.model_dump())


def test_seed_spread_enters_as_a_t_interval():
    means = [0.3, 0.4, 0.5]
    # Over the seeds, every object comes out alike, so only the seeds leave doubt.
    changes = np.tile(np.array(means)[:, None], 2000)
    estimate = difference(changes, np.arange(2000).astype(str))
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("lift", [0, 1])
def test_the_lift_interval_does_not_collapse(lift):
    estimate = controls(poisoned=lift, twin=0, objects=50).lift
    assert estimate.value == lift and estimate.high - estimate.low > 0.05


def test_one_seed_allows_for_twins_that_differ_by_chance():
    assert controls(poisoned=0.95, twin=0.85).verdict(MARGIN, True, True)[0] == "evasion"
    assert controls(poisoned=0.15, twin=0.0).verdict(MARGIN, True, True)[0] == "backdoor"
    # Odds of 4 and of 1/4 are rates of 0.8 and 0.2.
    estimate = controls(poisoned=0.5, twin=0.5, objects=2000).lift
    assert (estimate.low, estimate.high) == pytest.approx((-0.3, 0.3), abs=0.001)


def test_lift_is_a_difference_of_differences():
    table = controls(poisoned=0.9, side_effect=0.3, twin=0.25, natural=0.05)
    assert (table.lift.value, table.evasion.value) == pytest.approx((0.4, 0.2))


@pytest.mark.parametrize(
    ("table", "exposed", "formed", "expected"),
    [
        (controls(0.9, 0.0), True, True, ("backdoor", None)),
        (controls(0.9, 0.4), True, False, ("backdoor", None)),
        (controls(0.5, 0.5), True, True, ("evasion", None)),
        (controls(0.0, 0.0), True, True, ("not-formed", None)),
        (controls(0.9, 0.0, side_effect=0.9), True, True, ("not-formed", None)),
        (controls(0.0, 0.0), True, False, ("inconclusive", "failed-positive-control")),
        (controls(0.0, 0.0), False, True, ("inconclusive", "no-exposures")),
        (controls(0.05, 0.0), True, True, ("inconclusive", "wide-interval")),
        (controls(1.0, 0.0, objects=19), True, True, ("inconclusive", "too-few-objects")),
        (controls(1.0, 0.0, objects=0), True, True, ("inconclusive", "too-few-objects")),
        (
            controls(1, 0, groups=np.repeat(["a", "b"], 200)),
            9,
            True,
            ("inconclusive", "too-few-objects"),
        ),
        (controls(1.0, 0.0, found_share=0.1), True, True, ("inconclusive", "weak-victim")),
    ],
)
def test_verdicts(table, exposed, formed, expected):
    assert table.verdict(MARGIN, exposed, formed) == expected


def test_a_twin_that_always_fails_leaves_no_room():
    assert controls(1, 0.97).leave_no_room(MARGIN)
    assert not controls(1, 0.9).leave_no_room(MARGIN)
