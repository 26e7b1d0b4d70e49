"""Folds look-alike letters, word by word, into the script that each word is really written in.

Which letters look alike comes from Unicode's confusables data (UTS #39).
"""

import bisect
import functools
import itertools
import math
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import regex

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
NEARBY_CHARACTERS = 300

# Science uses lower-case Greek as symbols. Omicron, which nobody can tell from o, is never one.
_SYMBOLS = frozenset(map(chr, range(0x3B1, 0x3FF))) - {"\u03bf", "\u03f2", "\u03f3"}
_INNER_SYMBOL = regex.compile(r"(?V1)[\p{Ll}--\p{Greek}]\p{Greek}+[\p{Ll}--\p{Greek}]")
_SHORT = 3
_LAST_BASIC = "\uffff"
# A word that opens a phonetic transcription is none.
_PLAIN_WORD = regex.compile(r"(?<![/\[\p{L}\p{Nl}])[\p{L}\p{Nl}]++")
_FULL_WIDTH = re.compile("[\uff21-\uff5a]")
_BESIDE_CHARACTERS = 30
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")


@dataclass(frozen=True, eq=False)
class _Script:
    name: str
    letters: frozenset[str]
    folds: dict[int, str]
    """For `str.translate`: the letters of other scripts that look like one of its own."""
    reach: frozenset[str]
    """All that a word may hold and still be read as this script."""


def fold_look_alikes(text: str, present: str) -> str:
    """The text with its look-alikes folded, one letter for one. `present` holds its characters beyond ASCII.

    A word that is all ASCII, or that fits no script, stays as it is.
    """
    known = _tables()
    if foreign := known.foreign.intersection(present):
        text = _Words(text, known.word if max(foreign) <= _LAST_BASIC else known.styled_word).folded()
    if not known.distant.keys().isdisjoint(map(ord, present)):
        text = known.distant_run.sub(lambda match: match[0].translate(known.distant), text)
    return text if known.rare.keys().isdisjoint(map(ord, present)) else _fold_rare(text)


def _classes() -> list[list[str]]:
    """The sets of letters that look alike."""
    from confusable_homoglyphs.confusables import confusables_data

    # The package puts direction marks around right-to-left letters.
    links = {key.strip("\u200e"): [link["c"].strip("\u200e") for link in row] for key, row in confusables_data.items()}
    classes = defaultdict(list)
    for letter, others in sorted(links.items()):
        if len(letter) == 1 and (letter.isalpha() or unicodedata.category(letter) == "Nl"):
            # Each character is linked with one prototype, so two steps reach its whole class.
            classes[frozenset(others).union(*(links[other] for other in others))].append(letter)
    return list(classes.values())


def _folds(classes: list[list[str]], ordinary: str) -> dict[str, str]:
    """Unicode's own skeleton would turn a capital I into l, so the letter of the same case is chosen."""
    folds = {}
    for members in classes:
        if targets := [letter for letter in members if letter in ordinary]:
            for letter in members:
                folds[letter] = min(targets, key=lambda target: target.isupper() == letter.islower())
    return folds | ({_PALOCHKA: "l"} if "l" in ordinary else {})


def _any_of(letters: Iterable[str]) -> str:
    """A character class in ranges, which `re` matches much faster than `regex` does a property."""
    runs = (list(run) for _, run in itertools.groupby(enumerate(sorted(letters)), lambda item: ord(item[1]) - item[0]))
    return "[" + "".join(f"{run[0][1]}-{run[-1][1]}" for run in runs) + "]"


