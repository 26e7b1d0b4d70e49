"""Detectors that are arithmetic on one model's token statistics, from the mean log-probability to Lastde++."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mgt_core.contracts import CausalModel, OneModelDetector, Refusal, TokenRequest, TokenStats, register

# The large models of the papers' experiments, for presets.
GPT_J, GPT_NEO = "EleutherAI/gpt-j-6b", "EleutherAI/gpt-neo-2.7B"
FALCON, FALCON_INSTRUCT = "tiiuae/falcon-7b", "tiiuae/falcon-7b-instruct"
_LAST_RANKS = (10, 100, 1000)
_GPT2_MEDIUM = "openai-community/gpt2-medium"
_IMGTB = {"paper": {"model": _GPT2_MEDIUM, "max_tokens": 512}}
Floats = NDArray[np.float64]
# The least norm in a cosine, as in the authors' code. A window of certain tokens has none, and gets a cosine of 0.
_LEAST_NORM = 1e-8
_NO_SPREAD = 1e-12


class _Fast(OneModelDetector):
    groups = ("fast", "zero-shot")
    presets = {"paper": {"model": _GPT2_MEDIUM}}  # as for the baselines of DetectGPT's paper


@register("likelihood")
class Likelihood(_Fast):
    """Measures how predictable a text's words are to a language model. Machine text tends to be more predictable.

    The raw value is the mean log-probability of the tokens, in nats. Machine text is higher.
    """

    paper = "Solaiman et al. 2019, arXiv:1908.09203"

    def statistic(self, tokens: TokenStats) -> float:
        return float(tokens.log_prob.mean())


@register("rank")
class Rank(_Fast):
    """Measures how high each word stands in a language model's list of guesses. Machines tend to take words from the
    top.

    The raw value is minus the mean rank of the tokens, where the model's first choice has rank 1. Machine text is
    higher.
    """

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"

    def statistic(self, tokens: TokenStats) -> float:
        return -float(tokens.rank.mean())


@register("log-rank")
class LogRank(_Fast):
    """Measures how high each word stands in a language model's list of guesses. Unlike in rank, a few rare words cannot
    decide the result.

    The raw value is minus the mean log rank of the tokens. Machine text is higher.
    """

    paper = "Mitchell et al. 2023, arXiv:2301.11305"

    def statistic(self, tokens: TokenStats) -> float:
        return -float(np.log(tokens.rank).mean())


@register("entropy")
class Entropy(_Fast):
    """Measures how unsure a language model is of each next word. It is usually surer in machine text.

    The raw value is the mean entropy of the model's predictions, in nats. Machine text is usually lower.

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
    """Combines two signs of machine text: how predictable its words are, and how high they stand in a language model's
    list of guesses.

    The raw value is minus the mean log-probability, divided by the mean log rank. Machine text is higher.

    The authors divide by zero when every token is the model's first choice. Here such a text stays finite,
    and above every other text of its length and likelihood.
    """

    paper = "Su et al. 2023, arXiv:2306.05540"

    def statistic(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.sum()) / log_rank_sum(tokens)


@register("gltr")
class Gltr(_Fast):
    """Counts how many of a text's words are among a language model's first 10, 100 or 1,000 guesses. It must be trained
    first.

    Its values are the shares of the tokens ranked 1-10, 11-100, 101-1000 and beyond.
    """

    paper = "Gehrmann et al. 2019, arXiv:1906.04043"
    presets = _IMGTB
    features = ("rank 1-10", "rank 11-100", "rank 101-1000", "rank over 1000")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        buckets = np.searchsorted(_LAST_RANKS, tokens.rank)
        return tuple(np.bincount(buckets, minlength=len(self.features)) / len(buckets))


@register("llm-deviation")
class LlmDeviation(_Fast):
    """Measures how far down a language model's list of guesses the words stand. A word far down the list counts much
    more.

    The raw value is the mean squared log rank of the tokens. Machine text is lower.
    """

    paper = "Research Square preprint rs-3226684, as IMGTB implements it"
    presets = _IMGTB
    direction = "lower"

    def statistic(self, tokens: TokenStats) -> float:
        return float(np.mean(np.log(tokens.rank) ** 2))


@register("mfd")
class MultiFeatureDetection(_Fast):
    """Combines four measures of how predictable a text's words are. It must be trained first.

    They are the means of log rank, log-probability, entropy and squared log rank.
    """

    paper = LlmDeviation.paper
    presets = _IMGTB
    features: ClassVar[tuple[str, ...]] = ("log rank", "log-probability", "entropy", "squared log rank")

    def statistic(self, tokens: TokenStats) -> tuple[float, ...]:
        values = {"log-probability": tokens.log_prob, "entropy": tokens.cross_entropy, "rank": tokens.rank}
        values |= {"log rank": np.log(tokens.rank), "squared log rank": np.log(tokens.rank) ** 2}
        return tuple(float(values[name].mean()) for name in self.features)


