"""Detectors that are a few lines of arithmetic on one model's token statistics."""

import math

import numpy as np

from mgt_core.contracts import CausalModel, OneModelDetector, Refusal, TokenRequest, TokenStats, register

# The large models of the papers' experiments, for presets.
GPT_J, GPT_NEO = "EleutherAI/gpt-j-6b", "EleutherAI/gpt-neo-2.7B"
FALCON, FALCON_INSTRUCT = "tiiuae/falcon-7b", "tiiuae/falcon-7b-instruct"
_LAST_RANKS = (10, 100, 1000)
_GPT2_MEDIUM = "openai-community/gpt2-medium"
_IMGTB = {"paper": {"model": _GPT2_MEDIUM, "max_tokens": 512}}


class _Fast(OneModelDetector):
    groups = ("fast", "zero-shot")
    presets = {"paper": {"model": _GPT2_MEDIUM}}  # as for the baselines of DetectGPT's paper


@register("likelihood")
class Likelihood(_Fast):
    """Mean log-probability of the tokens, in nats. Machine text is higher."""

    paper = "Solaiman et al. 2019, arXiv:1908.09203"

    def statistic(self, tokens: TokenStats) -> float:
        return float(tokens.log_prob.mean())


@register("rank")
class Rank(_Fast):
    """Minus the mean rank of the tokens, where the model's first choice has rank 1. Machine text is higher."""

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"

    def statistic(self, tokens: TokenStats) -> float:
        return -float(tokens.rank.mean())


@register("log-rank")
class LogRank(_Fast):
    """Minus the mean log rank of the tokens. Machine text is higher."""

    paper = "Mitchell et al. 2023, arXiv:2301.11305"

    def statistic(self, tokens: TokenStats) -> float:
        return -float(np.log(tokens.rank).mean())


@register("entropy")
class Entropy(_Fast):
    """Mean entropy of the model's predictions, in nats. Machine text is usually lower.

    That holds for instruction-tuned generators. For others it can be the reverse, which a calibration learns.
    """

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"
    direction = "lower"

    def statistic(self, tokens: TokenStats) -> float:
        return float(tokens.cross_entropy.mean())


def log_rank_sum(tokens: TokenStats) -> float:
    """The sum of the log ranks. It serves as a divisor, so it is at least half the log rank of a second choice."""
    return max(float(np.log(tokens.rank).sum()), math.log(2) / 2)


@register("lrr")
class LogLikelihoodLogRankRatio(_Fast):
    """Minus the mean log-probability, divided by the mean log rank. Machine text is higher.

    The authors divide by zero when every token is the model's first choice. Here such a text stays finite,
    and above every other text of its length and likelihood.
    """

    paper = "Su et al. 2023, arXiv:2306.05540"

    def statistic(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.sum()) / log_rank_sum(tokens)


@register("gltr")
class Gltr(_Fast):
    """Shares of the tokens ranked 1-10, 11-100, 101-1000 and beyond. It has a score only once it is fitted."""

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"
    presets = _IMGTB
    features = ("rank 1-10", "rank 11-100", "rank 101-1000", "rank over 1000")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        buckets = np.searchsorted(_LAST_RANKS, tokens.rank)
        return tuple(np.bincount(buckets, minlength=len(self.features)) / len(buckets))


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
class LlmDeviation(_Fast):
    """Mean squared log rank of the tokens. Machine text is lower."""

    paper = "Research Square preprint rs-3226684, as IMGTB implements it"
    presets = _IMGTB
    direction = "lower"

    def statistic(self, tokens: TokenStats) -> float:
        return _means(tokens, ("squared log rank",))[0]


@register("mfd")
class MultiFeatureDetection(_Fast):
    """Means of log rank, log-probability, entropy and squared log rank. It has a score only once it is fitted."""

    paper = LlmDeviation.paper
    presets = _IMGTB
    features = ("log rank", "log-probability", "entropy", "squared log rank")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        return _means(tokens, self.features)


@register("s5")
class S5(_Fast):
    """Means of log-probability, entropy, rank, log rank and squared log rank. It has a score only once it is fitted."""

    paper = "Spiegel and Macko 2024, arXiv:2402.13671"
    presets = _IMGTB
    features = ("log-probability", "entropy", "rank", "log rank", "squared log rank")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        return _means(tokens, self.features)


@register("fast-detectgpt")
class FastDetectGpt(_Fast):
    """How far the text's log-probability lies above that of sampled text, in standard deviations. Machine text
    is higher.

    It is made of sums over tokens, so its magnitude grows with the text's length.
    """

    paper = "Bao et al. 2024, arXiv:2310.05130"
    cost = "one shared forward pass, or two with a reference model"
    presets = {
        "paper": {"model": GPT_NEO, "reference": GPT_J},
        "falcon": {"model": FALCON_INSTRUCT, "reference": FALCON},
    }

    reference: CausalModel | None = None
    """The model that alternative tokens are drawn from. Left empty, it is the scoring model."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.model, self.reference)

    def statistic(self, tokens: TokenStats) -> float:
        variance = tokens.variance.sum()
        if variance == 0:
            raise Refusal("the model is certain of every token, so there is no spread to compare with")
        return float(tokens.log_prob.sum() + tokens.cross_entropy.sum()) / math.sqrt(variance)
