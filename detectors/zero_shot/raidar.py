"""Raidar: asked to rewrite, a language model changes machine text less than human text."""

import re
from collections.abc import Sequence

import numpy as np
from pydantic import Field
from rapidfuzz import fuzz, utils

from mgt_core.contracts import (
    REWRITE_LEAD_IN,
    WRITING_PASSES,
    Engine,
    GeneratorModel,
    Prompt,
    Refusal,
    Written,
    check_untagged,
    count_words,
    declines,
    is_server,
    register,
)

from ._variants import GPT_3_5, NO_ANSWER, Attempt, VariantDetector, make_variants

INSTRUCTIONS = {
    "revise": "Revise this text as well as you can",
    "polish": "Give this text a polish",
    "rewrite": "Rewrite the following text",
    "fluent": "Change as little as you can to make this text fluent",
    "refine": "Refine the following text",
    "shorten": "Shorten this text without losing any information",
    "improve": "Improve this text the way that GPT would",
}
_ORDERS = (1, 2, 3, 4)
_OVERLAPS = tuple(f"{order}-gram overlap" for order in _ORDERS)
_ATTEMPTS = 3
_PIECE_TOKENS = 500
_BLANK_LINE = re.compile(r"\S[ \t\r]*\n\s*\n")


def _overlaps(text: str, rewrite: str) -> list[float]:
    """The distinct n-grams that both have, for each word of the text."""
    words = text.lower().split(), rewrite.lower().split()
    grams = ([{tuple(w[n : n + order]) for n in range(len(w) - order + 1)} for w in words] for order in _ORDERS)
    return [len(one & other) / len(words[0]) for one, other in grams]


@register("raidar")
class Raidar(VariantDetector):
    """Fifty measures of how much of the text survives seven rewrites by an instruction-tuned model. It has a score
    only once it is fitted.
    """

    paper = "Mao et al. 2024, arXiv:2401.12970"
    cost = "seven rewrites"
    presets = {"gpt-3.5": {"rewriter": GPT_3_5, "temperature": 1.0}}
    features = (
        *(f"{name}: {part}" for name in INSTRUCTIONS for part in (*_OVERLAPS, "characters", "word sets")),
        *(f"{whole}: {part}" for whole in ("mean", "all rewrites") for part in _OVERLAPS),
    )

    rewriter: GeneratorModel = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """An instruction-tuned model, or a server, openai:MODEL[@URL], which is sent the text."""
    temperature: float = Field(0.7, gt=0, le=10)
    """The temperature that rewrites are written at."""

    def passes(self) -> dict[str, float]:
        return {"rewriter": len(INSTRUCTIONS) * WRITING_PASSES}

    def gather(self, texts: Sequence[str], engine: Engine) -> list[list[str] | Refusal]:
        def cut(text: str) -> list[str]:
            if 2 * len(text.split()) < count_words(text):
                raise Refusal("too few words between spaces to compare")
            check_untagged(text)
            # The context must hold the instruction, the piece and a longer rewrite of it.
            return [p for p in engine.split(self.rewriter, text, tokens=_PIECE_TOKENS, share=0.3) if p.strip()]

        def ask(attempts: list[Attempt]) -> list[Written | Refusal]:
            return engine.write(self.rewriter, [self._prompt(attempt) for attempt in attempts])

        made = make_variants(
            texts, engine, count=len(INSTRUCTIONS), attempts=_ATTEMPTS, cut=cut, ask=ask, accept=self._usable
        )
        return [
            rewrites if isinstance(rewrites, Refusal) else [text, *map(" ".join, rewrites)]
            for text, rewrites in zip(texts, made, strict=True)
        ]

    def _prompt(self, attempt: Attempt) -> Prompt:
        piece = attempt.piece.strip()
        # Left to itself, a small chat model writes more about its changes than it writes of the text.
        return Prompt(
            text=f"{_instruction(attempt)}: {piece}",
            origin=attempt.text,
            seed=attempt.seed,
            temperature=self.temperature,
            lead_in=REWRITE_LEAD_IN,
            paragraphs=len(_BLANK_LINE.findall(piece)) + 1,
        )

    def _usable(self, attempt: Attempt, written: Written) -> str:
        rewrite, piece = written.text.strip(), attempt.piece.strip()
        if not rewrite:
            raise Refusal(NO_ANSWER if written.thought else "the rewriter wrote nothing")
        # The limit is well above the piece's length, so only thinking, which a server may hide, leaves too little.
        if written.cut_off and (written.thought or (is_server(self.rewriter) and len(rewrite) < len(piece))):
            raise Refusal("the rewrite was cut off")
        if rewrite.startswith(_instruction(attempt)) and not piece.startswith(_instruction(attempt)):
            raise Refusal("the rewriter repeated its instruction")
        if declines(rewrite) and not declines(piece):
            raise Refusal("the rewriter declined")
        return rewrite

    def statistic(self, evidence: Sequence[str]) -> tuple[float, ...]:
        text, *rewrites = evidence
        # One rewrite that changes nothing is evidence. Seven mean that nothing was rewritten.
        if all("".join(rewrite.split()) == "".join(text.split()) for rewrite in rewrites):
            raise Refusal("the rewriter only copied the text")
        overlaps = [_overlaps(text, rewrite) for rewrite in rewrites]
        features: list[float] = []
        for rewrite, overlap in zip(rewrites, overlaps, strict=True):
            word_sets = fuzz.token_set_ratio(text, rewrite, processor=utils.default_process)
            features += [*overlap, round(fuzz.ratio(text, rewrite)), round(word_sets)]
        return (*features, *np.mean(overlaps, axis=0), *_overlaps(text, " ".join(rewrites)))


def _instruction(attempt: Attempt) -> str:
    return list(INSTRUCTIONS.values())[attempt.variant]
