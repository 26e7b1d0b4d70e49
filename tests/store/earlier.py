"""Rows of the cache as the versions before AES wrote them."""

import sqlite3
import zlib
from contextlib import closing


def store_raw(store, masked):
    """Put masked values into a cache's file, by the names of their rows, each behind its checksum."""
    store.get(["so that the file exists"])
    with closing(sqlite3.connect(store.path)) as database, database:
        for name, value in masked.items():
            checksum = zlib.crc32(value, zlib.crc32(name.encode())).to_bytes(4)
            row = database.execute("INSERT INTO entries VALUES (NULL, ?, ?)", (name, checksum + value)).lastrowid
            database.execute("INSERT INTO uses VALUES (?, 'generations', ?, 0)", (row, len(value)))
