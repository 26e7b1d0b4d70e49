"""Accents on letters that should have none."""

import random
import re
import string
import unicodedata

from pydantic import Field

from mgt_core.contracts import TextAttack, register
from mgt_core.data.text import word_spans

from ._edits import STUMBLING_BLOCKS, one_of, pick, rounded, splice

# In order of preference: circumflex, dot above, acute and caron. Unicode has none of them for q.
_MARKS = "\u0302\u0307\u0301\u030c"
_ACCENTED = {
    letter: composed
    for letter in string.ascii_letters
    for mark in reversed(_MARKS)
    if len(composed := unicodedata.normalize("NFC", letter + mark)) == 1
}
_PLAIN = re.compile(f"[{''.join(_ACCENTED)}](?![\u0300-\u036f])")


@register("diacritic")
class Diacritic(TextAttack):
    """Puts an accent on one letter of some words.

    MGTEval and Stumbling Blocks call this their homoglyph attack.
    """

    paper = STUMBLING_BLOCKS
    groups = {"mgteval": {"rate": 0.6}}

    rate: float = Field(0.1, ge=0, le=1)
    """The share of the words that get an accent. The paper uses 0.6."""

    def apply(self, text: str, rng: random.Random) -> str:
        words = word_spans(text)
        chosen = pick([span for span in words if _PLAIN.search(text, *span)], rounded(self.rate, len(words)), rng)
        letters = (one_of(list(_PLAIN.finditer(text, start, end)), rng) for start, end in chosen)
        return splice(text, [(*letter.span(), _ACCENTED[letter[0]]) for letter in letters])
