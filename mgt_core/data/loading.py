"""From whatever the user names as data to a data set."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Record
from mgt_core.contracts.records import free_id
from mgt_core.data.dataset import Dataset
from mgt_core.data.decoding import read_text
from mgt_core.data.example import EXAMPLE, load_example
from mgt_core.data.rows import READERS, Row
from mgt_core.data.shapes import Draft, Skipped, recognise, to_drafts
from mgt_core.store import builds
from mgt_core.store.runs import read_header

Data = str | os.PathLike[str] | Dataset | Iterable[Record | Mapping[str, Any]]
_SUPPORTED = ", ".join(READERS)


def load_data(data: Data) -> Dataset:
    """Read `"example"`, a jsonl, json or csv file, a folder of those, or records held in memory.

    Rows that cannot be read are listed in the result's `skipped`; docs/data.md describes the formats.
    """
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str) and data == EXAMPLE:
        return load_example()
    if not isinstance(data, str | os.PathLike):
        rows = [_memory_row(number, item) for number, item in enumerate(data, 1)]
        return _assemble("records", [("records", "records", rows)], [])
    if not os.fspath(data).strip():
        raise InputError(f"No data was given: name a file, a folder or {EXAMPLE}.")
    path = Path(data).expanduser()
    warnings: list[str] = []
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it accepts a name that is too long
        name = path.resolve().name
        files = {file: file.relative_to(path).with_suffix("").as_posix() for file in _files(path, warnings)}
    elif not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"There is no file or folder {path}. Give a {_SUPPORTED} file, a folder or {EXAMPLE}.")
    elif path.suffix.lower() not in READERS:
        raise InputError(f"{path} is not in a format that can be read: convert it to one of {_SUPPORTED}.")
    else:
        name, files = path.stem, {path: path.stem}
    tables = [
        (str(file), stem, list(READERS[file.suffix.lower()](read_text(file, warnings.append), str(file))))
        for file, stem in files.items()
    ]
    return _assemble(name, tables, warnings)


def _memory_row(number: int, item: object) -> Row:
    if isinstance(item, Record):
        return Row(f"item {number}", {name: getattr(item, name) for name in Record.__slots__})
    if isinstance(item, Mapping):
        return Row(f"item {number}", {str(key): value for key, value in item.items()})
    return Row(f"item {number}", {}, "it is neither a Record nor a mapping")


def _files(folder: Path, warnings: list[str]) -> list[Path]:
    kind = read_header(folder).get("kind")
    if kind == builds.BuildSummary.expected_kind():
        if (status := builds.BuildSummary.read(folder).status) != "success":
            warnings.append(f"The build in {folder} has the status {status}, so it is incomplete.")
        return [folder / builds.DATA]
    if kind:
        raise InputError(f"{folder} holds a saved {kind}, not a data set: give the data instead.")
    found = sorted(
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    readable = [file for file in found if file.suffix.lower() in READERS]
    if not readable:
        raise InputError(f"{folder} holds no data file: add one of {_SUPPORTED}.")
    if len(readable) < len(found):
        warnings.append(f"{len(found) - len(readable)} files in {folder} are not {_SUPPORTED} and were not read.")
    return readable


def _assemble(name: str, tables: list[tuple[str, str, list[Row]]], warnings: list[str]) -> Dataset:
    drafts, skipped, shapes = [], [], []
    for file, stem, rows in tables:
        shapes.append(recognise(rows, file))
        for item in to_drafts(rows, shapes[-1], file, stem):
            skipped.append(item) if isinstance(item, Skipped) else drafts.append(item)
    if not drafts:
        raise InputError(f"{name} holds no usable text. " + (f"{skipped[0]}." if skipped else "Add some."))
    if skipped:
        total = len(drafts) + len(skipped)
        warnings.append(f"{len(skipped):,} of {total:,} items were skipped. The first: {skipped[0]}.")
    return Dataset(name, _settle_ids(drafts), " and ".join(dict.fromkeys(shapes)), skipped, warnings)


def _settle_ids(drafts: list[Draft]) -> list[Record]:
    """Keep each source id that is unique. Records that share one are related, so it becomes their group."""
    uses = Counter(draft.source_id for draft in drafts)
    taken = {id for id, count in uses.items() if count == 1 and id is not None}
    records = []
    for draft in drafts:
        record, given = draft.record, draft.source_id
        if given is not None and uses[given] == 1:
            records.append(replace(record, id=given))
            continue
        if given is not None:
            record = replace(record, group=record.group or given, meta={**record.meta, "source_id": given})
        records.append(replace(record, id=free_id(record.id, taken)))
    return records
