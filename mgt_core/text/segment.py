"""Words, sentences and pieces of a text, in any script.

A word is a run without spaces that holds a letter or a digit. Two Chinese or Japanese characters count as a word, and
five of Thai, Lao, Khmer, Myanmar or Tibetan. Common English, Russian, Arabic and Indonesian abbreviations end no
sentence.
"""

import bisect
import hashlib
import math
import re
from collections.abc import Callable
from itertools import pairwise

import regex
import sentencex
from rapidfuzz.distance import Levenshtein

from mgt_core.text.offsets import Tracker

MAX_TEXT_CHARACTERS = 1_000_000
OPENING_BYTES = 200
"""About 35 English words."""
_SEGMENTED_AT_ONCE = 2500

# Scripts that put no spaces between words, with the rough number of characters in one of their words.
_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc"
_SYLLABIC = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED = ((regex.compile(f"[{_IDEOGRAPHS}]"), 2), (regex.compile(f"[{_SYLLABIC}]"), 5))
_SPACED_RUN = rf"[^\s{_IDEOGRAPHS}{_SYLLABIC}]+"
_SPACED = regex.compile(_SPACED_RUN)
_WORD = regex.compile(rf"[{_IDEOGRAPHS}]{{1,2}}|[{_SYLLABIC}]{{1,5}}|{_SPACED_RUN}")
_ASCII_WORD = re.compile(r"(?<!\S)[^\sA-Za-z0-9]*+[A-Za-z0-9]\S*", re.ASCII)
_ALPHANUMERIC = regex.compile(r"[\p{L}\p{N}]")
_SENTENCE_END = regex.compile(r"""[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}"']*$""")
_ODD_SPACE = regex.compile(r"[^\S\x00-\x7f]")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum() and chr(code) not in " \t\n\r\v\f")
_PUNCTUATION = regex.compile(r"\p{P}")
_SURROGATE = regex.compile(r"[\ud800-\udfff]")
BLANK_LINE = re.compile(r"\S[ \t\r]*\n\s*\n")
"""It ends a paragraph."""
_PIECE_END = re.compile(r"""[.!?…]["'”’)\]]*(?=\s)|[。！？]|\S(?=[ \t]*\n)""")
_WHITESPACE = re.compile(r"\s+")
_WORD_END = re.compile(r"\S(?=\s)")
# How far from its even place a cut may move to meet a boundary, as a share of a piece's length.
_SLACK = 0.15
LATIN, CYRILLIC, ARABIC, HAN = "Latin", "Cyrillic", "Arabic", "Han"
# Only whole words count, so that English with look-alike letters in it stays Latin.
_WRITTEN_IN = {HAN: regex.compile(f"[{_IDEOGRAPHS}]+")} | {
    script: regex.compile(rf"(?<![\p{{L}}\p{{M}}])\p{{{script}}}[\p{{{script}}}\p{{M}}]*+(?!\p{{L}})")
    for script in (CYRILLIC, ARABIC)
}
_BEYOND_LATIN = re.compile("[\u0400-\u1dff\u2e80-\U0010ffff]")
_SCRIPT_SAMPLE = 1000
_SEGMENTED_AS = {CYRILLIC: "ru", ARABIC: "ar"}
# The segmenter lacks these Indonesian and Arabic abbreviations, which stand before a sum or a name.
_ABBREVIATION_STOP = regex.compile(r"\.(?<=\b(?:Rp|Jl|Jln|Hj|Drs|Dra|Kec|Kab|Bpk|Sdr|\u062f|\u0623)\.)")


def script_of(text: str) -> str:
    """The script of most words at the text's start: `CYRILLIC`, `ARABIC` or `HAN`. Any other counts as `LATIN`."""
    if not _BEYOND_LATIN.search(sample := text[:_SCRIPT_SAMPLE]):
        return LATIN
    half = count_words(sample) / 2
    found = (script for script, words in _WRITTEN_IN.items() if count_words(" ".join(words.findall(sample))) > half)
    return next(found, LATIN)


