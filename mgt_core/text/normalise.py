"""Plain forms of a text, without what an editor, a file format or a disguise adds to it."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise

from mgt_core.text.defence import visible
from mgt_core.text.segment import collapse_whitespace, count_words, sentence_spans, word_spans

_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~)`*[^`\n]*\n(?:[^\n]*\n)*?(?:[ \t]*\1[^\n]*\n?|[^\n]*\Z)", re.MULTILINE)
_INLINE_CODE = re.compile(r"(?<!`)(`{1,3})([^`\n]{1,500})\1(?!`)")
_MARKUP = (
    (re.compile(r"^[ \t]*(?:(?:```+|~~~)[^`\n]*|(?:[-*_][ \t]*){3,}+)(?:\n|\Z)", re.MULTILINE), ""),
    (re.compile(r"^[ \t]*(?:(?:#{1,6}|[-*+>]|\d{1,3}\.)[ \t]+)+", re.MULTILINE), ""),
    (re.compile(r"!?\[([^][\n]{1,500})\]\([^()\s]{1,2000}\)"), r"\1"),
    (re.compile(r"(?<![\w*])(\*{1,3}|_{1,3}|~~)(?=[^\s*_])(?P<inner>[^\n]{1,500}?)(?<=\S)\1(?![\w*])"), r"\g<inner>"),
    (_INLINE_CODE, r"\2"),
)
PASSAGE_WORDS = 200
_SLACK = 25
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛′´", "'")
    | dict.fromkeys("“”„‟″", '"')
    | dict.fromkeys("‐‑‒−", "-")
    | dict.fromkeys("•◦▪●‣", " ")
)
_LONG_BOLD = re.compile(r"(?<!\S)\*\*(?=[^\s*])|(?<=[^\s*])\*\*(?!\S)")
_DASH = re.compile(r" ?(?:[—―]|--+) ?| – ")
_SPACE_BEFORE_MARK = re.compile(r" (?=[,.;:!?)](?: |$))|(?<=\() ")


def strip_markdown(text: str) -> str:
    """Headings, lists, links, emphasis and code keep their words and lose their marks."""
    for pattern, kept in _MARKUP:
        text = pattern.sub(kept, text)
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


def plain_prose(text: str) -> str:
    """One line behind the Unicode defence, without accents or Markdown, and with one form of each quote and dash."""
    earlier = None
    while text != earlier:
        earlier = text
        text = unicodedata.normalize("NFKC", visible(text).translate(_TYPOGRAPHY))
        text = collapse_whitespace(_LONG_BOLD.sub("", strip_markdown(text)))
        text = _SPACE_BEFORE_MARK.sub("", _DASH.sub(" - ", text).replace("–", "-"))
    return text


def passages(text: str) -> list[str]:
    """About equal parts of about `PASSAGE_WORDS` words at most, cut at a sentence end where one is near."""
    if count_words(text) <= PASSAGE_WORDS:
        return [text]
    words = [end for _, end in word_spans(text)]
    sentences = [end for _, end in sentence_spans(text)]
    parts, cuts = math.ceil(len(words) / PASSAGE_WORDS), []
    for even in (len(words) * number // parts - 1 for number in range(1, parts)):
        near = sentences[bisect_left(sentences, words[even - _SLACK]) : bisect_right(sentences, words[even + _SLACK])]
        cuts.append(min((abs(end - words[even]), end) for end in near or [words[even]])[1])
    return [text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)])]
