"""Detectors that compare two models: Binoculars, DNA-DetectLLM, IRM, and a feature vector from the same two passes."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mgt_core.contracts import (
    CausalModel,
    Detector,
    Engine,
    Refusal,
    Score,
    TokenDetector,
    TokenRequest,
    TokenStats,
    register,
)

from .likelihood import FALCON, FALCON_INSTRUCT

_SURE, _OPEN = 2, 4.5
"""Entropies, in nats, below and above which a prediction counts as sure and as open."""
_LARGEST_EXCESS, _PRIOR_TOKENS, _OPENING_TOKENS = 6, 3, 30


@register("binoculars")
class Binoculars(TokenDetector):
    """Asks whether a text surprises one language model less than a second model's own word choices would. That allows
    for subjects that are surprising in themselves.

    The raw value is the performer's mean loss, divided by its mean cross-entropy with the observer. Machine text is
    lower.

    The authors' thresholds belong to Falcon-7B and its instruction-tuned form alone, and are not used.
    """

    paper = "Hans et al. 2024, arXiv:2401.12070"
    cost = "two shared forward passes"
    groups = ("zero-shot",)
    presets = {"paper": {"observer": FALCON, "performer": FALCON_INSTRUCT, "max_tokens": 512}}
    direction = "lower"

    observer: CausalModel = "HuggingFaceTB/SmolLM2-135M"
    """The base model, whose predictions weight the cross-entropy."""
    performer: CausalModel = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The instruction-tuned model, which scores the text. It must have the observer's tokenizer."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.performer, self.observer)

    def statistic(self, tokens: TokenStats) -> float:
        # As in the authors' code, this mean includes the row that predicts past the end of the text.
        cross_entropy = (tokens.cross_entropy.sum() + tokens.last_cross_entropy) / (len(tokens.rank) + 1)
        if cross_entropy == 0:
            raise Refusal("both models are certain of every token, so there is nothing to divide by")
        return self._loss(tokens) / float(cross_entropy)

    def _loss(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.mean())


@register("dna-detectllm")
class DnaDetectLlm(Binoculars):
    """A form of Binoculars that also asks how far a text is from the words that the model would have chosen first.

    It is Binoculars, with the loss taken midway between the text's own and that of the performer's first choices.
    Machine text is lower.

    That midpoint is the mean loss while the tokens are repaired one by one in a random order.
    """

    paper = "Zhu et al. 2025, arXiv:2509.15550"
    presets = {"paper": {"observer": FALCON, "performer": FALCON_INSTRUCT, "max_tokens": 1024}}

    def _loss(self, tokens: TokenStats) -> float:
        return -float(tokens.log_prob.mean() + tokens.top_log_prob.mean()) / 2


@register("irm")
class ImplicitRewardModel(Detector):
    """Asks whether a chat model finds a text more natural than the same model did before it was taught to chat.

    The raw value is how much likelier an instruction-tuned model finds the text than its base model does, in nats.
    Machine text is higher.

    It is a sum over the tokens, so it grows with the length. Both models read the bare text, without a chat template.
    We follow descriptions of the paper, and have not compared it with the authors' code.
    """

    paper = "Liu et al., NeurIPS 2025, arXiv:2604.21223"
    cost = "two shared forward passes"
    groups = ("zero-shot",)
    presets = {"paper": {"model": "meta-llama/Llama-3.2-1B-Instruct", "base": "meta-llama/Llama-3.2-1B"}}

    model: CausalModel = Binoculars.model_fields["performer"].default
    """The instruction-tuned model."""
    base: CausalModel = Binoculars.model_fields["observer"].default
    """The model that it was tuned from."""
    max_tokens: int | None = Field(None, ge=2)
    """Read only this many tokens. Left empty, the whole text is read."""

    def requests(self) -> tuple[TokenRequest, ...]:
        """Each has the other as its reference, so that both read the same tokens in the same windows."""
        pairs = ((self.model, self.base), (self.base, self.model))
        return tuple(TokenRequest(*pair, max_tokens=self.max_tokens) for pair in pairs)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        by_text = zip(*(engine.token_stats(request, texts) for request in self.requests()), strict=True)
        return [self.score_from(_reward, both, getattr(both[0], "share_read", 1.0)) for both in by_text]


def _reward(both: Sequence[Any]) -> float:
    if refusals := [tokens for tokens in both if isinstance(tokens, Refusal)]:
        raise refusals[0]
    return float(both[0].log_prob.sum() - both[1].log_prob.sum())


def _excess(tokens: TokenStats) -> NDArray[np.float64]:
    """How much likelier each token is than those that the model would draw."""
    return tokens.log_prob + tokens.cross_entropy


def _curvature(tokens: TokenStats) -> float:
    return float(_excess(tokens).mean() / np.sqrt(tokens.variance.mean()))


def _excess_within(tokens: TokenStats, least: float, most: float) -> float:
    """Shrunk towards 0, as few tokens may have such an entropy."""
    inside = (least <= tokens.cross_entropy) & (tokens.cross_entropy < most)
    return float(_excess(tokens)[inside].clip(-_LARGEST_EXCESS, _LARGEST_EXCESS).sum() / (inside.sum() + _PRIOR_TOKENS))


def _after_opening(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The first tokens are surprising whoever wrote them."""
    return values[min(_OPENING_TOKENS, len(values) // 3) :]


def _rare_choices(tokens: TokenStats, rank: int, entropy: float, slope: float) -> float:
    """The share of tokens beyond a rank, less a rough allowance for open predictions. Most samplers cut that tail."""
    beyond = _after_opening((tokens.rank > rank) - np.clip(slope * (tokens.cross_entropy - entropy), 0, 1))
    return float(beyond.sum() / (len(beyond) + _PRIOR_TOKENS))


# Each takes the statistics of the observer, of the performer, and of the performer under the observer's predictions.
# None grows with the length, and each compares the text with what a model expects of it: plain predictability says
# more about a text's subject than about its author.
_FEATURES: dict[str, Callable[[TokenStats, TokenStats, TokenStats], SupportsFloat]] = {
    "curvature": lambda o, p, x: _curvature(o),
    "curvature under the performer": lambda o, p, x: _curvature(p),
    "first choices beyond those expected": lambda o, p, x: np.mean((o.rank == 1) - np.exp(o.top_log_prob)),
    "log of the variance over that expected": lambda o, p, x: np.log(np.mean(_excess(o) ** 2) / o.variance.mean()),
    "excess where sure": lambda o, p, x: _excess_within(o, -np.inf, _SURE),
    "excess in between": lambda o, p, x: _excess_within(o, _SURE, _OPEN),
    "excess where open": lambda o, p, x: _excess_within(o, _OPEN, np.inf),
    "excess where the performer is open": lambda o, p, x: _excess_within(p, _OPEN, np.inf),
    "share of great surprises": lambda o, p, x: np.mean(_excess(o) < -2.5 * np.sqrt(o.variance)),
    "fifth percentile of the excess": lambda o, p, x: np.quantile(_after_opening(_excess(o)), 0.05),
    "choices beyond rank 100": lambda o, p, x: _rare_choices(o, 100, 2.5, 0.09),
    "choices beyond rank 1,000": lambda o, p, x: _rare_choices(o, 1000, 3.5, 0.04),
    "gain in log-probability": lambda o, p, x: np.mean(p.log_prob - o.log_prob),
    "gain beyond that expected": lambda o, p, x: np.mean(_excess(x) - _excess(o)),
    "gain in entropy": lambda o, p, x: np.mean(p.cross_entropy - o.cross_entropy),
    "divergence": lambda o, p, x: np.mean(x.cross_entropy - o.cross_entropy),
}


@register("token-profile")
class TokenProfile(Detector):
    """Compares a text's words with what a chat model expects, and with what that model expected before it was taught to
    chat. It must be trained first.

    It has sixteen measures of how the text departs from a base model and its instruction-tuned form, and of where the
    two differ.
    """

    paper = "our own, after Binoculars, Fast-DetectGPT and GLTR"
    cost = "two shared forward passes"
    features = tuple(_FEATURES)

    observer: CausalModel = Binoculars.model_fields["observer"].default
    """The base model."""
    performer: CausalModel = Binoculars.model_fields["performer"].default
    """The instruction-tuned model. It must have the observer's tokenizer."""

    def requests(self) -> tuple[TokenRequest, ...]:
        return TokenRequest(self.observer), TokenRequest(self.performer), TokenRequest(self.performer, self.observer)

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        by_text = zip(*(engine.token_stats(request, texts) for request in self.requests()), strict=True)
        return [self.score_from(_profile, stats) for stats in by_text]


def _profile(stats: Sequence[Any]) -> tuple[float, ...]:
    if refusals := [tokens for tokens in stats if isinstance(tokens, Refusal)]:
        raise refusals[0]
    with np.errstate(all="ignore"):  # what is not finite is refused
        return tuple(float(feature(*stats)) for feature in _FEATURES.values())
