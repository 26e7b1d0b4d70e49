"""Metrics of how scores order the two classes, which need no fitted threshold."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import Metric
from mgt_core.stats.intervals import (
    Flags,
    Floats,
    Integers,
    Weights,
    divide,
    numbered,
    percentile,
    proportion,
    resample,
    widened,
)

# One false positive in this many human texts. Whole numbers keep floor(rate * n) free of rounding.
BUDGETS = {"0.01": 100, "0.001": 1000}
RAID_BUDGETS = {"0.05": 20, "0.01": 100}
KEYS = (*(f"{kind}@{name}" for name in BUDGETS for kind in ("tpr", "fpr")), "auroc", "aupr")
RAID_KEYS = tuple(f"raid@{name}" for name in RAID_BUDGETS)
BOTH_CLASSES = "it needs both human and machine texts with a score"
Counts = NDArray[np.int32]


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
        own = weights.take(self._machines, axis=1)
        return own, _running(weights.take(self._humans, axis=1)), _running(own)

    def _caught(self, humans: Counts, machines: Counts, one_in: int) -> Integers:
        """Those above the first human text that would break the budget. Ties never exceed it."""
        first = (humans > humans[:, -1:] // one_in).argmax(axis=1) - 1
        return np.asarray(machines[np.arange(len(machines)), self._machines_above[first]], np.int64)

    def caught(self, weights: Weights, budgets: Mapping[str, int]) -> Integers:
        """For each draw, the machine texts caught within each budget, and last all machine texts."""
        _, humans, machines = self._weigh(weights)
        return np.stack([*(self._caught(humans, machines, n) for n in budgets.values()), machines[:, -1]], axis=1)

    def metrics(self, weights: Weights) -> dict[str, Floats]:
        own, humans, machines = self._weigh(weights)
        total = np.where(humans[:, -1] == 0, 0, machines[:, -1]).astype(np.int64)  # one class gives no metric
        level, found = humans.take(self._humans_level, axis=1), machines.take(self._machines_level, axis=1)
        lost = np.einsum("ij,ij->i", own, humans.take(self._humans_above, axis=1) + level, dtype=np.int64)
        precision = found / np.maximum(found + level, 1)
        return {
            "auroc": 1 - divide(lost, 2 * total * humans[:, -1]),
            "aupr": np.minimum(divide(np.einsum("ij,ij->i", own, precision), total), 1.0),
            **{f"tpr@{name}": divide(self._caught(humans, machines, n), total) for name, n in BUDGETS.items()},
        }


def ranking_metrics(labels: Flags, scores: Floats, groups: Integers, seed: int, copies: int = 0) -> dict[str, Metric]:
    """AUROC, AUPR (average precision), and for each budget the TPR and the FPR that was reached.

    `copies` of the human texts repeat another, and do not count towards the number that a budget needs.
    """
    humans = np.sort(scores[~labels])[::-1]
    if len(humans) in (0, len(labels)):
        return dict.fromkeys(KEYS, Metric(reason=BOTH_CLASSES))
    count, members = numbered(groups)
    # Ties are put in the order of their groups, so that the order of rows cannot change even the rounding.
    order = np.argsort(members, kind="stable")
    ranking = Ranking(labels[order], scores[order], members[order])
    draws = [ranking.metrics(weights) for weights in resample(count, seed)]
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
    return {key: metrics[key] for key in KEYS}


def raid_metrics(
    labels: Flags, scores: Floats, groups: Integers, domains: Mapping[str, Integers], seed: int
) -> dict[str, Metric]:
    """RAID's accuracy: the TPR over all machine texts, with a threshold for each domain from its own human texts."""
    domains = {name: own for name, own in domains.items() if labels[own].any()}
    if not domains:
        return dict.fromkeys(RAID_KEYS, Metric(reason=BOTH_CLASSES))
    fewest = min(int((~labels[own]).sum()) for own in domains.values())
    budgets = {key: one_in for key, one_in in RAID_BUDGETS.items() if fewest >= one_in}
    metrics = {
        f"raid@{key}": Metric(reason=f"each domain needs {one_in} scored human texts, and one has {fewest}")
        for key, one_in in RAID_BUDGETS.items()
    }
    if budgets:
        count, members = numbered(groups)
        rankings = [Ranking(labels[own], scores[own], members[own]) for own in domains.values()]

        def shares(weights: Weights) -> Floats:
            caught = np.sum([ranking.caught(weights, budgets) for ranking in rankings], axis=0)
            return divide(caught[:, :-1], caught[:, -1:])

        values, draws = shares(np.ones((1, count), np.uint8))[0], np.concatenate([*map(shares, resample(count, seed))])
        trials = numbered(groups[labels])[0]
        for n, key in enumerate(budgets):
            metrics[f"raid@{key}"] = widened(percentile(values[n], draws[:, n], trials), int(labels.sum()))
    return metrics
