"""DetectLLM's log-likelihood to log-rank ratio."""

import math

import numpy as np

from mgt_core.contracts import OneModelDetector, TokenStats, register


@register("lrr")
class LogLikelihoodLogRankRatio(OneModelDetector):
    """Minus the mean log-probability, divided by the mean log rank. Machine text is higher.

    The authors divide by zero when every token is the model's first choice. Such a text is scored as if half
    of one token had rank 2, so it stays finite and above every other text of its length and likelihood.
    """

    paper = "Su et al. 2023, arXiv:2306.05540"
    groups = ("fast", "zero-shot")

    def statistic(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.sum()) / max(float(np.log(tokens.rank).sum()), math.log(2) / 2)
