"""Shapes of data: which columns of a table hold texts, and who wrote each."""

import ast
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError
from mgt_core.data import names
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.rows import Row
from mgt_core.data.names import class_of, normal
from mgt_core.data.options import ReadOptions

RECORDS_FORMAT = "mgt-records/1"
NOT_ATTACKED = {"none", "gen", "src", "clean"}
_STANDARD = {"id", "text", "label", "source", "lang", "model", "attack"}
_NOT_WRITERS = {"prompt", "question", "context", "title", "correct_answers", "incorrect_answers", "source"}

Values = dict[str, Any]


@dataclass(slots=True)
class Text:
    """One text of a row. Its id is the row's, then `pair`, then `side`; texts of one `pair` form a group."""

    value: Any
    label: int | None = None
    side: str = ""
    pair: int = 0
    fields: Values | None = None
    """Values that replace the row's."""
    base: str | None = None
    """The side that it was attacked from."""


@dataclass(frozen=True)
class Shape:
    """`texts` takes a row's values by their normal names. The columns in `used` are not metadata."""

    name: str
    texts: Callable[[Values], Iterator[Text]]
    used: frozenset[str]
    label_column: str | None = None
    needs_proof: bool = False
    is_ours: bool = False
    """Our own format is never in doubt, so the options that describe other files do not apply to it."""
    renamed: dict[str, str] = field(default_factory=dict)
    """Columns that stand for a record's fields."""
    warning: str | None = None


def _flat(name: str, text: str, label: str | None, **more: Any) -> Shape:
    def texts(values: Values) -> Iterator[Text]:
        yield Text(values.get(text))

    return Shape(name, texts, frozenset({text, label or text}), label, **more)


def _listed(value: Any) -> list[Any]:
    """A cell's texts. Tables write a list, or SQuAD's answers, as a Python or JSON literal."""
    if isinstance(value, str) and value.startswith(("['", '["', "[]", "{'text': [", '{"text": [')):
        for parse in (json.loads, ast.literal_eval):
            try:
                value = parse(value)
                break
            except (ValueError, SyntaxError, RecursionError, MemoryError):
                continue  # prose that only starts like a literal stays as it is
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        return list(value["text"][:1])  # SQuAD lists several spellings of one answer
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _side(name: str, label: int, items: Sequence[Any], fields: Values, pair: int = 0) -> Iterator[Text]:
    for number, item in enumerate(items, 1):
        own = {normal(k): v for k, v in item.items() if k not in ("id", "text", "label")} if _is_object(item) else {}
        side = f"{name}-{number}" if number > 1 else name
        yield Text(item.get("text") if _is_object(item) else item, label, side, pair, fields | own)


def _is_object(item: Any) -> bool:
    return isinstance(item, dict)


_HUMAN_FIELDS = {"model": None, "attack": None}  # in a row with both classes, these describe the machine text


def _wide(name: str, humans: Sequence[str], machines: dict[str, str | None], warning: str | None = None) -> Shape:
    """A column for each writer. `machines` maps a column to its generator, if its name tells."""

    def texts(values: Values) -> Iterator[Text]:
        for column in humans:
            side = "human" if len(humans) == 1 else column
            yield from _side(side, HUMAN, _listed(values.get(column)) or [None], _HUMAN_FIELDS)
        for column, model in machines.items():
            side = "machine" if len(machines) == 1 else normal(model or column).replace("_", "-")
            yield from _side(side, MACHINE, _listed(values.get(column)) or [None], {"model": model} if model else {})

    return Shape(name, texts, frozenset({*humans, *machines}), renamed={"source_id": "id"}, warning=warning)


def _parallel(values: Values) -> Iterator[Text]:
    original, sampled = _listed(values.get("original")), _listed(values.get("sampled"))
    if len(original) != len(sampled):
        raise InputError(
            f"it has {len(original)} original and {len(sampled)} sampled texts. Make the lists equally long"
        )
    for number, (human, machine) in enumerate(zip(original, sampled, strict=True), 1):
        yield from _side("human", HUMAN, [human], _HUMAN_FIELDS, number)
        yield from _side("machine", MACHINE, [machine], {}, number)


