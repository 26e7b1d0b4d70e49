"""Shapes of data: how the texts of a row, and who wrote each, are taken from its columns."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError
from mgt_core.data import names
from mgt_core.data.labels import ORIGINAL_LABEL, says_more, token
from mgt_core.data.names import class_of, is_attack, normal

RECORDS_FORMAT = "mgt-records/1"
_STRING = re.compile("|".join(rf"{quote}(?:[^{quote}\\\n]|\\.)*{quote}" for quote in "'\""))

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
    heading: str | None = None
    """The name of the only column of texts, where that is all that labels them."""


def flat(name: str, text: str, label: str, **more: Any) -> Shape:
    def texts(values: Values) -> Iterator[Text]:
        yield Text(values.get(text))

    return Shape(name, texts, frozenset({text, label}), label, **more)


def _literal(text: str) -> Any:
    """NumPy writes a list without commas, and Python would join its strings into one."""
    if re.fullmatch(r"\[[\s,]*\]\s*", _STRING.sub("", text)):
        return list(map(ast.literal_eval, _STRING.findall(text)))
    return ast.literal_eval(text)


def listed(value: Any) -> list[Any]:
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


def _side(name: str, label: int, items: Sequence[Any], fields: Values, pair: int = 0) -> Iterator[Text]:
    for number, item in enumerate(items, 1):
        own = {normal(k): v for k, v in item.items() if k not in ("id", "text", "label")} if is_object(item) else {}
        side = f"{name}-{number}" if number > 1 else name
        if is_object(item) and says_more(item.get("label")):
            own[ORIGINAL_LABEL] = item["label"]
        yield Text(item.get("text") if is_object(item) else item, label, side, pair, fields | own)


def is_object(item: Any) -> bool:
    return isinstance(item, dict)


_HUMAN_FIELDS = {"model": None, "attack": None}  # in a row with both classes, these describe the machine text


def wide(name: str, humans: Sequence[str], machines: dict[str, str | None], whole_file: bool, **more: Any) -> Shape:
    """A column for each writer. `machines` maps a column to its generator, if its name tells.

    The texts of a row are related, unless the row is a `whole_file` of lists: then only those of one position are.
    """
    sides: list[tuple[str, str, int, Values]] = [
        (c, c, HUMAN, _HUMAN_FIELDS | {ORIGINAL_LABEL: c}) if humans[1:] else (c, "human", HUMAN, _HUMAN_FIELDS)
        for c in humans
    ]
    for column, model in machines.items():
        side = normal(model or column).replace("_", "-") if len(machines) > 1 else "machine"
        sides.append((column, side, MACHINE, {"model": model} if model else {}))

    def texts(values: Values) -> Iterator[Text]:
        for column, side, label, fields in sides:
            items = listed(values.get(column)) or [None]
            for pair, part in enumerate(([item] for item in items), 1) if whole_file else [(0, items)]:
                yield from _side(side, label, part, fields, pair)

    return Shape(name, texts, frozenset({*humans, *machines}), renamed={"source_id": "id"}, **more)


def parallel(values: Values) -> Iterator[Text]:
    original, sampled = listed(values.get("original")), listed(values.get("sampled"))
    if len(original) != len(sampled):
        raise InputError(
            f"it has {len(original)} original and {len(sampled)} sampled texts. Make the lists equally long"
        )
    for number, (human, machine) in enumerate(zip(original, sampled, strict=True), 1):
        yield from _side("human", HUMAN, [human], _HUMAN_FIELDS, number)
        yield from _side("machine", MACHINE, [machine], {}, number)


def nested(values: Values) -> Iterator[Text]:
    """MGT-Eval's rows: `original` is human, unless the row only records an attack on it."""
    meta = values["meta"] if is_object(values.get("meta")) else {}
    items = [item for column in names.PAIR_COLUMNS if values.get(column) is not None for item in listed(values[column])]
    machines = list(_side("machine", MACHINE, items or [None], {}))
    originals = [] if values.get("original") is None else listed(values["original"])
    for text in machines:
        fields = text.fields = text.fields or {}
        attack = fields.get("attack", values.get("attack"))
        if attack is None and text is machines[-1]:
            attack = str(meta.get("active_attack") or "").removeprefix("text_") or None
        fields["attack"] = attack if is_attack(attack) else None
    clean = next((text for text in machines if text.fields and not text.fields["attack"]), None)
    repeats_clean = clean and [clean.value] == [text.value for text in _side("", MACHINE, originals, {})]
    attacked = any(text.fields and text.fields["attack"] for text in machines)
    only_attack = meta.get("attack_dataset_only") or (attacked and (repeats_clean or not originals))
    if not only_attack:
        yield from _side("human", HUMAN, originals or [None], _HUMAN_FIELDS)
    elif clean is None and originals:
        clean = next(_side("source", MACHINE, originals, {}))
        clean.fields = (clean.fields or {}) | {"attack": None}
        machines.insert(0, clean)
    for text in machines:
        if says_more(values.get("label")):
            text.fields = {ORIGINAL_LABEL: values["label"]} | (text.fields or {})
        if only_attack and token(values.get("label")) in ("0", "human"):
            text.label = HUMAN
        if text.fields and text.fields["attack"]:
            text.base = clean.side if clean else None
            text.fields["base_id"] = None if clean else meta.get("base_id")
        if text.fields is not None and meta.get("base_id") is not None:
            text.fields["family_id"] = meta["base_id"]
        yield text


def raid(values: Values) -> Iterator[Text]:
    model = normal(str(values.get("model") or ""))
    attacked = is_attack(values.get("attack"))
    label = (HUMAN if class_of(model) == HUMAN else MACHINE) if token(model) else None
    yield Text(values.get("generation"), label, fields={"base_id": values.get("adv_source_id") if attacked else None})
