"""The Unicode defence: it undoes what a reader cannot see, and leaves real text in any script as it is."""

import operator
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import regex

from mgt_core.data.invisible import remove_invisible
from mgt_core.data.look_alikes import fold_look_alikes
from mgt_core.data.text import collapse_whitespace

VERSION = 1
"""Raise it when the result changes: a detector that was calibrated behind another version is refused."""

_ASCII = frozenset(map(chr, range(128)))
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# Only Latin is composed. NFC would also take Hindi letters apart, and reorder Arabic vowels.
_DECOMPOSED = regex.compile(r"\p{Latin}[\u0300-\u036f]{1,30}")
_COMBINING = re.compile("[\u0300-\u036f]")
_ODD_GAP = re.compile(r"\s{2,}|[^\S ]|^ | $")
_ACCENTED = regex.compile(r"(?V1)[\p{Latin}--\p{ASCII}][\u0300-\u036f]*|[A-Za-z][\u0300-\u036f]+")


def _unaccented(match: regex.Match[str]) -> str:
    return unicodedata.normalize("NFD", match[0][0])[0]


@dataclass(frozen=True)
class Defence:
    """`also` may hold "accents" and "whitespace", which change real text too."""

    also: tuple[str, ...] = ()

    def apply(self, text: str, changes: Counter[str] | None = None) -> str:
        """The defended text. `changes` counts the characters that were changed, by kind."""
        found, earlier = Counter[str](), None
        # One step can make room for another, as when a removed character joins two words.
        while text != earlier:
            earlier, text = text, self._pass(text, found)
        if changes is not None:
            changes += found
        return text

    def _pass(self, text: str, found: Counter[str]) -> str:
        # Most steps have nothing to do, which the few different characters show faster than the text does.
        if present := "" if text.isascii() else "".join(set(text) - _ASCII):
            before, text = text, remove_invisible(text, present)
            found["invisible"] += len(before) - len(text)
            if _LIGATURE.search(present):
                text, count = _LIGATURE.subn(lambda match: unicodedata.normalize("NFKC", match[0]), text)
                found["ligature"] += count
            before, text = text, fold_look_alikes(text, present)
            found["look-alike"] += sum(map(operator.ne, before, text)) if before != text else 0
            if _COMBINING.search(present):
                before, text = text, _DECOMPOSED.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)
                found["composed"] += max(len(before) - len(text), before != text)
            if "accents" in self.also and (_ACCENTED.search(present) or _COMBINING.search(present)):
                found["accent"] += sum(match[0] != _unaccented(match) for match in _ACCENTED.finditer(text))
                text = _ACCENTED.sub(_unaccented, text)
        if "whitespace" in self.also and text != (collapsed := collapse_whitespace(text)):
            found["whitespace"] += len(_ODD_GAP.findall(text))
            text = collapsed
        return text


def visible(text: str) -> str:
    """What a reader makes of a text, for measures that stand in for a reader."""
    return Defence(("accents",)).apply(text)
