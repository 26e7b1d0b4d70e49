"""Single-word keywords by YAKE's formulas (Campos et al. 2020). YAKE's package is under the AGPL, so it is not used."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import fmean, median, pstdev

import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from mgt_core.contracts import sentences

WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['’-][\p{L}\p{M}\p{N}]+)*")
_SHORTEST = 3


def is_stop_word(word: str) -> bool:
    """Whether it is an English stop word, in any case."""
    return word.casefold() in ENGLISH_STOP_WORDS


def keywords(text: str, count: int) -> dict[str, float]:
    """The most important words, in lower case, with their scores. A lower score is more important."""
    split = [WORD.findall(sentence) for sentence in sentences(text)]
    times, capitals, names = Counter[str](), Counter[str](), Counter[str]()
    places: dict[str, set[int]] = defaultdict(set)
    left: dict[str, list[str]] = defaultdict(list)
    right: dict[str, list[str]] = defaultdict(list)
    for number, words in enumerate(split):
        terms = [word.casefold() for word in words]
        for position, (word, term) in enumerate(zip(words, terms, strict=True)):
            times[term] += 1
            places[term].add(number)
            capitals[term] += word.isupper()
            names[term] += position > 0 and word[0].isupper() and not word.isupper()
        for one, other in pairwise(terms):
            right[one].append(other)
            left[other].append(one)
    candidates = [term for term in times if len(term) >= _SHORTEST and not term.isdigit() and not is_stop_word(term)]
    if not candidates:
        return {}
    counts = [times[term] for term in candidates]
    usual, most = fmean(counts) + pstdev(counts), max(times.values())

    def score(term: str) -> float:
        variety = sum(len(set(side[term])) / len(side[term]) for side in (left, right) if side[term])
        relatedness = 1 + variety * times[term] / most
        position = math.log(math.log(3 + median(places[term])))
        case = max(capitals[term], names[term]) / (1 + math.log(times[term]))
        spread = len(places[term]) / len(split)
        weight = position * relatedness / (case + (times[term] / usual + spread) / relatedness)
        return weight / (times[term] * (1 + weight))

    return dict(sorted(((term, score(term)) for term in candidates), key=lambda item: item[1])[:count])
