"""From a table's rows to drafts: records whose labels and ids cannot be settled until all have been read."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

from mgt_core.contracts import HUMAN, MACHINE, InputError, Refusal
from mgt_core.contracts.records import FAILED
from mgt_core.data import authorship, names
from mgt_core.data.formats.nested import MAX_NESTING, TOO_DEEP
from mgt_core.data.formats.rows import Row, Table
from mgt_core.data.labels import Labels, token
from mgt_core.data.names import (
    ANSWERS,
    CLASS_COLUMNS,
    PERSON_COLUMNS,
    SPLIT_NAMES,
    WITNESS_COLUMNS,
    Place,
    Placing,
    Sense,
    class_named,
    class_of,
    is_attack,
    is_generator,
    mentions_generator,
    names_only_a_generator,
    normal,
)
from mgt_core.data.options import ReadOptions
from mgt_core.data.schema import Text, recognise
from mgt_core.text.segment import unusable

SAMPLE_ROWS = 200
_CLASS_NAMES = {HUMAN: "human", MACHINE: "machine"}
_FIELDS = ("id", "source", "lang", "model", "attack", "base_id", "group", "family_id", "split", "meta", "format")
# A column on the left stands in for the field on the right, if the table has no column of that name.
_ALIASES = {"language": "lang", "domain": "source", "generator": "model", "pair_id": "family_id", "essay_id": "id"}


class Draft(NamedTuple):
    """`id` is made from the position, and `given` is the source's own. A `label` that is text is still unread.

    `group` is a family for certain, while `in_group` is the value of a column called group, which may be one.
    """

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
    in_group: str | None
    original_label: str | None
    """The label as the table spells it. It becomes the author class if any label says more than human or machine."""
    author_class: str | None
    machine_share: float | None
    spans: Sequence[Sequence[Any]]
    """The fields of each `Span`, as a draft must survive JSON."""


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
        self._table, self._number, self._options = table, number, options
        rows = iter(table.rows)
        self._head = list(itertools.islice(rows, SAMPLE_ROWS))
        self._rows = itertools.chain(tuple(self._head), rows)
        self._placings: dict[Place, Placing] = {}
        self.labels: Labels | None = None
        self.placed = Counter[Placing]()
        """The texts that were left to the names of their folders, file or sheet."""
        self._stated: dict[tuple[names.Name, str], str] = {}
        self._recognise()

    def _recognise(self) -> None:
        table, options = self._table, self._options
        self.shape = shape = recognise(self._head, table.file, options)
        columns = {normal(key): key for row in self._head for key in row.values}
        stand_ins = (_ALIASES | shape.renamed).items()
        self._fields = {name: name for name in _FIELDS if name not in shape.used}
        self._fields |= {k: v for k, v in stand_ins if v not in columns and k not in shape.used}
        self._columns = set(columns)
        named = [name for name in columns if name not in shape.used and not shape.is_ours]
        self._witnesses = [name for name in named if name in WITNESS_COLUMNS or class_of(name) is not None]
        if shape.label_column:
            column = columns.get(shape.label_column, shape.label_column)
            human = () if shape.is_ours else options.human_label
            self.labels = Labels(table.file, column, human, table.class_names.get(column, ()), shape.needs_proof)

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

    def close(self) -> None:
        """Let go of the first rows. A folder has a reader for each of its files."""
        self._head.clear()

    def __iter__(self) -> Iterator[Draft | Skipped]:
        for position, row in enumerate(self._rows, 1):
            try:
                if row.problem:
                    raise Refusal(row.problem)
                self._admit_late_columns(row)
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
        states_authorship = self.shape.label_column and authorship.states_authorship(row.values)
        for key, value in row.values.items():
            values[name := normal(key)] = value
            if name == "meta" and isinstance(value, Mapping):
                meta.update(_plain(value))
            elif name == "format" and str(value).startswith("mgt-records/"):
                if value not in (authorship.RECORDS_FORMAT, authorship.AUTHORSHIP_FORMAT):
                    raise InputError(f"it has the format {value}, which is newer than this release. Upgrade MGT Lab")
            elif states_authorship and key in authorship.AUTHORSHIP_FIELDS:
                fields[key] = value
            elif name in self._fields and name not in ("meta", "format"):
                fields[self._fields[name]] = value
                if self._fields[name] == "family_id" and "group" in self._columns and as_string(value):
                    meta[key] = _plain(value)  # the record has one field for the two
            elif name not in self.shape.used and (value := _plain(value)) not in (None, ""):
                meta[key] = value
        return values, fields, meta

    def _admit_late_columns(self, row: Row) -> None:
        """A column of texts or labels may first appear after the rows that the shape was recognised from."""
        late = [name for name in map(normal, row.values) if name not in self._columns]
        self._columns.update(late)
        settled = self.shape.is_ours or (self.labels and self.labels.counts)
        if not settled and any(name not in self.shape.used and _could_hold_a_class(name) for name in late):
            self._head.append(row)
            self._recognise()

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
        spans = authorship.read_spans(fields.get("spans"), content)
        share = authorship.read_share(fields.get("machine_share"), spans, content)
        author_class = as_string(text.author_class or fields.get("author_class"))
        if text.fields:
            fields = fields | text.fields
            meta = meta | {k: _plain(v) for k, v in text.fields.items() if k not in _FIELDS and v is not None}
        get = {key: as_string(value) for key, value in fields.items()}.get

        id, given, base = f"{self._table.stem}-{text.pair or position}", get("id"), get("base_id")
        group, in_group = get("family_id"), get("group")
        if self.shape.is_ours:
            group, in_group = in_group, None
        split = None if self._options.ignore_split else self._split(get("split"))
        if text.side:
            given = given and (f"{given}-{text.pair}" if text.pair else given)
            group = group or (given and group_of(given, split)) or id
            base = f"{given or id}-{text.base}" if text.base else base
            id, given = f"{id}-{text.side}", given and f"{given}-{text.side}"
        attack, model, source, lang = get("attack"), get("model"), get("source"), get("lang")
        attack = attack if attack and is_attack(attack) else None
        group = group or as_string(values.get("human_id"))
        label: int | str | None = text.label
        original, column = None, self.shape.label_column
        if self.labels and column in values:
            if (label := self._noted(self.labels, values, row)) is not None:
                original = self.labels.original(values[column], label)
        elif self.labels or self.shape.heading:
            placing = self._placing(values, row)
            label, model = placing.label, model or placing.model
            if self.shape.heading and label != MACHINE:
                model = None  # the heading was no generator after all
        elif label == MACHINE and is_generator(author_class or ""):
            model = model or author_class
        return Draft(
            self._number,
            id,
            given,
            content,
            label,
            source,
            lang,
            model,
            attack,
            base,
            group,
            split,
            meta,
            in_group,
            original,
            author_class,
            share,
            tuple(map(astuple, spans)),
        )

    def _witnessed(self, values: dict[str, Any]) -> tuple[int | None, str]:
        """The class that the columns beside the label point to, and the column that does."""
        says = {_writer(name, str(values.get(name))[:100]): name for name in self._witnesses}
        return next(((writer, says[writer]) for writer in (HUMAN, MACHINE) if writer in says), (None, ""))

    def _noted(self, labels: Labels, values: dict[str, Any], row: Row) -> str | None:
        label = labels.note(values[normal(labels.column)], self._witnessed(values)[0], row.where)
        chosen = self.shape.is_ours or self._options.label_column or self._options.human_label
        name = None if chosen else names.stated_by(self._table.place + row.place)
        # A whole study, with both classes, may be called machine-generated-text.
        if label and name and (name.sense is Sense.HUMAN or normal(name.text) in ("machine", "machines")):
            self._stated.setdefault((name, label), row.where)
        return label

    def _placing(self, values: dict[str, Any], row: Row) -> Placing:
        place = self._table.place + row.place
        if self.shape.heading:  # a lone column called Claude is a generator's, unless something says otherwise
            heading = names.named(self.shape.heading)
            place += (heading._replace(sense=Sense.LIKELY) if heading.sense is Sense.PERSON else heading,)
        if place not in self._placings:
            self._placings[place] = names.placing_of(place, self._options.assumed)
        placing, (writer, column) = self._placings[place], self._witnessed(values)
        if placing.label is not None and writer is not None and writer != placing.label:
            raise InputError(
                f"the name {placing.by!r} says {_CLASS_NAMES[placing.label]}, but the {column} "
                f"{str(values[column])[:40]!r} says {_CLASS_NAMES[writer]}. Correct one of them, or choose a column "
                "with --label-column"
            )
        self.placed[placing] += 1
        return placing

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


def _could_hold_a_class(column: str) -> bool:
    return column in CLASS_COLUMNS or any(class_named(name) is not None for name in (column, column.rpartition("_")[0]))


@functools.lru_cache(maxsize=4096)
def _writer(column: str, value: str) -> int | None:
    """The class that a cell beside the label points to."""
    if (asked := class_of(column)) is not None:
        answer = ANSWERS.get(token(value) or "")
        return None if answer is None else asked if answer else 1 - asked
    if class_of(value) == HUMAN or normal(value).rpartition("_")[2] == "human":
        return HUMAN
    if column in PERSON_COLUMNS:
        return MACHINE if (class_of(value) == MACHINE and value != "Ai") or names_only_a_generator(value) else None
    machine = class_of(value) == MACHINE or "_machine_" in normal(value) or mentions_generator(value)
    return MACHINE if machine else None
