"""Choosing places in a text and editing them, leaving every other character as it was."""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

BENCH = "ai-detector-bench"
RAID = "Dugan et al. 2024 (RAID)"
STUMBLING_BLOCKS = "Wang et al. 2024, arXiv:2402.11638"
MGT_EVAL = "MGTEval, arXiv:2604.25152"


def rounded(rate: float, count: int) -> int:
    """As Stumbling Blocks counts: any rate above 0 gives at least one."""
    return max(1, round(rate * count)) if rate else 0


def floored(rate: float, count: float) -> int:
    """As RAID counts. In floating point, 0.29 of 100 would be 28."""
    return int(rate * count + 1e-9)


def pick(places: Sequence[T], count: int, rng: random.Random) -> list[T]:
    """So many of the places, or all if there are no more, in their order."""
    if count >= len(places):
        return list(places)
    return [places[index] for index in sorted(rng.sample(range(len(places)), count))]


def one_of(options: Sequence[T], rng: random.Random) -> T:
    """Several times faster than `rng.choice`, which counts where every letter of a text is drawn for."""
    return options[int(rng.random() * len(options))]


def splice(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace each span (start, end) with its text. The spans must not overlap."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join(pieces) + text[position:]
