"""Editing chosen places of a text, and lists of words with their replacements, from our files or a WordNet."""

import functools
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import TypeVar

from mgt_core.contracts import InputError, Refusal
from mgt_core.text.language import ENGLISH, language_of

T = TypeVar("T")

BENCH = "ai-detector-bench"
RAID = "Dugan et al. 2024 (RAID)"
STUMBLING_BLOCKS = "Wang et al. 2024, arXiv:2402.11638"
MGT_EVAL = "MGTEval, arXiv:2604.25152"
_LISTED = """
    a about above across after again against all along also although am among an and another any anyone anything are
    around as at be because been before behind being below between beyond both but by can cannot could did do does
    doing done down during each either even ever every everyone everything few for from had has have having he her here
    hers herself him himself his how i if in into is it its itself just least less many may me might mine more most much
    must my myself neither never no none nor not nothing now of off on once one only onto or other others our ours
    ourselves out over own per same shall she should since so some someone something such than that the their theirs
    them themselves then there these they this those though through to too toward towards under until up upon us very
    was we were what whatever when where whether which while who whom whose why will with within without would yes yet
    you your yours yourself two three four five six seven eight nine ten hundred thousand million billion
"""
FUNCTION_WORDS = frozenset(_LISTED.split())
Lexicon = Mapping[str, tuple[str, ...]]
MAX_LIST_BYTES = 50_000_000

# A word that touches a digit, a hyphen or a mark is part of something else: a compound, an address or a name in code.
WHOLE_WORD = re.compile(r"(?<![^\s\"“‘(\[*—])[A-Za-z]++(?=[\"”’')\].,;:!?*]*+(?:\s|—|$))")
_DOUBLING = frozenset(("admit", "occur", "permit", "plan", "prefer", "spur", "stop"))
_PARTS = ("noun", "verb", "adj", "adv")
_INFLECTED = re.compile(r"(?:e?s|e?d|ing|e?r|e?st)$")


def rounded(rate: float, count: int) -> int:
    """As Stumbling Blocks counts: any rate above 0 gives at least one."""
    return max(1, round(rate * count)) if rate else 0


def floored(rate: float, count: float) -> int:
    """As RAID counts. In floating point, 0.29 of 100 would be 28."""
    return int(rate * count + 1e-9)


def pick(places: Sequence[T], count: int, rng: random.Random) -> list[T]:
    """So many of the places, or all if there are no more, in their order."""
    if count >= len(places):
        return list(places)
    return [places[index] for index in sorted(rng.sample(range(len(places)), count))]


def one_of(options: Sequence[T], rng: random.Random) -> T:
    """Several times faster than `rng.choice`, which counts where every letter of a text is drawn for."""
    return options[int(rng.random() * len(options))]


def splice(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace each span (start, end) with its text. The spans must not overlap."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join(pieces) + text[position:]


def require_english(text: str, rate: float) -> None:
    """Refuse a text in another language, unless the rate is 0 and nothing would change."""
    if rate and language_of(text) != ENGLISH:
        raise Refusal("the text is not in English")


def in_case_of(word: str, replacement: str) -> str:
    """The replacement in capitals, or with a first capital, if the word is."""
    if word.isupper() and len(word) > 1:
        return replacement.upper()
    return replacement[0].upper() + replacement[1:] if word[0].isupper() else replacement


def fits_article(text: str, start: int, replacement: str) -> bool:
    """Whether an "a" or "an" before this place would still be right, as far as the first letter tells."""
    article = text[max(start - 4, 0) : start].lower().split()[-1:]
    return article not in (["a"], ["an"]) or (replacement[0].lower() in "aeiou") == (article == ["an"])


def _forms(word: str, kind: str) -> tuple[str, ...]:
    """The plural of a noun (n), or the forms of a verb (v) that end in s, ed and ing."""
    stem = word + word[-1] if word in _DOUBLING else word.removesuffix("e")
    plural, past = word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s"), stem + "ed"
    if re.search(r"[^aeiou]y$", word):
        plural, past = word[:-1] + "ies", word[:-1] + "ied"
    return {"": (), "n": (plural,), "v": (plural, past, (word if word.endswith("ee") else stem) + "ing")}[kind]


def _parse(content: str, name: str) -> Lexicon:
    stated: dict[str, tuple[str, ...]] = {}
    derived: dict[str, tuple[str, ...]] = {}
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        head, _, listed = line.partition(":")
        word, _, kind = (part.strip().lower() for part in head.partition("+"))
        others = tuple(other for other in map(str.strip, listed.split(",")) if other.lower() not in ("", word))
        if not (word.isascii() and word.isalpha() and others and kind in ("", "n", "v")):
            raise InputError(f"{name}, line {number}: write one word, a colon, and other words between commas.")
        stated[word] = tuple(dict.fromkeys(stated.get(word, ()) + others))
        for form, *replacements in zip(*(_forms(each, kind) for each in (word, *others)), strict=True):
            derived[form] = tuple(replacements)
    if not stated:
        raise InputError(f"{name} lists no words: write lines such as big: large, huge")
    return derived | stated


@functools.cache
def bundled(name: str) -> Lexicon:
    """One of the lists in `words/`."""
    return _parse((resources.files("mgt_core.attacks") / "words" / f"{name}.txt").read_text(encoding="utf-8"), name)


def word_list(name: str | None, default: str) -> Lexicon:
    """The user's WordNet folder or file, which is read again when it has changed, or else the bundled default."""
    if name is None:
        return bundled(default)
    if (path := Path(name).expanduser()).is_dir():
        return _read_wordnet(path.absolute())
    try:
        state = path.stat()
        if state.st_size > MAX_LIST_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_LIST_BYTES:,} bytes for a word list: shorten it.")
        return _read(path.absolute(), state.st_mtime_ns, state.st_size)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the word list {name}: give the path of a text file in UTF-8.") from error


@functools.lru_cache(maxsize=4)
def _read(path: Path, changed: int, size: int) -> Lexicon:
    return _parse(path.read_text(encoding="utf-8-sig"), str(path))


@functools.lru_cache(maxsize=2)
def _read_wordnet(folder: Path) -> Lexicon:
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
                others = tuple(other for other in lemmas if other.isalpha() and other.islower() and other != word)
                entry = ((int(rest[-int(count) - 1]), int(count)), others)
                best[word] = max(best.get(word, entry), entry, key=lambda rival: rival[0])
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"{folder} holds no WordNet: give the folder of its index.noun and data.noun.") from error

    def inflected(word: str) -> bool:
        stem = _INFLECTED.sub("", word)
        return word in irregular or (stem != word and len(stem) > 2 and (stem in best or f"{stem}e" in best))

    return {word: others for word, (_, others) in best.items() if others and len(word) > 2 and not inflected(word)}


def _rows(file: Path) -> list[list[str]]:
    lines = file.read_text(encoding="utf-8").splitlines()
    return [line.partition("|")[0].split() for line in lines if line[:1].strip()]
