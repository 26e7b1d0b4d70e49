"""Attacks on the surface of a text: look-alikes, invisible characters, capitals, spacing, articles and numbers."""

import random
import re
import string
import unicodedata
from collections import Counter
from itertools import pairwise
from typing import Literal

import regex
from pydantic import Field

from mgt_core.contracts import TextAttack, register
from mgt_core.text.segment import ARABIC, CYRILLIC, HAN, count_words, script_of, sentence_spans, word_spans

from ._edits import BENCH, RAID, STUMBLING_BLOCKS, floored, one_of, pick, require_english, rounded, splice

# Written as escapes, because on the page each would look like the letter that it replaces.
_LATIN = "aceiopxy" + "ABCEHIKMOPTX" + "ABEHIKMNOPTXZ"
_CYRILLIC_LOWER = "\u0430\u0441\u0435\u0456\u043e\u0440\u0445\u0443"
_CYRILLIC_UPPER = "\u0410\u0412\u0421\u0415\u041d\u0406\u041a\u041c\u041e\u0420\u0422\u0425"
_GREEK = "\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7\u0396"
_PAIRS = list(zip(_LATIN, _CYRILLIC_LOWER + _CYRILLIC_UPPER + _GREEK, strict=True))
_FULL = {latin: [other for letter, other in _PAIRS if letter == latin] for latin, _ in _PAIRS}
_TABLES = {"full": _FULL, "small": {letter: _FULL[letter][-1:] for letter in "aceopxyABEHO"}}
_RADICALS = map(chr, range(0x2F00, 0x2FD6))
_OTHER_TABLES = {
    CYRILLIC: {other: [latin] for latin, other in _PAIRS if other not in _GREEK},
    # The forms of kaf, yeh, alef maksura and heh that Persian and Urdu use.
    ARABIC: {"\u0643": ["\u06a9"], "\u064a": ["\u06cc"], "\u0649": ["\u06cc"], "\u0647": ["\u06be"]},
    HAN: {unicodedata.normalize("NFKC", radical): [radical] for radical in _RADICALS},
}
_SPACE = "\u200b"
_MIXED = "\u200b\u200c\u200d\u2060"
_CHARACTER = regex.compile(r"\X")

# In order of preference: circumflex, dot above, acute and caron. Unicode has none of them for q.
_MARKS = "\u0302\u0307\u0301\u030c"
_ACCENTED = {
    letter: composed
    for letter in string.ascii_letters
    for mark in reversed(_MARKS)
    if len(composed := unicodedata.normalize("NFC", letter + mark)) == 1
}
_PLAIN = regex.compile(f"[{''.join(_ACCENTED)}](?![\u0300-\u036f])")
_OTHER_MARKS = {
    CYRILLIC: (regex.compile(r"(?i)[аеиоуыэюя](?!\p{M})"), "\u0301"),
    ARABIC: (regex.compile(r"[\u0628-\u063a\u0641-\u0648](?!\p{M})"), "\u064e"),  # consonants, and the vowel a
}
_INITIAL = re.compile(r"""(?<![^\s"“‘(\[])[^\W\d_]""")
_WORD_GAP = re.compile(r"(?<=\S) (?= *\S)")
_ARTICLE = re.compile(r"(?<= )(?:an?|the) (?=\S)")
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*|[\u0660-\u0669]+(?:[.,\u066b\u066c][\u0660-\u0669]+)*")


@register("homoglyph")
class Homoglyph(TextAttack):
    """Swaps some letters for others that look the same, such as Latin ones for Cyrillic or Greek ones."""

    version = 2
    paper = f"{RAID}; {BENCH}"
    groups = {"raid": {"rate": 1}, BENCH: {"table": "small"}}

    rate: float = Field(0.05, ge=0, le=1)
    """Of the letters that have a look-alike, this share is swapped. The RAID benchmark swaps them all."""
    table: Literal["full", "small"] = "full"
    """For Latin letters: RAID's 33 look-alikes, or the 12 of ai-detector-bench."""

    def apply(self, text: str, rng: random.Random) -> str:
        table, letters = _OTHER_TABLES.get(script_of(text), _TABLES[self.table]), list(text)
        eligible = [at for at, letter in enumerate(text) if letter in table]
        for at in pick(eligible, rounded(self.rate, len(eligible)), rng):
            letters[at] = one_of(table[text[at]], rng)
        return "".join(letters)


def _characters(text: str) -> list[str]:
    """Whole visible characters, so that no accent or emoji is torn apart."""
    return list(text) if text.isascii() and "\r" not in text else _CHARACTER.findall(text)


@register("zero-width")
class ZeroWidth(TextAttack):
    """Inserts invisible characters. The text looks the same."""

    paper = f"{BENCH}; {STUMBLING_BLOCKS}; {RAID}"
    groups = {
        "mgteval": {"place": "in-word", "rate": 0.6},
        "raid": {"place": "after-character", "rate": 1},
        BENCH: {},
    }

    rate: float = Field(0.1, ge=0, le=1)
    """The share of the words that get an invisible character. With after-character, it is a share of the characters."""
    place: Literal["after-word", "in-word", "after-character"] = "after-word"
    """after-word mixes four invisible characters, as ai-detector-bench does. The others insert U+200B, as in
    Stumbling Blocks (in-word, rate 0.6) and RAID (after-character, rate 1)."""

    def apply(self, text: str, rng: random.Random) -> str:
        if self.place == "after-character":
            characters = _characters(text)
            for at in pick(range(len(characters)), rounded(self.rate, len(characters)), rng):
                characters[at] += _SPACE
            return "".join(characters)
        words = word_spans(text)
        chosen = pick(words, rounded(self.rate, len(words)), rng)
        if self.place == "after-word":
            return splice(text, [(end, end, one_of(_MIXED, rng)) for _, end in chosen])
        edits = []
        for start, end in chosen:
            characters = _characters(text[start:end])
            characters[int(rng.random() * (len(characters) - 1))] += _SPACE
            edits.append((start, end, "".join(characters)))
        return splice(text, edits)


