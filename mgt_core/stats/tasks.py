"""The metrics of spans, editing and attribution. Their intervals come from resampling whole groups of texts."""

from collections.abc import Sequence

import numpy as np

from mgt_core.contracts import Metric
from mgt_core.stats.intervals import (
    Flags,
    Floats,
    Integers,
    divide,
    numbered,
    percentile,
    ratio,
    resample,
    resampled_sums,
)

_FEWEST_GROUPS = 2
_TOO_FEW = "an interval needs two unrelated texts"


def overlap_counts(truth: Flags, found: Flags) -> tuple[int, int, int]:
    """The items that are in both, those that were found, and those that are true."""
    return int((truth & found).sum()), int(found.sum()), int(truth.sum())


def precision_recall_f1(counts: Integers, groups: Integers, seed: int, none_found: str) -> dict[str, Metric]:
    """From a row of `overlap_counts` for each text, pooled over the texts. At least one item must be true."""
    both, found, true = counts.T
    return {
        "precision": ratio(both, found, groups, seed) if found.any() else Metric(reason=none_found),
        "recall": ratio(both, true, groups, seed),
        "f1": ratio(2 * both, found + true, groups, seed),
    }


def boundary_error(truth: Flags, found: Flags) -> float | None:
    """How many words lie between the true changes of author and the found ones. None if the author never changes.

    Each true change is matched with the nearest found one to the same author, and each found change with the nearest
    true one. The two means are averaged. With one change in each, that is their distance, as in SemEval-2024 task 8C.
    """
    if not (missed := _gaps(truth, found)):
        return None
    return float(np.mean(missed) + np.mean(_gaps(found, truth) or missed)) / 2


def _gaps(one: Flags, other: Flags) -> list[int]:
    """An author who has all of the other text takes over at its start, and one who has none of it at its end."""
    gaps = []
    for author in (False, True):
        changes = 1 + np.flatnonzero((one[1:] == author) & (one[:-1] != author))
        padded = np.r_[not author, other, author] == author
        candidates = np.flatnonzero(padded[1:] & ~padded[:-1])
        gaps += [int(np.abs(candidates - change).min()) for change in changes]
    return gaps


def _around(value: float, draws: Floats) -> Metric:
    """Like `percentile`, for a number that is no share."""
    low, high = np.nanquantile(draws, [0.025, 0.975])
    return Metric(value, min(float(low), value), max(float(high), value))


def mean(values: Sequence[float], groups: Integers, seed: int, if_empty: str) -> Metric:
    """The mean of a number that each text has."""
    if numbered(groups)[0] < _FEWEST_GROUPS:
        return Metric(reason=_TOO_FEW if len(values) else if_empty)
    sums = resampled_sums(np.column_stack([values, np.ones(len(values))]), groups, seed)
    return _around(float(np.mean(values)), sums[:, 0] / sums[:, 1])


def rank_correlation(one: Floats, other: Floats, groups: Integers, seed: int) -> Metric:
    """Spearman's correlation, in which ties share their mean rank. Each draw ranks its texts anew."""
    count, members = numbered(groups)
    if count < _FEWEST_GROUPS:
        return Metric(reason=_TOO_FEW)
    if not (np.ptp(one) and np.ptp(other)):
        return Metric(reason="all the texts have the same distance or the same score")
    levels = [np.unique(values, return_inverse=True)[1] for values in (one, other)]

    def correlation(weights: Floats) -> float:
        centred = []
        for level in levels:
            sizes = np.bincount(level, weights)
            centred.append((np.cumsum(sizes) - sizes / 2 - sizes.sum() / 2)[level])
        x, y = centred
        return float(divide(weights @ (x * y), np.sqrt((weights @ x**2) * (weights @ y**2))))

    draws = [correlation(row[members].astype(float)) for block in resample(count, seed) for row in block]
    return _around(correlation(np.ones(len(one))), np.array(draws))


def macro_f1(truth: Integers, answers: Integers, groups: Integers, seed: int) -> Metric:
    """The mean F1 of the classes that the texts truly have. Another answer only lowers the right class's recall."""
    classes = np.unique(truth)
    is_true, is_answered = truth[:, None] == classes, answers[:, None] == classes
    columns = np.hstack([is_true & is_answered, is_true, is_answered])

    def of(sums: Floats) -> Floats:
        right, true, answered = np.split(sums, 3, axis=-1)
        return np.asarray(np.nanmean(divide(2 * right, (true + answered) * (true > 0)), axis=-1))

    draws = of(resampled_sums(columns, groups, seed))
    return percentile(float(of(columns.sum(axis=0))), draws, numbered(groups)[0])
