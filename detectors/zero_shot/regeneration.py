"""Detectors that have a model write a text again: DNA-GPT its ending, and Raidar the whole of it."""

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import snowballstemmer
from pydantic import Field, model_validator
from rapidfuzz import fuzz, utils

from mgt_core.contracts import (
    DEFAULT_MODEL,
    REWRITE_LEAD_IN,
    WRITING_PASSES,
    Engine,
    GeneratorModel,
    Prompt,
    Refusal,
    TokenRequest,
    TokenStats,
    Written,
    check_untagged,
    count_words,
    declines,
    is_server,
    register,
)

from ._variants import NO_ANSWER, Attempt, VariantDetector, ask_in_groups, make_variants

_ATTEMPTS = 3
_LEAST_WORDS = 4
_BYTES_A_TOKEN, _MOST_CHARACTERS_A_TOKEN = 3, 6
# At the usual cut, a piece's true ending is then no longer than the 300 tokens that are written.
_CONTINUED_TOKENS = 600
# The n-gram orders of each version of the black-box score, with the w of their weights w ln w.
_ORDER_WEIGHTS: dict[str, dict[int, int]] = {
    "experiments": {order: 2 * order - 1 for order in range(3, 25)},
    "demo": {order: 3 * order - 2 for order in range(2, 25)},
    "paper": {order: order for order in range(4, 26)},
}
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
_REWRITTEN_TOKENS = 500
_BLANK_LINE = re.compile(r"\S[ \t\r]*\n\s*\n")


@dataclass(frozen=True)
class Endings:
    """The true ending of one piece of a text, and those that were written in its place."""

    true: str
    written: Sequence[Written]
    share: float
    """The piece's share of the text."""
    log_prob: Sequence[float] = ()
    """Of the true ending's tokens, for the white-box score."""


@functools.lru_cache(maxsize=2**16)
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("porter").stemWord(word)) if len(word) > 3 else word


def _stems(text: str) -> list[str]:
    return [_stem(word) for word in re.findall("[a-z0-9]+", text.lower())]


def _comparable(ending: str) -> bool:
    """Whether it has enough Latin words. Others would share no n-gram, and get the most human score there is."""
    letters = [character for character in ending if character.isalpha()]
    return len(_stems(ending)) >= _LEAST_WORDS and 2 * sum(map(str.isascii, letters)) > len(letters)


def _ngrams(words: list[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[n : n + order]) for n in range(len(words) - order + 1))


def _overlap(true: list[str], written: list[str], order: int) -> float:
    one = _ngrams(true, order)
    return (one & _ngrams(written, order)).total() / (max(one.total(), 1) * len(written))


