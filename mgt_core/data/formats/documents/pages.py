"""What every reader writes into: paragraphs, each with the kind of part that it is, and the text that was hidden."""

import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mgt_core.contracts import Span
from mgt_core.text.left_out import QUOTATION, TABLE, Document, reference_lists
from mgt_core.text.segment import count_words, ends_a_sentence

_PROSE_CELL_WORDS = 40
"""A table cell this long holds the writer's prose, as in a form with a box for each answer."""
_LEAST_INDENT, _QUOTED_WORDS = 20, 15
_BULLET = re.compile(r"[-–•◦▪●*]\s|\(?\w{1,3}[.)]\s")
_NEAR_WHITE, _TINY_POINTS = 0xF4, 2.5
_NAMED_KINDS = {
    "quot": QUOTATION,
    "block ?text": QUOTATION,
    "code|preformatted|verbatim": "code",
    "biblio": "references",
}


@dataclass(frozen=True)
class Paragraph:
    text: str
    kind: str | None
    """What kind of part it is, or None for prose."""
    indent: float
    """In points."""


def kind_of_style(name: str) -> str | None:
    """The kind of part that a word processor's style, such as Intense Quote, stands for."""
    return next((kind for pattern, kind in _NAMED_KINDS.items() if re.search(pattern, name.lower())), None)


def is_white(colour: str) -> bool:
    """Whether a colour, as a name or in hexadecimal digits, cannot be told from white paper."""
    digits = colour.strip().lower().removeprefix("#").replace("white", "fff")
    digits = "".join(2 * digit for digit in digits) if len(digits) == 3 else digits
    return bool(re.fullmatch("[0-9a-f]{6}", digits)) and min(bytes.fromhex(digits)) >= _NEAR_WHITE


def is_tiny(points: float) -> bool:
    """Whether nobody could read type of this size."""
    return points < _TINY_POINTS


class Pages:
    """Collects a document. `embed` reads a file that lies inside it, from its name and content, into these pages."""

    def __init__(self, embed: Callable[["Pages", str, bytes], None]) -> None:
        self.paragraphs: list[Paragraph] = []
        self.cautions: list[str] = []
        self._embed, self._pieces, self._hidden = embed, list[str](), list[str]()

    def write(self, text: str, *, hidden: bool = False) -> None:
        """Add to the present paragraph, or to the text that nobody sees."""
        (self._hidden if hidden else self._pieces).append(text)

    def end(self, kind: str | None = None, indent: float = 0) -> None:
        """Close the present paragraph."""
        if text := "".join(self._pieces).strip():
            self.paragraphs.append(Paragraph(text, kind, indent))
        self._pieces.clear()
        if self._hidden[-1:] not in ([], [" "]):
            self._hidden.append(" ")

    def add(self, document: Document) -> None:
        """Add a text whose parts are already known."""
        self.end()
        done = 0
        for span in document.left_out:
            for text, kind in (
                (document.text[done : span.start], None),
                (document.text[span.start : span.end], span.label),
            ):
                self.write(text)
                self.end(kind)
            done = span.end
        self.write(document.text[done:])
        self.end()

    def embed(self, name: str, content: bytes) -> None:
        self.end()
        self._embed(self, name, content)

    @contextmanager
    def cell(self) -> Iterator[None]:
        """What is written in this block is a cell of a table."""
        self.end()
        first = len(self.paragraphs)
        yield
        self.end_cell(first)

    def end_cell(self, first: int) -> None:
        """The paragraphs from this one on were a cell of a table."""
        self.end()
        if sum(count_words(each.text) for each in self.paragraphs[first:] if not each.kind) < _PROSE_CELL_WORDS:
            self.paragraphs[first:] = [replace(each, kind=each.kind or TABLE) for each in self.paragraphs[first:]]

    def document(self) -> Document:
        """The whole, with a blank line between paragraphs."""
        self.end()
        spans, at = [], 0
        for paragraph, kind in zip(self.paragraphs, self._kinds(), strict=True):
            spans += [Span(at, at + len(paragraph.text), kind)] if kind else []
            at += len(paragraph.text) + 2
        text, cautions = "\n\n".join(each.text for each in self.paragraphs), self.cautions
        if words := count_words(hidden := "".join(self._hidden)):
            cautions = [
                f"It holds {words:,} {'words' if words > 1 else 'word'} of hidden text, which can be a sign of "
                f"tampering, and which was not scored: “{textwrap.shorten(hidden[:1000], 200, placeholder='…')}”",
                *cautions,
            ]
        return Document(text, cautions=tuple(dict.fromkeys(cautions))).without([*reference_lists(text), *spans])

    def _kinds(self) -> Iterator[str | None]:
        """A paragraph that stands well to the right of most of the prose is a quotation, unless it is in a list."""
        prose = sorted((each.indent, len(each.text)) for each in self.paragraphs if not each.kind)
        half, usual = sum(size for _, size in prose) / 2, 0.0
        for usual, size in prose:  # noqa: B007 - the last one is the median
            if (half := half - size) <= 0:
                break
        for each in self.paragraphs:
            is_set_off = each.indent >= usual + _LEAST_INDENT and not _BULLET.match(each.text)
            is_passage = count_words(each.text) >= _QUOTED_WORDS or ends_a_sentence(each.text)
            yield each.kind or (QUOTATION if is_set_off and is_passage else None)
