"""Data that a program already holds: records, dictionaries, strings, a DataFrame or a `datasets` object."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from mgt_core.contracts import InputError, Record
from mgt_core.data.formats.jsons import unwrap
from mgt_core.data.formats.rows import Row, Table
from mgt_core.data.names import SPLIT_NAMES, Vocabulary, normal
from mgt_core.data.shapes import RECORDS_FORMAT


def is_table(data: object) -> bool:
    """Whether this is a DataFrame or a `datasets` object. Asking imports neither library."""
    pandas = sys.modules.get("pandas")
    return bool(pandas and isinstance(data, pandas.DataFrame)) or hasattr(data, "column_names")


def class_names(data: Any) -> dict[str, list[str]]:
    features = getattr(data, "features", None)
    listed = features.items() if isinstance(features, Mapping) else ()
    return {key: feature.names for key, feature in listed if hasattr(feature, "names")}


def memory_row(number: int, item: object) -> Row:
    where = f"item {number}"
    if isinstance(item, Record):
        return Row(where, {name: getattr(item, name) for name in Record.__slots__} | {"format": RECORDS_FORMAT})
    if isinstance(item, Mapping):
        return Row(where, {str(key): value for key, value in item.items()})
    return Row(where, {"text": item}) if isinstance(item, str) else Row(where, {}, "it is not a record or a mapping")


def memory_table(data: Any, stem: str = "records") -> Table:
    items = data
    if hasattr(data, "itertuples"):
        data = data.reset_index() if data.index.name and data.index.name not in data.columns else data
        cells = data.astype(object).where(data.notna(), None)
        items = (dict(zip(data.columns, row, strict=True)) for row in cells.itertuples(index=False, name=None))
    try:
        rows = itertools.starmap(memory_row, enumerate(items, 1))
    except TypeError:
        raise InputError(f"A {type(data).__name__} is not data: give a path, a table or a list of records.") from None
    return Table(stem, stem, rows, class_names={} if hasattr(data, "itertuples") else class_names(data))


def memory_tables(data: Any, vocabulary: Vocabulary) -> Iterator[Table]:
    if not isinstance(data, Mapping):
        yield memory_table(data)
    elif data and all(normal(str(key)) in SPLIT_NAMES for key in data):
        for key, part in data.items():
            table = memory_table(part, str(key))
            table.split = SPLIT_NAMES[normal(str(key))] if list(data) != ["train"] else None
            yield table
    else:
        whole = {str(key): value for key, value in data.items()}
        yield Table("records", "records", unwrap(whole, vocabulary) or [Row("item 1", whole)])
