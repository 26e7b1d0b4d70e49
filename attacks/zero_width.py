"""Characters that take no room on the page but change how a text is tokenised."""

import random
from typing import Literal

import regex
from pydantic import Field

from mgt_core.contracts import Attack, register
from mgt_core.data.text import word_spans

from ._edits import pick, splice

_SPACE = "\u200b"
_MIXED = "\u200b\u200c\u200d\u2060"


def _character_ends(text: str, start: int, end: int) -> list[int]:
    """Offsets after whole visible characters, so that no accent or emoji is torn apart."""
    return [start + match.end() for match in regex.finditer(r"\X", text[start:end])]


@register("zero-width")
class ZeroWidth(Attack):
    """Inserts invisible characters. The text looks the same."""

    paper = "ai-detector-bench; Wang et al. 2024, arXiv:2402.11638; Dugan et al. 2024 (RAID)"
    cost = "no model"

    rate: float = Field(0.1, ge=0, le=1)
    """The share of words, or with after-character of characters, that get an insertion."""
    place: Literal["after-word", "in-word", "after-character"] = "after-word"
    """after-word mixes four invisible characters, as ai-detector-bench does. The others insert U+200B, as in
    Stumbling Blocks (in-word, rate 0.6) and RAID (after-character, rate 1)."""

    def apply(self, text: str, rng: random.Random) -> str:
        if self.place == "after-character":
            places = pick(_character_ends(text, 0, len(text)), self.rate, rng)
        elif self.place == "in-word":
            words = pick(word_spans(text), self.rate, rng)
            places = [rng.choice(_character_ends(text, start, end)[:-1] or [end]) for start, end in words]
        else:
            places = [end for _, end in pick(word_spans(text), self.rate, rng)]
        characters = _MIXED if self.place == "after-word" else _SPACE
        return splice(text, [(at, at, rng.choice(characters)) for at in places])
