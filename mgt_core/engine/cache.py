"""Results of model work: held in memory while detectors share them, and kept in the cache for later runs."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mgt_core.contracts.digests import digest
from mgt_core.models.costs import Work
from mgt_core.store.cache import Cache, Kind, PaidReplies

VERSION = 3
"""Part of the key of all that is computed here. Raise it when the engine's numbers change."""
_PAID_VERSION = 3
_SALT_BYTES = 16


@dataclass(frozen=True)
class Entry:
    """A JSON value, packed numbers that go with it, and what they cost."""

    value: Any
    work: Work
    numbers: bytes = b""
    paid: bool = False
    """Marks a refusal that a server charged for, which is kept like an answer."""

    def to_bytes(self) -> bytes:
        return json.dumps([self.value, vars(self.work)]).encode() + b"\n" + self.numbers

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        header, _, numbers = stored.partition(b"\n")
        value, work = json.loads(header)
        return cls(value, Work(**work), numbers)


class Memo:
    """Entries by key. A key is a digest of all that the entry depends on, the text included.

    A rewrite says much of what its text said, and ranks under a known model spell it out. So an entry is stored
    encrypted with its key, under a digest of that key, and only someone who has the text can read it.
    """

    def __init__(self, cache: Cache, setting: Callable[[], str]) -> None:
        """`setting` gives what all its entries depend on, such as the device. It is asked only when one is needed."""
        self.cache, self._setting = cache, setting
        self.held: dict[str, Entry] = {}

    def fetch(self, keys: Iterable[str]) -> None:
        """Hold those of the entries that the cache has."""
        wanted = {self._name(key): key for key in keys if key not in self.held}
        for name, stored in self.cache.get(wanted).items():
            self.held[wanted[name]] = Entry.from_bytes(_mask(stored[_SALT_BYTES:], wanted[name], stored[:_SALT_BYTES]))

    def keep(self, entries: Mapping[str, Entry], kind: Kind, *, spare: bool = False) -> None:
        if not spare:
            self.held |= entries
        if self.cache.enabled:
            salt = os.urandom(_SALT_BYTES)
            stored = {self._name(key): salt + _mask(each.to_bytes(), key, salt) for key, each in entries.items()}
            self.cache.put(stored, kind, spare=spare)

    def _name(self, key: str) -> str:
        return digest(VERSION, self._setting(), key)


class PaidMemo(Memo):
    """Replies of servers and services, which depend on their requests and on nothing in this computer.

    Whoever changes how their keys are made has every user pay again.
    """

    def __init__(self, replies: PaidReplies) -> None:
        super().__init__(replies, str)

    def _name(self, key: str) -> str:
        return digest(_PAID_VERSION, key)


def _mask(content: bytes, key: str, salt: bytes) -> bytes:
    stream = hashlib.shake_256(key.encode() + salt).digest(len(content))
    return (np.frombuffer(content, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()
