"""Keeping the texts of large data in temporary files, so that memory follows the number of records alone."""

import json
import operator
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import astuple, fields
from pathlib import Path
from typing import IO, Any

from mgt_core.contracts import InputError, Record, Span
from mgt_core.data.drafts import Draft
from mgt_core.store.files import is_disk_full

HELD_CHARACTERS = 16_000_000
_SIZE_BITS = 32
_values = operator.attrgetter(*(field.name for field in fields(Record)))
"""A record's fields, in their order."""


def _temporary(folder: Path, owner: object) -> IO[bytes]:
    """It has no name, so not even a killed process leaves it behind. The system's own folder is often memory."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed with its owner
    except OSError as error:
        if is_disk_full(error):
            raise
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another place.") from error
    weakref.finalize(owner, file.close)
    return file


def _as_line(draft: Draft) -> bytes:
    return json.dumps([draft[:-1], _values(draft.record)], default=astuple).encode() + b"\n"


def _from_line(line: bytes) -> Draft:
    unsettled, (*values, spans) = json.loads(line)
    values.append(tuple(Span(*span) for span in spans))
    return Draft._make([*unsettled, Record(*values)])


class Spool:
    """Drafts, which move to a file in this folder once they are many."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._characters = folder, 0
        self._held: list[Draft] = []
        self._file: IO[bytes] | None = None

    def append(self, draft: Draft) -> None:
        """Add a draft. All of them must be added before any is read."""
        self._held.append(draft)
        self._characters += len(draft.record.text)
        if self._characters > HELD_CHARACTERS:
            self._file = self._file or _temporary(self._folder, self)
            self._file.writelines(map(_as_line, self._held))
            self._held.clear()

    def __iter__(self) -> Iterator[Draft]:
        if self._file is None:
            return iter(self._held)
        self._file.seek(0)
        return map(_from_line, self._file)

    def keep(self, records: Iterable[Record]) -> list[Record]:
        """The records that were made of these drafts, with their texts on disk if the drafts are."""
        return _on_disk(records, self._folder) if self._file else list(records)


class _TextFile:
    """Texts by their address: one number that holds the start and the size."""

    def __init__(self, folder: Path) -> None:
        self._file, self._lock = _temporary(folder, self), threading.Lock()
        self._last = "", 0

    def put(self, text: str) -> int:
        with self._lock:
            # A record's copy is given the very text that was just read from it.
            if text is not self._last[0]:
                start = self._file.seek(0, os.SEEK_END)
                self._last = text, start << _SIZE_BITS | self._file.write(text.encode("utf-8", "surrogatepass"))
            return self._last[1]

    def get(self, address: int) -> str:
        with self._lock:
            if address != self._last[1]:
                self._file.seek(address >> _SIZE_BITS)
                self._last = self._file.read(address % (1 << _SIZE_BITS)).decode("utf-8", "surrogatepass"), address
            return self._last[0]


def _shared(value: Any) -> Any:
    """Equal strings, such as a domain or a key of the metadata, are held once for all records."""
    if isinstance(value, dict):
        return {_shared(key): _shared(inner) for key, inner in value.items()}
    return sys.intern(value) if isinstance(value, str) else value


def _on_disk(records: Iterable[Record], folder: Path) -> list[Record]:
    """Equal records that read their texts from a file. So does every copy that `dataclasses.replace` makes of them."""
    file = _TextFile(folder)

    class RecordOnDisk(Record):
        __slots__ = ("_address",)
        _address: int

        @property
        def text(self) -> str:
            return file.get(self._address)

        @text.setter
        def text(self, text: str) -> None:
            object.__setattr__(self, "_address", file.put(text))

        def __eq__(self, other: object) -> bool:
            return isinstance(other, Record) and _values(self) == _values(other)

        def __reduce__(self) -> tuple[Any, ...]:
            return Record, _values(self)

    return [RecordOnDisk(id, text, *map(_shared, others)) for id, text, *others in map(_values, records)]
