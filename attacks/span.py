"""Short spans that a T5 model writes anew."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from mgt_core.contracts import Gaps, Refusal, Seq2SeqModel, register
from mgt_core.contracts.plugins import WRITING_PASSES
from mgt_core.data.text import collapse_whitespace, word_spans

from ._edits import STUMBLING_BLOCKS, floored, splice
from ._steps import Ask, Job, ModelAttack, Steps, until_accepted

# t5-small never fills more than about 27 gaps, though it has 100 sentinels.
_GAPS_IN_A_PIECE = 15
_PIECE_TOKENS = 400


@dataclass(frozen=True)
class _Piece:
    text: str
    spans: Sequence[tuple[int, int]]

    @property
    def parts(self) -> tuple[str, ...]:
        edges = [0, *(edge for span in self.spans for edge in span), len(self.text)]
        return tuple(self.text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))


@register("span")
class Span(ModelAttack):
    """Masks short spans of words, and lets a T5 model fill them in."""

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

    def steps(self, job: Job) -> Steps[str]:
        if not (density := self.rate / (self.span + 2 * self.buffer)):
            return job.text
        pieces, words, masked = [], 0, 0
        for text in job.engine.split(self.model, job.text, tokens=_PIECE_TOKENS, words=int(_GAPS_IN_A_PIECE / density)):
            # Counting on from piece to piece keeps rounding from lowering the rate of a long text.
            words += len(spans := word_spans(text))
            pieces.append(_Piece(text, self._mask(text, spans, floored(density, words) - masked, job.rng)))
            masked += len(pieces[-1].spans)

        def ask(some: list[_Piece]) -> Ask:
            gapped = [Gaps(parts=piece.parts, origin=job.origin, seed=job.seed()) for piece in some]
            return Ask(job.engine.fill, self.model, gapped)

        filled = iter((yield from until_accepted([piece for piece in pieces if piece.spans], ask, _filled)))
        return "".join(next(filled) if piece.spans else piece.text for piece in pieces)

    def _mask(self, text: str, words: list[tuple[int, int]], count: int, rng: random.Random) -> list[tuple[int, int]]:
        """No span holds a line break, or touches the piece's end, beyond which the next piece may have one."""
        starts, taken, reach = (
            list(range(len(words) - self.span - self.buffer + 1)),
            set[int](),
            self.span + self.buffer,
        )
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
