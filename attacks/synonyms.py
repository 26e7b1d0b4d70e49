"""Attacks that swap words or short spans: from a list, from a masked language model, or from a T5 model."""

import bisect
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from mgt_core.contracts import EmbeddingModel, EncoderModel, Gaps, Refusal, Seq2SeqModel, TextAttack, register
from mgt_core.contracts.detectors import WRITING_PASSES
from mgt_core.contracts.settings import DEFAULT_EMBEDDER
from mgt_core.text.segment import collapse_whitespace, count_words, word_spans

from ._edits import (
    BENCH,
    FUNCTION_WORDS,
    RAID,
    STUMBLING_BLOCKS,
    WHOLE_WORD,
    fits_article,
    floored,
    in_case_of,
    pick,
    require_english,
    rounded,
    splice,
    word_list,
)
from ._steps import AttackJob, EngineCall, ModelAttack, Steps, until_accepted

_CONTEXT_WORDS = 20
_PROPOSALS = 20
_SHORTEST = 3
_ENDING = re.compile(r"(?:ing|ed|ly|(?<![isu])s)$")

# t5-small never fills more than about 27 gaps, though it has 100 sentinels.
_GAPS_IN_A_PIECE = 15
_PIECE_TOKENS = 400


@register("synonym")
class Synonym(TextAttack):
    """Swaps some words for synonyms from a thesaurus, whatever their context. English only."""

    paper = f"{STUMBLING_BLOCKS}; {BENCH}"
    groups = {"mgteval": {"rate": 0.6}, BENCH: {"rate": 1}}
    version = 2

    rate: float = Field(0.2, ge=0, le=1)
    """The share of the words that are swapped, if the thesaurus has so many."""
    thesaurus: str | None = None
    """The folder of a WordNet, or a file of lines such as "big: large, huge". Left empty, a short list of our own."""

    def apply(self, text: str, rng: random.Random) -> str:
        require_english(text, self.rate)
        lexicon, swaps = word_list(self.thesaurus, "synonyms"), []
        for match in WHOLE_WORD.finditer(text):
            word, start = match[0].lower(), match.start()
            if word in lexicon and word not in FUNCTION_WORDS and not _is_name(text, start):
                swaps.append((match, [other for other in lexicon[word] if fits_article(text, start, other)]))
        chosen = pick([swap for swap in swaps if swap[1]], rounded(self.rate, count_words(text)), rng)
        return splice(text, [(*match.span(), in_case_of(match[0], rng.choice(others))) for match, others in chosen])


def _is_name(text: str, start: int) -> bool:
    """Whether a word has a capital in the middle of a sentence."""
    return text[start].isupper() and text[max(start - 2, 0) : start].rstrip(" ")[-1:].isalpha()


@register("synonym-contextual")
class ContextualSynonym(ModelAttack):
    """Swaps some words for similar ones that a language model finds fitting there. English only."""

    paper = RAID
    cost = "a pass of a masked model for each content word"
    groups = {"raid": {"rate": 0.5}}
    writes = True
    presets = {"paper": {"model": "google-bert/bert-base-cased"}}

    model: EncoderModel = "distilbert/distilroberta-base"
    """The masked language model that proposes words."""
    embedder: EmbeddingModel = DEFAULT_EMBEDDER
    """The model that says how alike two words are."""
    rate: float = Field(0.2, ge=0, le=1)
    """The share of the words that are swapped, if so many have a synonym. The likeliest swaps come first."""
    min_similarity: float = Field(0.65, ge=-1, le=1)
    """The least cosine between a word and its replacement."""
    min_probability: float = Field(0.0025, ge=0, le=1)
    """The least probability of a replacement."""

    def steps(self, job: AttackJob) -> Steps[str]:
        require_english(text := job.text, self.rate)
        words = word_spans(text)
        if not (budget := floored(self.rate, len(words))):
            return text
        starts = [start for start, _ in words]
        # Capitals are left alone, as most mark names.
        places = [m for m in WHOLE_WORD.finditer(text) if m[0].islower() and _has_meaning(m[0])]
        gaps = []
        for place in places:
            at = bisect.bisect_right(starts, place.start()) - 1
            first, last = starts[max(at - _CONTEXT_WORDS, 0)], words[min(at + _CONTEXT_WORDS, len(words) - 1)][1]
            gaps.append(Gaps(parts=(text[first : place.start()], text[place.end() : last]), origin=job.origin, seed=0))
        proposed = yield EngineCall(job.engine.unmask, self.model, gaps, (_PROPOSALS,))
        options = [
            (-chance, number, word)
            for number, (place, chances) in enumerate(zip(places, proposed, strict=True))
            for word, chance in chances.items()
            if chance >= self.min_probability
            and _may_replace(place[0], word)
            and fits_article(text, place.start(), word)
        ]
        compared = sorted({either for _, number, word in options for either in (places[number][0], word)})
        vectors = dict(zip(compared, (yield EngineCall(job.engine.embed, self.embedder, compared)), strict=True))
        chosen: dict[int, str] = {}
        for _, number, word in sorted(options):
            if len(chosen) < budget and vectors[word] @ vectors[places[number][0]] >= self.min_similarity:
                chosen.setdefault(number, word)
        return splice(text, [(*places[n].span(), word) for n, word in chosen.items()])


