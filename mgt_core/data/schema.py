"""Which columns of a table hold the texts and say who wrote them, told from its header and first rows.

The first 200 rows decide, and case and punctuation in column names do not matter. Other columns become metadata.

| Shape | Recognised by | The human texts |
|---|---|---|
| `flat` | a column such as `text`, `essay`, `content` or `answer` | by label |
| `standardised` | flat, with `id`, `source`, `lang`, `model` and `attack` | by label |
| `semeval-b` | flat, with labels up to 5 that `model` confirms | label 0 |
| `semeval-c` | only `id`, `text`, and a `label` that is a word's index | their boundary is at their end |
| `sentences` | a list under `sentences`, and no text column | by label |
| `mage` | `text`, `label`, `src` | the label of the sources that end in `_human` |
| `raid` | `generation`, `model` | `model` is `human` |
| `hc3` | `human_answers`, `chatgpt_answers` | the first list |
| `m4` | `human_text` and `machine_text`, or `X` and `machine_X` | the first column |
| `mgtbench` | `human`, `Best Answer` or `answers`, beside a column for each generator | that column |
| `one writer` | one column, named `human`, `machine` or after a generator | those under `human` |
| `fastdetectgpt` | one object with the lists `original` and `sampled` | `original` |
| `paired` | `original`, with `sample`, `sampled`, `rewritten` or `polished` | `original` |
| `attack-aligned` | a list `sample` whose items have an `attack` | `original`, unless the row only records an attack |
"""

import ast
import copy
import json
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError
from mgt_core.data import gold_spans, names
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.tables import RawRow
from mgt_core.data.labels import label_token, says_more
from mgt_core.data.names import class_named, class_of, is_attack, normal
from mgt_core.data.options import ReadOptions
from mgt_core.text.segment import count_words

_STRING = re.compile("|".join(rf"{quote}(?:[^{quote}\\\n]|\\.)*{quote}" for quote in "'\""))
Values = dict[str, Any]
_STANDARD = {"id", "text", "label", "source", "lang", "model", "attack"}
_NOT_WRITERS = {"prompt", "question", "context", "title", "correct_answers", "incorrect_answers", "source"}
_CONTENTS = names.TEXT_COLUMNS | {"answers", "reviews", "output", "completion", "story", "summary"}
_PROSE_WORDS = 30
_MOST_CLASSES, _MOST_RATINGS = 5, 11
_HUMAN_FIELDS: Values = {"model": None, "attack": None}  # in a row with both classes, these describe the machine text


@dataclass(slots=True)
class RowText:
    """One text of a row. Its id is the row's, then `pair`, then `side`; texts of one `pair` form a group."""

    value: Any
    label: int | None = None
    side: str = ""
    pair: int = 0
    fields: Values = field(default_factory=dict)
    """Values that replace the row's."""
    base: str | None = None
    """The side that it was attacked from."""
    author_class: Any = None


@dataclass(frozen=True)
class Shape:
    """A table's layout. `texts` takes a row's values by their normal names. The columns in `used` are not metadata."""

    name: str
    texts: Callable[[Values], Iterable[RowText]]
    used: frozenset[str]
    label_column: str | None = None
    needs_proof: bool = False
    """Whether another column must show which label is human, as in MAGE."""
    is_ours: bool = False
    """Our own format is never in doubt, so the options that describe other files do not apply to it."""
    renamed: dict[str, str] = field(default_factory=dict)
    """Columns that stand for a record's fields."""
    warning: str | None = None
    heading: str | None = None
    """The name of the only column of texts, where that is all that labels them."""
    span_column: str | None = None
    """The column of gold spans, where its name alone would not say so."""


