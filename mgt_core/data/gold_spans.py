"""Who wrote each part of a text, as other data sets store it: character spans, sentence labels or a boundary word.

Character spans lie in `machine_spans`, `ai_spans`, `generated_spans` or `ai_char_intervals`, or in `spans` if its
labels name authors. What no span covers is human. Sentence labels lie in `sentence_labels`, or in `labels` beside
`sentences`. `boundary_word` counts from 0, in the text as split at every single space. `--span-column` names any other
column.

Reading stops if spans overlap, leave the text or contradict its label. It also stops if a cell of a CSV file or a sheet
has Windows line ends, which the spans might count as one character or as two. Spans follow the remedies' changes.
"""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, Span
from mgt_core.data.dataset import BadSpans, read_spans
from mgt_core.data.labels import label_token
from mgt_core.data.names import EDITS, TRUTH, class_named, class_of, normal
from mgt_core.text.segment import sentence_spans

_CHARACTERS = ("machine_spans", "ai_spans", "generated_spans", "ai_char_intervals")
COLUMNS = (*_CHARACTERS, "sentence_labels", "boundary_word")
DOUBTFUL_COLUMNS = ("spans", "boundary")
"""These names often mean something else, such as named entities."""
SENTENCES = "sentences"
HOLDERS = frozenset({*COLUMNS, *DOUBTFUL_COLUMNS, SENTENCES, "meta"})
"""A table without any of these columns has no gold spans, unless the user names another."""
_LONGEST_CELL = 5_000_000
_NUMBERS = re.compile(r"\[[\d\s\[\]]*\]")


def parsed(cell: Any) -> Any:
    """A cell as a list, where a table has written one as JSON, or as Python or NumPy print it. Empty is None."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, list | tuple):
        return [item.tolist() if hasattr(item, "tolist") else item for item in cell]
    if isinstance(cell, str) and (cell := cell.strip()).startswith("[") and len(cell) < _LONGEST_CELL:
        cell = re.sub(r"(?<=[\d\]])\s+(?=[\d\[])", ",", cell) if _NUMBERS.fullmatch(cell) else cell
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(cell)
            except (ValueError, SyntaxError, RecursionError, MemoryError):
                continue
    return None if label_token(cell) is None else cell


def column_of(values: Mapping[str, Any], expected: bool) -> str | None:
    """The column in which a row has its gold spans. Where spans are `expected`, the doubtful names count too."""
    for name in (*COLUMNS, *DOUBTFUL_COLUMNS):
        cell = parsed(values[name]) if name in values else None
        if cell is not None and (expected or name in COLUMNS or _names_authors(cell)):
            return name
    sentences = parsed(values.get(SENTENCES))
    return SENTENCES if _names_authors(sentences) or (expected and _are_labelled(sentences)) else None


def text_of(sentences: Any) -> str | None:
    """The text of a row that holds only its sentences."""
    texts = _sentence_texts(parsed(sentences))
    return None if texts is None else " ".join(texts)


def read(column: str, values: Mapping[str, Any], text: str, *, lost_returns: bool) -> tuple[Span, ...]:
    """The spans that a machine wrote or edited. It raises `BadSpans` for any that cannot be true of the text."""
    cell = parsed(values[column])
    if column == SENTENCES and _are_labelled(cell):
        return _of_sentences([_fields(item)["label"] for item in cell], _sentence_texts(cell), text)
    if not isinstance(cell, list):
        if column in _CHARACTERS:
            raise BadSpans("its spans are not a list in which each has a start and an end")
        return _after_boundary(cell, text)
    if cell and not isinstance(cell[0], list | tuple | Mapping):
        if column not in _CHARACTERS:
            return _of_sentences(cell, _sentence_texts(parsed(values.get(SENTENCES))), text)
        cell = [cell]
    if cell and lost_returns:
        raise BadSpans(
            "the text has Windows line ends, which its spans may count as one character or as two. JSON Lines and "
            "Parquet leave no such doubt"
        )
    return tuple(span for span in read_spans(list(map(_span, cell)), text) if span.label != "human")


def _fields(item: Mapping[str, Any]) -> dict[str, Any]:
    fields = {normal(str(key)): value for key, value in item.items()}
    if isinstance(labels := fields.get("labels"), list) and len(labels) == 1:  # as Label Studio exports it
        fields.setdefault("label", labels[0])
    # The author may stand under any name, such as author or type.
    for key, value in list(fields.items()):
        if key != "text" and isinstance(value, str) and _author_named(value):
            fields.setdefault("label", value)
        elif key.startswith("is_") and (asked := class_of(key)) is not None and label_token(value) in TRUTH:
            fields.setdefault("label", asked if TRUTH[str(label_token(value))] else 1 - asked)
    return fields


def _are_labelled(items: Any) -> bool:
    return bool(isinstance(items, list) and items) and all(
        isinstance(item, Mapping) and "label" in _fields(item) for item in items
    )


def _names_authors(items: Any) -> bool:
    """Whether each item's label is a word such as human or AI, which no named entity has."""
    return _are_labelled(items) and all(_author_named(_fields(item)["label"]) for item in items)