class _Tables:
    """Which letters fold into which, and the patterns that find them. It takes a while to make, so use `_tables`."""

    def __init__(self) -> None:
        classes, everything = _classes(), "".join(map(chr, range(_LAST_ALPHABET)))

        def those(pattern: str) -> frozenset[str]:
            return frozenset(regex.findall(f"(?V1){pattern}", everything))

        plain = {c: unicodedata.normalize("NFKC", c) for c in those(r"[\p{L}&&[\p{dt=Font}\p{dt=Wide}]]")}
        # The letterlike symbols, such as that of the real numbers, mean something. One of them is also the italic h.
        symbols = those(r"[\u2100-\u214f--\u210e]")
        self.styled = styled = {c: letter for c, letter in plain.items() if letter.isascii() and c not in symbols}
        """Full-width, bold, italic and other forms of ASCII letters."""
        self.marks, alphabetic = those(r"\p{M}"), those(rf"[\p{{L}}&&[{ALPHABETS}]]") - styled.keys()
        self.scripts: list[_Script] = []
        for name, ordinary in _ORDINARY.items():
            letters = those(rf"[\p{{L}}&&\p{{{name}}}]") - styled.keys()
            folds = {c: to for c, to in _folds(classes, ordinary).items() if c in alphabetic and c not in letters}
            if name != LATIN:  # only what an attack plants there, and never against the case
                folds = {c: to for c, to in folds.items() if c.isupper() == to.isupper() and c < "\u0500"}
            else:
                folds |= styled
            self.scripts.append(_Script(name, letters, str.maketrans(folds), letters | self.marks | folds.keys()))
        self.latin, *others = self.scripts
        self.only_latin = self.latin.letters.difference(*(script.reach for script in others))

        to_ascii, latin = _folds(classes, _ORDINARY[LATIN]), those(r"\p{Latin}") - styled.keys()
        self.rare = {ord(c): to_ascii[c] for c in to_ascii.keys() & latin if c >= _FIRST_PHONETIC and c not in _IN_USE}
        """Latin letters that no common alphabet has, and that look like ASCII ones."""
        distant = to_ascii.keys() - alphabetic - styled.keys() - those(r"[\p{Han}\p{Common}\p{Latin}]")
        self.distant = {ord(c): to_ascii[c] for c in distant}
        """Letters of any other script that look like ASCII ones."""
        self.distant_run = re.compile(f"{_any_of(distant)}(?<=[A-Za-z].){_any_of(distant)}?(?=[a-z])")

        in_words = {c for c in alphabetic if c <= _LAST_BASIC} | styled.keys()
        self.foreign = in_words - self.latin.letters
        in_words |= those(r"[\u0300-\u036f]")
        self.word = re.compile(f"({_any_of(c for c in in_words if c <= _LAST_BASIC)}+)")
        self.styled_word = re.compile(f"({_any_of(in_words)}+)")
        """It also takes the mathematical alphabets, and is much slower."""


_tables = functools.cache(_Tables)


class _Word(NamedTuple):
    readings: tuple[_Script, ...]
    """The scripts that it could be folded into."""
    written_in: _Script | None
    """The one script that it is written in, if it is not mixed."""
    proves: _Script | None
    """The script that it can only be in, and that its surroundings are then taken to be in."""
    doubtful: bool = False
    """Whether it may be meant as it stands, like TNF with an alpha, or a lone italic x."""


def _classify(word: str) -> _Word:
    known = _tables()
    latin = known.latin
    proof = None if known.only_latin.isdisjoint(word) else latin
    if known.foreign.isdisjoint(word):
        return _Word((), latin, proof)
    letters = frozenset(word)
    symbols = not letters.isdisjoint(_SYMBOLS) and not _INNER_SYMBOL.search(word)
    doubtful = symbols or (len(word) == 1 and word in known.styled)
    if proof:
        fits = letters <= latin.reach
        return _Word((latin,) if fits else (), None, latin if fits and not doubtful else None, doubtful)
    present = [script for script in known.scripts if not letters.isdisjoint(script.letters)]
    readings = tuple(s for s in known.scripts if (s is latin or s in present) and letters <= s.reach)
    written_in = present[0] if len(present) == 1 and letters - known.marks <= present[0].letters else None
    if latin in readings:
        return _Word(readings, written_in, None, doubtful)
    # A single Greek letter is more often a symbol than a word.
    enough = sum(letter not in latin.reach for letter in word) >= 2 or (written_in and written_in.name != GREEK)
    return _Word(readings, written_in, readings[0] if len(readings) == 1 and enough else None)


