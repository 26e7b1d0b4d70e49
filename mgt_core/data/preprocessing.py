"""Harmless things that people do to a text before a detector sees it."""

import re
from collections.abc import Callable

from mgt_core.data.text import collapse_whitespace

_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~)`*[^`\n]*\n(?:[^\n]*\n)*?(?:[ \t]*\1[^\n]*\n?|[^\n]*\Z)", re.MULTILINE)
_INLINE_CODE = re.compile(r"(?<!`)(`{1,3})([^`\n]{1,500})\1(?!`)")
_MARKUP = (
    (re.compile(r"^[ \t]*(?:(?:```+|~~~)[^`\n]*|(?:[-*_][ \t]*){3,}+)(?:\n|\Z)", re.MULTILINE), ""),
    (re.compile(r"^[ \t]*(?:(?:#{1,6}|[-*+>]|\d{1,3}\.)[ \t]+)+", re.MULTILINE), ""),
    (re.compile(r"!?\[([^][\n]{1,500})\]\([^()\s]{1,2000}\)"), r"\1"),
    (re.compile(r"(?<![\w*])(\*{1,3}|_{1,3}|~~)(?=[^\s*_])(?P<inner>[^\n]{1,500}?)(?<=\S)\1(?![\w*])"), r"\g<inner>"),
    (_INLINE_CODE, r"\2"),
)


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
