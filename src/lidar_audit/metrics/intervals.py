"""95% intervals for a mean over objects and seeds."""

import numpy as np
from scipy.special import ndtri, stdtrit

from lidar_audit.records.arrays import Floats, Mask, Names
from lidar_audit.records.results import Estimate
from lidar_audit.support.randomness import generator

_TAIL = 0.025
_DRAWS = 4000


def share(hits: Mask, groups: Names) -> Estimate:
    """The share of `(seeds, objects)` that are true. `groups` is `(objects,)`."""
    return _estimate(hits.astype(np.float64), groups, lowest=0)


def difference(changes: Floats, groups: Names) -> Estimate:
    """The mean of `(seeds, objects)` paired differences between outcomes of 0 or 1."""
    return _estimate(changes, groups, lowest=-1)


def _estimate(values: Floats, groups: Names, lowest: float) -> Estimate:
    """Add, in quadrature, the doubt from which groups were drawn and that from the seeds."""
    if not values.size:
        return Estimate(value=None, low=lowest, high=1)
    value, seeds = float(values.mean()), len(values)
    low, high = _resample_groups(values.mean(axis=0), groups, lowest)
    between_seeds = 0.0
    if seeds > 1:
        error = values.mean(axis=1).std(ddof=1) / np.sqrt(seeds)
        between_seeds = stdtrit(seeds - 1, 1 - _TAIL) * error
    return Estimate(
        value=value,
        low=max(value - np.hypot(max(value - low, 0), between_seeds), min(lowest, value)),
        high=min(value + np.hypot(max(high - value, 0), between_seeds), max(1, value)),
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
