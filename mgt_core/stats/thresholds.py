"""Choosing a threshold on texts that the test never sees."""

import math

import numpy as np

from mgt_core.stats.curves import Curve
from mgt_core.stats.intervals import Flags, Floats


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
