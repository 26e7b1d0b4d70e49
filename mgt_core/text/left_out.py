"""The parts of a document that its writer did not compose, or that are no prose, and the prose that remains.

| Part | How it is recognised |
|---|---|
| quotations | a quotation style or tag, lines that begin with `>`, or an indented paragraph that is cited or rare |
| references | a heading such as Works Cited, and the entries with a year or an address that follow it |
| code | a code style or tag, a fenced block, or in a PDF several lines in a typewriter font |
| tables | cells of under 40 words. A longer cell is prose, as in a form with a box for each answer |
| markup | comments, pictures and front matter in a typed text |
| the assignment | any run of eight words, and any whole line, of a file that is given with `--exclude` |

Hidden text is never scored, and is reported. That is text marked as hidden, white on white, too small to read, or off
the page. Of an HTML file's style sheets, only the simple rules inside the file are followed.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from mgt_core.contracts.records import Span
from mgt_core.text.defence import visible
from mgt_core.text.offsets import OffsetMap
from mgt_core.text.segment import MAX_TEXT_CHARACTERS, count_words, ngrams, plain_words, word_spans

QUOTATION, CODE, TABLE, REFERENCES = "quotation", "code", "table", "references"
COMMENT, MARKUP, ASSIGNMENT = "comment", "markup", "assignment"
_PLURALS = {QUOTATION: "quotations", TABLE: "tables", COMMENT: "hidden comments", ASSIGNMENT: "the assignment"}
REFERENCES_HEADING = re.compile(
    r"^[ \t#*_]*(?:[\dIVX]{1,4}\.?[ \t]+)?"
    r"(?-i:(?=[A-Z]))(?:references?(?: list)?|list of references|bibliography"
    r"|works? (?:cited|consulted)|literature cited|sources)"
    r"[ \t*_:.]*\r?$",
    re.IGNORECASE | re.MULTILINE,
)
_FENCED = re.compile(r"^[ \t]*(```+|~~~+)[^`\n]*\n(?:[^\n]*\n)*?[ \t]*\1[`~]*[ \t\r]*$", re.MULTILINE)
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->|^\[(?://|comment)\]: *(?:#|<>)[^\n]*", re.DOTALL | re.MULTILINE)
# A line without the sign goes on with the quotation if it goes on with its sentence.
_QUOTED = re.compile(r"(?:^ {0,3}>[^\n]*(?:(?<=[\w,])\r?\n[^\s>][^\n]*)*+\n?)+", re.MULTILINE)
_PIPED = re.compile(r"^[^\n|]*\|[^\n]*\n[ |:]*-[- |:]*\|[- |:]*\r?$(?:\n[^\n|]*\|[^\n]*)*", re.MULTILINE)
_MARKUP = re.compile(
    r"\A---\r?\n(?:[\w-]+:[^\n]{0,200}\n(?:[ \t-][^\n:]{1,80}\n)*){1,30}---"
    r"|!\[[^]\n]{0,300}\](?:\([^()\n]*\)|\[[^]\n]{0,80}\])"
    r"|^\[[^]^\n]{1,80}\]: *<?(?:https?://|data:)\S*|data:[\w/+.-]{1,40};base64,[\w+/=]*",
    re.MULTILINE,
)
"""Front matter, pictures, and the addresses of links that are listed at the end."""
_AUTHORS = re.compile(r"[\W\d]*(?:\w+ )?[\w'’-]+, [A-Z][\w-]*[.,]|\[\d+\]")
_CITED = re.compile(r"\b(?:1[5-9]|20)\d\d[a-z]?\b|https?://|\bdoi\b|\bn\.d\.")
_APPENDIX = re.compile(r"[ \t#*_]*(?:appendix|appendices|annex)\b", re.IGNORECASE)
_SHORT_ENTRY, _WORDS_A_CITATION, _TERSE = 35, 70, 0.35
_SHARED_WORDS, _FEWEST_IN_A_LINE = 8, 3


@dataclass(frozen=True)
class Document:
    """A text as its reader sees it. The label of each span of `left_out` says what kind of part it is."""

    text: str
    left_out: tuple[Span, ...] = ()
    cautions: tuple[str, ...] = ()
    """What whoever judges it should know, such as that it holds hidden text."""

    def without(self, spans: Iterable[Span]) -> Self:
        """A copy that also leaves these out. Where parts overlap, the one that starts first keeps its label."""
        merged: list[Span] = []
        for span in sorted([*self.left_out, *spans], key=lambda span: (span.start, -span.end)):
            if merged and merged[-1].label == span.label and not self.text[merged[-1].end : span.start].strip():
                merged[-1] = replace(merged[-1], end=max(merged[-1].end, span.end))
            elif not merged or span.end > merged[-1].end:
                merged.append(replace(span, start=max(span.start, merged[-1].end if merged else 0)))
        return replace(self, left_out=tuple(merged))

    @property
    def prose(self) -> str:
        """What is scored."""
        return self._prose[0]

    @cached_property
    def _prose(self) -> tuple[str, OffsetMap]:
        """A part takes the whitespace after it along, so that the rest reads as if it had never been there."""
        text, pieces, edits, done, size = self.text, [], [], 0, 0
        for span in self.left_out:
            start, end = max(span.start, done), span.end
            while end < len(text) and text[end].isspace() and text[start - 1 : start].strip() == "":
                end += 1
            pieces.append(text[done:start])
            size += start - done
            edits.append((start, end, size, size))
            done = end
        rest = "".join([*pieces, text[done:]])
        return (rest.rstrip() if edits else rest), OffsetMap((tuple(edits),))

    def locate(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        """Spans of the prose, as they lie in the text. One that runs across a part that is left out is cut in two."""
        if not self.left_out:
            return tuple(spans)
        located, ends = [], [part.end for part in self.left_out]
        for span in self._prose[1].to_original(spans):
            start = span.start
            for part in self.left_out[bisect_right(ends, start) :]:
                if part.start >= span.end:
                    break
                located += [replace(span, start=start, end=part.start)] if start < part.start else []
                start = part.end
            located += [replace(span, start=start)] if start < span.end else []
        return tuple(located)


def describe_left_out(text: str, parts: Sequence[Span]) -> str:
    """A sentence on how much was left out, and as what."""
    words = Counter[str]()
    for part in parts:
        words[part.label] += count_words(text[part.start : part.end])
    named = (
        f"{count:,} {'word' if count == 1 else 'words'} of {_PLURALS.get(label, label)}"
        for label, count in words.items()
    )
    return f"These parts were left out: {', '.join(named)}."


def from_markdown(text: str) -> Document:
    """A typed or pasted text, in which Markdown's signs and a heading say what is no part of the prose."""
    if len(text) > MAX_TEXT_CHARACTERS:  # it will be refused
        return Document(text)
    document = Document(text).without(_matches(_FENCED, text, CODE))
    outside = list(text)
    for span in document.left_out:  # inside code, the other signs mean nothing
        outside[span.start : span.end] = " " * (span.end - span.start)
    kinds = ((_COMMENT, COMMENT), (_QUOTED, QUOTATION), (_PIPED, TABLE), (_MARKUP, MARKUP))
    document = document.without(span for pattern, kind in kinds for span in _matches(pattern, "".join(outside), kind))
    return document.without(reference_lists(text))


