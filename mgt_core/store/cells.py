"""CSV cells that a spreadsheet shows as they are."""

import json
import re
from collections.abc import Iterable
from typing import Any

# A spreadsheet runs a cell that starts like this. The apostrophe is included so that escaping can be undone.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r']")
# Some spreadsheets split a line at semicolons or tabs, and would then find a formula inside a cell.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def to_cell(value: Any) -> str:
    if value is None:
        return ""
    if type(value) in (float, int):
        return repr(value)
    text = (
        (f"'{value}" if _FORMULA.match(value) else value)
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
    )
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def to_line(values: Iterable[Any]) -> str:
    return ",".join(map(to_cell, values))


def from_cell(cell: str) -> str | None:
    """The text of a cell that the csv module has read."""
    return cell.removeprefix("'") or None
