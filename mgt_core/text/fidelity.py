"""Whether an attacked text still has the numbers and the names of its clean form. It needs no model."""

import re
from collections.abc import Collection

import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_LIST_NUMBER = re.compile(r"^\s*\d{1,2}[.)]\s", re.MULTILINE)
_UP_TO_TWENTY = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_TENS = ("thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SPELLED = {word: str(number) for number, word in enumerate(_UP_TO_TWENTY.split(), 1)}
_SPELLED |= {word: str(10 * number) for number, word in enumerate(_TENS, 3)}
_SCALES = ("million", "billion", "trillion")
_WORD = regex.compile(r"\p{L}+")
_CAPITAL_INSIDE_A_SENTENCE = regex.compile(r"(?<=[\p{L}\d,;][ ]+\(?)\p{Lu}\p{L}+")
_TYPOS_ALLOWED_FROM = 4


def keeps_numbers(before: str, after: str) -> bool:
    """Whether neither text has a number in digits that the other lacks. It may be spelled out there, in English."""
    (old, old_words), (new, new_words) = map(_numbers, (before, after))
    return old <= new | new_words and new <= old | old_words


def _numbers(text: str) -> tuple[set[str], set[str]]:
    """Those in digits, with words such as million, and those that are spelled out."""
    words = set(_WORD.findall(text.lower()))
    digits = {re.sub(r",(?=\d{3}\b)", "", number) for number in _NUMBER.findall(_LIST_NUMBER.sub("", text))}
    return digits | {*_SCALES} & words, {_SPELLED[word] for word in words & _SPELLED.keys()}


def keeps_names(before: str, after: str) -> bool:
    """Whether neither text has a name that the other lacks, apart from one typo in it.

    A name is a word with a capital inside a sentence. So a name that only ever opens a sentence goes unchecked, and in
    German every noun is checked.
    """
    return _has_names(before, after) and _has_names(after, before)


def _has_names(text: str, other: str) -> bool:
    words = set(_WORD.findall(other.lower()))
    lacking = {name.lower() for name in _CAPITAL_INSIDE_A_SENTENCE.findall(text)} - words
    return all(_is_misspelt(name, words) for name in lacking)


def _is_misspelt(name: str, words: Collection[str]) -> bool:
    is_long = len(name) >= _TYPOS_ALLOWED_FROM
    return is_long and process.extractOne(name, words, scorer=OSA.distance, score_cutoff=1) is not None