def count_words(text: str) -> int:
    """The length in words. Scripts without spaces count by characters; punctuation and emoji count for nothing."""
    if text.isascii():
        return len(text.encode().translate(None, _ASCII_PUNCTUATION).split())
    spaced = sum(1 for run in _SPACED.findall(text) if _ALPHANUMERIC.search(run))
    return spaced + sum(math.ceil(len(script.findall(text)) / size) for script, size in _UNSPACED)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word lies, with the punctuation that touches it. Unspaced scripts are cut into word-sized runs."""
    if text.isascii():
        return [match.span() for match in _ASCII_WORD.finditer(text)]
    return [match.span() for match in _WORD.finditer(text) if _ALPHANUMERIC.search(match[0])]


def plain_words(text: str) -> list[str]:
    """The words without their case and punctuation."""
    return [_PUNCTUATION.sub("", text[start:end]).casefold() for start, end in word_spans(text)]


def editing_distance(original: str, edited: str) -> float:
    """The share of words that were replaced, added or removed: 0 for a copy, and 1 if none is left in place.

    It is Levenshtein's distance in words, over the longer text's length. Case and punctuation count, spacing does not.
    """
    before, after = ([text[start:end] for start, end in word_spans(text)] for text in (original, edited))
    return Levenshtein.normalized_distance(before, after)


def ngrams(words: list[str], size: int) -> list[tuple[str, ...]]:
    """Every run of `size` words."""
    return [tuple(words[i : i + size]) for i in range(len(words) - size + 1)]


def _segment(text: str, position: int, stop: int) -> list[tuple[int, int]]:
    spans, language = [], _SEGMENTED_AS.get(script_of(text), "en")
    for sentence in filter(None, map(str.strip, sentencex.segment(language, text[position:stop]))):
        start = text.index(sentence, position)
        spans.append((start, position := start + len(sentence)))
    return spans


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each sentence."""
    # The segmenter crashes on some non-ASCII spaces, such as a no-break space between a capital and a full stop.
    plain, spans = _ABBREVIATION_STOP.sub("-", _ODD_SPACE.sub(" ", text)), list[tuple[int, int]]()
    # A long text is read in windows, as an open quotation makes the segmenter's time grow quadratically.
    position, size = 0, _SEGMENTED_AT_ONCE
    while position + size < len(plain):
        # The last sentence may go on beyond the window.
        if whole := _segment(plain, position, position + size)[:-1]:
            spans += whole
            position, size = whole[-1][1], _SEGMENTED_AT_ONCE
        else:
            size *= 2
    return spans + _segment(plain, position, len(plain))


def sentences(text: str) -> list[str]:
    """The sentences, without the whitespace between them."""
    return [text[start:end] for start, end in sentence_spans(text)]


def ends_a_sentence(text: str) -> bool:
    """Whether it ends with a full stop or the like, perhaps inside quotes or brackets."""
    return bool(_SENTENCE_END.search(text.rstrip()[-20:]))


def sentence_cuts(text: str, min_words: int = 1) -> list[tuple[int, int]]:
    """The words so far and the offset, after each sentence that closes with punctuation."""
    cuts, words, counted = [], 0, 0
    for start, end in sentence_spans(text):
        if ends_a_sentence(text[start:end]):
            words, counted = words + count_words(text[counted:end]), end
            if words >= max(min_words, 1):
                cuts.append((words, end))
    return cuts


def collapse_whitespace(text: str, tracker: Tracker | None = None) -> str:
    """The text on one line, with single spaces and none at its ends."""
    collapsed = " ".join(text.split())
    if tracker:
        tracker.shortened(_WHITESPACE, text, collapsed)
    return collapsed


def normal_bytes(text: str) -> bytes:
    """What copies of a text have in common, whatever their case and spacing."""
    return collapse_whitespace(text).casefold().encode("utf-8", "surrogatepass")


def _short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def fingerprint(text: str) -> str:
    """A short digest that copies of a text share, whatever their case and spacing."""
    return _short_digest(normal_bytes(text))


def fingerprints(text: str) -> tuple[str, str]:
    """The fingerprints of the text and of its opening, which copies that were cut at other lengths share."""
    content = normal_bytes(text)
    return _short_digest(content), _short_digest(content[:OPENING_BYTES])


def unusable(text: str) -> str | None:
    """Why no model can be given this text, if there is a reason."""
    if not text or text.isspace():
        return "the text is empty"
    if len(text) > MAX_TEXT_CHARACTERS:
        return f"the text is over the limit of {MAX_TEXT_CHARACTERS:,} characters"
    if not text.isascii() and _SURROGATE.search(text):
        return "the text holds bytes or escapes that are not valid Unicode"
    return None


def split_evenly(text: str, load: Callable[[str], float]) -> list[str]:
    """About equal pieces that join to the text. `load` is a text's size, where 1 is the most that fits.

    Whitespace between two pieces begins the second.
    """
    parts = min(math.ceil(load(text)), len(text))
    if parts <= 1:
        return [text]
    boundaries = [[match.end() for match in pattern.finditer(text)] for pattern in (_PIECE_END, _WORD_END)]
    step = len(text) / parts
    cuts = sorted({0, len(text), *(_cut(boundaries, round(n * step), _SLACK * step) for n in range(1, parts))})
    return [piece for start, end in pairwise(cuts) for piece in split_evenly(text[start:end], load)]


def _cut(boundaries: list[list[int]], even: int, slack: float) -> int:
    for places in boundaries:
        if near := places[bisect.bisect_left(places, even - slack) : bisect.bisect_right(places, even + slack)]:
            return min(near, key=lambda place: abs(place - even))
    return even
