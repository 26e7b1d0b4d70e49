"""Typing mistakes. Digits and punctuation are never touched, and only words in Latin script are changed."""

import random
import re
import string
from collections.abc import Callable
from typing import ClassVar

from pydantic import Field

from mgt_core.contracts import TextAttack, register
from mgt_core.data.text import word_spans

from ._edits import STUMBLING_BLOCKS, one_of, pick, rounded, splice

_LATIN = "[A-Za-zÀ-ÖØ-öø-\u024f\u1e00-\u1eff]"
_LETTER = re.compile(_LATIN)
_TWO_LETTERS = re.compile(f"{_LATIN}[\u0300-\u036f]*{_LATIN}")
_UNLIKE_PAIR = re.compile(rf"({_LATIN})(?!\1)(?={_LATIN})")


def _any_letter(word: str, rng: random.Random) -> int:
    if word.isascii() and word.isalpha():
        return int(rng.random() * len(word))
    return one_of([match.start() for match in _LETTER.finditer(word)], rng)


def _substitute(word: str, rng: random.Random) -> str:
    at = _any_letter(word, rng)
    alphabet = string.ascii_uppercase if word[at].isupper() else string.ascii_lowercase
    return word[:at] + one_of(alphabet.replace(word[at], ""), rng) + word[at + 1 :]


def _delete(word: str, rng: random.Random) -> str:
    at = _any_letter(word, rng)
    return word[:at] + word[at + 1 :]


def _insert(word: str, rng: random.Random) -> str:
    at = _any_letter(word, rng) + (rng.random() < 0.5)
    return word[:at] + one_of(string.ascii_lowercase, rng) + word[at:]


def _transpose(word: str, rng: random.Random) -> str:
    at = one_of([match.start() for match in _UNLIKE_PAIR.finditer(word)], rng)
    return word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def _any_mistake(word: str, rng: random.Random) -> str:
    # Substitutions are 55.6% of mistakes, deletions 23.0%, insertions 20.3% and swaps 1.1%.
    draw = rng.random() * (1 if _UNLIKE_PAIR.search(word) else 0.989)
    return (_substitute if draw < 0.556 else _delete if draw < 0.786 else _insert if draw < 0.989 else _transpose)(
        word, rng
    )


class Mistyping(TextAttack):
    paper = STUMBLING_BLOCKS
    groups = {"mgteval": {"rate": 0.6}}
    mistake: ClassVar[Callable[[str, random.Random], str]]
    needs: ClassVar[re.Pattern[str]] = _TWO_LETTERS

    rate: float = Field(0.1, ge=0, le=1)
    """The share of the words that get one mistake. The paper uses 0.6."""

    def apply(self, text: str, rng: random.Random) -> str:
        words, mistake, fits = word_spans(text), type(self).mistake, self.needs.search
        chosen = pick([span for span in words if fits(text, *span)], rounded(self.rate, len(words)), rng)
        return splice(text, [(start, end, mistake(text[start:end], rng)) for start, end in chosen])


@register("typo")
class Typo(Mistyping):
    """Substitutes, deletes, inserts or swaps one letter in some words, as often as typists do each."""

    mistake = _any_mistake


@register("typo-insert")
class TypoInsert(Mistyping):
    """Inserts a random letter into some words."""

    mistake = _insert


@register("typo-delete")
class TypoDelete(Mistyping):
    """Deletes one letter of some words."""

    mistake = _delete


@register("typo-substitute")
class TypoSubstitute(Mistyping):
    """Replaces one letter of some words with another of the same case."""

    mistake = _substitute


@register("typo-transpose")
class TypoTranspose(Mistyping):
    """Swaps two neighbouring letters of some words."""

    mistake = _transpose
    needs = _UNLIKE_PAIR
