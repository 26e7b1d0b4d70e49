"""What a record says of its authors beyond the binary label: its author class, machine share and spans."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from mgt_core.contracts import HUMAN, Record, Refusal, Span
from mgt_core.data.names import class_of
from mgt_core.text.offsets import OffsetMap

AUTHORSHIP_FIELDS = ("author_class", "machine_share", "spans")
RECORDS_FORMAT = "mgt-records/1"
AUTHORSHIP_FORMAT = "mgt-records/2"
"""For a record with any of those fields. Older releases refuse it, where they would take its spans for metadata."""


def authorship_of(record: Record) -> dict[str, Any]:
    """Those of the three fields that are filled."""
    return {name: value for name in AUTHORSHIP_FIELDS if (value := getattr(record, name)) not in (None, ())}


def states_authorship(row: Mapping[str, Any]) -> bool:
    """Whether the three columns are ours. In other tables these names mean other things, such as named entities."""
    if isinstance(spans := row.get("spans"), tuple | list):
        is_from_frame = spans == () and all(name in row for name in AUTHORSHIP_FIELDS)
        if is_from_frame or any(isinstance(span, Span) for span in spans):
            return True
    return str(row.get("format")) == AUTHORSHIP_FORMAT


def read_spans(given: Any, text: str) -> tuple[Span, ...]:
    """A row's spans from left to right. It raises `Refusal` for any that cannot be true of the text."""
    if not given:
        return ()
    try:
        spans = sorted(map(_plain_span, given), key=lambda span: span.start)
    except (TypeError, ValueError, OverflowError):
        raise Refusal("its spans are not a list in which each has a start, a later end and a label") from None
    for one, other in pairwise(spans):
        if other.start < one.end:
            raise Refusal(f"its spans {one.start}-{one.end} and {other.start}-{other.end} overlap")
    if spans[-1].end > len(text):
        raise Refusal(f"a span ends at {spans[-1].end:,}, but its text has {len(text):,} characters")
    return tuple(spans)


def read_share(given: Any, spans: Sequence[Span], text: str) -> float | None:
    """The machine share that a row gives, or else the one that follows from its spans."""
    if given is None or given == "":
        return _machine_share(spans, text)
    try:
        if 0 <= (share := float(given)) <= 1:
            return share
    except (TypeError, ValueError, OverflowError):
        pass
    raise Refusal("its machine_share is not a number from 0 to 1")


def machine_spans(spans: Sequence[Span]) -> list[Span]:
    """The spans of any class but human, just as the label counts every such class as machine."""
    return [span for span in spans if class_of(span.label) != HUMAN]


def with_text(record: Record, text: str, offsets: OffsetMap) -> Record:
    """The record with a changed text. Its spans follow `offsets`, and give its machine share anew."""
    if not record.spans or text == record.text:
        return replace(record, text=text)
    spans = offsets.to_changed(record.spans)
    return replace(record, text=text, spans=spans, machine_share=_machine_share(spans, text))


def _plain_span(given: Any) -> Span:
    """With Python's own numbers, as NumPy's cannot be saved and a table may write 9 as 9.0."""
    span = given if isinstance(given, Span) else Span(**given)
    if span.start % 1 or span.end % 1 or not isinstance(span.label, str):
        raise ValueError
    return Span(int(span.start), int(span.end), span.label, None if span.score is None else float(span.score))


def _machine_share(spans: Sequence[Span], text: str) -> float | None:
    return sum(span.end - span.start for span in machine_spans(spans)) / len(text) if spans else None
