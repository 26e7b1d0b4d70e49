"""Changes to the space between words and sentences. The words stay as they are."""

import random
import re
from collections import Counter

from pydantic import Field

from mgt_core.contracts import TextAttack, register
from mgt_core.data.text import count_words, sentence_spans

from ._edits import RAID, STUMBLING_BLOCKS, floored, pick, rounded, sentence_gaps, splice

_WORD_GAP = re.compile(r"(?<=\S) (?= *\S)")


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
