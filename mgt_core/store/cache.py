"""Two SQLite files: the cache of scores and of what they were computed from, and the replies that were paid for.

Both lie in `MGT_HOME`, and several programs can use them at once. The cache holds scores, token statistics and what
models wrote. An entry is used only if the text, seed, code, parameters, models, precision, libraries and kind of device
are all unchanged. Over its limit, it drops what was used longest ago.

`replies.sqlite3` holds the replies of servers and GPTZero, on any device and across upgrades. It has no limit, and `mgt
cache --clear` leaves it. If a server now runs another model under the same name, pass `--no-cache` and a new `--out`.

Every value is encrypted with AES-256-GCM. Its key is a hash of the text and the request, and is stored nowhere. So you
need the text to read the value. Someone who has both the text and the file can tell that it was scored.

The cache and the folder `checkpoints/` only save time, and can be deleted whenever nothing runs.
"""

import errno
import hashlib
import math
import os
import shutil
import sqlite3
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from mgt_core.contracts import InputError
from mgt_core.contracts.digests import digest
from mgt_core.store.files import home, is_disk_full

FORMAT = 3
LIMIT_VARIABLE = "MGT_CACHE_GB"
Kind = Literal["scores", "statistics", "samples", "generations"]
T = TypeVar("T")

_DEFAULT_GIGABYTES = 5
_WAIT_SECONDS = 60
_NONCE_BYTES = 12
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

    A rewrite says much of what its text said, and ranks under a known model spell it out. So a value is encrypted
    with its key, which is a digest of the text, and only someone who has the text can read it.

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
        """The values of those keys that it has."""
        rows = self._rows(list(keys))
        values = {key: value for key, row in rows.items() if (value := _decrypt(key, row)) is not None}
        if damaged := len(rows) - len(values):
            self._tell(f"{damaged:,} entries of the cache are damaged, and are computed again.")
        return values

    def put(self, entries: Mapping[str, bytes], kind: Kind) -> None:
        """Store all the entries in one transaction."""
        if not self.enabled or not entries:
            return
        insert = "INSERT INTO entries VALUES (NULL, ?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        note = "INSERT OR REPLACE INTO uses SELECT id, ?, length(value), ? FROM entries WHERE key = ?"
        rows, now = {_row_name(key): _encrypt(key, value) for key, value in entries.items()}, time.time()

        def write(database: sqlite3.Connection) -> None:
            database.executemany(insert, rows.items())
            database.executemany(note, ((kind, now, name) for name in rows))
            if _size(database) > self.limit:
                self._trim(database)

        self._transact(write)

    def contents(self) -> Contents:
        """Count what it holds, without making a file if there is none."""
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

    def _rows(self, keys: Sequence[str]) -> dict[str, bytes]:
        """What is stored for each key, still encrypted. Reading a row counts as using it."""
        if not self.enabled or not keys:
            return {}
        query = "SELECT CAST(value AS BLOB), id, used < ? FROM entries JOIN uses USING (id) WHERE key = ?"
        now = time.time()

        def read(database: sqlite3.Connection) -> dict[str, bytes]:
            rows = {key: row for key in keys for row in database.execute(query, (now - _FRESH_SECONDS, _row_name(key)))}
            if stale := [(now, id) for _, id, is_stale in rows.values() if is_stale]:
                database.executemany("UPDATE uses SET used = ? WHERE id = ?", stale)
            return {key: stored or b"" for key, (stored, _, _) in rows.items()}

        return self._transact(read)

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

    def _rows(self, keys: Sequence[str]) -> dict[str, bytes]:
        """Earlier versions masked replies, and the first kept them among the scores. Those are stored again here."""
        rows = super()._rows(keys)
        rows |= self._scores._rows([key for key in keys if key not in rows])
        old = {key: value for key, row in rows.items() if _decrypt(key, row) is None and (value := _unmask(key, row))}
        self.put(old, "generations")
        return rows | super()._rows(list(old))

    def _files(self) -> list[Path]:
        return list(self.path.parent.glob(f"{self.path.name}*"))

    def _repair(self) -> None:
        """Most of a damaged file can be recovered, so only the user may give it up."""


def _row_name(key: str) -> str:
    """It does not give the key away. Paid replies are found only as long as it stays the same."""
    return digest(3, key)


def _cipher(key: str) -> AESGCM:
    return AESGCM(hashlib.sha256(key.encode()).digest())


def _encrypt(key: str, value: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(key).encrypt(nonce, value, None)


def _decrypt(key: str, row: bytes) -> bytes | None:
    """None if the row is damaged."""
    with suppress(InvalidTag, ValueError):
        return _cipher(key).decrypt(row[:_NONCE_BYTES], row[_NONCE_BYTES:], None)
    return None


def _unmask(key: str, row: bytes) -> bytes | None:
    """The value of an earlier version's row: a CRC-32, a salt, and the value XOR a SHAKE-256 stream."""
    checksum, salt, masked = row[:4], row[4:20], row[20:]
    if checksum != zlib.crc32(_row_name(key).encode() + salt + masked).to_bytes(4):
        return None
    return bytes(a ^ b for a, b in zip(masked, hashlib.shake_256(key.encode() + salt).digest(len(masked)), strict=True))


def _size(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
