"""From a table's rows to drafts: records whose labels and ids cannot be settled until all have been read."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mgt_core.contracts import HUMAN, MACHINE, InputError, Refusal
from mgt_core.contracts.records import FAILED
from mgt_core.data.formats.jsons import MAX_NESTING, TOO_DEEP
from mgt_core.data.formats.rows import Row, Table
from mgt_core.data.labels import Labels, token
from mgt_core.data.names import (
    ANSWERS,
    CLASS_COLUMNS,
    SPLIT_NAMES,
    WITNESS_COLUMNS,
    class_named,
    class_of,
    is_attack,
    mentions_generator,
    normal,
)
from mgt_core.data.options import ReadOptions
from mgt_core.data.recognition import recognise
from mgt_core.data.shapes import RECORDS_FORMAT, Text
from mgt_core.data.text import unusable

SAMPLE_ROWS = 200
_FIELDS = ("id", "source", "lang", "model", "attack", "base_id", "group", "split", "meta", "format")
# A column on the left stands in for the field on the right, if the table has no column of that name.
_ALIASES = {"language": "lang", "domain": "source", "generator": "model", "pair_id": "group", "essay_id": "id"}


class Draft(NamedTuple):
    """`id` is made from the position, and `given` is the source's own. A `label` that is text is still unread."""

    table: int
    id: str
    given: str | None
    text: str
    label: int | str | None
    source: str | None
    lang: str | None
    model: str | None
    attack: str | None
    base_id: str | None
    group: str | None
    split: str | None
    meta: dict[str, Any]


@dataclass(frozen=True)
class Skipped:
    """An item that could not be read."""

    file: str
    where: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, {self.where}: {self.reason}"


def as_string(value: Any) -> str | None:
    if value is None or value != value:  # NaN
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip() or None


def _plain(value: Any, depth: int = 0) -> Any:
    """Metadata as JSON can hold it."""
    if value is None or isinstance(value, str | int):
        return value
    if depth >= MAX_NESTING:
        raise Refusal(TOO_DEEP)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, depth + 1) for each in value]
    return _plain(value.tolist(), depth + 1) if hasattr(value, "tolist") else str(value)


