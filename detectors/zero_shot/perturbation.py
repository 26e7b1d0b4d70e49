"""Detectors that perturb a text: DetectGPT and NPR have T5 reword a little of it, and TOCSIN deletes a few words."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from mgt_core.contracts import (
    DEFAULT_MODEL,
    WRITING_PASSES,
    CausalModel,
    Engine,
    Gaps,
    Refusal,
    Seq2SeqModel,
    TokenDetector,
    TokenRequest,
    TokenStats,
    derive_seed,
    register,
)

from ._variants import Attempt, VariantDetector, ask_in_groups, make_variants
from .likelihood import GPT_J, GPT_NEO, FastDetectGpt, Likelihood, LogLikelihoodLogRankRatio, LogRank, log_rank_sum

_ATTEMPTS = 10
# t5-small never fills more than about 27 gaps. This many is 300 words at the usual rate.
_GAPS_IN_A_PIECE = 22.5
_T5_TOKENS = 512
# Each base detector, with the sign of its exponent. It goes by the detector, never by the sign of a score.
_BASES: dict[str, tuple[type[TokenDetector], int]] = {
    "fast-detectgpt": (FastDetectGpt, 1),
    "lrr": (LogLikelihoodLogRankRatio, 1),
    "likelihood": (Likelihood, -1),
    "log-rank": (LogRank, -1),
}
_BART_TOKENS = 1000


class Perturbing(VariantDetector):
    """Compares a text with perturbations of it. Detectors with the same settings share them, so they cost once."""

    cost = "a T5 fill and a forward pass for each perturbation, shared by detectgpt and npr"
    presets = {"paper": {"model": "openai-community/gpt2-xl", "filler": "google-t5/t5-3b", "perturbations": 100}}

    model: CausalModel = DEFAULT_MODEL
    """The language model that scores the text and its perturbations."""
    filler: Seq2SeqModel = "google-t5/t5-small"
    """The T5 model that fills the gaps."""
    perturbations: int = Field(10, ge=1, le=1000)
    """How many perturbed texts the original is compared with."""
    mask_rate: float = Field(0.3, gt=0, le=1)
    """The share of the words that lie in a gap or next to one."""
    span: int = Field(2, ge=1, le=20)
    """The words in one gap."""

    def passes(self) -> dict[str, float]:
        return {"model": 1 + self.perturbations, "filler": self.perturbations * self.mask_rate * WRITING_PASSES}

    def requests(self) -> tuple[TokenRequest, ...]:
        return () if self.max_words else (TokenRequest(self.model),)

    def gather(self, texts: Sequence[str], engine: Engine) -> list[list[TokenStats] | Refusal]:
        groups = (
            perturbed if isinstance(perturbed, Refusal) else [text, *perturbed]
            for text, perturbed in zip(texts, self.perturb(texts, engine), strict=True)
        )
        return ask_in_groups(groups, lambda versions: engine.token_stats(TokenRequest(self.model), versions))

    def perturb(self, texts: Sequence[str], engine: Engine) -> list[list[str] | Refusal]:
        """Each text's perturbations."""

        def cut(text: str) -> list[str]:
            words = int(_GAPS_IN_A_PIECE * (self.span + 2) / self.mask_rate)
            pieces = engine.split(self.filler, text, tokens=_T5_TOKENS, words=words)
            if not any(map(self._gap_count, pieces)):
                raise Refusal("too few words between spaces to mask any")
            return pieces

        def ask(attempts: list[Attempt]) -> list[tuple[str, ...] | Refusal]:
            gapped = [attempt for attempt in attempts if self._gap_count(attempt.piece)]
            fills = dict(zip(gapped, engine.fill(self.filler, list(map(self._gaps, gapped))), strict=True))
            return [fills.get(attempt, ()) for attempt in attempts]

        made = make_variants(
            texts, engine, count=self.perturbations, attempts=_ATTEMPTS, cut=cut, ask=ask, accept=self._filled
        )
        return [variants if isinstance(variants, Refusal) else list(map("".join, variants)) for variants in made]

    def mask(self, piece: str, seed: int) -> list[str | None]:
        """The words, with None for each gap. At least one word stands between two gaps."""
        rng = random.Random(seed)
        words: list[str | None] = [*piece.lstrip().split(" ")]
        for _ in range(self._gap_count(piece)):
            free = [n for n in range(len(words) - self.span) if None not in words[max(n - 1, 0) : n + self.span + 1]]
            if free:
                start = rng.choice(free)
                words[start : start + self.span] = [None]
        return words

    def _gap_count(self, piece: str) -> int:
        return int(self.mask_rate * len(piece.lstrip().split(" ")) / (self.span + 2))

    def _gaps(self, attempt: Attempt) -> Gaps:
        parts: list[list[str]] = [[]]
        for word in self.mask(attempt.piece, attempt.seed):
            if word is None:
                parts.append([])
            else:
                parts[-1].append(word)
        return Gaps(parts=tuple(map(" ".join, parts)), origin=attempt.text, seed=attempt.seed)

    def _filled(self, attempt: Attempt, fills: tuple[str, ...]) -> str:
        words, remaining = self.mask(attempt.piece, attempt.seed), iter(fills)
        if len(fills) < words.count(None) or (None in words and not any(fills)):
            raise Refusal("the filler left gaps open")
        lead = attempt.piece.removesuffix(attempt.piece.lstrip())
        filled = lead + " ".join(next(remaining) if word is None else word for word in words)
        if None in words and filled == attempt.piece:
            raise Refusal("the filler put back the very words that were masked")
        return filled


