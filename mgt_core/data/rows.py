"""File formats: text to rows of named values. What the values mean is decided in `shapes`."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mgt_core.contracts import InputError

_HEADER_SEARCH_LINES = 20


@dataclass(frozen=True, slots=True)
class Row:
    """One item of a file. `where` locates it for the user; `problem` says why it has no values."""

    where: str
    values: dict[str, Any]
    problem: str | None = None


def _object_row(where: str, item: Any) -> Row:
    return Row(where, item) if isinstance(item, dict) else Row(where, {}, "it is not a JSON object")


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=lambda _: None)  # NaN is how pandas writes a missing value
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _json_lines(text: str, name: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _object_row(f"line {number}", _parse_json(line))
            except ValueError as error:
                yield Row(f"line {number}", {}, f"it is not valid JSON ({getattr(error, 'msg', error)})")


def _json(text: str, name: str) -> Iterator[Row]:
    try:
        document = _parse_json(text)
    except ValueError as error:
        if getattr(error, "msg", None) == "Extra data":  # JSON Lines under a .json name
            yield from _json_lines(text, name)
            return
        raise InputError(f"{name} is not valid JSON ({error}): repair or export it again.") from error
    for number, item in enumerate(document if isinstance(document, list) else [document], 1):
        yield _object_row(f"item {number}", item)


def _find_header(text: str) -> tuple[int, str]:
    """The line that names a text column, and its delimiter. Spreadsheets put titles and `sep=` above it."""
    for number, line in enumerate(text.split("\n", _HEADER_SEARCH_LINES)[:_HEADER_SEARCH_LINES]):
        for delimiter in ",;\t|":
            cells = {cell.strip(' "\r').lower() for cell in line.split(delimiter)}
            if cells & {"text", "original"}:
                return number, delimiter
    return 0, ","


def _csv(text: str, name: str) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    if "\n" not in text:
        text = text.replace("\r", "\n")
    skipped, delimiter = _find_header(text)
    stream = io.StringIO(text.split("\n", skipped)[-1], newline="")
    reader = csv.reader(stream, delimiter=delimiter, strict=True)
    line = skipped + 1
    try:
        header = [cell.strip() for cell in next(reader, [])]
        named = [cell.lower() for cell in header if cell]
        if len(set(named)) < len(named):
            raise InputError(f"{name} has two columns of the same name: rename one.")
        line = skipped + reader.line_num + 1
        for cells in reader:
            where, line = f"line {line}", skipped + reader.line_num + 1
            if any(cell.strip() for cell in cells[len(header) :]):
                yield Row(where, {}, "it has more cells than the header; quote texts that hold the delimiter")
            elif any(cell.strip() for cell in cells):
                yield Row(where, {key: cell for key, cell in zip(header, cells, strict=False) if key})
    except csv.Error as error:
        raise InputError(f"{name}, line {line}, is not valid CSV ({error}): check its quotes.") from error


READERS: dict[str, Callable[[str, str], Iterator[Row]]] = {
    ".jsonl": _json_lines,
    ".json": _json,
    ".csv": _csv,
}
