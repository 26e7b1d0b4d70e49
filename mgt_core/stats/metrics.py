"""Metrics of rankings, decisions and probabilities, and whether two detectors differ in them by more than chance.

| Key | Meaning |
|---|---|
| `tpr@0.01`, `tpr@0.001` | the share of machine texts above all but that share of the human scores, rounded down |
| `fpr@0.01`, `fpr@0.001` | the false-positive rate that is reached there |
| `accuracy`, `precision`, `recall`, `f1`, `fpr` | at the threshold that was fixed before the test |
| `refusal_rate` | the share of texts that were refused |
| `auroc`, `aupr` | the area under the ROC curve, and average precision |
| `raid@0.05`, `raid@0.01` | the TPR with a threshold for each domain, from its own human test texts |
| `ece`, `brier` | the calibration error in ten equal bins, and the mean squared error of the probability |
| `humans@0.95` | the share of human texts with a probability of 0.95 or more |

TPR at 1% FPR needs 100 different human texts, and at 0.1% 1,000. It looks at the test texts, so it is no threshold to
use on people. AUROCs are compared by DeLong's test with Obuchowski's allowance for related texts, and verdicts by
McNemar's exact test. Both get Holm's correction, and a gap is more than chance at p < 0.05.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import signal, stats
from scipy.special import expit, logit

from mgt_core.contracts import Metric
from mgt_core.stats import intervals
from mgt_core.stats.intervals import (
    Flags,
    Floats,
    Integers,
    Weights,
    divide,
    exact,
    numbered,
    percentile,
    proportion,
    widened,
)

# One false positive in this many human texts. Whole numbers keep floor(rate * n) free of rounding.
BUDGETS = {"0.01": 100, "0.001": 1000}
RAID_BUDGETS = {"0.05": 20, "0.01": 100}
RANKING_KEYS = (*(f"{kind}@{name}" for name in BUDGETS for kind in ("tpr", "fpr")), "auroc", "aupr")
RAID_KEYS = tuple(f"raid@{name}" for name in RAID_BUDGETS)
BOTH_CLASSES = "it needs both human and machine texts with a score"
DECISION_KEYS = ("accuracy", "precision", "recall", "f1", "fpr")
PROBABILITY_KEYS = ("ece", "brier", "humans@0.95")
BINS = 10
_SURE = 0.95
Counts = NDArray[np.int32]
LEVEL = 0.05
MIN_GROUPS = 10
_Z = float(stats.norm.isf(LEVEL / 2))


def _running(weights: Weights) -> Counts:
    sums = np.zeros((len(weights), weights.shape[1] + 1), np.int32)
    np.cumsum(weights, axis=1, dtype=np.int32, out=sums[:, 1:])
    return sums


class Ranking:
    """Texts that are sorted once, and can then be weighed by draws of their groups, which are `members`."""

    def __init__(self, labels: Flags, scores: Floats, members: Integers) -> None:
        order = np.argsort(-scores, kind="stable")
        humans, machines = order[~labels[order]], order[labels[order]]
        self._humans, self._machines = members[humans], members[machines]
        low, high = -scores[humans], -scores[machines]
        self._humans_above, self._humans_level = low.searchsorted(high, "left"), low.searchsorted(high, "right")
        self._machines_level = high.searchsorted(high, "right")
        self._machines_above = np.append(high.searchsorted(low, "left"), 0)

    def _weigh(self, weights: Weights) -> tuple[Weights, Counts, Counts]:
        drawn = weights.take(self._machines, axis=1)
        return drawn, _running(weights.take(self._humans, axis=1)), _running(drawn)

    def _caught(self, humans: Counts, machines: Counts, one_in: int) -> Integers:
        """Those above the first human text that would break the budget. Ties never exceed it."""
        first = (humans > humans[:, -1:] // one_in).argmax(axis=1) - 1
        return np.asarray(machines[np.arange(len(machines)), self._machines_above[first]], np.int64)

    def caught(self, weights: Weights, budgets: Mapping[str, int]) -> Integers:
        """For each draw, the machine texts caught within each budget, and last all machine texts."""
        _, humans, machines = self._weigh(weights)
        return np.stack([*(self._caught(humans, machines, n) for n in budgets.values()), machines[:, -1]], axis=1)

    def metrics(self, weights: Weights) -> dict[str, Floats]:
        """For each draw: AUROC, AUPR, and the TPR within each budget."""
        drawn, humans, machines = self._weigh(weights)
        total = np.where(humans[:, -1] == 0, 0, machines[:, -1]).astype(np.int64)  # one class gives no metric
        level, caught = humans.take(self._humans_level, axis=1), machines.take(self._machines_level, axis=1)
        lost = np.einsum("ij,ij->i", drawn, humans.take(self._humans_above, axis=1) + level, dtype=np.int64)
        precision = caught / np.maximum(caught + level, 1)
        return {
            "auroc": 1 - divide(lost, 2 * total * humans[:, -1]),
            "aupr": np.minimum(divide(np.einsum("ij,ij->i", drawn, precision), total), 1.0),
            **{f"tpr@{name}": divide(self._caught(humans, machines, n), total) for name, n in BUDGETS.items()},
        }


def ranking_metrics(labels: Flags, scores: Floats, groups: Integers, seed: int, copies: int = 0) -> dict[str, Metric]:
    """AUROC, AUPR (average precision), and for each budget the TPR and the FPR that was reached.

    `copies` of the human texts repeat another, and do not count towards the number that a budget needs.
    """
    humans = np.sort(scores[~labels])[::-1]
    if len(humans) in (0, len(labels)):
        return dict.fromkeys(RANKING_KEYS, Metric(reason=BOTH_CLASSES))
    count, members = numbered(groups)
    # Ties are put in the order of their groups, so that the order of rows cannot change even the rounding.
    order = np.argsort(members, kind="stable")
    ranking = Ranking(labels[order], scores[order], members[order])
    draws = [ranking.metrics(weights) for weights in intervals.resample(count, seed)]
    trials = min(numbered(groups[side])[0] for side in (labels, ~labels))
    metrics = {
        key: percentile(value[0], np.concatenate([block[key] for block in draws]), trials)
        for key, value in ranking.metrics(np.ones((1, count), np.uint8)).items()
    }
    for name, one_in in BUDGETS.items():
        reason = f"{100 / one_in:g}% FPR needs {one_in:,} scored human texts, and there are {len(humans) - copies:,}"
        reason += " different ones" if copies else ""
        if len(humans) - copies < one_in:
            metrics[f"tpr@{name}"] = metrics[f"fpr@{name}"] = Metric(reason=reason)
        else:
            metrics[f"tpr@{name}"] = widened(metrics[f"tpr@{name}"], int(labels.sum()))
            flagged = scores[~labels] > humans[len(humans) // one_in]
            metrics[f"fpr@{name}"] = proportion(flagged, groups[~labels], seed, reason)
    return {key: metrics[key] for key in RANKING_KEYS}


def raid_metrics(
    labels: Flags, scores: Floats, groups: Integers, domains: Mapping[str, Integers], seed: int
) -> dict[str, Metric]:
    """RAID's accuracy: the TPR over all machine texts, with a threshold for each domain from its own human texts."""
    domains = {name: rows for name, rows in domains.items() if labels[rows].any()}
    if not domains:
        return dict.fromkeys(RAID_KEYS, Metric(reason=BOTH_CLASSES))
    fewest = min(int((~labels[rows]).sum()) for rows in domains.values())
    budgets = {key: one_in for key, one_in in RAID_BUDGETS.items() if fewest >= one_in}
    metrics = {
        f"raid@{key}": Metric(reason=f"each domain needs {one_in} scored human texts, and one has {fewest}")
        for key, one_in in RAID_BUDGETS.items()
    }
    if budgets:
        count, members = numbered(groups)
        rankings = [Ranking(labels[rows], scores[rows], members[rows]) for rows in domains.values()]

        def shares(weights: Weights) -> Floats:
            caught = np.sum([ranking.caught(weights, budgets) for ranking in rankings], axis=0)
            return divide(caught[:, :-1], caught[:, -1:])

        values = shares(np.ones((1, count), np.uint8))[0]
        draws = np.concatenate([*map(shares, intervals.resample(count, seed))])
        trials = numbered(groups[labels])[0]
        for n, key in enumerate(budgets):
            metrics[f"raid@{key}"] = widened(percentile(values[n], draws[:, n], trials), int(labels.sum()))
    return metrics


