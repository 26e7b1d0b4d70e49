"""From a table's rows to drafts: records whose labels and ids cannot be settled until all have been read."""

import functools
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mgt_core.contracts import HUMAN, MACHINE, InputError, Record, Refusal, Span
from mgt_core.contracts.records import FAILED
from mgt_core.data import dataset, gold_spans, names
from mgt_core.data.dataset import BadSpans, Skipped
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.nested import MAX_NESTING, TOO_DEEP
from mgt_core.data.formats.tables import RawRow, RawTable
from mgt_core.data.labels import LabelColumn, label_token
from mgt_core.data.names import NameLabel, NamePath, Sense, class_of, normal
from mgt_core.data.options import ReadOptions
from mgt_core.data.schema import RowText, Values, recognise
from mgt_core.text.segment import unusable

SAMPLE_ROWS = 200
_CLASS_NAMES = {HUMAN: "human", MACHINE: "machine"}
_FIELDS = ("id", "source", "lang", "model", "attack", "base_id", "group", "family_id", "split", "meta", "format")
# A column on the left stands in for the field on the right, if the table has no column of that name.
_ALIASES = {"language": "lang", "domain": "source", "generator": "model", "pair_id": "family_id", "essay_id": "id"}


class Draft(NamedTuple):
    """A record in the making. Until all tables have been read, it has no label and an id from its position."""

    table: int
    given_id: str | None
    """The id in the source, if there is one."""
    label: int | str | None
    """A string has no class yet."""
    original_label: str | None
    """The label as the table spells it. It becomes the author class if any label says more than human or machine."""
    group_column: str | None
    """The value of a column called group, which may be a family. The record's own group is one for certain."""
    label_of_spans: int | None
    """The label that follows from its gold spans, if another data set's format gave some."""
    record: Record


class _Cells(NamedTuple):
    """All of a row's `values` by their normal names, those that are a record's `fields`, and the other metadata."""

    values: Values
    fields: Values
    meta: Values