class _Columns:
    """A table's column names and first rows."""

    def __init__(self, rows: Sequence[RawRow], file: str) -> None:
        self.file = file
        self.rows = [{normal(key): value for key, value in row.values.items()} for row in rows if row.values]
        self.given = {normal(key): key for row in rows for key in row.values}
        self.listing = ", ".join(list(self.given.values())[:15])[:400]

    def sample(self, column: str) -> list[Any]:
        return [row[column] for row in self.rows if row.get(column) is not None]

    def words(self, column: str) -> float:
        """The usual length of the column's texts."""
        texts = [text for value in self.sample(column) for text in _listed(value) if isinstance(text, str) and text]
        return statistics.median(count_words(text[:2000]) for text in texts) if texts else 0

    def holds_codes(self, column: str) -> bool:
        """Whether it holds yes and no, numbers or the names of classes, rather than texts."""
        labels = {label_token(value) for value in self.sample(column) if not isinstance(value, list | dict)} - {None}
        codes = (v in names.ANSWERS or normal(v).replace("_", "").isdigit() for v in map(str, labels))
        return bool(labels) and (all(codes) or all(class_named(str(value)) is not None for value in labels))

    def chosen(self, name: str, option: str) -> str:
        if normal(name) not in self.given:
            raise UnreadableFile(f"{self.file} has no column {name} (found: {self.listing}). Correct {option}.")
        return normal(name)

    def only(self, candidates: Sequence[str], what: str, option: str) -> str | None:
        if len(candidates) > 1:
            both = " and ".join(self.given[name] for name in candidates)
            raise InputError(f"{self.file} could have its {what} in {both}. Choose with {option}.")
        return next(iter(candidates), None)

    def label_columns(self) -> list[str]:
        named = [column for column in self.given if class_of(column) is not None]
        questions = [column for column in named if column.startswith("is") or self.holds_codes(column)]
        classes = [column for column in self.given if column in names.CLASS_COLUMNS]
        return [column for column in self.given if column in names.LABEL_COLUMNS] or questions or classes

    def text_columns(self) -> list[str]:
        known = [column for column in self.given if column in names.TEXT_COLUMNS]
        return ["text"] if "text" in self.given else [column for column in known if self.words(column) > 1] or known


def recognise(rows: Sequence[RawRow], file: str, options: ReadOptions) -> Shape:
    """The shape of a table with these first rows. It raises `InputError` if none fits, or several do."""
    columns = _Columns(rows, file)
    if not columns.given:
        problem = f" ({rows[0].where}: {rows[0].problem})" if rows and rows[0].problem else ""
        raise UnreadableFile(f"{file} holds no records{problem}. Give a file with a header and one text a row.")
    if any(str(value).startswith("mgt-records/") for value in columns.sample("format")):
        return _flat_shape("standardised", "text", "label", is_ours=True)
    if options.human_column or options.machine_column:
        humans = [columns.chosen(name, "--human-column") for name in options.human_column]
        machines = [columns.chosen(name, "--machine-column") for name in options.machine_column]
        return _wide_shape(columns, "a column for each writer", humans, machines)
    if shape := _labelled_in_parts(columns, options):
        return shape
    # A table that labels its texts is taken at its word, whatever its other columns are called.
    labelled = options.text_column or options.label_column or (columns.text_columns() and columns.label_columns())
    shape = None if labelled else _raid(columns) or _paired(columns) or _by_writer(columns) or _one_writer(columns)
    return shape or _flat(columns, options)


def _flat_shape(name: str, text: str, label: str, **more: Any) -> Shape:
    return Shape(name, lambda values: [RowText(values.get(text))], frozenset({text, label}), label, **more)


def _labelled_in_parts(columns: _Columns, options: ReadOptions) -> Shape | None:
    """A table that gives its texts as sentences, or whose label column holds gold spans and no classes."""
    sentences = gold_spans.SENTENCES
    are_listed = any(isinstance(gold_spans.parsed(cell), list) for cell in columns.sample(sentences))
    spans = options.span_column and normal(options.span_column)
    if spans and "meta" not in columns.given:
        columns.chosen(str(options.span_column), "--span-column")
    labels = [column for column in columns.given if column in names.LABEL_COLUMNS]
    for column in () if spans or options.label_column or options.human_label else labels:
        has_lists = any(isinstance(gold_spans.parsed(cell), list) for cell in columns.sample(column))
        if (has_lists and (are_listed or options.expects_spans)) or _holds_boundaries(columns, column, options):
            spans = column
    has_text = options.text_column or columns.text_columns()
    if not spans and (has_text or not are_listed):
        return None
    rest = copy.copy(columns)
    rest.given = {name: given for name, given in columns.given.items() if name != spans}
    if are_listed and not has_text:
        label = next(iter(rest.label_columns()), "label")
        shape = Shape(
            sentences, lambda row: [RowText(gold_spans.text_of(row.get(sentences)))], frozenset({label}), label
        )
    else:
        shape = _flat(rest, options)
    is_boundary = spans in labels and not any(isinstance(gold_spans.parsed(c), list) for c in columns.sample(spans))
    label_column = None if shape.label_column == spans else shape.label_column
    return replace(shape, name="semeval-c" if is_boundary else shape.name, span_column=spans, label_column=label_column)


def _holds_boundaries(columns: _Columns, column: str, options: ReadOptions) -> bool:
    """SemEval-2024 task 8C has only an id, a text, and a label that is the index of a word."""
    labels = [label_token(cell) or "" for cell in columns.sample(column)]
    if not labels or not all(label.isdecimal() for label in labels):
        return False
    if options.expects_spans and not any(name in columns.given for name in (*gold_spans.COLUMNS, "spans", "boundary")):
        return max(map(int, labels)) > _MOST_CLASSES
    return columns.given.keys() == {"id", "text", column} and len(set(labels)) > _MOST_RATINGS


