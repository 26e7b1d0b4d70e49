"""Attacks that keep every content word: changed spacing, missing articles and other numbers."""

import random
import re
import string
from collections import Counter

from pydantic import Field

from mgt_core.contracts import TextAttack, register
from mgt_core.text.segment import count_words, sentence_spans

from ._edits import RAID, STUMBLING_BLOCKS, floored, pick, rounded, sentence_gaps, splice
from ._lexicon import require_english

_WORD_GAP = re.compile(r"(?<=\S) (?= *\S)")
_ARTICLE = re.compile(r"(?<= )(?:an?|the) (?=\S)")
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")


@register("vertical-tab")
class VerticalTab(TextAttack):
    """Puts two vertical tabs, between spaces, after some sentences."""

    paper = STUMBLING_BLOCKS

    rate: float = Field(0.6, ge=0, le=1)
    """The share of the sentences that get them."""

    def apply(self, text: str, rng: random.Random) -> str:
        ends = [end for end, _ in sentence_gaps(text)] + [end for _, end in sentence_spans(text)[-1:]]
        return splice(text, [(end, end, " \v\v ") for end in pick(ends, rounded(self.rate, len(ends)), rng)])


@register("whitespace")
class Whitespace(TextAttack):
    """Adds spaces between words."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.2, ge=0, le=1)
    """The spaces that are added for each word. One gap may get several."""

    def apply(self, text: str, rng: random.Random) -> str:
        gaps = [match.start() for match in _WORD_GAP.finditer(text)]
        added = Counter(rng.choices(gaps, k=floored(self.rate, count_words(text))) if gaps else ())
        return splice(text, [(at, at, " " * count) for at, count in added.items()])


@register("insert-paragraphs")
class InsertParagraphs(TextAttack):
    """Starts a new paragraph after some sentences."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.5, ge=0, le=1)
    """The share of the boundaries between sentences that become paragraph breaks, of those that are none yet."""

    def apply(self, text: str, rng: random.Random) -> str:
        gaps = [(start, end) for start, end in sentence_gaps(text) if text.count("\n", start, end) < 2]
        return splice(text, [(*gap, "\n\n") for gap in pick(gaps, floored(self.rate, len(gaps)), rng)])


@register("article-deletion")
class ArticleDeletion(TextAttack):
    """Deletes some of the words a, an and the. English only."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.5, ge=0, le=1)
    """The share that is deleted, of the lower-case articles that stand between spaces."""

    def apply(self, text: str, rng: random.Random) -> str:
        require_english(text, self.rate)
        articles = [(*match.span(), "") for match in _ARTICLE.finditer(text)]
        return splice(text, pick(articles, floored(self.rate, len(articles)), rng))


@register("number")
class Number(TextAttack):
    """Redraws the digits of some numbers. It changes facts."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.5, ge=0, le=1)
    """The share of the numbers that change."""

    def apply(self, text: str, rng: random.Random) -> str:
        numbers = list(_NUMBER.finditer(text))
        chosen = pick(numbers, floored(self.rate, len(numbers)), rng)
        return splice(text, [(*match.span(), _redrawn(match[0], rng)) for match in chosen])

    def caveat(self) -> str:
        return "number changes facts, which no measure of damage shows."


def _redrawn(number: str, rng: random.Random) -> str:
    """Never the same number, and never with a new leading zero."""
    while True:
        drawn = "".join(rng.choice(string.digits) if sign.isdigit() else sign for sign in number)
        if drawn != number and (drawn[0] != "0" or number[0] == "0"):
            return drawn
