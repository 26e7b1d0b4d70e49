"""A threshold whose false-positive rate is bounded with a stated confidence (Tong, Feng and Li 2018)."""

import bisect
import math

import numpy as np
from scipy.special import bdtr

from mgt_core.stats.intervals import Floats

_MISSED_SHARE, _MISSED_CONFIDENCE = 0.05, 0.95
MACHINES_NEEDED = 59
"""The fewest texts that bound that share with that confidence."""


def allowed_above(humans: int, fpr: float, confidence: float) -> int | None:
    """The most of this many human texts that may score above the threshold. None if they are too few for any."""
    safe = bisect.bisect_right(range(humans), 1 - confidence, key=lambda count: float(bdtr(count, humans, fpr)))
    return safe - 1 if safe else None


def humans_needed(fpr: float, confidence: float) -> int:
    about = math.floor(math.log1p(-confidence) / math.log1p(-fpr))
    return next(n for n in range(max(about - 1, 1), about + 3) if bdtr(0, n, fpr) <= 1 - confidence)


def certified_threshold(scores: Floats, fpr: float, confidence: float) -> float | None:
    """From the scores of independent human texts that played no part in making the detector."""
    allowed = allowed_above(len(scores), fpr, confidence)
    return None if allowed is None else float(np.sort(scores)[-1 - allowed])


def human_limit(scores: Floats) -> float:
    """A score below which lie at most 5% of machine texts like these, certified as a threshold is for human texts.

    Fewer than `MACHINES_NEEDED` texts give their lowest score.
    """
    allowed = allowed_above(len(scores), _MISSED_SHARE, _MISSED_CONFIDENCE)
    return float(np.sort(scores)[allowed or 0])
