"""Letters from other scripts that look like Latin ones."""

import random
from typing import Literal

from pydantic import Field

from mgt_core.contracts import TextAttack, register

from ._edits import BENCH, RAID, one_of, pick, rounded

# Written as escapes, because on the page each would look like the letter that it replaces.
_CYRILLIC = zip(
    "aceiopxyABCEHIKMOPTX",
    "\u0430\u0441\u0435\u0456\u043e\u0440\u0445\u0443\u0410\u0412"
    "\u0421\u0415\u041d\u0406\u041a\u041c\u041e\u0420\u0422\u0425",
    strict=True,
)
_GREEK = zip(
    "ABEHIKMNOPTXZ",
    "\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7\u0396",
    strict=True,
)
_PAIRS = [*_CYRILLIC, *_GREEK]
_FULL = {latin: [other for letter, other in _PAIRS if letter == latin] for latin, _ in _PAIRS}
_TABLES = {"full": _FULL, "small": {letter: _FULL[letter][-1:] for letter in "aceopxyABEHO"}}


@register("homoglyph")
class Homoglyph(TextAttack):
    """Swaps some Latin letters for Cyrillic or Greek letters that look the same."""

    paper = f"{RAID}; {BENCH}"
    groups = {"raid": {"rate": 1}, BENCH: {"table": "small"}}

    rate: float = Field(0.05, ge=0, le=1)
    """The share that is swapped, of the letters that have a look-alike. RAID swaps them all."""
    table: Literal["full", "small"] = "full"
    """RAID's 33 look-alikes, or the 12 of ai-detector-bench."""

    def apply(self, text: str, rng: random.Random) -> str:
        table, letters = _TABLES[self.table], list(text)
        eligible = [at for at, letter in enumerate(text) if letter in table]
        for at in pick(eligible, rounded(self.rate, len(eligible)), rng):
            letters[at] = one_of(table[text[at]], rng)
        return "".join(letters)
