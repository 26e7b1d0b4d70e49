"""Where the characters of a text went when it was changed, so that spans can follow them in both directions."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import regex
from rapidfuzz.distance import Levenshtein

from mgt_core.contracts.records import Span

_Pattern = re.Pattern[str] | regex.Pattern[str]
_Replacement = str | Callable[[Any], str]
_Edit = tuple[int, int, int, int]
"""The start and end of some characters in the old text, then those of what stands for them in the new one."""
# With a guess at the distance, rapidfuzz searches a narrow band first, which saves most of the work on a long text.
_FEW_EDITS = 64


@dataclass(frozen=True)
class OffsetMap:
    """Carries spans between an original text and a changed one. `OffsetMap()` stands for no change.

    Spans that did not overlap never come to. Characters that were inserted at the edge of a span stay outside it,
    and a span whose characters are all gone is dropped.
    """

    steps: tuple[tuple[_Edit, ...], ...] = ()
    """The edits of each change that was made, from left to right."""

    def to_changed(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        """Spans of the original text, as they lie in the changed one."""
        for edits in self.steps:
            spans = [moved for span in spans if (moved := _move(span, edits))]
        return tuple(spans)

    def to_original(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        """Spans of the changed text, as they lie in the original one."""
        undone = (tuple((*edit[2:], *edit[:2]) for edit in edits) for edits in reversed(self.steps))
        return OffsetMap(tuple(undone)).to_changed(spans)


def align(before: str, after: str) -> OffsetMap:
    """The map of the fewest edits that turn one text into the other, for a change that left no map of its own."""
    return OffsetMap((tuple(_edits(before, after)),))


class Tracker:
    """Builds the exact map of a series of changes, while a normaliser makes them."""

    def __init__(self) -> None:
        self.offsets = OffsetMap()

    def replaced(self, pattern: _Pattern, replacement: _Replacement, before: str) -> None:
        """Note a substitution. Where the pattern has a group called `kept`, all the rest of each match is deleted."""
        edits, shift = list[_Edit](), 0
        for match in pattern.finditer(before):
            start, end = match.span()
            new = match.expand(replacement) if isinstance(replacement, str) else replacement(match)
            at = start + shift
            if "kept" in pattern.groupindex:
                edits += (start, match.start("kept"), at, at), (match.end("kept"), end, at + len(new), at + len(new))
            else:
                edits += _edits(match[0], new, start, at)
            shift += len(new) - (end - start)
        self.offsets = OffsetMap((*self.offsets.steps, tuple(edits)))

    def shortened(self, run: _Pattern, before: str, after: str) -> None:
        """Note a change that only shortened or removed runs of one kind of character, such as whitespace."""
        edits, shift = list[_Edit](), 0
        for match in run.finditer(before):
            at = match.start() + shift
            new = left[0] if (left := run.match(after, at)) else ""
            edits += _edits(match[0], new, match.start(), at)
            shift += len(new) - len(match[0])
        self.offsets = OffsetMap((*self.offsets.steps, tuple(edits)))


def with_offsets(normaliser: Callable[..., str], text: str) -> tuple[str, OffsetMap]:
    """The result of a normaliser that takes a `tracker`, and the map that carries spans to that result and back."""
    tracker = Tracker()
    return normaliser(text, tracker=tracker), tracker.offsets


def substitute(pattern: _Pattern, replacement: _Replacement, text: str, tracker: Tracker | None) -> str:
    """`pattern.sub`, which tells the tracker if there is one."""
    if tracker:
        tracker.replaced(pattern, replacement, text)
    return pattern.sub(replacement, text)


def _edits(old: str, new: str, old_start: int = 0, new_start: int = 0) -> Iterator[_Edit]:
    """What lies between the stretches that two strings share. The starts are their offsets in their texts."""
    if old == new:
        return
    old_end = new_end = 0
    for block in Levenshtein.opcodes(old, new, score_hint=_FEW_EDITS).as_matching_blocks():
        if (block.a, block.b) != (old_end, new_end):
            yield old_start + old_end, old_start + block.a, new_start + new_end, new_start + block.b
        old_end, new_end = block.a + block.size, block.b + block.size


def _move(span: Span, edits: Sequence[_Edit]) -> Span | None:
    # An insertion at the start lies before the span, and one at the end lies after it.
    start = _position(span.start, edits, bisect_right(edits, span.start, key=itemgetter(0)))
    end = _position(span.end, edits, bisect_left(edits, span.end, key=itemgetter(0)))
    return replace(span, start=start, end=end) if start < end else None


def _position(offset: int, edits: Sequence[_Edit], begun: int) -> int:
    """Where an offset goes, given how many of the edits begin before it."""
    if not begun:
        return offset
    start, end, new_start, new_end = edits[begun - 1]
    return new_end + offset - end if offset >= end else min(new_start + offset - start, new_end)
