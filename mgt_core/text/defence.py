"""The Unicode defence: it undoes what a reader cannot see, and leaves real text in any script as it is.

It keeps the joiners in emoji and in Arabic or Indic words, U+200B in Thai and its neighbours, and direction marks near
right-to-left letters. So it does not undo an attack that inserts those very characters there. It repairs most
look-alikes in Russian, but not in Arabic or Chinese. Greek symbols, as in the names of proteins, stay. A lone Russian
word made wholly of look-alikes does become Latin in an English text.

Under RAID's full table of look-alikes it restores every word of 300 news articles. In 300 Russian texts of M4 it alters
no letter outside words of mixed scripts. `tests/text/test_defence.py` checks both where those texts are at hand.

`evaluate --defend` calibrates each detector a second time, behind the defence. A trained folder keeps its threshold.
"""

import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import regex

from mgt_core.text.look_alikes import fold_look_alikes
from mgt_core.text.offsets import Tracker, substitute
from mgt_core.text.segment import collapse_whitespace

VERSION = 1
"""Raise it when the result changes: a detector that was calibrated behind another version is refused."""

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_INVISIBLE_RUN = regex.compile(f"{_INVISIBLE.pattern}+")
_RIGHT_TO_LEFT = r"[\p{L}&&[\p{Bidi_Class=R}\p{Bidi_Class=AL}]]"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_JOINING_SCRIPTS = (
    "Arabic Syriac Nko Mongolian Devanagari Bengali Gurmukhi Gujarati Oriya Tamil Telugu Kannada Malayalam Sinhala "
    "Tibetan Myanmar Khmer"
)
_JOINING = "[[\\p{L}\\p{M}--\\p{Latin}]&&[" + "".join(f"\\p{{scx={name}}}" for name in _JOINING_SCRIPTS.split()) + "]]"
# At the end of a word a joiner matters only after a virama, or after the lone heh of a Hijri date.
_ENDING = r"(?:\p{ccc=9}|\b\u0647)"
_PICTURE = r"\p{Extended_Pictographic}"
# What may be needed, with the surroundings in which it is.
_NEEDED = {
    r"\u200b": rf"(?<={_UNSPACED}.)(?={_UNSPACED})",
    r"[\u200c\u200d]": rf"(?<=[\p{{L}}\p{{M}}\p{{N}}].)(?=[\u200c\u200d]{{0,9}}{_JOINING})|(?<={_ENDING}.)",
    r"\u200d": rf"(?<={_PICTURE}[\ufe0f\p{{Emoji_Modifier}}]?.)(?={_PICTURE})",
    r"[\ufe0e\ufe0f]": rf"(?<={_PICTURE}.)|(?<=[0-9#*].)(?=\u20e3)",
    r"[\ufe00-\ufe0d\U000e0100-\U000e01ef]": r"(?<=[\p{Han}\p{Myanmar}\p{Sm}--\p{ASCII}].)",
    r"[\u180b-\u180f]": r"(?<=[\p{Mongolian}&&\p{L}].)",
    r"\p{Bidi_Control}": rf"(?<={_RIGHT_TO_LEFT}.{{1,300}})|(?=.{{0,300}}{_RIGHT_TO_LEFT})",
    r"\u034f": r"(?<=[\p{Hebrew}\p{scx=Arabic}].)(?=\p{M})",
    r"[\u115f\u1160]": r"(?<=[\u1100-\u115e].)|(?=[\u1161-\u11a7])",
}
_FLAG = r"\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,6}\U000e007f"
_KEPT = "|".join([_FLAG, *(f"{needed}(?:{place})" for needed, place in _NEEDED.items())])
_NEEDLESS = regex.compile(rf"(?V1s)(?:{_KEPT})(*SKIP)(*FAIL)|{_INVISIBLE.pattern}")
_STRAY_SPACE = regex.compile(rf"(?<!{_UNSPACED})\u200b|\u200b(?!{_UNSPACED})")
_HAS_UNSPACED = regex.compile(_UNSPACED)
_MAY_NEED = regex.compile(rf"(?V1){_PICTURE}|[^\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}\p{{P}}\p{{Z}}\p{{No}}\p{{Sc}}]")
_ASCII = frozenset(map(chr, range(128)))
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# Only Latin is composed. NFC would also take Hindi letters apart, and reorder Arabic vowels.
_DECOMPOSED = regex.compile(r"\p{Latin}[\u0300-\u036f]{1,30}")
_COMBINING = re.compile("[\u0300-\u036f]")
_ODD_GAP = re.compile(r"\s{2,}|[^\S ]|^ | $")
_ACCENTED = regex.compile(r"(?V1)[\p{Latin}--\p{ASCII}][\u0300-\u036f]*|[A-Za-z][\u0300-\u036f]+")