@register("detectgpt")
class DetectGpt(Perturbing):
    """Makes copies of a text with some words replaced. Machine text tends to lose more of its predictability that way
    than human text does.

    The copies are called perturbations. The raw value is how far the text's mean log-probability lies above theirs, in
    their standard deviations. Machine text is higher.
    """

    paper = "Mitchell et al. 2023, arXiv:2301.11305"

    normalize: bool = True
    """Divide by the standard deviation. With one perturbation there is none, and nothing is divided."""

    def statistic(self, evidence: Sequence[TokenStats]) -> float:
        original, *perturbed = (tokens.log_prob.mean() for tokens in evidence)
        gap = float(original - np.mean(perturbed))
        if not self.normalize or len(perturbed) == 1:
            return gap
        if np.ptp(perturbed) == 0:
            raise Refusal("all the perturbations are equally likely, so there is no spread to compare with")
        return gap / float(np.std(perturbed))


@register("npr")
class NormalizedPerturbedLogRank(Perturbing):
    """Makes copies of a text with some words replaced, as DetectGPT does. It then measures how much harder their words
    are for a language model to guess.

    The raw value is the mean log rank of the text's perturbations, divided by its own. Machine text is higher.
    """

    paper = "Su et al. 2023, arXiv:2306.05540"

    def statistic(self, evidence: Sequence[TokenStats]) -> float:
        original, *perturbed = (log_rank_sum(tokens) / len(tokens.rank) for tokens in evidence)
        return float(np.mean(perturbed)) / original


@dataclass(frozen=True)
class Evidence:
    """The base detector's score of a text, and how well BART restores the text."""

    base: float | None
    reconstructions: Sequence[tuple[float, int]]
    """The log-probability of a piece given a copy of it that lacks words, and its tokens: for every piece and copy."""


@register("tocsin")
class Tocsin(VariantDetector):
    """Deletes a few words, and measures how hard it is for a model to restore the text. It scales another detector's
    score by that.

    The raw value is a base score times the exponential of cohesiveness: BART's loss for the text, given copies of it
    that lack a few words. Machine text is higher.

    On the XSum pairs, cohesiveness measures line breaks. It reaches an AUROC of 0.98 with them, as 49 of 50 machine
    texts have one and no human text does. Without them it is no better than chance.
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
        pieces = engine.split(self.bart, text, tokens=_BART_TOKENS, share=0.95)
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
