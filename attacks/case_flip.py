"""Capitals in the wrong places."""

import random
import re

from pydantic import Field

from mgt_core.contracts import TextAttack, register

from ._edits import RAID, floored, pick, splice

_INITIAL = re.compile(r"""(?<![^\s"“‘(\[])[^\W\d_]""")


@register("case-flip")
class CaseFlip(TextAttack):
    """Flips the case of the first letter of some words."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.05, ge=0, le=1)
    """The share that is flipped, of the words that start with a letter that has two cases."""

    def apply(self, text: str, rng: random.Random) -> str:
        flips = [(*match.span(), match[0].swapcase()) for match in _INITIAL.finditer(text) if _flips(match[0])]
        return splice(text, pick(flips, floored(self.rate, len(flips)), rng))


def _flips(letter: str) -> bool:
    """Whether it has one other case, from which it comes back. The German sharp s has not."""
    other = letter.swapcase()
    return other != letter and len(other) == 1 and other.swapcase() == letter
