"""Results of model work: held in memory while detectors share them, and kept in the cache for later runs."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mgt_core.contracts import TokenStats
from mgt_core.contracts.digests import digest
from mgt_core.models.costs import Work
from mgt_core.store.cache import Cache, Kind, PaidReplies

VERSION = 4
"""Part of the key of all that is computed here. Raise it when the engine's numbers change."""


@dataclass(frozen=True)
class Entry:
    """A result and what it cost. The value is `TokenStats` or a JSON value, and a string is a refusal."""

    value: Any
    work: Work
    paid: bool = False
    """Marks a refusal that a server charged for, which is kept like an answer."""

    def to_bytes(self) -> bytes:
        """A line of JSON. Token statistics follow it as a table of float32, in which they were computed."""
        value, table = self.value, np.empty(0)
        if isinstance(stats := value, TokenStats):
            columns = stats.log_prob, stats.rank, stats.cross_entropy, stats.variance, stats.top_log_prob
            table = np.column_stack([*columns, stats.sampled_log_prob])
            value = len(table), stats.last_cross_entropy, stats.share_read
        return json.dumps([value, vars(self.work)]).encode() + b"\n" + table.astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        """The reverse of `to_bytes`."""
        line, _, numbers = stored.partition(b"\n")
        value, work = json.loads(line)
        if numbers:
            rows, last_cross_entropy, share_read = value
            table = np.frombuffer(numbers, "<f4").reshape(rows, -1).astype(np.float64)
            log_prob, rank, cross_entropy, variance, top = table[:, :5].T
            value = TokenStats(
                log_prob, rank, cross_entropy, variance, last_cross_entropy, top, table[:, 5:], share_read
            )
        return cls(value, Work(**work))


class Memo:
    """Entries by key, in memory and in the cache. A key is a digest of all that the entry depends on, its text too."""

    def __init__(self, cache: Cache, environment: Callable[[], str]) -> None:
        """`environment` gives what all entries depend on, such as the device. It is asked only when one is needed."""
        self._cache, self._environment = cache, environment
        self.held: dict[str, Entry] = {}

    def fetch(self, keys: Iterable[str]) -> None:
        """Hold those of the entries that the cache has."""
        wanted = {self._cache_key(key): key for key in keys if key not in self.held}
        self.held |= {wanted[key]: Entry.from_bytes(stored) for key, stored in self._cache.get(wanted).items()}

    def keep(self, entries: Mapping[str, Entry], kind: Kind) -> None:
        """Hold the entries, and store them in the cache."""
        self.held |= entries
        if self._cache.enabled:
            self._cache.put({self._cache_key(key): entry.to_bytes() for key, entry in entries.items()}, kind)

    def _cache_key(self, key: str) -> str:
        return digest(VERSION, self._environment(), key)


class PaidMemo(Memo):
    """Replies of servers and services, which depend on their requests and on nothing in this computer.

    Whoever changes how their keys are made has every user pay again.
    """

    def __init__(self, replies: PaidReplies) -> None:
        super().__init__(replies, str)

    def _cache_key(self, key: str) -> str:
        return key