@register("diacritic")
class Diacritic(TextAttack):
    """Puts an accent on one letter of some words.

    MGTEval and Stumbling Blocks call this their homoglyph attack.
    """

    version = 2
    paper = STUMBLING_BLOCKS
    groups = {"mgteval": {"rate": 0.6}}

    rate: float = Field(0.1, ge=0, le=1)
    """The share of the words that get an accent. The paper uses 0.6."""

    def apply(self, text: str, rng: random.Random) -> str:
        words, (plain, mark) = word_spans(text), _OTHER_MARKS.get(script_of(text), (_PLAIN, ""))
        chosen = pick([span for span in words if plain.search(text, *span)], rounded(self.rate, len(words)), rng)
        letters = (one_of(list(plain.finditer(text, start, end)), rng) for start, end in chosen)
        return splice(text, [(*each.span(), each[0] + mark if mark else _ACCENTED[each[0]]) for each in letters])


@register("case-flip")
class CaseFlip(TextAttack):
    """Flips the case of the first letter of some words."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.05, ge=0, le=1)
    """Of the words whose first letter has two cases, this share is changed."""

    def apply(self, text: str, rng: random.Random) -> str:
        flips = [(*match.span(), match[0].swapcase()) for match in _INITIAL.finditer(text) if _flips(match[0])]
        return splice(text, pick(flips, floored(self.rate, len(flips)), rng))


def _flips(letter: str) -> bool:
    """Whether it has one other case, from which it comes back. The German sharp s has not."""
    other = letter.swapcase()
    return other != letter and len(other) == 1 and other.swapcase() == letter


def _sentence_gaps(text: str) -> list[tuple[int, int]]:
    """The whitespace between each sentence and the next. Only Chinese and Japanese may have none there."""
    gaps = [(end, start) for (_, end), (start, _) in pairwise(sentence_spans(text))]
    return [(start, end) for start, end in gaps if start < end or text[start - 1] in "。！？"]


@register("vertical-tab")
class VerticalTab(TextAttack):
    """Puts two vertical tabs, between spaces, after some sentences."""

    paper = STUMBLING_BLOCKS

    rate: float = Field(0.6, ge=0, le=1)
    """The share of the sentences that get them."""

    def apply(self, text: str, rng: random.Random) -> str:
        ends = [end for end, _ in _sentence_gaps(text)] + [end for _, end in sentence_spans(text)[-1:]]
        return splice(text, [(end, end, " \v\v ") for end in pick(ends, rounded(self.rate, len(ends)), rng)])


@register("whitespace")
class Whitespace(TextAttack):
    """Adds spaces between words."""

    version = 2
    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.2, ge=0, le=1)
    """The spaces that are added for each word. One gap may get several."""

    def apply(self, text: str, rng: random.Random) -> str:
        gaps = [match.start() for match in _WORD_GAP.finditer(text)]
        if script_of(text) == HAN:
            gaps += [end for (_, end), (start, _) in pairwise(word_spans(text)) if end == start]
        added = Counter(rng.choices(gaps, k=floored(self.rate, count_words(text))) if gaps else ())
        return splice(text, [(at, at, " " * count) for at, count in added.items()])


@register("insert-paragraphs")
class InsertParagraphs(TextAttack):
    """Starts a new paragraph after some sentences."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.5, ge=0, le=1)
    """Of the sentences that do not end a paragraph yet, this share is followed by a new one."""

    def apply(self, text: str, rng: random.Random) -> str:
        gaps = [(start, end) for start, end in _sentence_gaps(text) if text.count("\n", start, end) < 2]
        return splice(text, [(*gap, "\n\n") for gap in pick(gaps, floored(self.rate, len(gaps)), rng)])


@register("article-deletion")
class ArticleDeletion(TextAttack):
    """Deletes some of the words a, an and the. English only."""

    paper = RAID
    groups = ("raid",)

    rate: float = Field(0.5, ge=0, le=1)
    """Of the lower-case articles that stand between spaces, this share is deleted."""

    def apply(self, text: str, rng: random.Random) -> str:
        require_english(text, self.rate)
        articles = [(*match.span(), "") for match in _ARTICLE.finditer(text)]
        return splice(text, pick(articles, floored(self.rate, len(articles)), rng))


@register("number")
class Number(TextAttack):
    """Redraws the digits of some numbers. It changes facts."""

    version = 2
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
    zero = ord(number[0]) - int(number[0])
    digits = [chr(zero + digit) for digit in range(10)]
    while True:
        drawn = "".join(rng.choice(digits) if sign.isdigit() else sign for sign in number)
        if drawn != number and (int(drawn[0]) or not int(number[0])):
            return drawn