class TableReader:
    """Recognises a table's shape from its first rows, and then gives a draft or a reason for each text."""

    def __init__(self, table: RawTable, number: int, options: ReadOptions) -> None:
        self._table, self._number, self._options = table, number, options
        rows = iter(table.rows)
        self._head = list(itertools.islice(rows, SAMPLE_ROWS))
        self._rows = itertools.chain(tuple(self._head), rows)
        self._label_of_path: dict[NamePath, NameLabel] = {}
        self.labels: LabelColumn | None = None
        self.name_labels = Counter[NameLabel]()
        """How many texts got each label from the names of their folders, file or sheet."""
        self._stated: dict[tuple[names.Name, str], str] = {}
        self._recognise()

    def _recognise(self) -> None:
        table, options = self._table, self._options
        self.shape = shape = recognise(self._head, table.file, options)
        columns = {normal(key): key for row in self._head for key in row.values}
        stand_ins = (_ALIASES | shape.renamed).items()
        self._fields = {name: name for name in _FIELDS if name not in shape.used}
        self._fields |= {k: v for k, v in stand_ins if v not in columns and k not in shape.used}
        if options.id_column and not shape.is_ours:
            if (chosen := normal(options.id_column)) not in columns:
                found = ", ".join(list(columns.values())[:15])[:400]
                raise UnreadableFile(
                    f"{table.file} has no column {options.id_column} (found: {found}). Correct --id-column."
                )
            self._fields = {name: field for name, field in self._fields.items() if field != "id"} | {chosen: "id"}
        self._columns = set(columns)
        named = [name for name in columns if name not in shape.used and not shape.is_ours]
        self._writer_columns = [name for name in named if name in names.WRITER_COLUMNS or class_of(name) is not None]
        if shape.label_column:
            column = columns.get(shape.label_column, shape.label_column)
            human = () if shape.is_ours else options.human_label
            self.labels = LabelColumn(table.file, column, human, table.class_names.get(column, ()), shape.needs_proof)

    def meanings(self) -> dict[str, int]:
        """The class of each label in the label column, once all rows have been read."""
        if not self.labels:
            return {}
        meanings = self.labels.meanings()
        for (name, label), where in self._stated.items():
            if (meanings[label] == HUMAN) != (name.sense is Sense.HUMAN):
                raise InputError(
                    f"{self._table.file}, {where}: the name {name.text!r} says {name.sense.name.lower()}, but the "
                    f"{self.labels.column} {label!r} says {_CLASS_NAMES[meanings[label]]}. Correct one of them, or "
                    f"pass --label-column {self.labels.column} to go by the column."
                )
        return meanings

    def __iter__(self) -> Iterator[Draft | Skipped]:
        for position, row in enumerate(self._rows, 1):
            try:
                if row.problem:
                    raise Refusal(row.problem)
                self._admit_late_columns(row)
                cells = self._sort_cells(row)
                for text in self.shape.texts(cells.values):
                    try:
                        yield self._draft(position, row, text, cells)
                    except Refusal as refusal:
                        where = f"{row.where}, pair {text.pair}" if text.pair else row.where
                        where += f", {text.side} text" if text.side else ""
                        yield Skipped(self._table.file, where, str(refusal))
                    except BadSpans as problem:  # to skip it would change every figure on spans
                        id = as_string(cells.fields.get("id")) or f"{self._table.stem}-{position}"
                        raise InputError(f"in the record {id[:200]!r}, {problem}. Correct or remove it") from None
            except Refusal as refusal:
                yield Skipped(self._table.file, row.where, str(refusal))
            except InputError as error:
                raise InputError(f"{self._table.file}, {row.where}: {error}.") from None
        self._head.clear()  # a folder keeps a reader for each of its files

    def _sort_cells(self, row: RawRow) -> _Cells:
        values, fields, meta = {}, {}, {}
        has_authorship = self.shape.label_column and dataset.states_authorship(row.values)
        for key, value in row.values.items():
            values[name := normal(key)] = value
            if name == "meta" and (further := _as_mapping(value)) is not None:
                meta.update(_plain(further))
            elif name == "format" and str(value).startswith("mgt-records/"):
                if value not in (dataset.RECORDS_FORMAT, dataset.AUTHORSHIP_FORMAT):
                    raise InputError(f"it has the format {value}, which is newer than this release. Upgrade MGT Lab")
            elif has_authorship and key in dataset.AUTHORSHIP_FIELDS:
                fields[key] = value.tolist() if hasattr(value, "tolist") else value
            elif name in self._fields and name not in ("meta", "format"):
                fields[self._fields[name]] = value
                if self._fields[name] == "family_id" and "group" in self._columns and as_string(value):
                    meta[key] = _plain(value)  # the record has one field for the two
            elif name not in self.shape.used and (value := _plain(value)) not in (None, ""):
                meta[key] = value
        return _Cells(values, fields, meta)

    def _admit_late_columns(self, row: RawRow) -> None:
        """A column of texts or labels may first appear after the rows that the shape was recognised from."""
        late = [name for name in map(normal, row.values) if name not in self._columns]
        self._columns.update(late)
        settled = self.shape.is_ours or (self.labels and self.labels.counts)
        if not settled and any(name not in self.shape.used and _could_hold_a_class(name) for name in late):
            self._head.append(row)
            self._recognise()

    def _draft(self, position: int, row: RawRow, text: RowText, cells: _Cells) -> Draft:
        content, (values, fields, meta) = text.value, cells
        if not isinstance(content, str):
            raise Refusal("it has no text" if as_string(content) is None else "its text is not a string")
        facts = meta.get("attack") if self.shape.is_ours and fields.get("attack") else None
        failed = not content and isinstance(facts, dict) and facts.get("status") == FAILED
        if not failed and (problem := unusable(content)):
            raise Refusal(problem)
        spans = dataset.read_spans(fields.get("spans"), content)
        author_class, label_of_spans = as_string(text.author_class or fields.get("author_class")), None
        if gold := None if text.side or "spans" in fields else self._gold_spans(row, cells, content):
            spans, meta = gold
            label_of_spans, author_class = MACHINE if spans else HUMAN, _author_class(spans, content)
        share = dataset.read_share(fields.get("machine_share"), spans, content)
        if text.fields:
            fields = fields | text.fields
            meta = meta | {k: _plain(v) for k, v in text.fields.items() if k not in _FIELDS and v is not None}
        get = {key: as_string(value) for key, value in fields.items()}.get

        id, given, base = f"{self._table.stem}-{text.pair or position}", get("id"), get("base_id")
        group, group_column = get("family_id"), get("group")
        if self.shape.is_ours:
            group, group_column = group_column, None
        split = None if self._options.ignore_split else self._split(get("split"))
        if text.side:
            given = given and (f"{given}-{text.pair}" if text.pair else given)
            group = group or (given and group_of(given, split)) or id
            base = f"{given or id}-{text.base}" if text.base else base
            id, given = f"{id}-{text.side}", given and f"{given}-{text.side}"
        attack, model, source, lang = get("attack"), get("model"), get("source"), get("lang")
        attack = attack if attack and names.is_attack(attack) else None
        group = group or as_string(values.get("human_id"))
        label: int | str | None = text.label
        original, column = None, self.shape.label_column
        if self.labels and column in values:
            if (label := self._note_label(self.labels, values, row)) is not None:
                original = self.labels.original(values[column], label)
        elif self.labels or self.shape.heading:
            name_label = self._name_label(values, row)
            label, model = name_label.label, model or name_label.model
            if self.shape.heading and label != MACHINE:
                model = None  # the heading was no generator after all
        elif label == MACHINE and names.is_generator(author_class or ""):
            model = model or author_class
        record = Record(
            id, content, None, source, lang, model, attack, base, group, split, meta, author_class, share, spans
        )
        label = label_of_spans if label is None else label
        return Draft(self._number, given, label, original, group_column, label_of_spans, record)

    def _gold_spans(self, row: RawRow, cells: _Cells, text: str) -> tuple[tuple[Span, ...], Values] | None:
        """A row's gold spans, if it has any, and its metadata without the columns that held them."""
        if self.shape.is_ours or not (self.shape.span_column or self._columns & gold_spans.HOLDERS):
            return None
        values = {normal(key): value for key, value in cells.meta.items()} | cells.values
        column = self.shape.span_column or gold_spans.column_of(values, self._options.expects_spans)
        if column is None or gold_spans.parsed(values.get(column)) is None:
            return None
        meta = {key: value for key, value in cells.meta.items() if normal(key) not in (column, gold_spans.SENTENCES)}
        return gold_spans.read(column, values, text, lost_returns=row.lost_returns), meta

    def _writer_beside_label(self, values: Values) -> tuple[int | None, str]:
        """The class that the columns beside the label point to, and the column that does."""
        says = {_writer(name, str(values.get(name))[:100]): name for name in self._writer_columns}
        return next(((writer, says[writer]) for writer in (HUMAN, MACHINE) if writer in says), (None, ""))

    def _note_label(self, labels: LabelColumn, values: Values, row: RawRow) -> str | None:
        label = labels.note(values[normal(labels.column)], self._writer_beside_label(values)[0], row.where)
        chosen = self.shape.is_ours or self._options.label_column or self._options.human_label
        name = None if chosen else names.stated_by(self._table.name_path + row.name_path)
        # A whole study, with both classes, may be called machine-generated-text.
        if label and name and (name.sense is Sense.HUMAN or normal(name.text) in ("machine", "machines")):
            self._stated.setdefault((name, label), row.where)
        return label

    def _name_label(self, values: Values, row: RawRow) -> NameLabel:
        name_path = self._table.name_path + row.name_path
        if self.shape.heading:  # a lone column called Claude is a generator's, unless something says otherwise
            heading = names.named(self.shape.heading)
            name_path += (heading._replace(sense=Sense.LIKELY) if heading.sense is Sense.PERSON else heading,)
        if name_path not in self._label_of_path:
            self._label_of_path[name_path] = names.label_from_names(name_path, self._options.assumed)
        name_label, (writer, column) = self._label_of_path[name_path], self._writer_beside_label(values)
        if name_label.label is not None and writer is not None and writer != name_label.label:
            raise InputError(
                f"the name {name_label.by!r} says {_CLASS_NAMES[name_label.label]}, but the {column} "
                f"{str(values[column])[:40]!r} says {_CLASS_NAMES[writer]}. Correct one of them, or choose a column "
                "with --label-column"
            )
        self.name_labels[name_label] += 1
        return name_label

    def _split(self, name: str | None) -> str | None:
        if name is None:
            return self._table.split
        if normal(name) not in names.SPLIT_VALUES:
            raise InputError(
                f"the split {name[:40]!r} is not understood. Use train, validation or test, or rename the column"
            )
        return names.SPLIT_VALUES[normal(name)]