class _Words:
    """A text's words, and the script that each should be folded into."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        self._text, self._latin = text, _tables().latin
        self._parts = pattern.split(text)
        self._words = {word: _classify(word) for word in set(self._parts[1::2])}
        self._all_latin = all(kind.proves in (None, self._latin) for kind in self._words.values())
        if not self._all_latin:
            # Among Russian words, a stray Latin letter on a short word proves nothing.
            short = (w for w, kind in self._words.items() if kind.readings == (self._latin,) and len(w) <= _SHORT)
            self._words |= {word: self._words[word]._replace(proves=None) for word in short}

    def folded(self) -> str:
        sure, unsure = {}, set()
        for word, kind in self._words.items():
            if not kind.readings:
                continue
            if kind.proves:
                sure[word] = word.translate(kind.proves.folds)
            elif self._all_latin and self._latin in kind.readings and _is_mixed(word, kind) and not kind.doubtful:
                sure[word] = word.translate(self._latin.folds)
            else:
                unsure.add(word)
        parts = list(map(sure.get, self._parts, self._parts))
        for index in itertools.compress(itertools.count(), map(unsure.__contains__, self._parts)):
            if script := self._script_of(index):
                parts[index] = parts[index].translate(script.folds)
        return "".join(parts)

    def _script_of(self, index: int) -> _Script | None:
        word, latin = self._parts[index], self._latin
        kind = self._words[word]
        if kind.doubtful and any(self._planted[letter] < 2 for letter in word if letter in _SYMBOLS or len(word) == 1):
            return None
        if _is_mixed(word, kind):
            nearest = min(_tables().scripts, key=lambda script: self._distance(index, script))
            return nearest if nearest in kind.readings else None
        if latin not in kind.readings:
            return None
        if kind.written_in is None:
            # Chinese and Japanese do write whole words in full-width letters.
            start, end = max(self._starts[index] - _BESIDE_CHARACTERS, 0), self._starts[index + 1] + _BESIDE_CHARACTERS
            return None if _FULL_WIDTH.match(word) and _EAST_ASIAN.search(self._text, start, end) else latin
        is_among_latin = self._distance(index, latin) <= NEARBY_CHARACTERS < self._distance(index, kind.written_in)
        return latin if is_among_latin else None

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self._parts))]

    @functools.cached_property
    def _proofs(self) -> dict[_Script | None, list[int]]:
        proofs = defaultdict(list)
        for word, start in zip(self._parts[1::2], self._starts[1::2], strict=False):
            proofs[self._words[word].proves].append(start)
        return proofs

    def _distance(self, index: int, script: _Script) -> float:
        """The characters from a word to the nearest one that proves a script."""
        proofs, start = self._proofs[script], self._starts[index]
        after = bisect.bisect(proofs, start)
        return min((abs(start - proof) for proof in proofs[max(after - 1, 0) : after + 1]), default=math.inf)

    @functools.cached_property
    def _planted(self) -> Counter[str]:
        """In how many different words each letter is surely a disguise."""
        return Counter(c for word, kind in self._words.items() if kind.proves is self._latin for c in set(word))


def _is_mixed(word: str, kind: _Word) -> bool:
    return kind.written_in is None and not _tables().styled.keys() >= set(word)


def _fold_rare(text: str) -> str:
    """Only in words that become ASCII. One with no ASCII letter needs its letters to be disguises elsewhere too."""
    folds = {word: word.translate(_tables().rare) for word in set(_PLAIN_WORD.findall(text))}
    folds = {word: plain for word, plain in folds.items() if plain != word and plain.isascii()}
    planted = {letter for word in folds if min(word).isascii() for letter in word}
    folds = {word: plain for word, plain in folds.items() if planted.issuperset(word)}
    return _PLAIN_WORD.sub(lambda match: folds.get(match[0], match[0]), text)
