"""Numbers as people type them. This module imports nothing heavy, as the options of every verb need it."""

import unicodedata
from decimal import Decimal

# The full-width forms of ASCII, a true minus, and the Arabic signs for percent, decimals and thousands.
_SIGNS = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("\u2212\u066a\u066b\u066c", "-%.,")


class Percentage(float):
    """A share that was typed with a % sign: 85% is 0.85."""


def in_ascii(typed: str) -> str:
    """With the digits and signs of any script turned into ours. A superscript or a fraction is no digit."""
    if typed.isascii():
        return typed
    return "".join(str(unicodedata.decimal(letter, letter)) for letter in typed.translate(_SIGNS))


def share_of(percent: str | float) -> Percentage:
    """Divided as a decimal, so that a score and a threshold that were typed alike are equal."""
    return Percentage(Decimal(str(percent)) / 100)
