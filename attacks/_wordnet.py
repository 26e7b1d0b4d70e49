"""Synonyms from the files of a WordNet that the user has."""

import functools
import re
from pathlib import Path

from mgt_core.contracts import InputError

from ._lexicon import Lexicon

_PARTS = ("noun", "verb", "adj", "adv")
_INFLECTED = re.compile(r"(?:e?s|e?d|ing|e?r|e?st)$")


@functools.lru_cache(maxsize=2)
def read_wordnet(folder: Path) -> Lexicon:
    """The one-word lemmas of each word's first sense, in the part of speech that has the most attested senses.

    A word that may be a form of another, such as "means" or "saw", is left out.
    """
    best: dict[str, tuple[tuple[int, int], tuple[str, ...]]] = {}
    irregular: set[str] = set()
    try:
        for part in _PARTS:
            senses = {row[0]: row[4 : 4 + 2 * int(row[3], 16) : 2] for row in _rows(folder / f"data.{part}")}
            irregular |= {row[0] for row in _rows(folder / f"{part}.exc")}
            for word, _, count, *rest in _rows(folder / f"index.{part}"):
                lemmas = (lemma.partition("(")[0] for lemma in senses[rest[-int(count)]])
                others = tuple(each for each in lemmas if each.isalpha() and each.islower() and each != word)
                entry = ((int(rest[-int(count) - 1]), int(count)), others)
                best[word] = max(best.get(word, entry), entry, key=lambda each: each[0])
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"{folder} holds no WordNet: give the folder of its index.noun and data.noun.") from error

    def inflected(word: str) -> bool:
        stem = _INFLECTED.sub("", word)
        return word in irregular or (stem != word and len(stem) > 2 and (stem in best or f"{stem}e" in best))

    return {word: others for word, (_, others) in best.items() if others and len(word) > 2 and not inflected(word)}


def _rows(file: Path) -> list[list[str]]:
    lines = file.read_text(encoding="utf-8").splitlines()
    return [line.partition("|")[0].split() for line in lines if line[:1].strip()]
