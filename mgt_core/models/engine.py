"""The engine that detectors call: it finds token statistics in memory or in the cache, or has them computed."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import Monitor, Score, TokenRequest, TokenStats
from mgt_core.contracts.hashing import digest
from mgt_core.models.identity import resolve
from mgt_core.store.cache import Cache
from mgt_core.store.runs import ModelInfo

if TYPE_CHECKING:
    from mgt_core.models.loading import Loaded, Task

VERSION = 1
"""Part of every cache key. Raise it when the engine's numbers change."""

T = TypeVar("T")
_Pair = tuple[str, str]  # the revisions of the scoring model and the reference model


@dataclass(frozen=True)
class Usage:
    """What one text costs a detector that runs alone."""

    seconds: float = 0.0
    peak_bytes: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class _Entry:
    table: NDArray[np.float32]
    usage: Usage

    def stats(self) -> TokenStats | None:
        if self.table.shape[1] < 2:
            return None
        log_prob, rank, cross_entropy, variance = self.table[:, :-1].astype(np.float64)
        return TokenStats(log_prob, rank, cross_entropy, variance, float(self.table[2, -1]))

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self.usage)).encode() + b"\n" + self.table.astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        usage, _, numbers = stored.partition(b"\n")
        return cls(np.frombuffer(numbers, "<f4").reshape(4, -1), Usage(**json.loads(usage)))


@dataclass
class Bill:
    """The model work that one detector asked for, by text, and the time that the engine kept it waiting."""

    charges: dict[str, list[Usage]] = field(default_factory=lambda: defaultdict(list))
    waited: float = 0.0


def linked(items: Iterable[T], keys: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Group the items that share a key, directly or through other items."""
    groups: list[tuple[set[Hashable], list[T]]] = []
    for item in items:
        own = set(keys(item))
        joined = [group for group in groups if group[0] & own]
        groups = [group for group in groups if not group[0] & own]
        groups.append((own.union(*(g[0] for g in joined)), [*(each for g in joined for each in g[1]), item]))
    return [members for _, members in groups]


class LocalEngine:
    """Runs models in this process, for one run. It imports torch only once something is not in the cache."""

    def __init__(
        self,
        monitor: Monitor,
        *,
        seed: int = 0,
        device: str = "auto",
        dtype: str = "float32",
        batch_size: int | None = None,
        cache: bool = True,
    ) -> None:
        self.monitor = monitor
        self.seed = seed
        self.dtype = dtype
        self.batch_size = batch_size
        self.cache = Cache(cache)
        self.bill = Bill()
        self._device = device
        self._resolved: dict[str, ModelInfo] = {}
        self._held: dict[tuple[_Pair, str], _Entry] = {}
        self._compatible: set[_Pair] = set()
        if device not in ("auto", "cpu"):
            self._device = self.device  # a device that is missing is an error even if all is cached

    @cached_property
    def device(self) -> str:
        from mgt_core.models.devices import choose_device

        return choose_device(self._device)

    @property
    def accelerated(self) -> bool:
        """Whether a model has run on something other than the CPU. Asking never imports torch."""
        return "device" in vars(self) and self.device != "cpu"

    def resolve(self, name: str) -> ModelInfo:
        """The weights that a name stands for throughout this run."""
        if name not in self._resolved:
            self._resolved[name] = resolve(name, self.dtype)
        return self._resolved[name]

    def load(self, names: Sequence[str], task: "Task") -> "list[Loaded]":
        from mgt_core.models.pool import POOL

        return POOL.get([self.resolve(name) for name in names], task, self.device, self.monitor)

    def token_stats(self, request: TokenRequest, texts: Sequence[str]) -> list[TokenStats | None]:
        began = time.perf_counter()
        self.prepare([(request, texts)])
        entries = [self._held[self._pair(request), text] for text in texts]
        for text, entry in zip(texts, entries, strict=True):
            self.bill.charges[text].append(entry.usage)
        self.bill.waited += time.perf_counter() - began
        return [entry.stats() for entry in entries]

    def classify(self, model: str, texts: Sequence[str], max_tokens: int) -> list[Score]:
        called = time.perf_counter()
        from mgt_core.models import classifier, devices

        [loaded] = self.load([model], "classifier")
        with devices.WorkingMemory(self.device) as memory:
            began = time.perf_counter()
            read = list(classifier.classify(loaded, texts, max_tokens, self.device, self.batch_size, self.monitor))
            per_token = (time.perf_counter() - began) / sum(tokens for _, tokens in read)
        for text, (_, tokens) in zip(texts, read, strict=True):
            self.bill.charges[text].append(Usage(per_token * tokens, loaded.bytes + memory.bytes, self.device))
        self.bill.waited += time.perf_counter() - called
        return [score for score, _ in read]

    def prepare(self, needs: Sequence[tuple[TokenRequest, Sequence[str]]]) -> None:
        """Hold these statistics in memory until `release`, running each model at most once on each text."""
        requests = {self._pair(request): request for request, _ in needs}
        wanted = {(self._pair(request), text) for request, texts in needs for text in texts} - self._held.keys()
        keys = {self._key(*item): item for item in wanted}
        self._held |= {keys[key]: _Entry.from_bytes(stored) for key, stored in self.cache.get(keys).items()}

        missing = defaultdict(list)
        for pair, text in sorted(wanted - self._held.keys()):
            missing[text].append(pair)
        jobs = defaultdict(list)
        for text, pairs in missing.items():
            for group in linked(pairs, lambda pair: pair):
                jobs[tuple(group)].append(text)
        for job, texts in jobs.items():
            self._compute([requests[pair] for pair in job], texts)

    def release(self) -> None:
        self._held.clear()

    def _pair(self, request: TokenRequest) -> _Pair:
        return self.resolve(request.model).revision, self.resolve(request.reference or request.model).revision

    def _key(self, pair: _Pair, text: str) -> str:
        return digest("tokens", VERSION, pair, self.dtype, text)

    def _compute(self, requests: Sequence[TokenRequest], texts: Sequence[str]) -> None:
        from mgt_core.models import devices, forward

        names = {self.resolve(name).revision: name for r in requests for name in (r.model, r.reference) if name}
        models = self.load(list(names.values()), "causal")
        place = {revision: index for index, revision in enumerate(names)}
        pairs = {pair: (place[pair[0]], place[pair[1]]) for pair in map(self._pair, requests)}
        for pair, (one, other) in pairs.items():
            if one != other and pair not in self._compatible:
                forward.check_same_vocabulary(models[one], models[other])
                self._compatible.add(pair)

        with devices.WorkingMemory(self.device) as memory:
            result = forward.run_pass(models, list(pairs.values()), texts, self.device, self.batch_size, self.monitor)
        entries = {}
        for pair, indices in pairs.items():
            peak = memory.bytes + sum(models[index].bytes for index in set(indices))
            for text, reading in zip(texts, result[indices], strict=True):
                entries[pair, text] = _Entry(reading.table, Usage(reading.seconds, peak, self.device))
        self._held |= entries
        self.cache.put({self._key(*item): entry.to_bytes() for item, entry in entries.items()})
