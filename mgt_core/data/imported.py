"""Other tools' scores: from a table by id, or from a column of the data. A string stands for a refusal's reason."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.events import silent
from mgt_core.contracts.records import attack_facts
from mgt_core.data.drafts import as_string
from mgt_core.data.formats import files
from mgt_core.data.formats.tables import RawRow, RawTable
from mgt_core.data.names import ColumnRecogniser, normal
from mgt_core.data.options import ReadOptions, in_ascii, share_of

BLANK, MISSING = "its score is blank", "no score was given for its id"
_NOT_FINITE, _WITHHELD, _NO_NUMBER = "its score is not finite", "its score is withheld (*%)", "its score is no number"
_BOUND = "its score is only a bound, such as <1%"
_FAILED = "its score is {:g}, which marks a failure"
_COPIED = "its score was copied from the clean text: give attacked texts' scores in a file or a new column"
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,4})?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]*,[0-9]+(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_FAILURE_CODES = {-1, -9, -99, -999, -9999}
_LONGEST_RATING = 10
_ID = "id"
_SHOWN = 5
_LETTERS_COMPARED = 30


def read_scores(
    file: str | None, column: str, records: Sequence[Record], monitor: Monitor, id_column: str = _ID
) -> list[float | str]:
    """Each record's score, or the reason why it has none: by id from a table, or else from its own metadata."""
    source = Path(file).name if file else f"the column {column}"
    scores = _from_file(Path(file), column, id_column, records, monitor) if file else _from_column(column, records)
    if bounds := scores.count(_BOUND):
        monitor.warn(f"{bounds:,} scores of {source} are bounds such as <1%. They are refused: write them as numbers.")
    return scores


def parse_scores(values: Sequence[Any], source: str) -> list[float | str]:
    """Each cell's number, or why it has none. Only a whole column can tell whether a comma marks decimals."""
    if all(type(value) is float and math.isfinite(value) for value in values):
        return list(values)
    cells = [in_ascii(as_string(value) or "") for value in values]
    bare = [cell.removesuffix("%").strip() for cell in cells]
    commas = [cell for cell in bare if _THOUSANDS.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell)]
    decimal = any(not _THOUSANDS.fullmatch(cell) for cell in commas)
    if commas and not decimal and not any("." in cell or cell.count(",") > 1 for cell in commas):
        raise InputError(f"In {source}, {commas[0]} could have decimals or thousands: write the scores with a point.")
    scores: list[float | str] = []
    for cell, number in zip(cells, bare, strict=True):
        if (_DECIMAL_COMMA if decimal else _THOUSANDS).fullmatch(number):
            number = number.replace(",", "." if decimal else "")
        if _NUMBER.fullmatch(number):
            value = share_of(number) if cell.endswith("%") else float(number)
            scores.append(value if math.isfinite(value) else _NOT_FINITE)
        elif number.lower().lstrip("+-") in ("nan", "inf", "infinity"):
            scores.append(_NOT_FINITE)
        elif number.startswith(("<", ">", "≤", "≥")):
            scores.append(_BOUND)
        else:
            scores.append({"": BLANK, "*": _WITHHELD}.get(number, _NO_NUMBER))
    scored = [(cell, value) for cell, value in zip(cells, scores, strict=True) if isinstance(value, float)]
    shares = [cell for cell, _ in scored if cell.endswith("%")]
    plain = [(cell, value) for cell, value in scored if not cell.endswith("%")]
    # A bare 1 is 100% only beside other shares.
    unit = any(0 < value < 1 for _, value in plain)
    large = [cell for cell, v in plain if (abs(v) > 1 and v not in _FAILURE_CODES) or (v == 1 and not unit)]
    if shares and large:
        raise InputError(f"{source} has both {shares[0]} and {large[0]}: give every score a % sign, or none.")
    return scores


def _read_column(values: Sequence[Any], source: str) -> list[float | str]:
    """Like `parse_scores`, but a number that the rest of its column shows to be no score is not taken for one."""
    scores = _without_failures(parse_scores(values, source), source)
    numbers = [value for value in scores if isinstance(value, float)]
    shares = [number for number in numbers if not number.is_integer()]
    if shares and min(numbers) >= 0 and max(shares) < 1 < max(numbers) <= 100:
        raise InputError(
            f"{source} has {shares[0]:g} among whole numbers up to {max(numbers):g}, as when only some cells are "
            "formatted as percentages. Put all on one scale, or give every score a % sign."
        )
    return scores


def _without_failures(scores: list[float | str], source: str) -> list[float | str]:
    """Tools write -1 or -999 where they gave no score. Among votes of -1, 0 and 1 it is a score, though."""
    numbers = {value for value in scores if isinstance(value, float)}
    negative = {number for number in numbers if number < 0}
    if not negative or not negative <= _FAILURE_CODES or negative == numbers or numbers <= {-1, 0, 1}:
        return scores
    if negative == {-1} and all(number.is_integer() and number <= _LONGEST_RATING for number in numbers):
        raise InputError(
            f"In {source}, -1 could be the lowest rating or mark a failure. Make it blank if it is a failure, and "
            "otherwise add 1 to every score."
        )
    return [_FAILED.format(value) if value in negative else value for value in scores]


def _key(keys: Iterable[str], column: str, source: str) -> str | None:
    """The column's own name, or else the only one that differs from it in case or punctuation alone."""
    keys = set(keys)
    matches = [column] if column in keys else sorted(key for key in keys if normal(key) == normal(column))
    if matches[1:] or f"{column}+" in keys:
        raise InputError(f"{source} has two columns called {column}: rename one.")
    return matches[0] if matches else None


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_SHOWN]) + (f" and {len(items) - _SHOWN:,} more" if items[_SHOWN:] else "")


