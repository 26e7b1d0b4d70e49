"""Which letters look alike, from Unicode's confusables data (UTS #39)."""

import functools
import string
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

import regex

from mgt_core.data.unions import Unions

LATIN, CYRILLIC, GREEK = "Latin", "Cyrillic", "Greek"
ALPHABETS = r"\p{Latin}\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Coptic}\p{Lisu}"
"""Scripts that put spaces between words, so that a word which mixes them is suspect."""

# What a look-alike may become. Cyrillic has the i of Ukrainian and the j of Serbian.
_ORDINARY = {
    LATIN: string.ascii_letters,
    CYRILLIC: "".join(map(chr, [*range(0x410, 0x450), 0x406, 0x456, 0x408, 0x458])),
    GREEK: "".join(map(chr, [*range(0x391, 0x3AA), *range(0x3B1, 0x3CA)])),
}
_FIRST_PHONETIC = "\u0250"
# Kabyle, Moore, Ewe and everyday phonetic spelling need these.
_IN_USE = "\u0263\u0269\u026a\u026f\u028b\u028f"
# Older versions of Unicode's data pair it with i, though it looks like l.
_PALOCHKA = "\u04cf"
_LAST_ALPHABET = 0x1FFFF


@dataclass(frozen=True, eq=False)
class Script:
    name: str
    letters: frozenset[str]
    """Its own."""
    folds: dict[int, str]
    """For `str.translate`: the letters of other scripts that look like one of its own."""
    reach: frozenset[str]
    """All that a word may hold and still be read as this script."""


@dataclass(frozen=True)
class Tables:
    scripts: tuple[Script, ...]
    """Latin comes first."""
    marks: frozenset[str]
    styled: dict[int, str]
    """Full-width, bold, italic and other forms of ASCII letters."""
    rare: dict[int, str]
    """Latin letters that no common alphabet has, and that look like ASCII ones."""
    distant: dict[int, str]
    """Letters of any other script that look like ASCII ones."""


def _classes() -> list[list[str]]:
    from confusable_homoglyphs.confusables import confusables_data

    unions, classes = Unions[str](), defaultdict(list)
    # The package puts direction marks around right-to-left letters.
    links = {key.strip("\u200e"): [each["c"].strip("\u200e") for each in row] for key, row in confusables_data.items()}
    for one, others in links.items():
        for other in others:
            unions.join(one, other)
    for each in sorted(links):
        if len(each) == 1 and (each.isalpha() or unicodedata.category(each) == "Nl"):
            classes[unions.root(each)].append(each)
    return list(classes.values())


def _folds(classes: list[list[str]], ordinary: str) -> dict[str, str]:
    """Unicode's own skeleton would turn a capital I into l, so the letter of the same case is chosen."""
    folds = {}
    for members in classes:
        if targets := [letter for letter in members if letter in ordinary]:
            for letter in members:
                folds[letter] = min(targets, key=lambda target: target.isupper() == letter.islower())
    return folds | ({_PALOCHKA: "l"} if "l" in ordinary else {})


@functools.cache
def tables() -> Tables:
    classes, everything = _classes(), "".join(map(chr, range(_LAST_ALPHABET)))

    def those(pattern: str) -> frozenset[str]:
        return frozenset(regex.findall(f"(?V1){pattern}", everything))

    plain = {c: unicodedata.normalize("NFKC", c) for c in those(r"[\p{L}&&[\p{dt=Font}\p{dt=Wide}]]")}
    # The letterlike symbols, such as that of the real numbers, mean something. One of them is also the italic h.
    symbols = those(r"[\u2100-\u214f--\u210e]")
    styled = {c: letter for c, letter in plain.items() if letter.isascii() and c not in symbols}
    marks, alphabetic = those(r"\p{M}"), those(rf"[\p{{L}}&&[{ALPHABETS}]]") - styled.keys()
    scripts = []
    for name, ordinary in _ORDINARY.items():
        own = those(rf"[\p{{L}}&&\p{{{name}}}]") - styled.keys()
        folds = {c: letter for c, letter in _folds(classes, ordinary).items() if c in alphabetic and c not in own}
        if name != LATIN:  # only what an attack plants there, and never against the case
            folds = {c: to for c, to in folds.items() if c.isupper() == to.isupper() and c < "\u0500"}
        else:
            folds |= styled
        scripts.append(Script(name, own, str.maketrans(folds), own | marks | folds.keys()))
    to_ascii, latin = _folds(classes, _ORDINARY[LATIN]), those(r"\p{Latin}") - styled.keys()
    rare = {c: to for c, to in to_ascii.items() if c in latin and c >= _FIRST_PHONETIC and c not in _IN_USE}
    unspaced = those(r"[\p{Han}\p{Common}\p{Latin}]")
    distant = {c: to for c, to in to_ascii.items() if c not in alphabetic and c not in styled and c not in unspaced}
    return Tables(tuple(scripts), marks, str.maketrans(styled), str.maketrans(rare), str.maketrans(distant))
