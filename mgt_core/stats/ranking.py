"""Metrics of how scores order the two classes, which need no fitted threshold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mgt_core.contracts import Metric
from mgt_core.stats.intervals import Flags, Floats, Integers, divide, percentile, proportion, resample

# One false positive in this many human texts. Whole numbers keep floor(rate * n) free of rounding.
BUDGETS = {"0.01": 100, "0.001": 1000}
KEYS = (*(f"{kind}@{name}" for name in BUDGETS for kind in ("tpr", "fpr")), "auroc", "aupr")


@dataclass(frozen=True)
class Curve:
    """How many texts of each class have each distinct score or more, from the highest score down.

    The counts have a row for each weighting of the texts, and start with a column of zeros.
    """

    scores: Floats
    machine: Integers
    human: Integers

    @classmethod
    def of(cls, labels: Flags, scores: Floats, weights: Integers | None = None) -> Self:
        order = np.argsort(-scores, kind="stable")
        ordered = scores[order]
        ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
        counts = np.ones((1, len(scores)), np.int64) if weights is None else weights[:, order]
        machine, human = (
            np.pad(np.cumsum(counts * side, axis=1)[:, ends], ((0, 0), (1, 0)))
            for side in (labels[order], ~labels[order])
        )
        return cls(ordered[ends], machine, human)

    def within(self, one_in: int) -> Integers:
        """The last column that flags no more than one human text in `one_in`. Ties never exceed it."""
        return np.asarray((self.human <= self.human[:, -1:] // one_in).sum(axis=1) - 1)

    def metrics(self) -> dict[str, Floats]:
        machines, humans = self.machine[:, -1], self.human[:, -1]
        machines = np.where(humans == 0, 0, machines)  # a draw of one class has no metric at all
        area = (np.diff(self.human) * (self.machine[:, 1:] + self.machine[:, :-1])).sum(axis=1)
        precision = self.machine[:, 1:] / np.maximum((self.machine + self.human)[:, 1:], 1)
        rows = np.arange(len(machines))
        return {
            "auroc": divide(area, 2 * machines * humans),
            "aupr": np.minimum(divide((np.diff(self.machine) * precision).sum(axis=1), machines), 1.0),
            **{f"tpr@{k}": divide(self.machine[rows, self.within(n)], machines) for k, n in BUDGETS.items()},
        }


def roc(labels: Flags, scores: Floats) -> tuple[Floats, Floats]:
    """The false- and true-positive rates at the corners of the ROC curve."""
    curve = Curve.of(labels, scores)
    x, y = curve.human[0], curve.machine[0]
    across, up = np.diff(x), np.diff(y)
    corners = np.concatenate([[True], across[1:] * up[:-1] != across[:-1] * up[1:], [True]])
    return x[corners] / x[-1], y[corners] / y[-1]


def ranking_metrics(labels: Flags, scores: Floats, groups: Integers, seed: int, copies: int = 0) -> dict[str, Metric]:
    """AUROC, AUPR (average precision), and for each budget the TPR and the FPR that was reached.

    `copies` of the human texts repeat another, and do not count towards the number that a budget needs.
    """
    humans = int((~labels).sum())
    if humans in (0, len(labels)):
        return dict.fromkeys(KEYS, Metric(reason="it needs both human and machine texts with a score"))
    curve = Curve.of(labels, scores)
    draws = [Curve.of(labels, scores, weights).metrics() for weights in resample(groups, seed)]
    trials = min(len(np.unique(groups[side])) for side in (labels, ~labels))
    metrics = {
        key: percentile(value[0], np.concatenate([block[key] for block in draws]), trials)
        for key, value in curve.metrics().items()
    }
    for name, one_in in BUDGETS.items():
        reason = f"{100 / one_in:g}% FPR needs {one_in:,} scored human texts, and there are {humans - copies:,}"
        reason += " different ones" if copies else ""
        if humans - copies < one_in:
            metrics[f"tpr@{name}"] = metrics[f"fpr@{name}"] = Metric(reason=reason)
        else:
            flagged = scores[~labels] > curve.scores[curve.within(one_in)[0]]
            metrics[f"fpr@{name}"] = proportion(flagged, groups[~labels], seed, reason)
    return {key: metrics[key] for key in KEYS}
