"""DetectLLM's log-likelihood to log-rank ratio."""

import math

import numpy as np

from mgt_core.contracts import OneModelDetector, TokenStats, register

from ._presets import DETECTGPT_BASELINES


def log_rank_sum(tokens: TokenStats) -> float:
    """It is divided by, so where every rank is 1 it counts half of one token as having rank 2."""
    return max(float(np.log(tokens.rank).sum()), math.log(2) / 2)


@register("lrr")
class LogLikelihoodLogRankRatio(OneModelDetector):
    """Minus the mean log-probability, divided by the mean log rank. Machine text is higher.

    The authors divide by zero when every token is the model's first choice. Here such a text stays finite,
    and above every other text of its length and likelihood.
    """

    paper = "Su et al. 2023, arXiv:2306.05540"
    groups = ("fast", "zero-shot")
    presets = DETECTGPT_BASELINES

    def statistic(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.sum()) / log_rank_sum(tokens)
