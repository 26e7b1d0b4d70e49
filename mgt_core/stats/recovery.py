"""How much of an attack's damage a defence undoes."""

import numpy as np

from mgt_core.contracts import Metric
from mgt_core.stats.intervals import Flags, Integers, divide, percentile, resampled_counts, widened


def recovery(clean: Flags, attacked: Flags, defended: Flags, groups: Integers, seed: int) -> Metric:
    """(defended - attacked) / (clean - attacked), from whether each text was caught in the three conditions.

    It can lie outside 0 to 1. The interval comes from the draws in which the attack did some damage.
    """
    lost, regained = clean.astype(np.int64) - attacked, defended.astype(np.int64) - attacked
    if lost.sum() <= 0:
        return Metric(reason="the attack cost nothing, so there is nothing to recover")
    won, cost = resampled_counts(regained, lost, groups, seed)
    value, found = regained.sum() / lost.sum(), divide(won, np.maximum(cost, 0))
    if not 0 <= value <= 1 and np.nanmin(found) == np.nanmax(found):
        return Metric(reason="too few unrelated texts were lost to give an interval")
    drawn = percentile(value, found, len(np.unique(groups[lost > 0])))
    return widened(drawn, int((lost > 0).sum())) if 0 <= value <= 1 else drawn
