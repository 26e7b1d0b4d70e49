"""Results of model work: held in memory while detectors share them, and kept in the cache for later runs."""

import copy
import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from mgt_core.contracts import Refusal, TokenRequest, TokenStats
from mgt_core.contracts.digests import digest, text_digest
from mgt_core.contracts.events import NOT_FINITE
from mgt_core.models.costs import Work
from mgt_core.models.runtime import Runtime
from mgt_core.store.cache import Cache, Kind

if TYPE_CHECKING:
    from mgt_core.engine.forward import Results

T = TypeVar("T")
VERSION = 5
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


class ResultCache:
    """Entries by key, in memory and in the cache. A key is a digest of all that the entry depends on, its text too."""

    def __init__(self, cache: Cache, environment: Callable[[], str] | None = None) -> None:
        """`environment` gives what all entries depend on, such as the device. It is asked only when one is needed.

        Paid replies have none, as they depend on their requests alone. Change their keys, and every user pays again.
        """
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
        return digest(VERSION, self._environment(), key) if self._environment else key


class TokenStatsCache:
    """The token statistics of a run's texts, under each pair of models: without samples, and with the seed's."""

    def __init__(self, runtime: Runtime, results: ResultCache) -> None:
        self._runtime, self._results = runtime, results
        self._prefixes: dict[tuple[TokenRequest, int | None], str] = {}

    def prepare(self, needs: Iterable[tuple[TokenRequest, str]]) -> None:
        """Hold each request's statistics of its text in memory. No model runs twice on one text and length."""
        wanted = list(dict.fromkeys(needs))
        # Higher limits come first, as they also serve a lower one that does not cut the text.
        for limit in sorted({request.max_tokens for request, _ in wanted}, key=lambda n: -(n or math.inf)):
            for texts, run in self._passes([need for need in wanted if need[0].max_tokens == limit]):
                self._keep(texts, run())

    def start(self, needs: Iterable[tuple[TokenRequest, str]], device: Executor) -> Callable[[], None]:
        """Like `prepare`, but another thread runs the passes. The returned function waits for them and holds them.

        The requests have one `max_tokens`. Texts are tokenised and results are stored on the caller's thread.
        """
        running = [(texts, device.submit(run)) for texts, run in self._passes(list(dict.fromkeys(needs)))]

        def finish() -> None:
            for texts, future in running:
                self._keep(texts, future.result())

        return finish

    def get(self, request: TokenRequest, text: str) -> tuple[TokenStats | Refusal, Work]:
        """What `prepare` made ready, and the work that it took. The arrays are copies, which a detector may change."""
        entry = self._find(request, text)
        assert entry
        if isinstance(entry.value, str):
            return Refusal(entry.value), entry.work
        fields = vars(entry.value) | {"sampled_log_prob": entry.value.sampled_log_prob[:, : request.samples]}
        if not all(np.isfinite(numbers).all() for numbers in fields.values()):
            return Refusal(NOT_FINITE), entry.work
        return TokenStats(**{name: copy.copy(numbers) for name, numbers in fields.items()}), entry.work

    def check(self, request: TokenRequest) -> None:
        """Refuse two models that do not share a vocabulary. It needs no weights, and its answer is cached."""
        pair = self._pair(request)
        key = digest("alike", pair)
        if pair[0] != pair[1]:
            self._results.fetch([key])
            if key not in self._results.held:
                from mgt_core.models.loading import check_alike

                check_alike(*(self._runtime.load_tokenizer(name) for name in (request.model, str(request.reference))))
                self._results.keep({key: Entry(True, Work())}, "statistics")

    def _passes(
        self, wanted: Sequence[tuple[TokenRequest, str]]
    ) -> "Iterator[tuple[list[str], Callable[[], Results]]]":
        """The passes to run, with their texts. Each is for requests that share a model and all lack those texts."""
        unheld = [(request, text) for request, text in wanted if not self._find(request, text)]
        self._results.fetch(self._key(request, text, cut) for request, text in unheld for cut in _cuts(request))
        by_text, passes = defaultdict(list), defaultdict(list)
        for request, text in unheld:
            if not self._find(request, text):
                by_text[text].append(request)
        for text, requests in by_text.items():
            for group in linked(requests, self._pair):
                passes[tuple(group)].append(text)
        for shared, texts in passes.items():
            from mgt_core.engine import forward

            for request in shared:
                self.check(request)
            yield texts, forward.plan_pass(shared, texts, self._runtime)

    def _keep(self, texts: Sequence[str], results: "Results") -> None:
        for request, found in results.items():
            keyed = {}
            for text, (value, work) in zip(texts, found, strict=True):
                whole = isinstance(value, TokenStats) and value.share_read == 1
                keyed[self._key(request, text, None if whole else request.max_tokens)] = Entry(value, work)
            self._results.keep(keyed, "samples" if request.samples else "statistics")

    def _find(self, request: TokenRequest, text: str) -> Entry | None:
        for cut in _cuts(request):
            entry = self._results.held.get(self._key(request, text, cut))
            if entry and isinstance(entry.value, TokenStats):
                rows, samples = entry.value.sampled_log_prob.shape
                if rows < (request.max_tokens or math.inf) and samples >= request.samples:
                    return entry
            elif entry and cut == request.max_tokens:  # the cause of a refusal may lie beyond another limit
                return entry
        return None

    def _pair(self, request: TokenRequest) -> tuple[tuple[str, str], tuple[str, str]]:
        return self._runtime.identity(request.model), self._runtime.identity(request.reference or request.model)

    def _key(self, request: TokenRequest, text: str, cut: int | None) -> str:
        if (request, cut) not in self._prefixes:
            seed, witness = self._runtime.seed if request.samples else None, request.witness and vars(request.witness)
            self._prefixes[request, cut] = digest("tokens", self._pair(request), seed, cut, witness)
        return self._prefixes[request, cut] + text_digest(text)


def _cuts(request: TokenRequest) -> tuple[int | None, ...]:
    """The limits that a request's result may be stored under. A text that its limit leaves whole has none."""
    return (None, request.max_tokens) if request.max_tokens else (None,)


def linked(items: Iterable[T], keys: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Group the items that share a key, directly or through other items."""
    groups: list[tuple[set[Hashable], list[T]]] = []
    for item in items:
        new = set(keys(item))
        joined = [group for group in groups if group[0] & new]
        groups = [group for group in groups if not group[0] & new]
        groups.append((new.union(*(g[0] for g in joined)), [*(member for g in joined for member in g[1]), item]))
    return [members for _, members in groups]
