"""How far an attacked text lies from its clean form, by the measures that need no model."""

import re
from collections.abc import Hashable, Sequence

from rapidfuzz.distance import Levenshtein

from mgt_core.data.defence import visible
from mgt_core.data.language import ENGLISH, language_of
from mgt_core.data.text import word_spans

_WORD = re.compile(r"[a-z]+(?:['’][a-z]+)*")
_VOWELS = re.compile(r"[aeiouy]+")
_SENTENCE_END = re.compile(r"""[.!?]["'”’)\]]*(?:\s|$)""")


def edit_distance(before: Sequence[Hashable], after: Sequence[Hashable]) -> int:
    """Levenshtein's. The hint makes its time grow with the length times the distance, not the length squared."""
    return Levenshtein.distance(before, after, score_hint=64)


def reading_ease(text: str) -> float | None:
    """Flesch's score for English, in which a syllable is a run of vowels, but for a final e."""
    words = _WORD.findall(text.lower())
    if not words:
        return None
    sizes = {word: max(1, len(_VOWELS.findall(word.removesuffix("e")))) for word in set(words)}
    sentences = max(1, sum(1 for part in _SENTENCE_END.split(text) if part.strip()))
    return 206.835 - 1.015 * len(words) / sentences - 84.6 * sum(map(sizes.__getitem__, words)) / len(words)


def damage(before: str, after: str) -> dict[str, float]:
    """Both edit rates are shares of the clean text's length. Only English has a reading ease."""
    words = [[text[start:end] for start, end in word_spans(text)] for text in (before, after)]
    found = {
        "edit_rate": edit_distance(before, after) / len(before),
        "word_edit_rate": edit_distance(*words) / max(len(words[0]), 1),
        "length_ratio": len(after) / len(before),
    }
    if language_of(before) == ENGLISH:
        clean, attacked = reading_ease(visible(before)), reading_ease(visible(after))
        if clean is not None and attacked is not None:
            found["reading_ease_change"] = attacked - clean
    return found
