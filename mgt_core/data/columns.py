"""A record's value in a column that the user names, and stand-ins for values that may be someone's text."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from mgt_core.contracts import InputError
from mgt_core.contracts.digests import digest
from mgt_core.data.names import model_family, normal

GENERATOR, DOMAIN, LANGUAGE = "generator", "domain", "language"
SOURCE, MODEL_FAMILY = "source", "model_family"
GENERATION_COLUMNS = {name: f"generator_{name}" for name in ("temperature", "top_p", "repetition_penalty", "style")}
"""The column that Build writes for each of these options, if a sweep varies it."""
OF_MACHINES = (GENERATOR, MODEL_FAMILY, *GENERATION_COLUMNS.values())
"""Human texts have no value in these columns."""
UNSTATED = "(not stated)"
META = "meta."
_FIELDS = {GENERATOR: "model", DOMAIN: "source", LANGUAGE: "lang"}
# A user's own column may have one of these names too, and then wins: a group of writers lies beside the pairs.
_SHARED_NAMES = ("group", "author_class", "machine_share")
_FIELDS |= {name: name for name in _SHARED_NAMES}
_NAMES = {name: name for name in _FIELDS} | {field: name for name, field in _FIELDS.items()}
# A record's source is its domain, unless the data has a column for each.
_OWN_FIRST = (*_SHARED_NAMES, DOMAIN)
LONGEST_LABEL = 60
NAMING = ("source", "lang", "model", "group", "author_class")
"""The fields of a record that the user's columns fill."""
_SPECS = ("model", GENERATOR, "variant")


class Described(Protocol):
    """A record, or the text of a prediction: either has the fields and metadata that a column may name."""

    @property
    def meta(self) -> Mapping[str, Any]: ...
    @property
    def model(self) -> str | None: ...


def find_column(given: str, items: Iterable[Described], dataset: str) -> str:
    """The name under which results know a column, whatever its case and spacing."""
    items = list(items)
    further = {key: None for item in items for key in item.meta}
    filled = [name for name, field in _FIELDS.items() if any(_is_filled(getattr(i, field)) for i in items)]
    if normal(given) == SOURCE and DOMAIN in further and DOMAIN in filled:
        return SOURCE
    if normal(given) == MODEL_FAMILY and GENERATOR in filled:
        return MODEL_FAMILY
    for name in (given, _NAMES.get(normal(given)), *(key for key in further if normal(key) == normal(given))):
        if name is not None and (name in filled or name in further):
            return name
    known = ", ".join([*filled, *further][:30]) or "none but the text and its label"
    raise InputError(f"{dataset} has no column {given!r}. Its columns are: {known}.")


def values_of(column: str, items: Sequence[Described]) -> list[str]:
    """Each item's value in a column, as text, so that values which were read back from a table are the same."""
    field = SOURCE if column == SOURCE else _FIELDS.get(column)
    is_own = column in _OWN_FIRST and any(column in item.meta for item in items)
    values = [getattr(item, field) for item in items] if field and not is_own else []
    if column == MODEL_FAMILY:
        values = list(map(family_of, items))
    if not any(map(_is_filled, values)):
        values = [item.meta.get(column, item.meta.get(column.removeprefix(META))) for item in items]
    texts = (
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    )
    return [(text or "").strip() or UNSTATED for text in texts]


def stated(item: Described, column: str) -> Any:
    """An item's entry in a further column, whatever the case and spacing of that column's name."""
    return item.meta.get(column, next((value for key, value in item.meta.items() if normal(key) == column), None))


def one_spelling(values: Sequence[str]) -> list[str]:
    """Values that differ only in case get the commonest of their spellings."""
    counts = Counter(values)
    usual = {value.casefold(): value for value in sorted(counts, key=lambda value: (counts[value], value))}
    return [usual[value.casefold()] for value in values]


def family_of(item: Described) -> str | None:
    """The family of a text's generator: what a column of that name says, or else what follows from the model's."""
    given = str(stated(item, MODEL_FAMILY) or stated(item, "family") or "").strip()
    return given or (item.model and model_family(item.model))


def _is_filled(value: Any) -> bool:
    return value not in (None, "")


def is_long(value: Any) -> bool:
    """Whether a value is too long to be a label or a name."""
    return len(str(value).strip()) > LONGEST_LABEL


def may_be_text(column: str, value: Any) -> bool:
    """Whether it is long, and not a generator's address or a build's list of settings, which have no spaces."""
    return is_long(value) and not (column in _SPECS and str(value).isascii() and len(str(value).split()) == 1)


def alias(value: Any) -> str:
    """A stand-in for a long value. It is the same in every run, so runs can be merged and certified groups found."""
    return f"(long value {int(digest(str(value).strip()), 16) % 10**9})"


def shown(column: str, value: str) -> str:
    """The value, or its alias if it may be a text."""
    return alias(value) if may_be_text(column, value) else value
