"""Platt scaling, and its extension to feature vectors."""

import numpy as np

from mgt_core.contracts import Calibration
from mgt_core.stats.intervals import Flags, Floats, Integers

MIN_PER_CLASS = 2


class Unfittable(Exception):
    """The texts cannot support a calibration. The message is the reason."""


def check_classes(labels: Flags) -> None:
    machines, humans = int(labels.sum()), int((~labels).sum())
    if min(machines, humans) < MIN_PER_CLASS:
        raise Unfittable(
            f"fitting needs {MIN_PER_CLASS} scored texts of each class, "
            f"and has {humans:,} human and {machines:,} machine"
        )


def canonical_order(labels: Flags, features: Floats) -> Integers:
    """An order in which that of the rows cannot change even the rounding."""
    return np.lexsort([labels, *features.T])


def standardisation(features: Floats) -> tuple[Floats, Floats]:
    """Each feature's centre and scale. One that never varies has an infinite scale, which leaves it out."""
    varies = np.ptp(features, axis=0) > 0
    if not varies.any():
        raise Unfittable("every training text got the same score")
    return features.mean(axis=0), np.where(varies, features.std(axis=0), np.inf)


def calibrate(labels: Flags, features: Floats) -> Calibration:
    """Fit a logistic regression to one row of features per text.

    Features are standardised for the fit, so that the penalty, which keeps the weights finite on separable
    data, does not depend on a detector's units. The weights that are returned apply to the raw features.
    """
    check_classes(labels)
    from sklearn.linear_model import LogisticRegression  # takes seconds to import

    order = canonical_order(labels, features)
    labels, features = labels[order], features[order]
    centre, scale = standardisation(features)
    model = LogisticRegression(C=1.0, tol=1e-8, max_iter=1000).fit((features - centre) / scale, labels)
    weights = model.coef_[0] / scale
    if np.abs(model.coef_).max() < 1e-9:
        raise Unfittable("both classes have the same mean score in training")
    humans, machines = int((~labels).sum()), int(labels.sum())
    return Calibration(tuple(weights.tolist()), float(model.intercept_[0] - weights @ centre), humans, machines)