def _nested(values: Values) -> Iterator[Text]:
    """MGT-Eval's rows: `original` is human, unless the row only records an attack on it."""
    meta = values["meta"] if _is_object(values.get("meta")) else {}
    items = [
        item for column in names.PAIR_COLUMNS if values.get(column) is not None for item in _listed(values[column])
    ]
    machines = list(_side("machine", MACHINE, items or [None], {}))
    originals = [] if values.get("original") is None else _listed(values["original"])
    for text in machines:
        fields = text.fields = text.fields or {}
        attack = fields.get("attack", values.get("attack"))
        if attack is None and text is machines[-1]:
            attack = str(meta.get("active_attack") or "").removeprefix("text_") or None
        fields["attack"] = None if attack is None or str(attack).lower() in NOT_ATTACKED else attack
    clean = next((text for text in machines if text.fields and not text.fields["attack"]), None)
    repeats_clean = clean and [clean.value] == [text.value for text in _side("", MACHINE, originals, {})]
    attacked = any(text.fields and text.fields["attack"] for text in machines)
    if not (meta.get("attack_dataset_only") or (repeats_clean and attacked)):
        yield from _side("human", HUMAN, originals or ([] if attacked else [None]), _HUMAN_FIELDS)
    elif clean is None and originals:
        clean = next(_side("source", MACHINE, originals, {}))
        clean.fields = (clean.fields or {}) | {"attack": None}
        machines.insert(0, clean)
    for text in machines:
        if text.fields and text.fields["attack"]:
            text.base = clean.side if clean else None
            text.fields["base_id"] = None if clean else meta.get("base_id")
        if text.fields is not None and meta.get("base_id") is not None:
            text.fields["group"] = values.get("group") or meta["base_id"]
        yield text


def _raid(values: Values) -> Iterator[Text]:
    model = normal(str(values.get("model") or ""))
    attacked = str(values.get("attack") or "none").lower() not in NOT_ATTACKED
    label = (HUMAN if model == "human" else MACHINE) if model else None
    yield Text(values.get("generation"), label, fields={"base_id": values.get("adv_source_id") if attacked else None})


class _Columns:
    """A table's column names and first rows."""

    def __init__(self, rows: Sequence[Row], file: str) -> None:
        self.file = file
        self.rows = [{normal(key): value for key, value in row.values.items()} for row in rows if row.values]
        self.given = {normal(key): key for row in rows for key in row.values}

    def __contains__(self, name: str) -> bool:
        return name in self.given

    def sample(self, column: str) -> list[Any]:
        return [row[column] for row in self.rows if row.get(column) is not None]

    def holds_prose(self, column: str, words: int = 2) -> bool:
        texts = (text for value in self.sample(column) for text in _listed(value) if isinstance(text, str))
        return any(len(text.split()) >= words or len(text) >= 8 * words for text in texts)

    def listing(self) -> str:
        return ", ".join(list(self.given.values())[:15])[:400]

    def chosen(self, name: str, option: str) -> str:
        if normal(name) not in self.given:
            raise UnreadableFile(f"{self.file} has no column {name} (found: {self.listing()}). Correct {option}.")
        return normal(name)

    def only(self, found: Sequence[str], what: str, option: str) -> str | None:
        if len(found) > 1:
            listed = " and ".join(self.given[name] for name in found)
            raise InputError(f"{self.file} could have its {what} in {listed}. Choose with {option}.")
        return next(iter(found), None)

    def label_column(self) -> str | None:
        questions = [c for c in self.given if class_of(c) is not None and not self.holds_prose(c, 3)]
        classes = [column for column in self.given if column in names.CLASS_COLUMNS]
        found = [column for column in self.given if column in names.LABEL_COLUMNS] or questions or classes
        return self.only(found, "labels", "--label-column")

    def text_column(self) -> str | None:
        found = [column for column in self.given if column in names.TEXT_COLUMNS]
        prose = [column for column in found if self.holds_prose(column)]
        return "text" if "text" in self else self.only(prose or found, "texts", "--text-column")


def _generator(column: str) -> str | None:
    """The generator that a column's name tells, as that name spells it."""
    name = column.strip()
    for ending in ("answers", "answer", "text"):
        name = name[: -len(ending) - 1] if normal(name).endswith(f"_{ending}") else name
    return None if class_of(name) is not None or normal(name).startswith("machine") else name


