"""Detectors that test a text for the watermark of a known key."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from mgt_core.contracts import (
    DEFAULT_GENERATOR,
    WATERMARK_KEY,
    CausalModel,
    Detector,
    Engine,
    Score,
    Traces,
    Watermark,
    register,
)


def surprise(traces: Traces) -> float:
    """Minus the decimal logarithm of the chance of at least so many hits. It stays finite where that chance is tiny."""
    from scipy.special import logsumexp
    from scipy.stats import binom

    terms = binom.logpmf(np.arange(traces.hits, traces.trials + 1), traces.trials, traces.chance)
    return max(0.0, -float(logsumexp(terms)) / math.log(10))


class _WatermarkDetector(Detector):
    cost = "a tokenizer, and no model"
    key_variable = WATERMARK_KEY
    cached = False  # a score depends on the key, which is never stored

    model: CausalModel = DEFAULT_GENERATOR
    """The model that wrote the texts. Only its tokenizer and the size of its vocabulary are used."""

    @abstractmethod
    def watermark(self) -> Watermark:
        """The scheme that it looks for."""

    def passes(self) -> dict[str, float]:
        return {"model": 0}

    def check(self, engine: Engine) -> None:
        engine.watermark_traces(self.model, [], self.watermark())

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        scores = []
        for traces in engine.watermark_traces(self.model, texts, self.watermark()):
            score = self.score_from(surprise, traces)
            if isinstance(traces, Traces) and score.value is not None:
                chance = f"= {10**-score.value:.2g}" if score.value < 300 else "< 1e-300"
                score = replace(score, note=f"p {chance}, from {traces.hits:,} hits in {traces.trials:,} trials")
            scores.append(score)
        return scores


@register("watermark-greenlist")
class GreenList(_WatermarkDetector):
    """Looks for a green-list watermark, in which a generator favours the words that a secret key picks. You need that
    key.

    It comes from MGT_WATERMARK_KEY. The raw value is -log10 of the p-value, so 2 means p = 0.01, and marked text is
    higher.

    The p-value is the exact binomial one, where the authors use a normal curve. A pair of tokens counts once, however
    often it occurs. Each token's list depends on the one before it, which transformers calls lefthash.

    It is exact on average over keys. Texts share common pairs, so one fixed key can flag more human texts than its
    p-value says. For a rate that holds for your key, certify a threshold.
    """

    paper = "Kirchenbauer et al. 2023, arXiv:2301.10226"

    ratio: float = Field(0.25, gt=0, lt=1)
    """The share of the vocabulary that is green."""

    def watermark(self) -> Watermark:
        return Watermark("greenlist", ratio=self.ratio)


@register("watermark-synthid")
class SynthId(_WatermarkDetector):
    """Looks for a SynthID watermark, which a generator hides in its choice of words. You need its secret key.

    That comes from MGT_WATERMARK_KEY. The raw value is -log10 of the p-value, so 2 means p = 0.01, and marked text is
    higher.

    It is an exact test of the mean of the watermark's bits, and not the authors' trained Bayesian detector. A repeated
    context counts once. It cannot find Gemini's watermark, whose key only Google has.
    """

    paper = "Dathathri et al., Nature 2024"

    ngram: int = Field(5, ge=2, le=20)
    """The tokens that decide each bit, the marked one included."""

    def watermark(self) -> Watermark:
        return Watermark("synthid", ngram=self.ngram)
