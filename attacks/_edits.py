"""Choosing places in a text and editing them, leaving every other character as it was."""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def pick(places: Sequence[T], rate: float, rng: random.Random, out_of: int | None = None) -> list[T]:
    """A share of the places, or of `out_of` if there are enough. Any rate above 0 picks at least one."""
    wanted = max(1, round(rate * (len(places) if out_of is None else out_of))) if rate else 0
    return rng.sample(places, min(wanted, len(places)))


def splice(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace each span (start, end) with its text. The spans must not overlap."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join(pieces) + text[position:]
