"""Cutting a long text into pieces that a model can take."""

import bisect
import math
import re
from collections.abc import Callable
from itertools import pairwise

BLANK_LINE = re.compile(r"\S[ \t\r]*\n\s*\n")
"""It ends a paragraph."""
_SENTENCE_END = re.compile(r"""[.!?…]["'”’)\]]*(?=\s)|[。！？]|\S(?=[ \t]*\n)""")
_WORD_END = re.compile(r"\S(?=\s)")
# How far from its even place a cut may move to meet a boundary, as a share of a piece's length.
_SLACK = 0.15


def split(text: str, load: Callable[[str], float]) -> list[str]:
    """About equal pieces that join to the text. `load` is a text's size, where 1 is the most that fits.

    Whitespace between two pieces begins the second.
    """
    parts = min(math.ceil(load(text)), len(text))
    if parts <= 1:
        return [text]
    boundaries = [[match.end() for match in pattern.finditer(text)] for pattern in (_SENTENCE_END, _WORD_END)]
    step = len(text) / parts
    cuts = sorted({0, len(text), *(_cut(boundaries, round(n * step), _SLACK * step) for n in range(1, parts))})
    return [piece for start, end in pairwise(cuts) for piece in split(text[start:end], load)]


def _cut(boundaries: list[list[int]], even: int, slack: float) -> int:
    for places in boundaries:
        if near := places[bisect.bisect_left(places, even - slack) : bisect.bisect_right(places, even + slack)]:
            return min(near, key=lambda place: abs(place - even))
    return even