def _by_writer(columns: _Columns) -> Shape | None:
    """HC3, M4, MGTBench and their like: tables with a column of human texts beside those of machines."""
    machines = [
        column
        for column in columns.given
        if (class_of(column) == MACHINE or names.is_generator(column) or column.startswith(("machine_", "ai_")))
        or (column.endswith("_answer") and column != "best_answer" and "best_answer" in columns)
        if not column.startswith("human") and not column.endswith("prompt") and columns.holds_prose(column, 1)
        if not all(str(v).strip().lower() in ("0", "1", "true", "false", "") for v in columns.sample(column))
    ]
    machines = [c for c in machines if not all(_is_number(value) for value in columns.sample(c))]
    twins = [column.removeprefix("machine_") for column in machines if column.startswith("machine_")]
    humans = [c for c in columns.given if class_of(c) == HUMAN or c.removeprefix("human_") in names.TEXT_COLUMNS - {c}]
    humans += [c for c in ("human_answers", "human_reviews", "best_answer", "answers", *twins) if c in columns]
    humans += ["text"] if twins and "text" in columns else []
    if not (humans and machines and columns.holds_prose(humans[0], 1)) or class_of(str(columns.sample(humans[0])[:1])):
        return None
    name = "hc3" if humans[0] == "human_answers" else "m4" if twins else "mgtbench"
    others = [c for c in columns.given if c not in {humans[0], *machines, *_NOT_WRITERS} and columns.holds_prose(c, 30)]
    warning = others and (
        f"{columns.file} also has long texts in {', '.join(columns.given[c] for c in others)}, which were kept only "
        "as metadata. To read them, name all columns with --human-column and --machine-column."
    )
    return _wide(name, humans[:1], {c: _generator(columns.given[c]) for c in machines}, warning or None)


def _is_number(value: Any) -> bool:
    return str(value).strip().replace(".", "", 1).lstrip("-").isdecimal() or value == ""


def _paired(columns: _Columns) -> Shape | None:
    machines = [column for column in names.PAIR_COLUMNS if column in columns]
    items = [item for column in machines for value in columns.sample(column) for item in _listed(value)]
    aligned = any(_is_object(item) and "attack" in item for item in items)
    if not machines or not ("original" in columns or aligned):
        return None
    used = frozenset({"original", "label", *machines})
    bare = all(not _is_object(item) for item in items) and machines == ["sampled"]
    if bare and len(columns.rows) == 1 and isinstance(columns.rows[0].get("original"), list):
        return Shape("fastdetectgpt", _parallel, used)
    return Shape("attack-aligned" if aligned else "paired", _nested, used)


def _chosen(columns: _Columns, options: ReadOptions) -> Shape:
    humans = [columns.chosen(name, "--human-column") for name in options.human_column]
    machines = {columns.chosen(name, "--machine-column"): _generator(name) for name in options.machine_column}
    return _wide("a column for each writer", humans, machines)


def recognise(rows: Sequence[Row], file: str, options: ReadOptions) -> Shape:
    """The shape of a table, judged by its first rows."""
    columns = _Columns(rows, file)
    if not columns.given:
        problem = f" ({rows[0].where}: {rows[0].problem})" if rows and rows[0].problem else ""
        raise UnreadableFile(f"{file} holds no records{problem}. Give a file with a header and one text a row.")
    if any(str(value).startswith("mgt-records/") for value in columns.sample("format")):
        return _flat("standardised", "text", "label", is_ours=True)
    if options.human_column or options.machine_column:
        return _chosen(columns, options)
    if not (options.text_column or options.label_column):
        if "generation" in columns and "model" in columns and "label" not in columns:
            return Shape("raid", _raid, frozenset({"generation", "adv_source_id"}), renamed={"source_id": "group"})
        if not ("text" in columns and "label" in columns) and (shape := _paired(columns) or _by_writer(columns)):
            return shape

    text = columns.chosen(options.text_column, "--text-column") if options.text_column else columns.text_column()
    if text is None:
        raise UnreadableFile(
            f"{file} has no text column that is recognised (found: {columns.listing()}). "
            "Name it with --text-column, or add a header row."
        )
    label = columns.chosen(options.label_column, "--label-column") if options.label_column else columns.label_column()
    if columns.given.keys() >= {"text", "label", "src"} and label == "label":
        return _flat("mage", text, label, needs_proof=True, renamed={"src": "source"})
    if all(row.keys() >= _STANDARD for row in columns.rows):
        return _flat("standardised", text, label)
    return _flat("flat", text, label)
