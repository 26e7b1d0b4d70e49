"""Metrics of the decisions made at one threshold."""

import numpy as np

from mgt_core.contracts import Metric
from mgt_core.stats.intervals import Flags, Integers, proportion, ratio
from mgt_core.stats.ranking import BOTH_CLASSES

KEYS = ("accuracy", "precision", "recall", "f1", "fpr")


def decision_metrics(labels: Flags, flagged: Flags, groups: Integers, seed: int) -> dict[str, Metric]:
    """The metrics in `KEYS`, with machine text as the positive class."""
    if labels.all() or not labels.any():
        # With one class, precision is 0 or 1 whatever the detector does.
        precision = f1 = Metric(reason=BOTH_CLASSES)
    else:
        precision = proportion(labels[flagged], groups[flagged], seed, "no text was flagged")
        f1 = ratio(2 * (labels & flagged).astype(np.int64), labels.astype(np.int64) + flagged, groups, seed)
    return {
        "accuracy": proportion(labels == flagged, groups, seed, "no text has a score"),
        "precision": precision,
        "recall": proportion(flagged[labels], groups[labels], seed, "no machine text has a score"),
        "f1": f1,
        "fpr": proportion(flagged[~labels], groups[~labels], seed, "no human text has a score"),
    }
