"""Whether two detectors differ on the same texts by more than chance, and AUROC's standard error."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import signal, stats
from scipy.special import expit, logit

from mgt_core.contracts import Metric
from mgt_core.stats.intervals import Flags, Floats, Integers, exact, numbered

LEVEL = 0.05
MIN_GROUPS = 10
_Z = float(stats.norm.isf(LEVEL / 2))


class Placements:
    """An AUROC, and each group's influence on it: DeLong's method, with Obuchowski's allowance for groups."""

    def __init__(self, labels: Flags, scores: Floats, groups: Integers) -> None:
        count, members = numbered(groups)
        overall, self.influence, sizes = stats.rankdata(scores), np.zeros(count), []
        for side, sign in ((~labels, -1), (labels, 1)):
            beaten = (overall[side] - stats.rankdata(scores[side])) / (~side).sum()
            sizes.append(size := numbered(members[side])[0])
            spread = sign * (beaten - beaten.mean()) / side.sum() * math.sqrt(size / max(size - 1, 1))
            self.influence += np.bincount(members[side], spread, count)
        self.auroc, self.groups = float(beaten.mean()), min(sizes)

    def interval(self) -> Metric:
        """On the logit scale, which keeps it between 0 and 1."""
        if (error := math.sqrt(self.influence @ self.influence)) < 1e-12:
            return exact(self.auroc, self.groups)
        margin = _Z * error / (self.auroc * (1 - self.auroc))
        return Metric(self.auroc, float(expit(logit(self.auroc) - margin)), float(expit(logit(self.auroc) + margin)))


def delong(one: Placements, other: Placements) -> tuple[Metric, float | None]:
    """The first AUROC less the second, and the two-sided p-value, if there can be one."""
    if one.groups < MIN_GROUPS:
        return Metric(reason=f"it needs {MIN_GROUPS} unrelated texts of each class that both scored"), None
    gap, error = one.auroc - other.auroc, float(np.linalg.norm(one.influence - other.influence))
    if error < 1e-12:  # each is perfect or constant, or both give one order
        margin = exact(0, one.groups).high or 0
        same = abs(gap) < 1e-12
        return Metric(gap, max(gap - margin, -1), min(gap + margin, 1)), 1.0 if same else 2.0 ** (1 - one.groups)
    return Metric(gap, max(gap - _Z * error, -1), min(gap + _Z * error, 1)), float(2 * stats.norm.sf(abs(gap) / error))


def mcnemar(first_right: Flags, second_right: Flags, groups: Integers) -> float:
    """The exact two-sided p-value. Related texts may err together, so the two detectors swap places for a whole
    group at a time. Where no group has two disagreements, that is McNemar's own test.
    """
    differ = first_right != second_right
    if not differ.any():
        return 1.0
    leads = np.bincount(numbered(groups[differ])[1], np.where(first_right[differ], 1, -1)).astype(np.int64)
    sizes, counts = np.unique(np.abs(leads[np.abs(leads) > 1]), return_counts=True)
    chances = np.ones(1)  # of each total that the groups with a lead above 1 give to the first
    for size, count in zip(sizes, counts, strict=True):
        pmf = np.zeros(size * count + 1)
        pmf[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = signal.convolve(chances, pmf).clip(0)
    smaller = min(leads[leads > 0].sum(), -leads[leads < 0].sum())
    likely = np.flatnonzero(chances[: smaller + 1] > 1e-14 * chances.max())
    tail = chances[likely] @ stats.binom.cdf(smaller - likely, (np.abs(leads) == 1).sum(), 0.5)
    return min(1.0, 2 * float(tail))


def excess_p(first: tuple[int, int, int], rest: tuple[int, int, int]) -> float:
    """Fisher's one-sided p-value that the first rate is higher. Each is its hits, its texts and its unrelated texts.

    Related texts count as one, which errs towards finding nothing.
    """
    (hits, size), (other_hits, other_size) = ((round(h * groups / n), groups) for h, n, groups in (first, rest))
    return float(stats.hypergeom.sf(hits - 1, size + other_size, hits + other_hits, size))


def shortfall_p(metric: Metric, others: Sequence[Metric]) -> float:
    """The one-sided p-value that a metric is below the mean of others, from the facing halves of their intervals."""
    gap = math.fsum(other.value or 0 for other in others) / len(others) - (metric.value or 0)
    theirs = math.hypot(*((other.value or 0) - (other.low or 0) for other in others)) / len(others)
    return float(stats.norm.sf(_Z * gap / max(math.hypot((metric.high or 0) - (metric.value or 0), theirs), 1e-12)))


def holm(values: Sequence[float | None]) -> list[float | None]:
    """P-values that keep the chance of any false finding in the family to their level."""
    ranked = sorted((value, index) for index, value in enumerate(values) if value is not None)
    adjusted, highest = list(values), 0.0
    for rank, (value, index) in enumerate(ranked):
        adjusted[index] = highest = max(highest, min(1.0, (len(ranked) - rank) * value))
    return adjusted