def _author_named(label: Any) -> str | None:
    word = label_token(label) or ""
    return "edited" if word in EDITS else {HUMAN: "human", MACHINE: "machine", None: None}[class_named(word)]


def _author(label: Any) -> str:
    if (token := label_token(label)) in TRUTH:
        return "machine" if TRUTH[token] == MACHINE else "human"
    if (author := _author_named(label)) is None:
        raise BadSpans(f"the label {str(label)[:40]!r} of a part is none of 0, 1, human, machine and edited")
    return author


def _span(item: Any) -> dict[str, Any]:
    """From [start, end], [start, end, label], or an object with those names."""
    if isinstance(item, Mapping):
        fields = _fields(item)
        item = fields.get("start"), fields.get("end"), fields.get("label", "machine")
    if not isinstance(item, list | tuple) or len(item) not in (2, 3):
        raise BadSpans("its spans are not a list in which each has a start and an end")
    return {"start": item[0], "end": item[1], "label": _author(item[2]) if item[2:] else "machine"}


def _after_boundary(cell: Any, text: str) -> tuple[Span, ...]:
    """SemEval-2024 task 8C counts the pieces between single spaces, so two spaces hold an empty word."""
    pieces, index = text.split(" "), label_token(cell) or ""
    if not index.isdecimal():
        raise BadSpans(f"{str(cell)[:40]!r} is neither a list of spans or of labels, nor the index of a word")
    if int(index) > len(pieces):
        raise BadSpans(f"its boundary is at word {int(index):,}, but its text has {len(pieces):,} words")
    ending = " ".join(pieces[int(index) :]).lstrip()
    return (Span(len(text) - len(ending), len(text), "machine"),) if ending else ()


def _sentence_texts(items: Any) -> list[str] | None:
    if not isinstance(items, list):
        return None
    texts = [_fields(item).get("text") if isinstance(item, Mapping) else item for item in items]
    return [str(text).strip() for text in texts] if all(isinstance(text, str) for text in texts) else None


def _of_sentences(labels: Sequence[Any], sentences: Sequence[str] | None, text: str) -> tuple[Span, ...]:
    """Neighbours of one author become one span."""
    bounds = sentence_spans(text) if sentences is None else _located(sentences, text)
    if len(labels) != len(bounds):
        fix = f", as split here: give them in a column called {SENTENCES}" if sentences is None else ""
        raise BadSpans(f"it has {len(labels):,} sentence labels for {len(bounds):,} sentences{fix}")
    labelled = [(_author(label), start, end) for label, (start, end) in zip(labels, bounds, strict=True) if start < end]
    runs = ((author, list(run)) for author, run in groupby(labelled, lambda sentence: sentence[0]))
    return tuple(Span(run[0][1], run[-1][2], author) for author, run in runs if author != "human")


def _located(sentences: Sequence[str], text: str) -> list[tuple[int, int]]:
    bounds, position = [], 0
    for number, sentence in enumerate(sentences, 1):
        if (start := text.find(sentence, position)) < 0:
            raise BadSpans(f"its sentence {number:,} is not in its text, or not in that place")
        bounds.append((start, position := start + len(sentence)))
    return bounds