def _literal(text: str) -> Any:
    """NumPy writes a list without commas, and Python would join its strings into one."""
    if re.fullmatch(r"\[[\s,]*\]\s*", _STRING.sub("", text)):
        return list(map(ast.literal_eval, _STRING.findall(text)))
    return ast.literal_eval(text)


def _listed(value: Any) -> list[Any]:
    """A cell's texts. Tables write a list, or SQuAD's answers, as a Python or JSON literal."""
    if isinstance(value, str) and value.startswith(("['", '["', "[]", "{'text': [", '{"text": [')):
        for parse in (json.loads, _literal):
            try:
                value = parse(value)
                break
            except (ValueError, SyntaxError, RecursionError, MemoryError):
                continue  # prose that only starts like a literal stays as it is
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        return list(value["text"][:1])  # SQuAD lists several spellings of one answer
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _side(name: str, label: int, items: Sequence[Any], fields: Values, pair: int = 0) -> Iterator[RowText]:
    for number, item in enumerate(items, 1):
        item = item if isinstance(item, dict) else {"text": item}
        stated = {normal(key): value for key, value in item.items() if key not in ("id", "text", "label")}
        text = RowText(item.get("text"), label, f"{name}-{number}" if number > 1 else name, pair, fields | stated)
        text.author_class = item["label"] if says_more(item.get("label")) else None
        yield text


def _wide_shape(columns: _Columns, name: str, humans: Sequence[str], machines: Sequence[str]) -> Shape:
    """A column for each writer. The name of a column of machine texts gives their generator, unless it is a class.

    The texts of a row are related, unless the row is a whole file of lists: then only those of one position are.
    """
    whole_file, machines = len(columns.rows) == 1 and name != "hc3", list(dict.fromkeys(machines))
    sides = [(column, column if len(humans) > 1 else "human", HUMAN, _HUMAN_FIELDS) for column in humans]
    for column in machines:
        writer = _writer(columns.given[column])
        model = writer if class_of(writer) is None else None
        side = normal(model or column).replace("_", "-") if len(machines) > 1 else "machine"
        sides.append((column, side, MACHINE, {"model": model} if model else {}))

    def texts(values: Values) -> Iterator[RowText]:
        for column, side, label, fields in sides:
            items = _listed(values.get(column)) or [None]
            for pair, part in enumerate(([item] for item in items), 1) if whole_file else [(0, items)]:
                for text in _side(side, label, part, fields, pair):
                    if label == HUMAN and len(humans) > 1:
                        text.author_class = text.author_class or column
                    yield text

    return Shape(name, texts, frozenset({*humans, *machines}), renamed={"source_id": "id"})


def _parallel_texts(values: Values) -> Iterator[RowText]:
    original, sampled = _listed(values.get("original")), _listed(values.get("sampled"))
    if len(original) != len(sampled):
        raise InputError(
            f"it has {len(original)} original and {len(sampled)} sampled texts. Make the lists equally long"
        )
    for number, (human, machine) in enumerate(zip(original, sampled, strict=True), 1):
        yield from _side("human", HUMAN, [human], _HUMAN_FIELDS, number)
        yield from _side("machine", MACHINE, [machine], {}, number)


def _nested_texts(values: Values) -> Iterator[RowText]:
    """MGT-Eval's rows: `original` is human, unless the row only records an attack on it."""
    meta = values["meta"] if isinstance(values.get("meta"), dict) else {}
    items = [item for name in names.PAIR_COLUMNS if values.get(name) is not None for item in _listed(values[name])]
    machines = list(_side("machine", MACHINE, items or [None], {}))
    originals = [] if values.get("original") is None else _listed(values["original"])
    for text in machines:
        attack = text.fields.get("attack", values.get("attack"))
        if attack is None and text is machines[-1]:
            attack = str(meta.get("active_attack") or "").removeprefix("text_") or None
        text.fields["attack"] = attack if is_attack(attack) else None
    clean = next((text for text in machines if not text.fields["attack"]), None)
    repeats_clean = clean and [clean.value] == [text.value for text in _side("", MACHINE, originals, {})]
    attacked = any(text.fields["attack"] for text in machines)
    only_attack = meta.get("attack_dataset_only") or (attacked and (repeats_clean or not originals))
    if not only_attack:
        yield from _side("human", HUMAN, originals or [None], _HUMAN_FIELDS)
    elif clean is None and originals:
        clean = next(_side("source", MACHINE, originals, {}))
        clean.fields["attack"] = None
        machines.insert(0, clean)
    for text in machines:
        if says_more(values.get("label")):
            text.author_class = text.author_class or values["label"]
        if only_attack and label_token(values.get("label")) in ("0", "human"):
            text.label = HUMAN
        if text.fields["attack"]:
            text.base = clean.side if clean else None
            text.fields["base_id"] = None if clean else meta.get("base_id")
        if meta.get("base_id") is not None:
            text.fields["family_id"] = meta["base_id"]
        yield text