def as_string(value: Any) -> str | None:
    """A cell as trimmed text, in which 7.0 is 7. None if it is empty."""
    if value is None or value != value:  # NaN
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip() or None


def _as_mapping(cell: Any) -> Mapping[str, Any] | None:
    """A table that cannot nest writes an object as JSON."""
    if isinstance(cell, str) and cell.startswith("{"):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell if isinstance(cell, Mapping) else None


def _author_class(spans: Sequence[Span], text: str) -> str | None:
    """It is mixed if a person wrote anything outside these spans."""
    edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(text)]
    is_mixed = spans and any(text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))
    return "mixed" if is_mixed else None


def _plain(value: Any, depth: int = 0) -> Any:
    """Metadata as JSON can hold it."""
    if value is None or isinstance(value, str | int):
        return value
    if depth >= MAX_NESTING:
        raise Refusal(TOO_DEEP)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, depth + 1) for inner in value]
    return _plain(value.tolist(), depth + 1) if hasattr(value, "tolist") else str(value)


def group_of(id: str, split: str | None) -> str:
    """The group of the records that share a source's id. Files often number each split from 1 again."""
    return f"{split}/{id}" if split else id


def _could_hold_a_class(column: str) -> bool:
    return column in names.CLASS_COLUMNS or any(
        names.class_named(name) is not None for name in (column, column.rpartition("_")[0])
    )


@functools.lru_cache(maxsize=4096)
def _writer(column: str, value: str) -> int | None:
    """The class that a cell beside the label points to."""
    if (asked := class_of(column)) is not None:
        answer = names.ANSWERS.get(label_token(value) or "")
        return None if answer is None else asked if answer else 1 - asked
    if class_of(value) == HUMAN or normal(value).rpartition("_")[2] == "human":
        return HUMAN
    if column in names.PERSON_COLUMNS:
        machine = (class_of(value) == MACHINE and value != "Ai") or names.names_only_a_generator(value)
    else:
        machine = class_of(value) == MACHINE or "_machine_" in normal(value) or names.mentions_generator(value)
    return MACHINE if machine else None