@register("s5")
class S5(MultiFeatureDetection):
    """Combines five measures of how predictable a text's words are. It must be trained first.

    They are the means of log-probability, entropy, rank, log rank and squared log rank.
    """

    paper = "Spiegel and Macko 2024, arXiv:2402.13671"
    features = ("log-probability", "entropy", "rank", "log rank", "squared log rank")


@register("fast-detectgpt")
class FastDetectGpt(_Fast):
    """Checks whether a text's words are more predictable than others that a language model might have put in their
    place. In machine text they usually are.

    The raw value is how far the text's log-probability lies above that of sampled text, in standard deviations. Machine
    text is higher.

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


def _moving_sums(series: Floats, width: int) -> Floats:
    length = series.shape[1] - width + 1
    return sum((series[:, n : n + length] for n in range(1, width)), series[:, :length])


def _entropies(values: NDArray[np.int32]) -> Floats:
    """The entropy of the values in each row, from the lengths of their runs once they are sorted."""
    values = np.sort(values, axis=1)
    begins = np.ones(values.shape, bool)
    begins[:, 1:] = values[:, 1:] != values[:, :-1]
    starts = np.flatnonzero(begins)
    shares = np.diff(starts, append=values.size) / values.shape[1]
    return -np.bincount(starts // values.shape[1], shares * np.log(shares)).astype(np.float64)


def diversity_entropies(series: Floats, window: int, bins: int, scales: int) -> Floats:
    """For each scale and each row: how evenly the cosines of neighbouring windows fill the bins, from 0 to 1."""
    entropies, sums = [], series
    for scale in range(1, scales + 1):
        means = sums / scale
        norms = np.maximum(np.sqrt(_moving_sums(means * means, window)), _LEAST_NORM)
        cosines = _moving_sums(means[:, :-1] * means[:, 1:], window) / (norms[:, :-1] * norms[:, 1:])
        entropies.append(_entropies(np.clip((cosines + 1) * (bins / 2), 0, bins - 1).astype(np.int32)))
        sums = sums[:, :-1] + series[:, scale:]
    return np.array(entropies) / math.log(bins)


@register("lastde")
class Lastde(_Fast):
    """Looks at how predictable a text's words are, and also at how that rises and falls along the text.

    The raw value is the mean log-probability, divided by how much the diversity of its local shapes varies with the
    time scale. Machine text is higher.

    It counts cosines in narrow bins, so rounding on other hardware can move it by a few percent.
    """

    paper = "Xu et al. 2025, arXiv:2410.06072"
    presets = {"paper": {"model": GPT_J}, "closed-source": {"model": GPT_J, "bins": 1, "scales": 15}}

    window: int = Field(3, ge=2, le=10)
    """The log-probabilities in one local shape."""
    bins: int = Field(10, ge=1, le=100)
    """The histogram's bins, for each token of the text."""
    scales: int = Field(5, ge=2, le=30)
    """The series is averaged over 1 token, 2 tokens and so on, up to this many."""

    def statistic(self, tokens: TokenStats) -> float:
        return float(self._of_series(tokens.log_prob[None])[0])

    def _of_series(self, series: Floats) -> Floats:
        """The Lastde of each row."""
        if series.shape[1] < self.scales + self.window:
            raise Refusal(f"too short: under {self.scales + self.window + 1} tokens")
        spread = diversity_entropies(series, self.window, self.bins * series.shape[1], self.scales).std(0, ddof=1)
        if spread.min() < _NO_SPREAD:
            raise Refusal("the log-probabilities are equally regular at every scale, so there is nothing to divide by")
        return np.asarray(series.mean(1) / spread)


@register("lastde-pp")
class LastdePlusPlus(Lastde):
    """Lastde++ looks at how the predictability of words rises and falls along a text. It compares that with other words
    that a language model might have chosen.

    The raw value is how far the text's Lastde lies above that of tokens sampled at each of its positions, in standard
    deviations. Machine text is higher.
    """

    cost = "one shared forward pass, or two with a reference model"
    presets = {"paper": {"model": GPT_J}}

    reference: CausalModel | None = None
    """The model that alternative tokens are drawn from. Left empty, it is the scoring model."""
    samples: int = Field(100, ge=2, le=1000)
    """The tokens drawn at each position."""
    window: int = Field(4, ge=2, le=10)
    """The log-probabilities in one local shape."""
    bins: int = Field(8, ge=1, le=100)
    """The histogram's bins, for each token of the text."""
    scales: int = Field(15, ge=2, le=30)
    """The series is averaged over 1 token, 2 tokens and so on, up to this many."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.model, self.reference, self.samples)

    def statistic(self, tokens: TokenStats) -> float:
        series = np.ascontiguousarray(np.vstack([tokens.log_prob, tokens.sampled_log_prob.T]))
        original, *sampled = self._of_series(series)
        if np.ptp(sampled) == 0:
            raise Refusal("every sample is the same, so there is no spread to compare with")
        return float((original - np.mean(sampled)) / np.std(sampled, ddof=1))
