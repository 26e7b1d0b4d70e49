"""Token statistics: found in memory or in the cache, or computed once for all who ask."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mgt_core.contracts import Refusal, TokenRequest, TokenStats
from mgt_core.contracts.digests import digest
from mgt_core.contracts.events import NOT_FINITE
from mgt_core.engine.cache import Entry, Memo
from mgt_core.models.costs import Work
from mgt_core.models.runtime import Runtime

T = TypeVar("T")


class TokenTables:
    """The token statistics of a run's texts, under each pair of models: without samples, and with the seed's."""

    def __init__(self, runtime: Runtime, memo: Memo) -> None:
        self._runtime, self._memo = runtime, memo

    def prepare(self, needs: Sequence[tuple[TokenRequest, Sequence[str]]]) -> None:
        """Hold these statistics in memory, running each model at most once on each text and length."""
        wanted = list(dict.fromkeys((request, text) for request, texts in needs for text in texts))
        self._memo.fetch(self._key(request, text, cut) for request, text in wanted for cut in _cuts(request))
        # Higher limits come first, as they also serve a lower one that does not cut the text.
        for limit in sorted({request.max_tokens for request, _ in needs}, key=lambda n: -(n or math.inf)):
            for requests, texts in self._missing(wanted, limit).items():
                from mgt_core.engine import forward

                for request in requests:
                    self.check(request)
                self._keep(forward.run_pass(requests, texts, self._runtime), texts)

    def get(self, request: TokenRequest, text: str) -> tuple[TokenStats | Refusal, list[Work]]:
        """What `prepare` made ready, and the work that it took. The arrays are copies, which a detector may change."""
        entry = self._find(request, text)
        assert entry
        if isinstance(entry.value, str):
            return Refusal(entry.value), [entry.work]
        fields = vars(entry.value) | {"sampled_log_prob": entry.value.sampled_log_prob[:, : request.samples]}
        if not all(np.isfinite(numbers).all() for numbers in fields.values()):
            return Refusal(NOT_FINITE), [entry.work]
        copies = {name: numbers.copy() for name, numbers in fields.items() if isinstance(numbers, np.ndarray)}
        return replace(entry.value, **copies), [entry.work]

    def check(self, request: TokenRequest) -> None:
        """Refuse two models that do not share a vocabulary. It needs no weights, and its answer is cached."""
        pair = self._pair(request)
        key = digest("alike", pair)
        if pair[0] != pair[1]:
            self._memo.fetch([key])
            if key not in self._memo.held:
                from mgt_core.models.loading import check_alike

                check_alike(*(self._runtime.vocabulary(name) for name in (request.model, str(request.reference))))
                self._memo.keep({key: Entry(True, Work())}, "statistics")

    def _missing(
        self, wanted: Sequence[tuple[TokenRequest, str]], limit: int | None
    ) -> dict[tuple[TokenRequest, ...], list[str]]:
        """The passes to run at this limit: requests that share a model, and the texts that they all lack."""
        by_text, passes = defaultdict(list), defaultdict(list)
        for request, text in wanted:
            if request.max_tokens == limit and not self._find(request, text):
                by_text[text].append(request)
        for text, requests in by_text.items():
            for group in linked(requests, self._pair):
                passes[tuple(group)].append(text)
        return passes

    def _keep(self, results: Mapping[TokenRequest, Sequence[Entry]], texts: Sequence[str]) -> None:
        for request, entries in results.items():
            keyed = {}
            for text, entry in zip(texts, entries, strict=True):
                whole = isinstance(entry.value, TokenStats) and entry.value.share_read == 1
                keyed[self._key(request, text, None if whole else request.max_tokens)] = entry
            self._memo.keep(keyed, "samples" if request.samples else "statistics")

    def _find(self, request: TokenRequest, text: str) -> Entry | None:
        for cut in _cuts(request):
            entry = self._memo.held.get(self._key(request, text, cut))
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
        return digest("tokens", self._pair(request), self._runtime.seed if request.samples else None, cut, text)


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
