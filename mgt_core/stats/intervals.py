"""95% intervals: exact where the texts are independent, and a bootstrap of whole groups where they are not.

The exact interval is Clopper and Pearson's. The bootstrap has 1,000 seeded draws, and a share's interval is widened to
hold the exact one. Where all draws agree, the exact interval stands in, which is only a rough bound for AUROC, AUPR and
F1. Intervals cover the choice of test texts. They do not cover the choice of training texts, or other kinds of text.
"""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from mgt_core.contracts import Metric
from mgt_core.contracts.digests import derive_seed

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Weights = NDArray[np.uint8]
"""A row for each bootstrap draw, with how often each group, or each text's group, was drawn."""

DRAWS = 1000
_TAIL = 0.025
_CELLS_AT_ONCE = 250_000
# Detectors that scored the same texts get the same draws, which are kept if they have up to this many groups.
_GROUPS_KEPT, _FEW_GROUPS = 200_000, 2000


def exact(share: float, trials: int) -> Metric:
    """The Clopper-Pearson interval of a share of independent trials."""
    hits, misses = share * trials, (1 - share) * trials
    low = betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1.0
    return Metric(float(share), float(low), float(high))


def numbered(groups: Integers) -> tuple[int, Integers]:
    """How many groups there are, and each text's group, counted from 0."""
    names, members = np.unique(groups, return_inverse=True)
    return len(names), members


def _draw(count: int, seed: int) -> Iterator[Weights]:
    rng, rows = np.random.default_rng(derive_seed("bootstrap", seed)), max(1, _CELLS_AT_ONCE // count)
    for start in range(0, DRAWS, rows):
        size = min(rows, DRAWS - start)
        picks = rng.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(size, count).astype(np.uint8)


def _all_draws(count: int, seed: int) -> tuple[Weights, ...]:
    return tuple(_draw(count, seed))


_small_draws, _large_draws = functools.lru_cache(32)(_all_draws), functools.lru_cache(1)(_all_draws)


def resample(count: int, seed: int) -> Iterator[Weights]:
    """Blocks of bootstrap draws of this many groups."""
    if count > _GROUPS_KEPT:
        return _draw(count, seed)
    return iter((_small_draws if count <= _FEW_GROUPS else _large_draws)(count, seed))


def resampled_sums(values: Floats, groups: Integers, seed: int) -> Floats:
    """For each draw, the sum of each column of `values`, which has a row for each text."""
    count, members = numbered(groups)
    sums = np.stack([np.bincount(members, column, count) for column in values.T], axis=1)
    return np.concatenate([weights @ sums for weights in resample(count, seed)])


def resampled_counts(one: Integers, other: Integers, groups: Integers, seed: int) -> tuple[Integers, Integers]:
    """For each draw, the sums of two whole numbers that each text has.

    Groups with the same two sums are interchangeable, so it is enough to draw how many of each kind there are.
    """
    count, members = numbered(groups)
    first, second = (np.bincount(members, numbers, count).astype(np.int64) for numbers in (one, other))
    codes = first * (np.ptp(second) + 1) + second
    _, examples, sizes = np.unique(codes, return_index=True, return_counts=True)
    drawn = np.random.default_rng(derive_seed("bootstrap", seed)).multinomial(count, sizes / count, DRAWS)
    return drawn @ first[examples], drawn @ second[examples]


def percentile(value: float, draws: Floats, trials: int) -> Metric:
    """The middle 95% of the draws in which the metric exists (the others are NaN).

    When those all agree, as under perfect separation, a point would claim a certainty that no sample gives.
    The exact interval of `trials` independent trials stands in for it.
    """
    low, high = np.quantile(draws[~np.isnan(draws)], [_TAIL, 1 - _TAIL])
    if high - low < 1e-12:
        return exact(value, trials)
    return Metric(float(value), float(min(low, value)), float(max(high, value)))


def widened(share: Metric, trials: int) -> Metric:
    """A share whose bootstrap interval, which is too narrow where hits or misses are few, also holds the exact one."""
    alone = exact(share.value or 0.0, trials)
    return Metric(alone.value, min(alone.low or 0.0, share.low or 0.0), max(alone.high or 0.0, share.high or 0.0))


def divide(numerator: Floats | Integers, denominator: Floats | Integers) -> Floats:
    """The quotient, or NaN where the denominator is zero."""
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))


def ratio(numerators: Integers, denominators: Integers, groups: Integers, seed: int) -> Metric:
    """A ratio of two sums over texts, with its bootstrap interval."""
    draws = divide(*resampled_counts(numerators, denominators, groups, seed))
    return percentile(numerators.sum() / denominators.sum(), draws, numbered(groups[denominators > 0])[0])


def proportion(hits: Flags, groups: Integers, seed: int, if_empty: str) -> Metric:
    """The share of hits, or n/a for the reason `if_empty` when there are no texts."""
    if not len(hits):
        return Metric(reason=if_empty)
    if numbered(groups)[0] == len(hits):
        return exact(float(hits.mean()), len(hits))
    return widened(ratio(hits.astype(np.int64), np.ones(len(hits), np.int64), groups, seed), len(hits))
