"""Two SQLite files: the cache of scores and of what they were computed from, and the replies that were paid for."""

import errno
import math
import os
import shutil
import sqlite3
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args

from mgt_core.contracts import InputError
from mgt_core.store.files import home, is_disk_full

FORMAT = 3
LIMIT_VARIABLE = "MGT_CACHE_GB"
Kind = Literal["scores", "statistics", "samples", "generations"]

T = TypeVar("T")

_DEFAULT_GIGABYTES = 5
_WAIT_SECONDS = 60
_CHECK_BYTES = 4
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# Reading an entry again within this time writes nothing.
_FRESH_SECONDS = 600
# Trimming to below the limit spares the next few writes from trimming again.
_TRIMMED_SHARE = 0.9
# Times of use lie apart from the values, so that a read does not rewrite a large row.
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, key TEXT UNIQUE, value BLOB);
    CREATE TABLE IF NOT EXISTS uses (id INTEGER PRIMARY KEY, kind TEXT, bytes INTEGER, used REAL);
    CREATE INDEX IF NOT EXISTS by_use ON uses (used);
"""


def gigabytes_from(variable: str) -> float | None:
    """The bytes that an environment variable allows, if it is set."""
    if not (given := os.environ.get(variable)):
        return None
    try:
        gigabytes = float(given)
    except ValueError:
        gigabytes = math.nan
    if not 0 <= gigabytes < math.inf:
        raise InputError(f"{variable}={given!r} is not valid: give a number of gigabytes, such as 8.")
    return gigabytes * 1e9


@dataclass(frozen=True)
class Contents:
    """What the cache holds. `bytes` is its size on disk, and `kinds` gives each kind's entries and their bytes."""

    path: str
    bytes: int
    limit: int
    kinds: dict[str, dict[str, int]]


class Cache:
    """Bytes by key, shared between processes. A disabled cache neither reads nor writes.

    Over its limit it drops the entries that were used longest ago. A damaged entry counts as absent, and a damaged
    file is begun anew.
    """

    _FIX = "Run mgt cache --clear"

    def __init__(self, enabled: bool = True, tell: Callable[[str], None] = lambda text: None) -> None:
        self.enabled, self._tell = enabled, tell
        self.path = home() / "cache" / f"scores-v{FORMAT}.sqlite3"
        given = gigabytes_from(LIMIT_VARIABLE)
        self.limit = int(_DEFAULT_GIGABYTES * 1e9 if given is None else given)

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        if not self.enabled or not (wanted := list(keys)):
            return {}
        query = "SELECT CAST(value AS BLOB), id, used < ? FROM entries JOIN uses USING (id) WHERE key = ?"
        now = time.time()

        def read(database: sqlite3.Connection) -> dict[str, bytes]:
            rows = {key: row for key in wanted for row in database.execute(query, (now - _FRESH_SECONDS, key))}
            if stale := [(now, id) for _, id, is_stale in rows.values() if is_stale]:
                database.executemany("UPDATE uses SET used = ? WHERE id = ?", stale)
            return {key: stored or b"" for key, (stored, _, _) in rows.items()}

        found = self._transact(read)
        whole = {key: value for key, stored in found.items() if _sealed(key, value := stored[_CHECK_BYTES:]) == stored}
        if damaged := len(found) - len(whole):
            self._tell(f"{damaged:,} entries of the cache are damaged, and are computed again.")
        return whole

    def put(self, entries: Mapping[str, bytes], kind: Kind, *, spare: bool = False) -> None:
        """Spare entries are those that nobody has asked for yet. Until someone does, they are the first to go."""
        if not self.enabled or not entries:
            return
        insert = "INSERT INTO entries VALUES (NULL, ?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        note = "INSERT OR REPLACE INTO uses SELECT id, ?, length(value), ? FROM entries WHERE key = ?"
        used = 0 if spare else time.time()

        def write(database: sqlite3.Connection) -> None:
            database.executemany(insert, ((key, _sealed(key, value)) for key, value in entries.items()))
            database.executemany(note, ((kind, used, key) for key in entries))
            if _size(database) > self.limit:
                self._trim(database)

        self._transact(write)

    def contents(self) -> Contents:
        kinds = {kind: {"entries": 0, "bytes": 0} for kind in get_args(Kind)}
        if self.path.exists():
            query = "SELECT kind, count(*), sum(bytes) FROM uses GROUP BY kind"
            counted = self._transact(lambda database: database.execute(query).fetchall())
            kinds |= {kind: {"entries": entries, "bytes": size} for kind, entries, size in counted}
        size = sum(file.stat().st_size for file in self._files() if file.suffix == ".sqlite3")
        return Contents(str(self.path), size, self.limit, kinds)

    def clear(self) -> None:
        """Delete the cache, also if it is damaged or of another format."""
        for file in self._files():
            file.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        return list(self.path.parent.glob("scores-v*.sqlite3*"))

    def _repair(self) -> None:
        self._tell("The cache is damaged, and is begun anew.")
        self.clear()

    def _trim(self, database: sqlite3.Connection) -> None:
        while (excess := _size(database) - _TRIMMED_SHARE * self.limit) > 0:
            doomed = []
            for id, size in database.execute("SELECT id, bytes FROM uses ORDER BY used LIMIT 500").fetchall():
                if excess > 0:
                    doomed.append((id,))
                    excess -= size + 200  # its key, and its rows in the indexes
            if not doomed:
                return
            database.executemany("DELETE FROM entries WHERE id = ?", doomed)
            database.executemany("DELETE FROM uses WHERE id = ?", doomed)

    def _transact(self, work: Callable[[sqlite3.Connection], T], *, again: bool = True) -> T:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'by_use'").fetchall():
                    database.executescript(_SCHEMA)
                return work(database)
        except (sqlite3.DatabaseError, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code == sqlite3.SQLITE_FULL or is_disk_full(error) or self._has_no_room():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path)) from error
            if again and code & 0xFF in _DAMAGED:
                self._repair()
            # Another process may have cleared it meanwhile.
            if again and code & 0xFF != sqlite3.SQLITE_BUSY:
                return self._transact(work, again=False)
            raise InputError(
                f"The cache {self.path} cannot be used ({error}). "
                f"{self._FIX}, set MGT_HOME to another folder, or pass --no-cache."
            ) from error

    def _has_no_room(self) -> bool:
        """SQLite has other names for a full disk on which it cannot even begin its journal."""
        with suppress(OSError):
            return shutil.disk_usage(self.path.parent).free == 0
        return False


class PaidReplies(Cache):
    """What servers and services have answered. It costs money to get again, so nothing is ever dropped from it."""

    _FIX = "Restore it from a backup, move it away to pay for its replies again"

    def __init__(self, enabled: bool = True, tell: Callable[[str], None] = lambda text: None) -> None:
        super().__init__(enabled, tell)
        self.path, self.limit = home() / "replies.sqlite3", sys.maxsize
        self._scores = Cache(enabled, tell)

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """The first release stored replies among the scores. Those that are asked for move here."""
        found = super().get(wanted := list(keys))
        self.put(moved := self._scores.get(key for key in wanted if key not in found), "generations")
        return found | moved

    def _files(self) -> list[Path]:
        return list(self.path.parent.glob(f"{self.path.name}*"))

    def _repair(self) -> None:
        """Most of a damaged file can be recovered, so only the user may give it up."""


def _sealed(key: str, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(_CHECK_BYTES) + value


def _size(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
