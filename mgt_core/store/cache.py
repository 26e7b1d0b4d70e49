"""The cache of scores and token statistics: one SQLite file of digests and numbers, holding no text."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

from mgt_core.contracts import InputError
from mgt_core.store.files import home

FORMAT = 1
_WAIT_SECONDS = 60


class Cache:
    """Bytes by key, shared between processes. A disabled cache neither reads nor writes."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled
        self.path = home() / "cache" / f"scores-v{FORMAT}.sqlite3"

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        if not self.enabled:
            return {}
        with self._connect() as database:
            query = "SELECT key, value FROM entries WHERE key = ?"
            return dict(row for key in keys for row in database.execute(query, (key,)))

    def put(self, entries: Mapping[str, bytes]) -> None:
        if self.enabled and entries:
            with self._connect() as database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
                yield database
        except (sqlite3.DatabaseError, OSError) as error:
            raise InputError(
                f"The cache {self.path} cannot be used ({error}). "
                "Delete that file, set MGT_HOME to another folder, or pass --no-cache."
            ) from error