@register("dna-gpt")
class DnaGpt(VariantDetector):
    """Has a language model write a text's second half anew, several times. If the real ending is as predictable as
    those, or shares their phrases, that model may have written it.

    It compares the halves by log-probability (white-box), or by the n-grams that they share (black-box). Machine text
    is higher.

    It looks for the text of that one model. With another, the black-box score is mostly 0.

    On 16 pairs that its own model wrote, the black-box AUROC was 0.82 (0.61 to 0.95). The default n-gram weights are
    those of the authors' experiments, with Porter's original stemmer. The paper's weights were not checked against
    code. The authors also used gpt-3.5-turbo, which is retired, so name a served model yourself.
    """

    paper = "Yang et al. 2023, arXiv:2305.17359"
    cost = "ten generations of 300 tokens"
    presets = {"paper": {"model": "EleutherAI/gpt-neox-20b"}}

    model: GeneratorModel = DEFAULT_MODEL
    """The suspected generator. For black-box it may be a server, openai:MODEL[@URL], which is sent the text."""
    mode: Literal["white-box", "black-box"] = "white-box"
    """White-box needs a local causal model's probabilities. Black-box needs only its text, in Latin letters."""
    generations: int = Field(10, ge=1, le=100)
    """How many endings are written."""
    kept: float = Field(0.5, gt=0, lt=1)
    """The share of the characters that the model is given."""
    new_tokens: int = Field(300, ge=1, le=4096)
    """The most tokens in a written ending."""
    temperature: float = Field(0.7, gt=0, le=10)
    """The temperature that endings are written at."""
    weights: Literal["experiments", "demo", "paper"] = "experiments"
    """Whose weights the black-box score gives to n-grams: the authors published three versions."""

    @model_validator(mode="after")
    def _has_probabilities(self) -> Self:
        if self.mode == "white-box" and is_server(self.model):
            raise ValueError("a server gives no probabilities, so add mode=black-box")
        return self

    def passes(self) -> dict[str, float]:
        return {"model": 1 + self.generations * (1 - self.kept) * WRITING_PASSES}

    def server_requests(self, text: str) -> float:
        return self.generations * math.ceil(len(text.encode()) / _BYTES_A_TOKEN / _CONTINUED_TOKENS)

    def gather(self, texts: Sequence[str], engine: Engine) -> list[list[Endings] | Refusal]:
        pieces = {text: engine.split(self.model, text, tokens=_CONTINUED_TOKENS) for text in texts}
        read: dict[str, list[TokenStats] | Refusal] = {}
        if self.mode == "white-box":
            stats = ask_in_groups(pieces.values(), lambda parts: engine.token_stats(TokenRequest(self.model), parts))
            read = dict(zip(pieces, stats, strict=True))
        else:
            pieces = {text: [p for p in parts if _comparable(self._halves(p)[1])] for text, parts in pieces.items()}

        def cut(text: str) -> list[str]:
            if isinstance(refusal := read.get(text), Refusal):
                raise refusal
            if not pieces[text]:
                raise Refusal("the ending has too few words in Latin letters to compare")
            if not all(self._halves(piece)[0] for piece in pieces[text]):
                raise Refusal("too short to cut in two")
            return pieces[text]

        def ask(attempts: list[Attempt]) -> list[Written | Refusal]:
            return engine.write(self.model, [self._prompt(attempt) for attempt in attempts])

        made = make_variants(
            texts, engine, count=self.generations, attempts=_ATTEMPTS, cut=cut, ask=ask, accept=self._usable
        )
        return [
            variants if isinstance(variants, Refusal) else self._endings(text, pieces[text], variants, read.get(text))
            for text, variants in zip(texts, made, strict=True)
        ]

    def statistic(self, evidence: Sequence[Endings]) -> float:
        """Over the pieces of a long text it is the mean."""
        return float(np.mean([self._white(e) if self.mode == "white-box" else self._black(e) for e in evidence]))

    def share_used(self, evidence: Sequence[Endings]) -> float:
        return round(sum(endings.share for endings in evidence), 9)

    def _halves(self, piece: str) -> tuple[str, str]:
        cut = int(self.kept * len(piece))
        return piece[:cut], piece[cut:]

    def _prompt(self, attempt: Attempt) -> Prompt:
        return Prompt(
            text=self._halves(attempt.piece)[0],
            origin=attempt.text,
            seed=attempt.seed,
            continues=True,
            max_tokens=self.new_tokens,
            temperature=self.temperature,
            optional=self.left_at_default("temperature"),
        )

    def _usable(self, attempt: Attempt, written: Written) -> Written:
        if written.thought and not written.text:
            raise Refusal(NO_ANSWER)
        if written.thought and self.mode == "white-box":
            raise Refusal("the model wrote its ending after thinking, which changes its probabilities")
        if written.mean_log_prob is None:
            # A server that is asked to continue may repeat what it was given, or decline.
            written = Written(written.text.strip().removeprefix(self._halves(attempt.piece)[0].strip()))
            # The room that a model gets for thinking must not make its ending longer than others'.
            written = Written(written.text[: _MOST_CHARACTERS_A_TOKEN * self.new_tokens])
            if declines(written.text):
                raise Refusal("the generator declined to write an ending")
        if not (_stems(written.text) if self.mode == "black-box" else written.text):
            raise Refusal("the generator wrote no ending")
        return written

    def _endings(self, text: str, pieces: list[str], variants: list[list[Written]], read: object) -> list[Endings]:
        endings = []
        for number, (piece, *written) in enumerate(zip(pieces, *variants, strict=True)):
            # As in the authors' code, the true ending is the piece without as many tokens as its first half has.
            log_prob = read[number].log_prob[written[0].prompt_tokens - 1 :] if isinstance(read, list) else ()
            endings.append(Endings(self._halves(piece)[1], written, len(piece) / len(text), log_prob))
        return endings

    def _white(self, endings: Endings) -> float:
        if len(endings.log_prob) == 0:
            raise Refusal("too short to cut in two")
        return float(np.mean(endings.log_prob) - np.array([ending.mean_log_prob for ending in endings.written]).mean())

    def _black(self, endings: Endings) -> float:
        true, scores = _stems(endings.true), []
        for written in (_stems(ending.text) for ending in endings.written):
            shared = {
                w: part for order, w in _ORDER_WEIGHTS[self.weights].items() if (part := _overlap(true, written, order))
            }
            total = sum(w * math.log(w) * part for w, part in shared.items())
            scores.append(total if self.weights == "paper" else total / (sum(shared) + 1e-8))
        return sum(scores) if self.weights == "experiments" else sum(scores) / len(scores)


def _overlaps(text: str, rewrite: str) -> list[float]:
    """The distinct n-grams that both have, for each word of the text."""
    words, rewritten = text.lower().split(), rewrite.lower().split()
    return [len(_ngrams(words, order) & _ngrams(rewritten, order)) / len(words) for order in _ORDERS]


@register("raidar")
class Raidar(VariantDetector):
    """Has a chat model rewrite a text seven times. Models tend to change machine text less than human text. It must be
    trained first.

    It has fifty measures of how much of the text survives the rewrites.

    The seven instructions are in our own words, and the similarities are RapidFuzz's. The original is not counted as an
    eighth rewrite. A local model is stopped after as many paragraphs as the text has, as a small one otherwise mostly
    comments on its changes. The authors sampled gpt-3.5-turbo at a temperature of 1.
    """

    paper = "Mao et al. 2024, arXiv:2401.12970"
    cost = "seven rewrites"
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

    def server_requests(self, text: str) -> float:
        return len(INSTRUCTIONS) * math.ceil(len(text.encode()) / _BYTES_A_TOKEN / _REWRITTEN_TOKENS)

    def gather(self, texts: Sequence[str], engine: Engine) -> list[list[str] | Refusal]:
        def cut(text: str) -> list[str]:
            if 2 * len(text.split()) < count_words(text):
                raise Refusal("too few words between spaces to compare")
            check_untagged(text)
            # The context must hold the instruction, the piece and a longer rewrite of it.
            return [p for p in engine.split(self.rewriter, text, tokens=_REWRITTEN_TOKENS, share=0.3) if p.strip()]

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
            optional=self.left_at_default("temperature"),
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
