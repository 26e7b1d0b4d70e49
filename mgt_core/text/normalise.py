"""Plain forms of a text, without what an editor, a file format or a disguise adds to it."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise

import regex

from mgt_core.text.defence import visible
from mgt_core.text.offsets import Tracker, substitute
from mgt_core.text.segment import collapse_whitespace, count_words, sentence_spans, word_spans

PASSAGE_WORDS = 200
_SLACK_WORDS = 25
_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~)`*[^`\n]*\n(?:[^\n]*\n)*?(?:[ \t]*\1[^\n]*\n?|[^\n]*\Z)", re.MULTILINE)
_INLINE_CODE = re.compile(r"(?<!`)(`{1,3})(?P<kept>[^`\n]{1,500})\1(?!`)")
_MARKUP = (
    (re.compile(r"^[ \t]*(?:(?:```+|~~~)[^`\n]*|(?:[-*_][ \t]*){3,}+)(?:\n|\Z)", re.MULTILINE), ""),
    (re.compile(r"^[ \t]*(?:(?:#{1,6}|[-*+>]|\d{1,3}\.)[ \t]+)+", re.MULTILINE), ""),
    (re.compile(r"!?\[(?P<kept>[^][\n]{1,500})\]\([^()\s]{1,2000}\)"), r"\g<kept>"),
    (re.compile(r"(?<![\w*])(\*{1,3}|_{1,3}|~~)(?=[^\s*_])(?P<kept>[^\n]{1,500}?)(?<=\S)\1(?![\w*])"), r"\g<kept>"),
    (_INLINE_CODE, r"\g<kept>"),
)
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛′´", "'")
    | dict.fromkeys("“”„‟″", '"')
    | dict.fromkeys("‐‑‒−", "-")
    | dict.fromkeys("•◦▪●‣", " ")
)
_LONG_BOLD = re.compile(r"(?<!\S)\*\*(?=[^\s*])|(?<=[^\s*])\*\*(?!\S)")
_DASH = re.compile(r" ?(?:[—―]|--+) ?| – ")
_SPACE_BEFORE_MARK = re.compile(r" (?=[,.;:!?)](?: |$))|(?<=\() ")
# NFKC changes nothing outside these runs, and treats each of them by itself (Unicode's UAX #15).
_UNNORMALISED = regex.compile(r"(?s).?[\P{NFKC_QC=Y}\P{ccc=0}]+")


def strip_markdown(text: str, tracker: Tracker | None = None) -> str:
    """Headings, lists, links, emphasis and code keep their words and lose their marks."""
    for pattern, kept in _MARKUP:
        text = substitute(pattern, kept, text, tracker)
    return text


def strip_code(text: str) -> str:
    """Fenced blocks and spans between backticks go, with all that they hold."""
    return _INLINE_CODE.sub("", _CODE_BLOCK.sub("", text))


CHOICES: dict[str, Callable[[str], str]] = {
    "collapse whitespace": collapse_whitespace,
    "strip Markdown": strip_markdown,
    "strip code": strip_code,
    "lower-case": str.lower,
}


def plain_prose(text: str, tracker: Tracker | None = None) -> str:
    """One line behind the Unicode defence, without accents or Markdown, and with one form of each quote and dash."""
    earlier = None
    while text != earlier:
        earlier = text
        text = visible(text, tracker).translate(_TYPOGRAPHY)
        if tracker:
            tracker.replaced(_UNNORMALISED, lambda match: unicodedata.normalize("NFKC", match[0]), text)
        text = strip_markdown(unicodedata.normalize("NFKC", text), tracker)
        text = collapse_whitespace(substitute(_LONG_BOLD, "", text, tracker), tracker)
        text = substitute(_DASH, " - ", text, tracker).replace("–", "-")
        text = substitute(_SPACE_BEFORE_MARK, "", text, tracker)
    return text


def passages(text: str) -> list[str]:
    """The text in about equal parts of about 200 words at most, cut at a sentence end where one is near."""
    if count_words(text) <= PASSAGE_WORDS:
        return [text]
    words = [end for _, end in word_spans(text)]
    sentences = [end for _, end in sentence_spans(text)]
    parts, cuts = math.ceil(len(words) / PASSAGE_WORDS), []
    for even in (len(words) * number // parts - 1 for number in range(1, parts)):
        first, last = words[even - _SLACK_WORDS], words[even + _SLACK_WORDS]
        near = sentences[bisect_left(sentences, first) : bisect_right(sentences, last)]
        cuts.append(min((abs(end - words[even]), end) for end in near or [words[even]])[1])
    return [text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)])]
