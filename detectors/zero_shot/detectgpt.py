"""DetectGPT and NPR: what becomes of a text's likelihood and ranks when a T5 model rewords a little of it."""

import random
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from mgt_core.contracts import (
    DEFAULT_MODEL,
    WRITING_PASSES,
    CausalModel,
    Engine,
    Gaps,
    Refusal,
    Seq2SeqModel,
    TokenRequest,
    TokenStats,
    register,
)

from ._variants import Attempt, VariantDetector, ask_in_groups, make_variants
from .likelihood import log_rank_sum

_ATTEMPTS = 10
# t5-small never fills more than about 27 gaps. This many is 300 words at the usual rate.
_GAPS_IN_A_PIECE = 22.5
_PIECE_TOKENS = 512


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
            pieces = engine.split(self.filler, text, tokens=_PIECE_TOKENS, words=words)
            if not any(map(self._gap_count, pieces)):
                raise Refusal("too few words between spaces to mask any")
            return pieces

        def ask(attempts: list[Attempt]) -> list[tuple[str, ...] | Refusal]:
            gapped = [attempt for attempt in attempts if self._gap_count(attempt.piece)]
            fills = dict(
                zip(gapped, engine.fill(self.filler, [self._gaps(attempt) for attempt in gapped]), strict=True)
            )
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
    """How far the text's mean log-probability lies above those of its perturbations, in their standard deviations.
    Machine text is higher.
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
    """The mean log rank of the text's perturbations, divided by its own. Machine text is higher."""

    paper = "Su et al. 2023, arXiv:2306.05540"

    def statistic(self, evidence: Sequence[TokenStats]) -> float:
        original, *perturbed = (log_rank_sum(tokens) / len(tokens.rank) for tokens in evidence)
        return float(np.mean(perturbed)) / original
