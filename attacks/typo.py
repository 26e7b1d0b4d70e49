"""Typing mistakes."""

import random
import string

import regex
from pydantic import Field

from mgt_core.contracts import Attack, register
from mgt_core.data.text import word_spans

from ._edits import pick, splice

_FREQUENCIES = {"substitute": 0.556, "delete": 0.230, "insert": 0.203, "transpose": 0.011}
_TWO_LETTERS = regex.compile(r"\p{Latin}\p{M}*\p{Latin}")
_LETTER = regex.compile(r"\p{Latin}")


def _mistype(word: str, rng: random.Random) -> str:
    letters = [match.start() for match in _LETTER.finditer(word)]
    swappable = [i for i in letters if _LETTER.match(word, i + 1) and word[i] != word[i + 1]]
    kinds = [kind for kind in _FREQUENCIES if kind != "transpose" or swappable]
    [kind] = rng.choices(kinds, [_FREQUENCIES[kind] for kind in kinds])
    at = rng.choice(swappable if kind == "transpose" else letters)
    before, letter, after = word[:at], word[at], word[at + 1 :]
    if kind == "substitute":
        alphabet = string.ascii_uppercase if letter.isupper() else string.ascii_lowercase
        return before + rng.choice(alphabet.replace(letter, "")) + after
    if kind == "delete":
        return before + after
    if kind == "insert":
        extra = rng.choice(string.ascii_lowercase)
        return before + rng.choice((extra + letter, letter + extra)) + after
    return before + after[0] + letter + after[1:]


@register("typo")
class Typo(Attack):
    """Substitutes, deletes, inserts or swaps one letter in some words. Only words in Latin script are changed.

    Digits and punctuation are never touched, and a substitution always changes its letter.
    """

    paper = "Wang et al. 2024, arXiv:2402.11638"
    cost = "no model"

    rate: float = Field(0.1, ge=0, le=1)
    """The share of words that get a mistake. The paper uses 0.6."""

    def apply(self, text: str, rng: random.Random) -> str:
        words = word_spans(text)
        eligible = [(start, end) for start, end in words if _TWO_LETTERS.search(text, start, end)]
        chosen = pick(eligible, self.rate, rng, out_of=len(words))
        return splice(text, [(start, end, _mistype(text[start:end], rng)) for start, end in chosen])
