"""Words and sentences, in any script."""

import math

import regex
import sentencex

from mgt_core.contracts.hashing import digest

MAX_TEXT_CHARACTERS = 1_000_000

# Scripts that put no spaces between words, with the rough number of characters in one of their words.
_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc"
_SYLLABIC = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED = ((regex.compile(f"[{_IDEOGRAPHS}]"), 2), (regex.compile(f"[{_SYLLABIC}]"), 5))
_SPACED_RUN = rf"[^\s{_IDEOGRAPHS}{_SYLLABIC}]+"
_SPACED = regex.compile(_SPACED_RUN)
_WORD = regex.compile(rf"[{_IDEOGRAPHS}]{{1,2}}|[{_SYLLABIC}]{{1,5}}|{_SPACED_RUN}")
_ALPHANUMERIC = regex.compile(r"[\p{L}\p{N}]")
_SENTENCE_END = regex.compile(r"""[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}"']*$""")
_SURROGATE = regex.compile(r"[\ud800-\udfff]")


def count_words(text: str) -> int:
    """The length in words. Scripts without spaces count by characters; punctuation and emoji count for nothing."""
    spaced = sum(1 for run in _SPACED.findall(text) if _ALPHANUMERIC.search(run))
    if text.isascii():
        return spaced
    return spaced + sum(math.ceil(len(script.findall(text)) / size) for script, size in _UNSPACED)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word lies, with the punctuation that touches it. Unspaced scripts are cut into word-sized runs."""
    return [match.span() for match in _WORD.finditer(text) if _ALPHANUMERIC.search(match[0])]


def sentences(text: str) -> list[str]:
    return [stripped for sentence in sentencex.segment("en", text) if (stripped := sentence.strip())]


def sentence_ends(text: str) -> list[int]:
    """The offset after each sentence that closes with punctuation."""
    ends, position = [], 0
    for sentence in sentences(text):
        position = text.index(sentence, position) + len(sentence)
        if _SENTENCE_END.search(sentence):
            ends.append(position)
    return ends


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def fingerprint(text: str) -> str:
    """A short digest that copies of a text share, whatever their case and spacing."""
    return digest(collapse_whitespace(text).casefold())[:20]


def unusable(text: str) -> str | None:
    """Why no model can be given this text, if there is a reason."""
    if not text.strip():
        return "the text is empty"
    if len(text) > MAX_TEXT_CHARACTERS:
        return f"the text is over the limit of {MAX_TEXT_CHARACTERS:,} characters"
    if _SURROGATE.search(text):
        return "the text holds invalid Unicode (half of a surrogate pair)"
    return None
