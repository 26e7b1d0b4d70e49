"""How far a detector's probabilities can be taken at their word."""

import numpy as np

from mgt_core.contracts import Metric
from mgt_core.stats.intervals import Flags, Floats, Integers, numbered, percentile, proportion, resampled_sums
from mgt_core.stats.ranking import BOTH_CLASSES

KEYS = ("ece", "brier", "humans@0.95")
BINS = 10
_SURE = 0.95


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
    sums = np.vstack([columns.sum(axis=0), resampled_sums(columns, groups, seed)])
    found = {"ece": np.abs(sums[:, 2:]).sum(axis=1) / sums[:, 0], "brier": sums[:, 1] / sums[:, 0]}
    trials = numbered(groups)[0]
    return {key: percentile(own[0], own[1:], trials) for key, own in found.items()} | {"humans@0.95": sure}


def reliability(labels: Flags, probabilities: Floats) -> tuple[Floats, Floats, Integers]:
    """For each bin that holds a text: the mean probability, the share of machine texts, and the number of texts."""
    bins = bin_of(probabilities)
    counts = np.bincount(bins)
    stated, true = (np.bincount(bins, each)[counts > 0] / counts[counts > 0] for each in (probabilities, labels))
    return stated, true, counts[counts > 0]
