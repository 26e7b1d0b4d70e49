"""95% intervals: exact where the texts are independent, and a bootstrap of whole groups where they are not."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from mgt_core.contracts import Metric
from mgt_core.contracts.hashing import derive_seed

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

DRAWS = 2000
_TAIL = 0.025
_CELLS_AT_ONCE = 1_000_000


def exact(share: float, trials: int) -> Metric:
    """The Clopper-Pearson interval of a share of independent trials."""
    hits, misses = share * trials, (1 - share) * trials
    low = betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1.0
    return Metric(float(share), float(low), float(high))


def resample(groups: Integers, seed: int) -> Iterator[Integers]:
    """Blocks of bootstrap draws. A row is one draw, and holds how often each text's group was drawn."""
    names, members = np.unique(groups, return_inverse=True)
    rng = np.random.default_rng(derive_seed("bootstrap", seed))
    rows = max(1, _CELLS_AT_ONCE // len(groups))
    for start in range(0, DRAWS, rows):
        picks = rng.integers(len(names), size=(min(rows, DRAWS - start), len(names)))
        yield np.stack([np.bincount(draw, minlength=len(names)) for draw in picks])[:, members]


def percentile(value: float, draws: Floats, trials: int) -> Metric:
    """The middle 95% of the draws in which the metric exists (the others are NaN).

    When those all agree, as under perfect separation, a point would claim a certainty that no sample gives.
    The exact interval of `trials` independent trials stands in for it.
    """
    low, high = np.nanquantile(draws, [_TAIL, 1 - _TAIL])
    if high - low < 1e-12:
        return exact(value, trials)
    return Metric(float(value), float(min(low, value)), float(max(high, value)))


def divide(numerator: Floats | Integers, denominator: Floats | Integers) -> Floats:
    """The quotient, or NaN where the denominator is zero."""
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))


def ratio(numerators: Integers, denominators: Integers, groups: Integers, seed: int) -> Metric:
    """A ratio of two sums over texts, with its bootstrap interval."""
    draws = [divide(weights @ numerators, weights @ denominators) for weights in resample(groups, seed)]
    trials = len(np.unique(groups[denominators > 0]))
    return percentile(numerators.sum() / denominators.sum(), np.concatenate(draws), trials)


def proportion(hits: Flags, groups: Integers, seed: int, if_empty: str) -> Metric:
    """The share of hits, or n/a for the reason `if_empty` when there are no texts."""
    if not len(hits):
        return Metric(reason=if_empty)
    if len(np.unique(groups)) == len(hits):
        return exact(float(hits.mean()), len(hits))
    return ratio(hits.astype(np.int64), np.ones(len(hits), np.int64), groups, seed)
