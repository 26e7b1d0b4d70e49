"""TOCSIN: another detector's score, scaled by how much a text's meaning suffers when a few words go."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from mgt_core.contracts import (
    DEFAULT_MODEL,
    CausalModel,
    Engine,
    Refusal,
    Seq2SeqModel,
    TokenDetector,
    TokenRequest,
    derive_seed,
    register,
)

from ._variants import VariantDetector, ask_in_groups
from .likelihood import GPT_J, GPT_NEO, FastDetectGpt, Likelihood, LogLikelihoodLogRankRatio, LogRank

# Each base detector, with the sign of its exponent. It goes by the detector, never by the sign of a score.
_BASES: dict[str, tuple[type[TokenDetector], int]] = {
    "fast-detectgpt": (FastDetectGpt, 1),
    "lrr": (LogLikelihoodLogRankRatio, 1),
    "likelihood": (Likelihood, -1),
    "log-rank": (LogRank, -1),
}
_PIECE_TOKENS = 1000


@dataclass(frozen=True)
class Evidence:
    """The base detector's score of a text, and how well BART restores the text."""

    base: float | None
    reconstructions: Sequence[tuple[float, int]]
    """The log-probability of a piece given a copy of it that lacks words, and its tokens: for every piece and copy."""


@register("tocsin")
class Tocsin(VariantDetector):
    """A base score times the exponential of cohesiveness: BART's loss for the text, given copies of it that lack a
    few words. Machine text is higher.
    """

    paper = "Ma and Wang 2024, arXiv:2409.16914"
    cost = "ten BART passes, and the base detector's shared pass"
    presets = {"paper": {"model": GPT_NEO, "reference": GPT_J, "bart": "facebook/bart-base"}}

    model: CausalModel = DEFAULT_MODEL
    """The language model of the base detector."""
    reference: CausalModel | None = None
    """Fast-DetectGPT's reference model. Left empty, it is the scoring model."""
    bart: Seq2SeqModel = "facebook/bart-base"
    """The encoder-decoder that measures cohesiveness. Another one changes its scale."""
    base: Literal["fast-detectgpt", "lrr", "likelihood", "log-rank", "none"] = "fast-detectgpt"
    """The detector whose score is scaled. With none, the score is cohesiveness itself."""
    copies: int = Field(10, ge=1, le=1000)
    """How many copies lose words."""
    deletion_rate: float = Field(0.015, gt=0, le=0.5)
    """The share of the words that a copy loses, rounded down. A text that would lose none is refused."""

    @model_validator(mode="after")
    def _reference_is_used(self) -> Self:
        if self.reference and self.base != "fast-detectgpt":
            raise ValueError("only the base fast-detectgpt has a reference model, so add reference=null")
        return self

    def models(self) -> dict[str, str]:
        return {"bart": self.bart} if self.base == "none" else super().models()

    def passes(self) -> dict[str, float]:
        return super().passes() | {"bart": self.copies}

    def requests(self) -> tuple[TokenRequest, ...]:
        return () if self.base == "none" or self.max_words else (TokenRequest(self.model, self.reference),)

    def gather(self, texts: Sequence[str], engine: Engine) -> list[Evidence | Refusal]:
        bases: list[float | Refusal | None] = [None] * len(texts)
        if self.base != "none":
            models = {"model": self.model} | ({"reference": self.reference} if self.reference else {})
            scores = _BASES[self.base][0].model_validate(models).score(texts, engine)
            bases = [Refusal(score.refused) if score.refused else score.value for score in scores]
        groups = (b if isinstance(b, Refusal) else self.deletions(t, engine) for t, b in zip(texts, bases, strict=True))
        restored = ask_in_groups(groups, lambda pairs: engine.reconstruct(self.bart, pairs))
        return [
            base if isinstance(base, Refusal) else pairs if isinstance(pairs, Refusal) else Evidence(base, pairs)
            for base, pairs in zip(bases, restored, strict=True)
        ]

    def deletions(self, text: str, engine: Engine) -> list[tuple[str, str]] | Refusal:
        """For every copy and piece: the piece without the words that the copy loses, and the piece itself."""
        pieces = engine.split(self.bart, text, tokens=_PIECE_TOKENS, share=0.95)
        words = [piece.split(" ") for piece in pieces]
        places = [(p, n) for p in range(len(pieces)) for n, word in enumerate(words[p]) if word]
        if not (count := int(self.deletion_rate * len(places))):
            return Refusal(f"under {math.ceil(1 / self.deletion_rate)} words between spaces, so none would be deleted")
        rng, pairs = random.Random(derive_seed("deletions", engine.seed, text)), []
        for _ in range(self.copies):
            gone = set(rng.choices(places, k=count))  # with replacement, as in the authors' code
            for p, piece in enumerate(pieces):
                pairs.append((" ".join("" if (p, n) in gone else word for n, word in enumerate(words[p])), piece))
        return pairs

    def statistic(self, evidence: Evidence) -> float:
        log_prob, tokens = np.sum(evidence.reconstructions, axis=0)
        cohesiveness = float(-log_prob / tokens)
        if evidence.base is None:
            return cohesiveness
        return evidence.base * float(np.exp(_BASES[self.base][1] * cohesiveness))
