"""Other tools' scores: from a table by id, or from a column of the data. A string stands for a refusal's reason."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.records import attack_facts
from mgt_core.data.drafts import as_string
from mgt_core.data.formats import documents, files
from mgt_core.data.formats.rows import Row
from mgt_core.data.names import Vocabulary, normal
from mgt_core.data.options import ReadOptions

BLANK, MISSING = "its score is blank", "no score was given for its id"
_NOT_FINITE, _WITHHELD, _NO_NUMBER = "its score is not finite", "its score is withheld (*%)", "its score is no number"
_COPIED = "its score was copied from the clean text: give attacked texts' scores in a file or a new column"
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,4})?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]*,[0-9]+(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_ID = "id"
_SHOWN = 5


def _cell(value: Any) -> str:
    return (as_string(value) or "").replace("−", "-")


def parse_scores(values: Sequence[Any], source: str) -> list[float | str]:
    """A column is read as a whole, as that alone can tell whether a comma marks decimals."""
    cells = [_cell(value) for value in values]
    bare = [cell.removesuffix("%").strip() for cell in cells]
    commas = [cell for cell in bare if _THOUSANDS.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell)]
    decimal = any(not _THOUSANDS.fullmatch(cell) for cell in commas)
    if commas and not decimal and not any("." in cell or cell.count(",") > 1 for cell in bare):
        raise InputError(f"In {source}, {commas[0]} could have decimals or thousands: write the scores with a point.")
    found: list[float | str] = []
    for cell, number in zip(cells, bare, strict=True):
        if (_DECIMAL_COMMA if decimal else _THOUSANDS).fullmatch(number):
            number = number.replace(",", "." * decimal)
        if _NUMBER.fullmatch(number):
            value = float(Decimal(number) / (100 if cell.endswith("%") else 1))
            found.append(value if math.isfinite(value) else _NOT_FINITE)
        elif number.lower().lstrip("+-") in ("nan", "inf", "infinity"):
            found.append(_NOT_FINITE)
        else:
            found.append({"": BLANK, "*": _WITHHELD}.get(number, _NO_NUMBER))
    scored = [(cell, value) for cell, value in zip(cells, found, strict=True) if isinstance(value, float)]
    shares = [cell for cell, _ in scored if cell.endswith("%")]
    large = [cell for cell, value in scored if not cell.endswith("%") and abs(value) > 1]
    if shares and large:
        raise InputError(f"{source} has both {shares[0]} and {large[0]}: give every score a % sign, or none.")
    return found


def _value(values: Mapping[str, Any], column: str) -> Any:
    if column in values:
        return values[column]
    return next((value for key, value in values.items() if normal(key) == normal(column)), None)


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_SHOWN]) + (f" and {len(items) - _SHOWN:,} more" if items[_SHOWN:] else "")


def from_column(column: str, records: Sequence[Record]) -> list[float | str]:
    found = parse_scores([_value(record.meta, column) for record in records], f"the column {column}")
    if all(isinstance(value, str) for value in found):
        known = ", ".join(sorted({key for record in records for key in record.meta})) or "none"
        raise InputError(
            f"The data has no score in a column {column!r} (its further columns: {known}). "
            "Give scores:column=NAME, or scores:file=TABLE."
        )
    copied = (normal(column) in map(normal, attack_facts(record).get("copied", ())) for record in records)
    return [_COPIED if stale else value for value, stale in zip(found, copied, strict=True)]


class _ScoreNames(Vocabulary):
    """Finds the header by the id, where a table of texts is found by its text."""

    def is_text(self, name: str) -> bool:
        return normal(name) == _ID

    def is_needed(self, name: str) -> bool:
        return self.is_text(name)


def _rows(file: Path, column: str, monitor: Monitor) -> Iterator[Row]:
    suffix = files.split_name(file)[1]
    if suffix not in files.SUFFIXES or suffix in documents.READERS:
        raise InputError(f"{file} is no table of scores: give a csv, tsv, xlsx, jsonl, json or parquet file.")
    columns, wanted, used = dict[str, None](), {_ID, normal(column)}, False
    with files.open_file(file, None, monitor.warn) as source:
        for table in files.tables(source, file.stem, suffix, _ScoreNames(ReadOptions(label_column=column))):
            rows = list(table.rows)
            own = dict.fromkeys(key for row in rows for key in row.values)
            names = [normal(key) for key in own]
            columns |= own
            if wanted <= set(names):
                if twice := [name for name in wanted if names.count(name) > 1 or f"{column}+" in own]:
                    raise InputError(f"{table.file} has two columns called {twice[0]}: rename one.")
                used = True
                yield from rows
    if not used:
        raise InputError(
            f"{file} needs the columns id and {column}, and has: {_listed(list(columns)) or 'none'}. "
            "Rename them, or name the scores with column=."
        )


def from_file(file: str, column: str, records: Sequence[Record], monitor: Monitor) -> list[float | str]:
    name, rows, unread = Path(file).name, [], []
    for row in _rows(Path(file), column, monitor):
        if id := as_string(_value(row.values, _ID)):
            rows.append((id, _value(row.values, column)))
        else:
            unread.append(f"{row.where}: {row.problem or 'it has no id'}")
    if unread:
        monitor.warn(f"{len(unread):,} rows of {name} were skipped. The first: {unread[0]}.")
    given = defaultdict(set)
    for (id, _), value in zip(rows, parse_scores([value for _, value in rows], name), strict=True):
        given[id].add(value)
    if clashes := [id for id, own in given.items() if len(own) > 1 and any(isinstance(v, float) for v in own)]:
        raise InputError(f"{name} gives different scores for one id: {_listed(clashes)}. Keep one row for each.")
    found = [min(given.get(record.id, {MISSING})) for record in records]
    if all(value == MISSING for value in found):
        raise InputError(
            f"No id of {name} ({_listed(list(given))}) is one of the data's ({_listed([r.id for r in records])}). "
            "To see the data's ids, run: mgt data DATA --out records.jsonl"
        )
    if all(isinstance(value, str) for value in found):
        raise InputError(f"The column {column} of {name} holds no number for these texts: name another with column=.")
    if unused := len(given.keys() - {record.id for record in records}):
        monitor.log(f"{unused:,} of the {len(given):,} ids of {name} are not in the data.")
    return found