class TableReader:
    """Recognises a table's shape from its first rows, and then gives a draft or a reason for each text."""

    def __init__(self, table: Table, number: int, options: ReadOptions) -> None:
        self._ignores_split = options.ignore_split
        self._table, self._number = table, number
        rows = iter(table.rows)
        head = list(itertools.islice(rows, SAMPLE_ROWS))
        self._rows = itertools.chain(head, rows)
        self.shape = shape = recognise(head, table.file, options)
        columns = {normal(key): key for row in head for key in row.values}
        stand_ins = (_ALIASES | shape.renamed).items()
        self._fields = {name: name for name in _FIELDS if name not in shape.used}
        self._fields |= {k: v for k, v in stand_ins if v not in columns and k not in shape.used}
        self._columns = set(columns)
        named = [name for name in columns if name not in shape.used and not shape.is_ours]
        self._witnesses = [name for name in named if name in WITNESS_COLUMNS or class_of(name) is not None]
        self.warnings = [shape.warning] if shape.warning else []
        self.labels = None
        self.placed = Counter[int]()
        """The texts that were labelled by the name of their folder, file or sheet."""
        if shape.label_column:
            column = columns.get(shape.label_column, shape.label_column)
            human = () if shape.is_ours else options.human_label
            self.labels = Labels(table.file, column, human, table.class_names.get(column, ()), shape.needs_proof)

    def __iter__(self) -> Iterator[Draft | Skipped]:
        for position, row in enumerate(self._rows, 1):
            try:
                if row.problem:
                    raise Refusal(row.problem)
                values, fields, meta = self._sort(row)
                for text in self.shape.texts(values):
                    try:
                        yield self._draft(position, row, text, values, fields, meta)
                    except Refusal as refusal:
                        part = f", pair {text.pair}" * bool(text.pair) + f", {text.side} text" * bool(text.side)
                        yield Skipped(self._table.file, row.where + part, str(refusal))
            except Refusal as refusal:
                yield Skipped(self._table.file, row.where, str(refusal))
            except InputError as error:
                raise InputError(f"{self._table.file}, {row.where}: {error}.") from None

    def _sort(self, row: Row) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """All values by their normal names, those that are a record's fields, and the other metadata."""
        values, fields, meta = {}, {}, {}
        for key, value in row.values.items():
            values[name := normal(key)] = value
            if name not in self._columns:
                self._note_late_column(name, row.where)
            if name == "meta" and isinstance(value, Mapping):
                meta.update(_plain(value))
            elif name == "format" and str(value).startswith("mgt-records/"):
                if value != RECORDS_FORMAT:
                    raise InputError(f"it has the format {value}, which is newer than this release. Upgrade MGT Lab")
            elif name in self._fields and name not in ("meta", "format"):
                fields[self._fields[name]] = value
            elif name not in self.shape.used and (value := _plain(value)) not in (None, ""):
                meta[key] = value
        return values, fields, meta

    def _note_late_column(self, name: str, where: str) -> None:
        self._columns.add(name)
        writer = name.removesuffix("s").removesuffix("_answer")
        if name not in self.shape.used and (class_named(writer) is not None or name in CLASS_COLUMNS):
            self.warnings.append(
                f"{self._table.file}, {where}: the column {name} first appears after {SAMPLE_ROWS} rows, so it was "
                "kept only as metadata. If it holds texts or labels, give it to the first row too."
            )

    def _draft(
        self, position: int, row: Row, text: Text, values: dict[str, Any], fields: dict[str, Any], meta: dict[str, Any]
    ) -> Draft:
        content = text.value
        if not isinstance(content, str):
            raise Refusal("it has no text" if as_string(content) is None else "its text is not a string")
        facts = meta.get("attack") if self.shape.is_ours and fields.get("attack") else None
        failed = not content and isinstance(facts, dict) and facts.get("status") == FAILED
        if not failed and (problem := unusable(content)):
            raise Refusal(problem)
        if text.fields:
            fields = fields | text.fields
            meta = meta | {k: _plain(v) for k, v in text.fields.items() if k not in _FIELDS and v is not None}
        get = {key: as_string(value) for key, value in fields.items()}.get

        id, given, group, base = f"{self._table.stem}-{text.pair or position}", get("id"), get("group"), get("base_id")
        split = None if self._ignores_split else self._split(get("split"))
        if text.side:
            given = given and (f"{given}-{text.pair}" if text.pair else given)
            group = group or (given and group_of(given, split)) or id
            base = f"{given or id}-{text.base}" if text.base else base
            id, given = f"{id}-{text.side}", given and f"{given}-{text.side}"
        attack, model, source = get("attack"), get("model"), get("source")
        attack = attack if attack and is_attack(attack) else None
        label = self._label(text, values, row.where)
        group = group or as_string(values.get("human_id"))
        return Draft(
            self._number, id, given, content, label, source, get("lang"), model, attack, base, group, split, meta
        )

    def _label(self, text: Text, values: dict[str, Any], where: str) -> int | str | None:
        column = self.shape.label_column
        if not (self.labels and column):
            return text.label
        says = {_writer(name, str(values.get(name))[:100]) for name in self._witnesses}
        writer = HUMAN if HUMAN in says else MACHINE if MACHINE in says else None
        if column in values or self._table.label is None:
            return self.labels.note(values.get(column), writer, where)
        if writer not in (None, self._table.label):
            raise InputError(
                "the name of its file or folder says one class, and its columns the other. "
                "Rename it, or choose a column with --label-column"
            )
        self.placed[self._table.label] += 1
        return self._table.label

    def _split(self, name: str | None) -> str | None:
        if name is None:
            return self._table.split
        if normal(name) not in SPLIT_NAMES:
            raise InputError(
                f"the split {name[:40]!r} is not understood. Use train, validation or test, or rename the column"
            )
        return SPLIT_NAMES[normal(name)]


def group_of(id: str, split: str | None) -> str:
    """The group of the records that share a source's id. Files often number each split from 1 again."""
    return f"{split}/{id}" if split else id


@functools.lru_cache(maxsize=4096)
def _writer(column: str, value: str) -> int | None:
    """The class that a cell beside the label points to."""
    if (asked := class_of(column)) is not None:
        answer = ANSWERS.get(token(value) or "")
        return None if answer is None else asked if answer else 1 - asked
    if class_of(value) == HUMAN or normal(value).rpartition("_")[2] == "human":
        return HUMAN
    machine = class_of(value) == MACHINE or "_machine_" in normal(value) or mentions_generator(value)
    return MACHINE if machine else None
