"""LLM Deviation, and the two feature vectors that hold it, as IMGTB defines them."""

import numpy as np

from mgt_core.contracts import OneModelDetector, TokenStats, register

from ._presets import IMGTB


def _means(tokens: TokenStats, names: tuple[str, ...]) -> tuple[float, ...]:
    log_rank = np.log(tokens.rank)
    values = {
        "log-probability": tokens.log_prob,
        "entropy": tokens.cross_entropy,
        "rank": tokens.rank,
        "log rank": log_rank,
        "squared log rank": log_rank**2,
    }
    return tuple(float(values[name].mean()) for name in names)


@register("llm-deviation")
class LlmDeviation(OneModelDetector):
    """Mean squared log rank of the tokens. Machine text is lower."""

    paper = "Research Square preprint rs-3226684, as IMGTB implements it"
    groups = ("fast", "zero-shot")
    presets = IMGTB
    direction = "lower"

    def statistic(self, tokens: TokenStats) -> float:
        return _means(tokens, ("squared log rank",))[0]


@register("mfd")
class MultiFeatureDetection(OneModelDetector):
    """Means of log rank, log-probability, entropy and squared log rank. It has a score only once it is fitted."""

    paper = LlmDeviation.paper
    groups = ("fast", "zero-shot")
    presets = IMGTB
    features = ("log rank", "log-probability", "entropy", "squared log rank")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        return _means(tokens, self.features)


@register("s5")
class S5(OneModelDetector):
    """Means of log-probability, entropy, rank, log rank and squared log rank. It has a score only once it is fitted."""

    paper = "Spiegel and Macko 2024, arXiv:2402.13671"
    groups = ("fast", "zero-shot")
    presets = IMGTB
    features = ("log-probability", "entropy", "rank", "log rank", "squared log rank")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        return _means(tokens, self.features)
