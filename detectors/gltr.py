"""GLTR's rank buckets, as the feature vector that MGTBench introduced."""

import numpy as np

from mgt_core.contracts import OneModelDetector, TokenStats, register

from ._presets import IMGTB

_LAST_RANKS = (10, 100, 1000)


@register("gltr")
class Gltr(OneModelDetector):
    """Shares of the tokens ranked 1-10, 11-100, 101-1000 and beyond. It has a score only once it is fitted."""

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"
    groups = ("fast", "zero-shot")
    presets = IMGTB
    features = ("rank 1-10", "rank 11-100", "rank 101-1000", "rank over 1000")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        buckets = np.searchsorted(_LAST_RANKS, tokens.rank)
        return tuple(np.bincount(buckets, minlength=len(self.features)) / len(buckets))