def _from_column(column: str, records: Sequence[Record]) -> list[float | str]:
    known = sorted(set().union(*(record.meta.keys() for record in records)))
    key = _key(known, column, "The data") or column
    scores = _read_column([record.meta.get(key) for record in records], f"the column {column}")
    if all(isinstance(value, str) for value in scores):
        raise InputError(
            f"The data has no score in a column {column!r} (its further columns: {', '.join(known) or 'none'}). "
            "Give scores:column=NAME, or scores:file=TABLE."
        )
    pairs = defaultdict(set)
    for record, value in zip(records, scores, strict=True):
        if record.group and isinstance(value, float) and record.attack is None:
            pairs[record.group].add((record.label, value))
    mixed = [{value for _, value in pair} for pair in pairs.values() if len({label for label, _ in pair}) > 1]
    if mixed and max(map(len, mixed)) == 1 < len(set().union(*mixed)):
        raise InputError(
            f"The column {column} gives both texts of every pair one score, as if a row holds several texts. "
            "Give each text a row of its own, or give scores:file=TABLE."
        )
    copied = (record.attack and key in attack_facts(record).get("copied", ()) for record in records)
    return [_COPIED if stale else value for value, stale in zip(scores, copied, strict=True)]


class _ScoreNames(ColumnRecogniser):
    """Finds the header by the id, where a table of texts is found by its text."""

    def __init__(self, column: str, id_column: str) -> None:
        super().__init__(ReadOptions(label_column=column))
        self._id = normal(id_column)

    def is_text(self, name: str) -> bool:
        return normal(name) == self._id

    def is_needed(self, name: str) -> bool:
        return self.is_text(name)


def _tables(file: Path, column: str, id_column: str, monitor: Monitor) -> Iterator[RawTable]:
    suffix = files.split_name(file)[1]
    if suffix not in files.TABLE_SUFFIXES:
        raise InputError(f"{file} is no table of scores: give a csv, tsv, xlsx, jsonl, json or parquet file.")
    with files.open_file(file, None, monitor.warn) as source:
        yield from files.tables(source, file.stem, suffix, _ScoreNames(column, id_column))


def first_scores(file: Path, rows: int) -> list[dict[str, Any]]:
    """The first rows of each sheet of a table of scores, for a user who has yet to choose its columns."""
    tables = _tables(file, "score", _ID, silent())
    return [row.values for table in tables for row in itertools.islice(table.rows, rows) if row.values]


def _entries(
    file: Path, column: str, id_column: str, monitor: Monitor
) -> Iterator[tuple[RawRow, str | None, Any, Any]]:
    """Each row, with its id, its score and its text."""
    columns, used = dict[str, None](), False
    for table in _tables(file, column, id_column, monitor):
        rows = list(table.rows)
        columns |= (keys := dict.fromkeys(key for row in rows for key in row.values))
        id, score, text = (_key(keys, name, table.file) for name in (id_column, column, "text"))
        if id and score:
            used = True
            for row in rows:
                yield row, as_string(row.values.get(id)), row.values.get(score), row.values.get(text or "")
    if not used:
        raise InputError(
            f"{file} needs the columns {id_column} and {column}, and has: {_listed(list(columns)) or 'none'}. "
            "Name the ids with id_column=, and the scores with column=."
        )


def _as_in_data(id: str, known: Container[str]) -> str:
    """A document's id is its name without the ending, and another tool may list it with the ending."""
    stem, ending = os.path.splitext(id)  # noqa: PTH122 - an id may be no path
    return stem if id not in known and stem in known and ending.lower() in files.SUFFIXES else id


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text[: 10 * _LETTERS_COMPARED].casefold()))[:_LETTERS_COMPARED]


def _from_file(
    file: Path, column: str, id_column: str, records: Sequence[Record], monitor: Monitor
) -> list[float | str]:
    known = {record.id for record in records}
    name, rows, unread, openings = file.name, [], [], dict[str, str]()
    for row, id, value, text in _entries(file, column, id_column, monitor):
        if id:
            id = _as_in_data(id, known)
            rows.append((id, value))
            openings |= {id: _letters(text)} if isinstance(text, str) else {}
        else:
            unread.append(f"{row.where}: {row.problem or 'it has no id'}")
    if unread:
        monitor.warn(f"{len(unread):,} rows of {name} were skipped. The first: {unread[0]}.")
    if others := [r.id for r in records if r.id in openings and not _letters(r.text).startswith(openings[r.id])]:
        raise InputError(
            f"{name} has other texts than the data for these ids: {_listed(others)}. Correct the ids, or if the "
            "table's column text holds something else, remove it."
        )
    given: dict[str, float | str] = {}
    clashes: dict[str, None] = {}
    for (id, _), value in zip(rows, _read_column([value for _, value in rows], name), strict=True):
        first = given.setdefault(id, value)
        if first != value and (isinstance(first, float) or isinstance(value, float)):
            clashes[id] = None
    if clashes:
        raise InputError(f"{name} gives different scores for one id: {_listed(list(clashes))}. Keep one row for each.")
    scores = [given.get(record.id, MISSING) for record in records]
    if scores.count(MISSING) == len(scores):
        raise InputError(
            f"No id of {name} ({_listed(list(given))}) is one of the data's ({_listed([r.id for r in records])}). "
            "If the data has these ids in a column, name it with --id-column."
        )
    if all(isinstance(value, str) for value in scores):
        raise InputError(f"The column {column} of {name} holds no number for these texts: name another with column=.")
    if unused := len(given.keys() - known):
        monitor.warn(
            f"{unused:,} of the {len(given):,} ids of {name} are not in the data: check that the two belong together."
        )
    return scores