@dataclass(frozen=True)
class Curve:
    """How many texts of each class have each distinct score or more, from the highest down. The counts start at 0."""

    scores: Floats
    machine: Integers
    human: Integers

    @classmethod
    def of(cls, labels: Flags, scores: Floats) -> Self:
        """The curve of these texts."""
        order = np.argsort(-scores, kind="stable")
        ordered = scores[order]
        ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
        machine, human = (np.append(0, np.cumsum(side)[ends]) for side in (labels[order], ~labels[order]))
        return cls(ordered[ends], machine, human)


def roc(labels: Flags, scores: Floats) -> tuple[Floats, Floats]:
    """The false- and true-positive rates at the corners of the ROC curve."""
    curve = Curve.of(labels, scores)
    x, y = curve.human, curve.machine
    across, up = np.diff(x), np.diff(y)
    corners = np.concatenate([[True], across[1:] * up[:-1] != across[:-1] * up[1:], [True]])
    return x[corners] / x[-1], y[corners] / y[-1]


def precision_recall(labels: Flags, scores: Floats) -> tuple[Floats, Floats]:
    """The recall and the precision at each distinct score."""
    curve = Curve.of(labels, scores)
    return curve.machine[1:] / curve.machine[-1], curve.machine[1:] / (curve.machine + curve.human)[1:]


