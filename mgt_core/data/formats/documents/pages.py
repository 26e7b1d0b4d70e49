"""What every reader writes into: paragraphs, each with the kind of part that it is, and the text that was hidden."""

import re
import textwrap
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate

from mgt_core.contracts import Span
from mgt_core.text.left_out import CODE, QUOTATION, REFERENCES, TABLE, Document, reference_lists
from mgt_core.text.segment import count_words, ends_a_sentence

_PROSE_CELL_WORDS = 40
"""A table cell this long holds the writer's prose, as in a form with a box for each answer."""
_LEAST_INDENT, _QUOTED_WORDS = 27, 15
_BULLET = re.compile(r"[-–•◦▪●*]\s|\(?\w{1,3}[.)]\s")
_NEAR_WHITE, _TINY_POINTS = 0xF4, 2.5
_POINTS = {"pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "px": 0.75, "pc": 12, "em": 12}
_NAMED_KINDS = {
    "(block ?)?quot(e|ation)s?|block text": QUOTATION,
    "code|preformatted|verbatim": CODE,
    "bibliography": REFERENCES,
}
_CITED = re.compile(r"\A[“\"‘]|\([^()]*\d[^()]*\)\.?\Z|\[\d+\]\.?\Z")
_MOST_SET_OFF = 1 / 3


@dataclass(frozen=True)
class Paragraph:
    text: str
    kind: str | None
    """What kind of part it is, or None for prose."""
    indent: float
    """In points."""


def kind_of_style(name: str) -> str | None:
    """The kind of part that a word processor's style, such as Intense Quote, stands for."""
    words = " ".join(re.findall("[A-Z]?[a-z]+", name)).lower()
    return next((kind for pattern, kind in _NAMED_KINDS.items() if re.search(rf"\b({pattern})\b", words)), None)


def points(length: str) -> float:
    """A length such as 1.27cm in points. It is 0 if it has no unit that is known."""
    found = re.fullmatch(r"(-?\d*\.?\d+) *([a-z]*)", length.strip().lower())
    return float(found[1]) * _POINTS.get(found[2], 0) if found else 0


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

    def quote_from(self, sign: re.Pattern[str], first: int) -> None:
        """All that follows this sign, in the paragraphs from `first` on, is a quotation."""
        self.end()
        rest = self.paragraphs[first:]
        for number, paragraph in enumerate(rest):
            following = "\n".join(each.text for each in rest[number : number + 2])
            if (found := sign.search(following)) and found.start() < len(paragraph.text):
                del self.paragraphs[first + number :]
                self.write(paragraph.text[: found.start()])
                self.end(paragraph.kind)
                self.write("\n\n".join([paragraph.text[found.start() :], *(each.text for each in rest[number + 1 :])]))
                self.end(QUOTATION)
                return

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
        """A paragraph that stands well to the right of most of the prose may be a quotation.

        People also indent their own words, such as answers. So it must be introduced or cited, or else be rare.
        """
        prose = sorted((each.indent, len(each.text)) for each in self.paragraphs if not each.kind)
        ends = list(accumulate(size for _, size in prose))
        usual = prose[bisect_left(ends, ends[-1] / 2)][0] if prose else 0
        is_rare = sum(size for indent, size in prose if indent >= usual + _LEAST_INDENT) <= _MOST_SET_OFF * max(
            ends, default=0
        )
        before, was_quoted = "", False
        for each in self.paragraphs:
            is_set_off = each.indent >= usual + _LEAST_INDENT and not _BULLET.match(each.text)
            is_passage = count_words(each.text) >= _QUOTED_WORDS or ends_a_sentence(each.text)
            is_announced = before.endswith((":", ",")) or bool(_CITED.search(each.text))
            is_likely = is_rare and not before.endswith("?") and (was_quoted or ends_a_sentence(before))
            was_quoted, before = is_set_off and is_passage and (is_announced or is_likely), each.text
            yield each.kind or (QUOTATION if was_quoted else None)