@dataclass(frozen=True)
class Defence:
    """Removes invisible characters, folds look-alike letters, and spells out ligatures.

    `also` may hold "accents" and "whitespace", which change real text too.
    """

    also: tuple[str, ...] = ()

    def apply(self, text: str, changes: Counter[str] | None = None, tracker: Tracker | None = None) -> str:
        """The defended text. `changes` counts the characters that were changed, by kind."""
        counts, earlier = Counter[str](), None
        # One step can make room for another, as when a removed character joins two words.
        while text != earlier:
            earlier, text = text, self._pass(text, counts, tracker)
        if changes is not None:
            changes += counts
        return text

    def _pass(self, text: str, counts: Counter[str], tracker: Tracker | None) -> str:
        # Most steps have nothing to do, which the few different characters show faster than the text does.
        if present := "" if text.isascii() else "".join(set(text) - _ASCII):
            before, text = text, _remove_invisible(text, present)
            counts["invisible"] += len(before) - len(text)
            if tracker:
                tracker.shortened(_INVISIBLE_RUN, before, text)
            if _LIGATURE.search(present):
                counts["ligature"] += len(_LIGATURE.findall(text))
                text = substitute(_LIGATURE, lambda match: unicodedata.normalize("NFKC", match[0]), text, tracker)
            before, text = text, fold_look_alikes(text, present)  # one letter for one, so no offset moves
            counts["look-alike"] += sum(map(operator.ne, before, text)) if before != text else 0
            if _COMBINING.search(present):
                before = text
                text = substitute(_DECOMPOSED, lambda match: unicodedata.normalize("NFC", match[0]), text, tracker)
                counts["composed"] += max(len(before) - len(text), before != text)
            if "accents" in self.also and (_ACCENTED.search(present) or _COMBINING.search(present)):
                counts["accent"] += sum(match[0] != _unaccented(match) for match in _ACCENTED.finditer(text))
                text = substitute(_ACCENTED, _unaccented, text, tracker)
        if "whitespace" in self.also and text != (collapsed := collapse_whitespace(text, tracker)):
            counts["whitespace"] += len(_ODD_GAP.findall(text))
            text = collapsed
        return text


def visible(text: str, tracker: Tracker | None = None) -> str:
    """The text as a reader takes it in: defended, and without accents."""
    return Defence(("accents",)).apply(text, tracker=tracker)


def _remove_invisible(text: str, present: str) -> str:
    """`present` holds each of the text's characters beyond ASCII."""
    invisible = set(_INVISIBLE.findall(present))
    # What is never needed goes first, as it may stand between a joiner and the letter that needs it.
    if "\u200b" in invisible and _HAS_UNSPACED.search(present):
        text = _STRAY_SPACE.sub("", text)
    elif not _MAY_NEED.search(_INVISIBLE.sub("", present)):
        return _without(text, invisible)
    else:
        text = text.replace("\u200b", "")
    text = _without(text, invisible.intersection("\u00ad\u2060\ufeff"))
    return _NEEDLESS.sub("", text) if invisible else text


def _without(text: str, characters: Iterable[str]) -> str:
    for character in characters:
        text = text.replace(character, "")
    return text


def _unaccented(match: regex.Match[str]) -> str:
    return unicodedata.normalize("NFD", match[0][0])[0]