def _has_meaning(word: str) -> bool:
    return len(word) >= _SHORTEST and word not in FUNCTION_WORDS


def _may_replace(word: str, other: str) -> bool:
    """In place of a tagger's part of speech, the two must end alike. Forms of one word are no synonyms."""
    if not (other.isascii() and other.islower() and _has_meaning(other)):
        return False
    related = word[:5] == other[:5] or word in other or other in word
    return not related and _ENDING.findall(word) == _ENDING.findall(other)


@dataclass(frozen=True)
class _Piece:
    text: str
    spans: Sequence[tuple[int, int]]

    @property
    def parts(self) -> tuple[str, ...]:
        edges = [0, *(edge for span in self.spans for edge in span), len(self.text)]
        return tuple(self.text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))


@register("span")
class SpanFill(ModelAttack):
    """Cuts out short runs of words, and has a language model fill the gaps."""

    paper = STUMBLING_BLOCKS
    cost = "a T5 fill for every 15 spans"
    groups = {"mgteval": {"rate": 0.6}}
    writes = True
    presets = {"paper": {"model": "google-t5/t5-large"}}

    model: Seq2SeqModel = "google-t5/t5-small"
    """The T5 model that fills the gaps."""
    rate: float = Field(0.3, ge=0, le=1)
    """The share of the words that lie in a span or its buffers. The paper's 0.6 masks 30% of the words."""
    span: int = Field(2, ge=1, le=20)
    """The words in one span."""
    buffer: int = Field(1, ge=1, le=20)
    """The fewest words between two spans."""

    def passes(self) -> dict[str, float]:
        return {"model": 1 + self.rate * WRITING_PASSES}

    def steps(self, job: AttackJob) -> Steps[str]:
        if not (density := self.rate / (self.span + 2 * self.buffer)):
            return job.text
        pieces, words, masked = [], 0, 0
        for text in job.engine.split(self.model, job.text, tokens=_PIECE_TOKENS, words=int(_GAPS_IN_A_PIECE / density)):
            # Counting on from piece to piece keeps rounding from lowering the rate of a long text.
            words += len(spans := word_spans(text))
            pieces.append(_Piece(text, self._mask(text, spans, floored(density, words) - masked, job.rng)))
            masked += len(pieces[-1].spans)

        def ask(some: list[_Piece]) -> EngineCall:
            gapped = [Gaps(parts=piece.parts, origin=job.origin, seed=job.seed()) for piece in some]
            return EngineCall(job.engine.fill, self.model, gapped)

        filled = iter((yield from until_accepted([piece for piece in pieces if piece.spans], ask, _filled)))
        return "".join(next(filled) if piece.spans else piece.text for piece in pieces)

    def _mask(self, text: str, words: list[tuple[int, int]], count: int, rng: random.Random) -> list[tuple[int, int]]:
        """No span holds a line break, or touches the piece's end, beyond which the next piece may have one."""
        reach, taken = self.span + self.buffer, set[int]()
        starts = list(range(len(words) - reach + 1))
        rng.shuffle(starts)
        spans: list[tuple[int, int]] = []
        for first in starts:
            start, end = words[first][0], words[first + self.span - 1][1]
            free = taken.isdisjoint(range(first - reach + 1, first + reach))
            if free and len(spans) < min(count, 2 * _GAPS_IN_A_PIECE - 5) and len(text[start:end].splitlines()) == 1:
                taken.add(first)
                spans.append((start, end))
        return sorted(spans)


def _filled(piece: _Piece, fills: tuple[str, ...]) -> str:
    if len(fills) < len(piece.spans) or not any(fills):
        raise Refusal("the filler left gaps open")
    edits = []
    for (start, end), fill in zip(piece.spans, map(collapse_whitespace, fills), strict=False):
        # Punctuation belongs to the word before it, and an empty fill must leave no double space.
        joins = piece.text[start - 1 : start] == " " and fill[:1] in ("", ",", ".", ";", ":", "!", "?", ")")
        opens_line = not fill and not joins and piece.text[end : end + 1] == " "
        edits.append((start - joins, end + opens_line, fill))
    return splice(piece.text, edits)
