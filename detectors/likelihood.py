"""Means of one statistic over a text's tokens."""

import numpy as np

from mgt_core.contracts import OneModelDetector, TokenStats, register

from ._presets import DETECTGPT_BASELINES


@register("likelihood")
class Likelihood(OneModelDetector):
    """Mean log-probability of the tokens, in nats. Machine text is higher."""

    paper = "Solaiman et al. 2019, arXiv:1908.09203"
    groups = ("fast", "zero-shot")
    presets = DETECTGPT_BASELINES

    def statistic(self, tokens: TokenStats) -> float:
        return float(tokens.log_prob.mean())


@register("rank")
class Rank(OneModelDetector):
    """Minus the mean rank of the tokens, where the model's first choice has rank 1. Machine text is higher."""

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"
    groups = ("fast", "zero-shot")
    presets = DETECTGPT_BASELINES

    def statistic(self, tokens: TokenStats) -> float:
        return -float(tokens.rank.mean())


@register("log-rank")
class LogRank(OneModelDetector):
    """Minus the mean log rank of the tokens. Machine text is higher."""

    paper = "Mitchell et al. 2023, arXiv:2301.11305"
    groups = ("fast", "zero-shot")
    presets = DETECTGPT_BASELINES

    def statistic(self, tokens: TokenStats) -> float:
        return -float(np.log(tokens.rank).mean())


@register("entropy")
class Entropy(OneModelDetector):
    """Mean entropy of the model's predictions, in nats. Machine text is usually lower.

    That holds for instruction-tuned generators. For others it can be the reverse, which a calibration learns.
    """

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"
    groups = ("fast", "zero-shot")
    presets = DETECTGPT_BASELINES
    direction = "lower"

    def statistic(self, tokens: TokenStats) -> float:
        return float(tokens.cross_entropy.mean())
