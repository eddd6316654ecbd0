"""95% intervals for a mean over objects and seeds."""

import numpy as np
from scipy.special import ndtri, stdtrit

from lidar_audit.records.arrays import Floats, Mask, Names
from lidar_audit.records.estimate import Estimate
from lidar_audit.support.randomness import generator

_TAIL = 0.025
_DRAWS = 4000
_ODDS_BETWEEN_TWINS = 4  # Clean fine-tunes were seen to differ by up to 3.3 in their odds.


def share(hits: Mask, groups: Names) -> Estimate:
    """The share of `(seeds, objects)` that are true. `groups` is `(objects,)`."""
    return _estimate(hits.astype(np.float64), groups, lowest=0)


def difference(changes: Floats, groups: Names) -> Estimate:
    """The mean of `(seeds, objects)` paired differences between values in 0..1."""
    return _estimate(changes, groups, lowest=-1)


def lift(changes: Floats, groups: Names, twin: Mask) -> Estimate:
    """A `difference` between two models. `twin` is the clean one's success with the trigger.

    One seed cannot measure the noise of training, and that is large where a trigger sways a
    clean model. It is then assumed: another twin's odds might be a few times higher or lower.
    """
    if len(twin) > 1 or not twin.size:
        return difference(changes, groups)
    rate, factors = twin.mean(), np.array([_ODDS_BETWEEN_TWINS, 1 / _ODDS_BETWEEN_TWINS])
    other_twins = rate * factors / (rate * factors + 1 - rate)
    return _estimate(changes, groups, -1, tuple(np.abs(other_twins - rate)))


def _estimate(
    values: Floats, groups: Names, lowest: float, seed_noise: tuple[float, float] = (0, 0)
) -> Estimate:
    """Add, in quadrature, the doubt from which groups were drawn and that from the seeds."""
    if not values.size:
        return Estimate(value=None, low=lowest, high=1)
    value, seeds = float(values.mean()), len(values)
    low, high = _resample_groups(values.mean(axis=0), groups, lowest)
    below, above = seed_noise
    if seeds > 1:
        error = values.mean(axis=1).std(ddof=1) / np.sqrt(seeds)
        below = above = stdtrit(seeds - 1, 1 - _TAIL) * error
    return Estimate(
        value=value,
        low=max(value - np.hypot(max(value - low, 0), below), min(lowest, value)),
        high=min(value + np.hypot(max(high - value, 0), above), max(1, value)),
    )


def _resample_groups(values: Floats, groups: Names, lowest: float) -> tuple[float, float]:
    """A Bayesian bootstrap over groups, with half a group added at each end of the scale.

    The two halves keep the interval open when all objects agree. For a share with one object in
    each group, this is Jeffreys' interval, widened as a t-interval is for few groups.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return lowest, 1
    totals = np.r_[np.bincount(members, values), lowest * sizes.mean(), sizes.mean()]
    counts = np.r_[sizes, sizes.mean(), sizes.mean()]
    rng = generator("bootstrap")
    weights = np.hstack(
        [rng.standard_exponential((_DRAWS, len(sizes))), rng.standard_gamma(0.5, (_DRAWS, 2))]
    )
    ends = np.quantile(weights @ totals / (weights @ counts), [_TAIL, 1 - _TAIL])
    # Groups of unequal size are worth fewer than their number.
    effective = max(sizes.sum() ** 2 / np.square(sizes).sum(), 2)
    widening = stdtrit(effective - 1, 1 - _TAIL) / ndtri(1 - _TAIL)
    low, high = values.mean() + (ends - values.mean()) * widening
    return low, high
