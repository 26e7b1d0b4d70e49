"""Characters that take no room on the page but change how a text is tokenised."""

import random
from typing import Literal

import regex
from pydantic import Field

from mgt_core.contracts import TextAttack, register
from mgt_core.data.text import word_spans

from ._edits import BENCH, RAID, STUMBLING_BLOCKS, one_of, pick, rounded, splice

_SPACE = "\u200b"
_MIXED = "\u200b\u200c\u200d\u2060"
_CHARACTER = regex.compile(r"\X")


def _characters(text: str) -> list[str]:
    """Whole visible characters, so that no accent or emoji is torn apart."""
    return list(text) if text.isascii() and "\r" not in text else _CHARACTER.findall(text)


@register("zero-width")
class ZeroWidth(TextAttack):
    """Inserts invisible characters. The text looks the same."""

    paper = f"{BENCH}; {STUMBLING_BLOCKS}; {RAID}"
    groups = {
        "mgteval": {"place": "in-word", "rate": 0.6},
        "raid": {"place": "after-character", "rate": 1},
        BENCH: {},
    }

    rate: float = Field(0.1, ge=0, le=1)
    """The share of words, or with after-character of characters, that get an insertion."""
    place: Literal["after-word", "in-word", "after-character"] = "after-word"
    """after-word mixes four invisible characters, as ai-detector-bench does. The others insert U+200B, as in
    Stumbling Blocks (in-word, rate 0.6) and RAID (after-character, rate 1)."""

    def apply(self, text: str, rng: random.Random) -> str:
        if self.place == "after-character":
            characters = _characters(text)
            for at in pick(range(len(characters)), rounded(self.rate, len(characters)), rng):
                characters[at] += _SPACE
            return "".join(characters)
        words = word_spans(text)
        chosen = pick(words, rounded(self.rate, len(words)), rng)
        if self.place == "after-word":
            return splice(text, [(end, end, one_of(_MIXED, rng)) for _, end in chosen])
        edits = []
        for start, end in chosen:
            characters = _characters(text[start:end])
            characters[int(rng.random() * (len(characters) - 1))] += _SPACE
            edits.append((start, end, "".join(characters)))
        return splice(text, edits)
