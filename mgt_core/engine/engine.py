"""The engine that detectors and attacks call. It answers from memory or the cache, and runs a model for the rest."""

import functools
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from mgt_core.contracts import Gaps, Message, Monitor, Prompt, Refusal, Score, TokenRequest, TokenStats, Written
from mgt_core.contracts.digests import digest
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.engine.cache import Entry, Memo, PaidMemo
from mgt_core.engine.generate.requests import estimated_tokens
from mgt_core.engine.generate.server import Served
from mgt_core.engine.token_stats import TokenTables
from mgt_core.models.costs import CostMeter, Work
from mgt_core.models.hub import pinned_name
from mgt_core.models.runtime import Runtime
from mgt_core.stats.intervals import Floats
from mgt_core.store.cache import Cache, Kind, PaidReplies
from mgt_core.text import replies, segment

if TYPE_CHECKING:
    from mgt_core.engine.cluster import Cluster
    from mgt_core.engine.encoders import Margins
    from mgt_core.models.loading import Loaded, Task

T = TypeVar("T")
Keep = Callable[[dict[int, Entry]], None]


class LocalEngine(Runtime):
    """Runs models in this process, for one run. `contracts.Engine` says what its methods do."""

    def __init__(self, monitor: Monitor, *, cache: bool = True, **settings: Any) -> None:
        super().__init__(monitor, **settings)

        def tell(text: str) -> None:
            """It is about this computer, so it is not kept among the run's warnings."""
            monitor.emit(Message(text, "warning"))

        self.cache, self.replies = Cache(cache, tell), PaidReplies(cache, tell)
        self.cluster: Cluster | None = None
        """If there is one, scoring and attacks go there."""
        self.meter = CostMeter()
        self.checkpoints: list[Path] = []
        """Those of this run's trainings and shards, to be discarded once it is saved."""
        self.holds = False
        """Whether results stay in memory for the whole run, as it will ask for them again."""
        self._memo = Memo(self.cache, functools.cache(lambda: digest(self.versions, self.hardware)))
        self._paid = PaidMemo(self.replies)
        self.tables = TokenTables(self, self._memo)
        self._services: dict[Hashable, Any] = {}

    def identity(self, name: str) -> tuple[str, str]:
        """A server's replies do not depend on whether local models may run their own code."""
        return (self.resolve(name).revision, "served") if is_server(name) else super().identity(name)

    def method_identity(self, method: Plugin, ignoring: set[str] | None = None) -> object:
        """A cluster that is joined has devices of its own."""
        return super().method_identity(method, ignoring), self.cluster and self.cluster.address

    def release(self) -> None:
        """Drop the results that detectors have been sharing in memory."""
        if not self.holds:
            self._memo.held.clear()
            self._paid.held.clear()

    def service(self, name: Hashable, connect: Callable[[], T]) -> T:
        """One client for the whole run, which can then count its failures."""
        if name not in self._services:
            self._services[name] = connect()
        return cast(T, self._services[name])

    def server(self, name: str) -> Served:
        return self.service(name, lambda: Served(name, self.replies, self.monitor))

    def token_stats(self, request: TokenRequest, texts: Sequence[str]) -> list[TokenStats | Refusal]:
        with self.meter.waiting():
            self.tables.prepare([(request, texts)])
            found = [self.tables.get(request, text) for text in texts]
        for text, (_, work) in zip(texts, found, strict=True):
            self.meter.charge(text, work)
        return [stats for stats, _ in found]

    def classify(self, model: str, texts: Sequence[str], max_tokens: int, machine: Sequence[int] = (1,)) -> list[Score]:
        def prepare(loaded: "Loaded") -> "Margins":
            from mgt_core.engine.encoders import head_margins

            return head_margins(loaded, machine)

        return self.run_encoder(model, "classifier", texts, max_tokens, prepare)

    def run_encoder(
        self, model: str, task: "Task", texts: Sequence[str], max_tokens: int, prepare: "Callable[[Loaded], Margins]"
    ) -> list[Score]:
        """Like `classify`, for a network with layers of its own. `prepare` is not timed, as it may load them."""
        if not texts:
            return []
        with self.meter.waiting():
            from mgt_core.engine import encoders
            from mgt_core.models import devices

            [loaded] = self.load([model], task)
            margins = prepare(loaded)
            with devices.WorkingMemory([loaded]) as memory:
                began = time.perf_counter()
                read = list(encoders.classify(loaded, texts, max_tokens, margins, self.batch_size, self.monitor))
                per_token = (time.perf_counter() - began) / sum(tokens for _, tokens in read)
        for text, (_, tokens) in zip(texts, read, strict=True):
            self.meter.charge(text, [Work(per_token * tokens, memory.of([loaded]))])
        return [score for score, _ in read]

    def entities(self, model: str, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Where the named entities of each text lie."""

        def compute(missing: list[str], keep: Keep) -> None:
            from mgt_core.engine import encoders

            for entries in encoders.entities(model, missing, self):
                keep(entries)

        found = self.remembered(
            self.identity(model), texts, [("entities", text) for text in texts], texts, "statistics", compute
        )
        return [[(start, end) for start, end in spans] for spans in found]

    def write(self, model: str, prompts: Sequence[Prompt]) -> list[Written | Refusal]:
        def compute(missing: list[Prompt], keep: Keep) -> None:
            if is_server(model):
                self.server(model).write(missing, keep)
            else:
                from mgt_core.engine.generate import local

                for entries in local.write(model, missing, self):
                    keep(entries)

        asked = [vars(replace(prompt, origin="")) for prompt in prompts]
        origins = [prompt.origin for prompt in prompts]
        found = self.remembered(
            self.identity(model), prompts, asked, origins, "generations", compute, paid=is_server(model)
        )
        return [
            each if isinstance(each, Refusal) else self._answer(model, prompt, Written(*each))
            for prompt, each in zip(prompts, found, strict=True)
        ]

    def _answer(self, model: str, prompt: Prompt, reply: Written) -> Written:
        """Replies are stored as they came, so that none has to be asked for again when this reading changes."""

        def began_inside() -> bool:
            with self.meter.waiting():
                return is_server(model) and self.server(model).writer.was_thinking(reply.text, reply.cut_off)

        text, thought = replies.answer(reply.text, prompt.text, began_inside)
        return replace(reply, text=text, mean_log_prob=None, thought=True) if thought else reply

    def fill(self, model: str, texts: Sequence[Gaps]) -> list[tuple[str, ...] | Refusal]:
        def compute(missing: list[Gaps], keep: Keep) -> None:
            from mgt_core.engine.generate import local

            for entries in local.fill(model, missing, self):
                keep(entries)

        asked = [("fill", text.parts, text.seed) for text in texts]
        found = self.remembered(
            self.identity(model), texts, asked, [text.origin for text in texts], "generations", compute
        )
        return [each if isinstance(each, Refusal) else tuple(each) for each in found]

    def reconstruct(self, model: str, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, int] | Refusal]:
        def compute(missing: list[tuple[str, str]], keep: Keep) -> None:
            from mgt_core.engine import encoders

            for entries in encoders.reconstruct(model, missing, self):
                keep(entries)

        asked = [("reconstruct", *pair) for pair in pairs]
        found = self.remembered(
            self.identity(model), pairs, asked, [target for _, target in pairs], "statistics", compute
        )
        return [each if isinstance(each, Refusal) else (each[0], each[1]) for each in found]

    def unmask(self, model: str, texts: Sequence[Gaps], top: int) -> list[dict[str, float] | Refusal]:
        def compute(missing: list[Gaps], keep: Keep) -> None:
            from mgt_core.engine import encoders

            for entries in encoders.unmask(model, missing, top, self):
                keep(entries)

        asked = [("unmask", text.parts, top) for text in texts]
        return self.remembered(
            self.identity(model), texts, asked, [text.origin for text in texts], "generations", compute
        )

    def embed(self, model: str, texts: Sequence[str]) -> list[Floats | Refusal]:
        def compute(missing: list[str], keep: Keep) -> None:
            from mgt_core.engine import encoders

            for entries in encoders.embed(model, missing, self):
                keep(entries)

        found = self.remembered(
            self.identity(model), texts, [("embed", text) for text in texts], texts, "statistics", compute
        )
        return [each if isinstance(each, Refusal) else np.array(each) for each in found]

    def labels(self, model: str) -> list[str]:
        with self.meter.waiting():
            names = self.vocabulary(model).config.id2label
        return [str(names[index]) for index in sorted(names)]

    def exact_name(self, model: str) -> str:
        return pinned_name(self.resolve(model))

    def token_spans(self, model: str, text: str) -> list[tuple[int, int]]:
        with self.meter.waiting():
            return self.vocabulary(model).spans(text)

    def architecture(self, model: str) -> str:
        with self.meter.waiting():
            return "server" if is_server(model) else str(self.vocabulary(model).config.model_type)

    def split(self, model: str, text: str, *, tokens: int, words: int | None = None, share: float = 1) -> list[str]:
        with self.meter.waiting():
            vocabulary = None if is_server(model) else self.vocabulary(model)
        most = min(tokens, share * vocabulary.context) if vocabulary else tokens

        def load(piece: str) -> float:
            size = len(vocabulary.encode([piece])[0]) if vocabulary else estimated_tokens(piece)
            return max(size / most, len(piece.split(" ")) / words if words else 0)

        return segment.split_evenly(text, load)

    def remembered(
        self,
        source: object,
        items: Sequence[T],
        asked: Sequence[object],
        charged: Sequence[str],
        kind: Kind,
        compute: Callable[[list[T], Keep], None],
        *,
        paid: bool = False,
    ) -> list[Any]:
        """Each item's value or refusal. `asked` is all that it depends on, beside what answers it.

        What is `paid` for is kept for good, and found again on any device and after any upgrade.
        """
        memo = self._paid if paid else self._memo
        with self.meter.waiting():
            keys = [digest(source, each) for each in asked]
            memo.fetch(keys)
            missing = {key: item for key, item in zip(keys, items, strict=True) if key not in memo.held}
            order = list(missing)

            def keep(entries: dict[int, Entry]) -> None:
                memo.held |= {order[index]: entry for index, entry in entries.items()}
                # A failure is not stored: a server that failed today may answer tomorrow.
                memo.keep({order[n]: e for n, e in entries.items() if e.paid or not isinstance(e.value, str)}, kind)

            if missing:
                compute(list(missing.values()), keep)
        entries = [memo.held[key] for key in keys]
        for (text, _), entry in dict(zip(zip(charged, keys, strict=True), entries, strict=True)).items():
            self.meter.charge(text, [entry.work])
        return [Refusal(entry.value) if isinstance(entry.value, str) else entry.value for entry in entries]