def risk_coverage(wrong: Flags, distance: Floats) -> tuple[Floats, Floats]:
    """The share of texts that are decided, and of errors among those, if the furthest from the threshold go first."""
    curve = Curve.of(wrong, distance)
    decided = (curve.machine + curve.human)[1:]
    return decided / decided[-1], curve.machine[1:] / decided


def decision_metrics(labels: Flags, flagged: Flags, groups: Integers, seed: int) -> dict[str, Metric]:
    """The metrics in `DECISION_KEYS`, with machine text as the positive class."""
    if labels.all() or not labels.any():
        # With one class, precision is 0 or 1 whatever the detector does.
        precision = f1 = Metric(reason=BOTH_CLASSES)
    else:
        precision = proportion(labels[flagged], groups[flagged], seed, "no text was flagged")
        f1 = intervals.ratio(2 * (labels & flagged).astype(np.int64), labels.astype(np.int64) + flagged, groups, seed)
    return {
        "accuracy": proportion(labels == flagged, groups, seed, "no text has a score"),
        "precision": precision,
        "recall": proportion(flagged[labels], groups[labels], seed, "no machine text has a score"),
        "f1": f1,
        "fpr": proportion(flagged[~labels], groups[~labels], seed, "no human text has a score"),
    }


def bin_of(probabilities: Floats, bins: int = BINS) -> Integers:
    """Bins of equal width. Each holds its upper edge, and the first also holds 0."""
    return (np.arange(1, bins) / bins).searchsorted(probabilities)


def probability_metrics(labels: Flags, probabilities: Floats, groups: Integers, seed: int) -> dict[str, Metric]:
    """The expected calibration error, the Brier score, and the share of human texts given 0.95 or more."""
    sure = proportion(probabilities[~labels] >= _SURE, groups[~labels], seed, "no human text has a score")
    if labels.all() or not labels.any():
        return {"ece": Metric(reason=BOTH_CLASSES), "brier": Metric(reason=BOTH_CLASSES), "humans@0.95": sure}
    order = np.lexsort([labels, probabilities])  # so that the order of rows cannot change the rounding
    errors, groups, bins = (probabilities - labels)[order], groups[order], bin_of(probabilities[order])
    columns = np.column_stack([np.ones(len(errors)), errors**2, errors[:, None] * np.eye(BINS)[bins]])
    sums = np.vstack([columns.sum(axis=0), intervals.resampled_sums(columns, groups, seed)])
    values = {"ece": np.abs(sums[:, 2:]).sum(axis=1) / sums[:, 0], "brier": sums[:, 1] / sums[:, 0]}
    trials = numbered(groups)[0]
    return {key: percentile(draws[0], draws[1:], trials) for key, draws in values.items()} | {"humans@0.95": sure}


def reliability(labels: Flags, probabilities: Floats) -> tuple[Floats, Floats, Integers]:
    """For each bin that holds a text: the mean probability, the share of machine texts, and the number of texts."""
    bins = bin_of(probabilities)
    counts = np.bincount(bins)
    stated, true = (np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (probabilities, labels))
    return stated, true, counts[counts > 0]


def recovery(clean: Flags, attacked: Flags, defended: Flags, groups: Integers, seed: int) -> Metric:
    """(defended - attacked) / (clean - attacked), from whether each text was caught in the three conditions.

    It can lie outside 0 to 1. The interval comes from the draws in which the attack did some damage.
    """
    lost, regained = clean.astype(np.int64) - attacked, defended.astype(np.int64) - attacked
    if lost.sum() <= 0:
        return Metric(reason="the attack cost nothing, so there is nothing to recover")
    won, cost = intervals.resampled_counts(regained, lost, groups, seed)
    value, draws = regained.sum() / lost.sum(), divide(won, np.maximum(cost, 0))
    if not 0 <= value <= 1 and np.nanmin(draws) == np.nanmax(draws):
        return Metric(reason="too few unrelated texts were lost to give an interval")
    drawn = percentile(value, draws, len(np.unique(groups[lost > 0])))
    return widened(drawn, int((lost > 0).sum())) if 0 <= value <= 1 else drawn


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