def _matches(pattern: re.Pattern[str], text: str, label: str) -> Iterator[Span]:
    return (Span(found.start(), found.start() + len(found[0].rstrip()), label) for found in pattern.finditer(text))


def reference_lists(text: str) -> Iterator[Span]:
    """Each starts at its heading, and ends before an appendix or the first long paragraph that is no entry."""
    end = 0
    for heading in REFERENCES_HEADING.finditer(text):
        if heading.start() < end:
            continue
        in_paragraphs, end = re.compile(r"\S[ \t\r]*\n\s*\n\s*\S").search(text, heading.end()), heading.end()
        entries = re.compile(r"\S[^\n]*(?:\n[ \t\r]*\S[^\n]*)*" if in_paragraphs else r"\S[^\n]*")
        for entry in entries.finditer(text, heading.end()):
            is_entry = _is_entry(entry[0])
            if _APPENDIX.match(entry[0]) or (not is_entry and count_words(entry[0]) > _SHORT_ENTRY):
                break
            end = entry.end() if is_entry else end
        if end > heading.end():
            yield Span(heading.start(), end, REFERENCES)


def _is_entry(text: str) -> bool:
    """It has a year or an address. Unlike prose, it begins with a name, or is largely names and numbers."""
    words, cited = text.split(), len(_CITED.findall(text))
    is_terse = sum(not word.islower() or not word[0].isalpha() or "/" in word for word in words) >= _TERSE * len(words)
    return len(words) <= _WORDS_A_CITATION * cited and (is_terse or bool(_AUTHORS.match(text)))


class Wording:
    """Texts that were given to the writer, such as an assignment, whose words may stand in what they hand in."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._runs = {run for text in texts for run in ngrams(_words(text), _SHARED_WORDS)}
        lines = (tuple(_words(line)) for text in texts for line in text.splitlines())
        self._lines = {line for line in lines if len(line) >= _FEWEST_IN_A_LINE}

    def found_in(self, text: str) -> Iterator[Span]:
        """Runs of eight or more of their words, whatever the case and punctuation, and whole lines of theirs."""
        if self._runs:
            places = word_spans(text)
            words = [" ".join(_words(text[start:end])) for start, end in places]
            for first, run in enumerate(ngrams(words, _SHARED_WORDS)):
                if run in self._runs:
                    yield Span(places[first][0], places[first + _SHARED_WORDS - 1][1], ASSIGNMENT)
        for line in re.finditer(r"\S[^\n]*", text) if self._lines else ():
            if tuple(_words(line[0])) in self._lines:
                yield Span(*line.span(), ASSIGNMENT)


def _words(text: str) -> list[str]:
    return plain_words(visible(text))
