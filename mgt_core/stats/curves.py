"""Curves over all thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mgt_core.stats.intervals import Flags, Floats, Integers


@dataclass(frozen=True)
class Curve:
    """How many texts of each class have each distinct score or more, from the highest down. The counts start at 0."""

    scores: Floats
    machine: Integers
    human: Integers

    @classmethod
    def of(cls, labels: Flags, scores: Floats) -> Self:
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
