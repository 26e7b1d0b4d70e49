"""From scores to probabilities by Platt scaling, and the choice of a threshold on texts that are never tested on.

A certified threshold bounds the false-positive rate with a stated confidence (Tong, Feng and Li 2018).

A probability is a logistic regression (C=1) on the standardised training scores. It needs 2 texts of each class, warns
below 20, and assumes the training share of machine texts. If those texts run against a detector's direction, its score
is reversed with a warning. A test set that runs backwards is reported, and never reversed. A detector with weights is
calibrated on the validation texts, or on a fifth of the training texts if those are too few.

To certify a rate a from n human scores, take the largest k with BinomCDF(k; n, a) <= 1 - confidence. The threshold is
the (k + 1)-th highest score, and a text is flagged above it, never at it. Of related texts only one counts. A detector
whose scores are themselves fitted is certified on half of the human texts, which it does not learn from.

The verdict human needs a score below a second limit, which is found in the same way from the machine texts. With 95%
confidence, at most 5% of such texts score below it. Texts under 100 words, under 200 and longer each have their own.
"""

import bisect
import math

import numpy as np
from scipy.special import bdtr

from mgt_core.contracts import Calibration
from mgt_core.stats.intervals import Flags, Floats, Integers
from mgt_core.stats.metrics import Curve

MIN_PER_CLASS = 2
_MISSED_SHARE, _MISSED_CONFIDENCE = 0.05, 0.95
MACHINES_NEEDED = 59
"""The fewest texts that bound that share with that confidence."""


class Unfittable(Exception):
    """The texts cannot support a calibration. The message is the reason."""


def check_classes(labels: Flags) -> None:
    """Raise `Unfittable` unless there are enough texts of each class. Labels are True for machine text."""
    machines, humans = int(labels.sum()), int((~labels).sum())
    if min(machines, humans) < MIN_PER_CLASS:
        raise Unfittable(
            f"fitting needs {MIN_PER_CLASS} scored texts of each class, "
            f"and has {humans:,} human and {machines:,} machine"
        )


def canonical_order(labels: Flags, features: Floats) -> Integers:
    """An order of the rows that depends on their values alone, so that shuffling cannot change even the rounding."""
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


def best_threshold(labels: Flags, scores: Floats, policy: str) -> float:
    """The threshold with the best accuracy, f1 or youden (TPR - FPR), midway between two scores.

    Among equally good thresholds it is the highest, which flags the fewest human texts.
    """
    curve = Curve.of(labels, scores)
    caught, accused = curve.machine, curve.human
    merit = {
        "accuracy": caught - accused,
        "f1": caught / (caught + accused + caught[-1]),
        "youden": caught * accused[-1] - accused * caught[-1],
    }[policy]
    best = int(np.argmax(merit))
    if best == 0:
        return float(curve.scores[0])
    # The midpoint of two neighbouring floats can round up to the score that it should lie below.
    below = math.nextafter(curve.scores[best - 1], -math.inf)
    return below if best == len(curve.scores) else min(below, float(curve.scores[best - 1 : best + 1].mean()))


def allowed_above(humans: int, fpr: float, confidence: float) -> int | None:
    """The most of this many human texts that may score above the threshold. None if they are too few for any."""
    safe = bisect.bisect_right(range(humans), 1 - confidence, key=lambda count: float(bdtr(count, humans, fpr)))
    return safe - 1 if safe else None


def humans_needed(fpr: float, confidence: float) -> int:
    """The fewest human texts with which any threshold can be certified at this rate and confidence."""
    about = math.floor(math.log1p(-confidence) / math.log1p(-fpr))
    return next(n for n in range(max(about - 1, 1), about + 3) if bdtr(0, n, fpr) <= 1 - confidence)


def certified_threshold(scores: Floats, fpr: float, confidence: float) -> float | None:
    """A threshold whose false-positive rate is at most `fpr` with this confidence. None if the texts are too few.

    The scores are those of independent human texts that played no part in making the detector.
    """
    allowed = allowed_above(len(scores), fpr, confidence)
    return None if allowed is None else float(np.sort(scores)[-1 - allowed])


def human_limit(scores: Floats) -> float:
    """A score below which lie at most 5% of machine texts like these, certified as a threshold is for human texts.

    Fewer than `MACHINES_NEEDED` texts give their lowest score.
    """
    allowed = allowed_above(len(scores), _MISSED_SHARE, _MISSED_CONFIDENCE)
    return float(np.sort(scores)[allowed or 0])