def _raid_texts(values: Values) -> Iterator[RowText]:
    model = normal(str(values.get("model") or ""))
    base_id = values.get("adv_source_id") if is_attack(values.get("attack")) else None
    label = (HUMAN if class_of(model) == HUMAN else MACHINE) if label_token(model) else None
    yield RowText(values.get("generation"), label, fields={"base_id": base_id})


def _writer(column: str) -> str:
    """A column's name without what it holds: GPT4 for GPT4_answer."""
    name = column.strip()
    last = normal(name).rpartition("_")[2]
    return name[: -len(last) - 1] if last in _CONTENTS and "_" in normal(name) else name


def _by_writer(columns: _Columns) -> Shape | None:
    """HC3, M4, MGTBench and their like: tables with a column of human texts beside those of machines."""
    texts = [column for column in columns.given if not columns.holds_codes(column)]
    answers = [c for c in texts if "best_answer" in columns.given and c.endswith("_answer") and c != "best_answer"]
    machines = [column for column in texts if class_named(_writer(column)) == MACHINE or column in answers]
    twins = [column.removeprefix("machine_") for column in machines if column.startswith("machine_")]
    humans = [column for column in texts if class_of(_writer(column)) == HUMAN]
    humans += [column for column in ("best_answer", "answers", *twins, *(["text"] if twins else [])) if column in texts]
    if not (humans and machines):
        return None
    name = "hc3" if humans[0] == "human_answers" else "m4" if twins else "mgtbench"
    least = max(2, min(columns.words(humans[0]) / 2, _PROSE_WORDS))
    others = [c for c in texts if c not in {humans[0], *machines, *_NOT_WRITERS} and columns.words(c) >= least]
    warning = (
        f"{columns.file} also has texts in {', '.join(columns.given[c] for c in others)}, which were kept only "
        "as metadata. To read them, name all columns with --human-column and --machine-column."
    )
    return replace(_wide_shape(columns, name, humans[:1], machines), warning=warning if others else None)


def _one_writer(columns: _Columns) -> Shape | None:
    """A table whose only texts stand in a column that is named after their class."""
    texts = [column for column in columns.given if columns.words(column) > 1 and not columns.holds_codes(column)]
    if len(texts) != 1 or columns.text_columns() or columns.label_columns():
        return None
    label = class_named(_writer(texts[0]))
    if label is None:
        return None
    humans, machines = (texts, []) if label == HUMAN else ([], texts)
    return replace(_wide_shape(columns, "one writer", humans, machines), heading=_writer(columns.given[texts[0]]))


def _paired(columns: _Columns) -> Shape | None:
    machines = [column for column in names.PAIR_COLUMNS if column in columns.given]
    items = [item for column in machines for value in columns.sample(column) for item in _listed(value)]
    aligned = any(isinstance(item, dict) and "attack" in item for item in items)
    if not machines or not ("original" in columns.given or aligned):
        return None
    used = frozenset({"original", "label", *machines})
    bare = not any(isinstance(item, dict) for item in items) and machines == ["sampled"]
    if bare and len(columns.rows) == 1 and isinstance(columns.rows[0].get("original"), list):
        return Shape("fastdetectgpt", _parallel_texts, used)
    return Shape("attack-aligned" if aligned else "paired", _nested_texts, used)


def _raid(columns: _Columns) -> Shape | None:
    if "generation" not in columns.given or "model" not in columns.given:
        return None
    return Shape("raid", _raid_texts, frozenset({"generation", "adv_source_id"}), renamed={"source_id": "family_id"})


def _flat(columns: _Columns, options: ReadOptions) -> Shape:
    texts = [columns.chosen(options.text_column, "--text-column")] if options.text_column else columns.text_columns()
    if not (text := columns.only(texts, "texts", "--text-column")):
        raise UnreadableFile(
            f"{columns.file} has no text column that is recognised (found: {columns.listing}). "
            "Name it with --text-column, or add a header row."
        )
    named = options.label_column
    labels = [columns.chosen(named, "--label-column")] if named else columns.label_columns()
    label = columns.only(labels, "labels", "--label-column") or "label"  # which later rows may still bring
    if "src" in columns.given and labels and label in names.LABEL_COLUMNS:
        return _flat_shape("mage", text, label, needs_proof=True, renamed={"src": "source"})
    return _flat_shape("standardised" if all(row.keys() >= _STANDARD for row in columns.rows) else "flat", text, label)
