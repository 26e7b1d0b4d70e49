"""Shapes of data: rows to records. Flat rows hold one text; pairs hold `original` and `sampled` texts."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError, Record, Refusal
from mgt_core.data.rows import Row
from mgt_core.data.text import unusable

RECORDS_FORMAT = "mgt-records/1"
_FIELDS = {field.name for field in fields(Record)}
_LABELS = dict.fromkeys(("0", "0.0", "human"), HUMAN) | dict.fromkeys(("1", "1.0", "machine", "ai"), MACHINE)
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)
_NOT_ATTACKED = {"none", "gen", "src"}
_SIDES = {"original": HUMAN, "sampled": MACHINE}


@dataclass(frozen=True)
class Draft:
    """A record whose id is still the one made from its position, and the id that its source gave it."""

    record: Record
    source_id: str | None


@dataclass(frozen=True)
class Skipped:
    """An item that could not be read."""

    file: str
    where: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, {self.where}: {self.reason}"


def _string(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None


def _choose(value: Any, table: dict[str, Any], what: str, expected: str) -> Any:
    if (key := _string(value)) is None:
        return None
    if key.lower() not in table:
        raise InputError(f"the {what} {key[:40]!r} is not understood. Use {expected}")
    return table[key.lower()]


def _sort_values(row: Row) -> tuple[dict[str, Any], dict[str, Any]]:
    """Divide a row into the fields that we know, whatever their case, and its other metadata."""
    known: dict[str, Any] = {}
    meta: dict[str, Any] = {}
    for key, value in row.values.items():
        name = key.strip().lower()
        if name == "format" and str(value).startswith("mgt-records/"):
            if value != RECORDS_FORMAT:
                raise InputError(f"it has the format {value}, which is newer than this release. Upgrade MGT Lab")
        elif name == "meta" and isinstance(value, dict):
            meta |= value
        elif name != "meta" and (name in _FIELDS or name in _SIDES):
            known[name] = value
        elif value not in (None, ""):
            meta[key] = value
    return known, meta


def _draft(id: str, text: Any, label: int | None, known: dict[str, Any], meta: dict[str, Any]) -> Draft:
    if not isinstance(text, str):
        raise Refusal("it has no text" if text is None else "its text is not a string")
    if problem := unusable(text):
        raise Refusal(problem)
    model, attack = _string(known.get("model")), _string(known.get("attack"))
    if label == MACHINE and ((model or "").lower() == "human" or str(meta.get("src")).endswith("_human")):
        raise InputError(
            "a text from a human source has the label 1, so this file seems to use 1 for human. "
            "Relabel it with 0 for human and 1 for machine"
        )
    record = Record(
        id=id,
        text=text,
        label=label,
        source=_string(known.get("source")),
        lang=_string(known.get("lang")),
        model=model,
        attack=None if attack is None or attack.lower() in _NOT_ATTACKED else attack,
        base_id=_string(known.get("base_id")),
        group=_string(known.get("group")) or _string(meta.get("pair_id")) or _string(meta.get("human_id")),
        split=_choose(known.get("split"), _SPLITS, "split", "train, validation or test"),
        meta=meta,
    )
    return Draft(record, _string(known.get("id")))


def _pair_items(row: Row, known: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The pairs in a row, with their places: one, or as many as two parallel lists hold."""
    original, sampled = known["original"], known["sampled"]
    if not (isinstance(original, list) and isinstance(sampled, list)):
        return [(row.where, known)]
    if len(original) != len(sampled):
        raise InputError(
            f"it has {len(original)} original and {len(sampled)} sampled texts. Make the lists equally long"
        )
    return [
        (f"{row.where}, pair {number}", known | {"original": human, "sampled": machine})
        for number, (human, machine) in enumerate(zip(original, sampled, strict=True), 1)
    ]


def recognise(rows: list[Row], file: str) -> str:
    """The shape of a file's rows: "flat" or "pairs"."""
    names = list(dict.fromkeys(key for row in rows for key in row.values))
    columns = {name.strip().lower() for name in names}
    if "text" in columns:
        return "flat"
    if columns >= _SIDES.keys():
        return "pairs"
    if not names:
        problem = f" ({rows[0].where}: {rows[0].problem})" if rows and rows[0].problem else ""
        raise InputError(f"{file} holds no records{problem}. Give a file with one text a row.")
    raise InputError(
        f"{file} has no text column (found: {', '.join(names[:12])[:300]}). "
        "Name the columns text and label, or original and sampled."
    )


def to_drafts(rows: list[Row], shape: str, file: str, stem: str) -> Iterator[Draft | Skipped]:
    """Read each row. A row without a usable text is skipped; a label or split in doubt stops the reading."""
    position = 0
    for row in rows:
        try:
            known, meta = _sort_values(row)
            paired = shape == "pairs" and known.keys() >= _SIDES.keys()
            for where, item in _pair_items(row, known) if paired else [(row.where, known)]:
                position += 1
                name = f"{stem}-{position}"
                for side in _SIDES if paired else [None]:
                    try:
                        if row.problem:
                            raise Refusal(row.problem)
                        yield _side(name, side, item, meta) if side else _flat(name, item, meta)
                    except Refusal as refusal:
                        yield Skipped(file, where, str(refusal))
        except InputError as error:
            raise InputError(f"{file}, {row.where}: {error}.") from None


def _flat(name: str, known: dict[str, Any], meta: dict[str, Any]) -> Draft:
    label = _choose(known.get("label"), _LABELS, "label", "0 or human, and 1 or machine")
    return _draft(name, known.get("text"), label, known, meta | {k: known[k] for k in _SIDES if k in known})


def _side(name: str, side: str, known: dict[str, Any], meta: dict[str, Any]) -> Draft:
    label, given = _SIDES[side], _string(known.get("id"))
    suffix = "human" if label == HUMAN else "machine"
    values = known | {"id": given and f"{given}-{suffix}", "group": known.get("group") or given or name}
    if label == HUMAN:
        values |= {"model": None, "attack": None}  # these describe the sampled text
    return _draft(f"{name}-{suffix}", known[side], label, values, meta)
