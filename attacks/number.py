"""Other numbers."""

import random
import re
import string

from pydantic import Field

from mgt_core.contracts import TextAttack, register

from ._edits import RAID, floored, pick, splice

_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")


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
        drawn = "".join(rng.choice(string.digits) if each.isdigit() else each for each in number)
        if drawn != number and (drawn[0] != "0" or number[0] == "0"):
            return drawn
