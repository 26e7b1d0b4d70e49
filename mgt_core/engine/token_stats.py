"""Token statistics: found in memory or in the cache, or computed once for all who ask."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import Refusal, TokenRequest, TokenStats
from mgt_core.contracts.digests import digest
from mgt_core.contracts.errors import NOT_FINITE
from mgt_core.engine.cache import Entry, Memo
from mgt_core.models.costs import Work
from mgt_core.models.runtime import Runtime

SPARE_SAMPLES = 100
"""Drawn during any one-model pass that is cached, so that Lastde++ too can be added later without a model."""
T = TypeVar("T")
Need = tuple[TokenRequest, Sequence[str]]


def linked(items: Iterable[T], keys: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Group the items that share a key, directly or through other items."""
    groups: list[tuple[set[Hashable], list[T]]] = []
    for item in items:
        own = set(keys(item))
        joined = [group for group in groups if group[0] & own]
        groups = [group for group in groups if not group[0] & own]
        groups.append((own.union(*(g[0] for g in joined)), [*(each for g in joined for each in g[1]), item]))
    return [members for _, members in groups]


class TokenTables:
    """A text has a table of statistics for each pair of models, and beside it the samples of each seed."""

    def __init__(self, runtime: Runtime, memo: Memo) -> None:
        self._runtime, self._memo = runtime, memo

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

    def prepare(self, needs: Sequence[Need], *, spare: bool = False) -> None:
        """Hold these statistics in memory, running each model at most once on each text and length."""
        wanted = list(dict.fromkeys((request, text) for request, texts in needs for text in texts))
        keys = [(request, self._keys(request, text, cut)) for request, text in wanted for cut in _cuts(request)]
        self._memo.fetch(table for _, (table, _) in keys)
        self._memo.fetch(samples for request, (_, samples) in keys if request.samples)
        # Longer readings come first, as they also serve a shorter limit that does not cut the text.
        for limit in sorted({request.max_tokens for request, _ in needs}, key=lambda n: -(n or np.inf)):
            missing = defaultdict(list)
            for request, text in wanted:
                if request.max_tokens == limit and not self._find(request, text):
                    missing[text].append(request)
            jobs = defaultdict(list)
            for text, requests in missing.items():
                for group in linked(requests, self._pair):
                    jobs[tuple(group)].append(text)
            for job, texts in jobs.items():
                self._compute(job, texts, limit, spare and self._memo.cache.enabled)

    def get(self, request: TokenRequest, text: str) -> tuple[TokenStats | Refusal, list[Work]]:
        """What `prepare` made ready, and the work that it took."""
        entries = self._find(request, text)
        work = [entry.work for entry in entries]
        if refused := entries[0].value["refused"]:
            return Refusal(refused), work
        table = _numbers(entries[0])
        sampled = _numbers(entries[1])[:, : request.samples] if request.samples else table[:, :0]
        if not (np.isfinite(table).all() and np.isfinite(sampled).all()):
            return Refusal(NOT_FINITE), work
        log_prob, rank, cross_entropy, variance, top = table[:-1].T.copy()
        last, share = float(table[-1, 2]), len(table) / entries[0].value["tokens"]
        return TokenStats(log_prob, rank, cross_entropy, variance, last, top, sampled[:-1], share), work

    def _pair(self, request: TokenRequest) -> tuple[tuple[str, str], tuple[str, str]]:
        return self._runtime.identity(request.model), self._runtime.identity(request.reference or request.model)

    def _keys(self, request: TokenRequest, text: str, cut: int | None) -> tuple[str, str]:
        table = digest("tokens", self._pair(request), cut, text)
        return table, digest("samples", table, self._runtime.seed)

    def _find(self, request: TokenRequest, text: str) -> list[Entry]:
        """The table, followed by the samples if any are asked for. It is empty if either is missing."""
        for cut in _cuts(request):
            table, samples = map(self._memo.held.get, self._keys(request, text, cut))
            if table and (cut or table.value["tokens"] <= (request.max_tokens or np.inf)):
                if not request.samples:
                    return [table]
                if samples and samples.value["columns"] >= request.samples:
                    return [table, samples]
        return []

    def _compute(self, requests: Sequence[TokenRequest], texts: list[str], limit: int | None, spare: bool) -> None:
        from mgt_core.engine import forward
        from mgt_core.models import devices

        runtime = self._runtime
        merged: dict[Hashable, TokenRequest] = {}
        for request in sorted(requests, key=lambda request: request.samples):
            self.check(request)
            merged[self._pair(request)] = request
        names = {runtime.identity(name): name for r in merged.values() for name in (r.model, r.reference) if name}
        models, order = runtime.load(list(names.values()), "causal"), list(names)
        places = {r: (order.index(self._pair(r)[0]), order.index(self._pair(r)[1])) for r in merged.values()}
        pairs = {p: r.samples or SPARE_SAMPLES * (spare and p[0] == p[1]) for r, p in places.items()}
        with devices.WorkingMemory(models) as memory:
            result = forward.run_pass(models, pairs, texts, limit, runtime)

        for request, pair in places.items():
            tables, samples, work = {}, {}, Work(memory=memory.of([models[index] for index in pair]))
            for text, reading in zip(texts, result[pair], strict=True):
                keys = self._keys(request, text, limit if limit and reading.tokens > limit else None)
                table, drawn = np.split(reading.table.astype("<f4"), [forward.COLUMNS], axis=1)
                facts = {"columns": forward.COLUMNS, "tokens": reading.tokens, "refused": reading.refused}
                tables[keys[0]] = Entry(facts, replace(work, seconds=reading.seconds), table.tobytes())
                if pairs[pair]:
                    samples[keys[1]] = Entry({"columns": pairs[pair]}, Work(reading.sampling_seconds), drawn.tobytes())
            self._memo.keep(tables, "statistics")
            self._memo.keep(samples, "samples", spare=not request.samples)


def _cuts(request: TokenRequest) -> tuple[int | None, ...]:
    """A text that a limit leaves whole is stored as a whole text."""
    return (None, request.max_tokens) if request.max_tokens else (None,)


def _numbers(entry: Entry) -> NDArray[np.float64]:
    return np.frombuffer(entry.numbers, "<f4").reshape(-1, entry.value["columns"]).astype(np.float64)
