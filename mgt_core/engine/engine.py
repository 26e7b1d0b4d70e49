"""The engine that detectors and attacks call. It answers from memory or the cache, and runs a model for the rest."""

import functools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mgt_core.contracts import Gaps, InputError, Message, Monitor, Prompt, Refusal, Score, Written
from mgt_core.contracts.digests import digest
from mgt_core.contracts.engine import ScoringService, TokenRequest, TokenScores, TokenStats
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.engine.cache import Entry, Memo, PaidMemo
from mgt_core.engine.cluster import Cluster
from mgt_core.engine.generate.requests import Generator, Sampling, cache_fields, estimated_tokens
from mgt_core.engine.token_stats import TokenTables
from mgt_core.models.costs import CostMeter, Work
from mgt_core.models.hub import pinned_name
from mgt_core.models.runtime import Runtime
from mgt_core.stats.intervals import Floats
from mgt_core.store.cache import Cache, Kind, PaidReplies
from mgt_core.text import replies, segment

if TYPE_CHECKING:
    from mgt_core.engine.client import ServiceClient
    from mgt_core.engine.encoders import Margins
    from mgt_core.models.loading import Loaded, Task

T = TypeVar("T")
Keep = Callable[[dict[int, Entry]], None]


class LocalEngine(Runtime):
    """Runs models in this process, for one run. `contracts.Engine` says what its methods do."""

    def __init__(self, monitor: Monitor, *, cache: bool = True, **settings: Any) -> None:
        super().__init__(monitor, **settings)

        def tell(text: str) -> None:
            """Trouble with the cache concerns this computer, so it is shown but not kept among the run's warnings."""
            monitor.emit(Message(text, "warning"))

        self.cache, self.replies = Cache(cache, tell), PaidReplies(cache, tell)
        self.cluster: Cluster | None = None
        """If there is one, scoring and attacks go there."""
        self.meter = CostMeter()
        self.holds = False
        """Whether results stay in memory for the whole run, as it will ask for them again."""
        self._memo = Memo(self.cache, functools.cache(lambda: digest(self.versions, self.hardware)))
        self._paid = PaidMemo(self.replies)
        self.tables = TokenTables(self, self._memo)
        self._servers: dict[str, Generator] = {}
        self._services: dict[object, ServiceClient] = {}

    def identity(self, name: str) -> tuple[str, str]:
        """A server's replies do not depend on whether local models may run their own code."""
        return (self.resolve(name).revision, "served") if is_server(name) else super().identity(name)

    def method_identity(self, method: Plugin, ignoring: set[str] | None = None) -> object:
        """A cluster that is joined has devices of its own."""
        return super().method_identity(method, ignoring), self.cluster and self.cluster.address

    def release(self) -> None:
        if not self.holds:
            self._memo.held.clear()
            self._paid.held.clear()

    def server(self, name: str) -> Generator:
        """The generator for a server's name. One lasts the whole run, so that it can count its failures."""
        from mgt_core.engine.generate.server import ServerGenerator

        if name not in self._servers:
            self._servers[name] = ServerGenerator(name, self.replies, self.monitor)
        return self._servers[name]

    def token_stats(self, request: TokenRequest, texts: Sequence[str]) -> list[TokenStats | Refusal]:
        with self.meter.waiting():
            self.tables.prepare([(request, texts)])
            results = [self.tables.get(request, text) for text in texts]
        for text, (_, work) in zip(texts, results, strict=True):
            self.meter.charge(text, work)
        return [stats for stats, _ in results]

    def classify(self, model: str, texts: Sequence[str], max_tokens: int, machine: Sequence[int] = (1,)) -> list[Score]:
        return self.run_encoder(
            model, "classifier", texts, max_tokens, lambda loaded: _encoders().head_margins(loaded, machine)
        )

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

    def ask(self, service: ScoringService, texts: Sequence[str]) -> list[Score]:
        from mgt_core.engine.client import ServiceClient

        if service.identity not in self._services:
            self._services[service.identity] = ServiceClient(service, self.monitor)
        sent, client = [text[: service.max_characters] for text in texts], self._services[service.identity]
        answers = self._remembered(service.identity, sent, sent, texts, "scores", client.score, paid=True)
        return [
            Score(refused=str(answer))
            if isinstance(answer, Refusal)
            else Score(float(answer[0]), float(answer[0]), share_read=len(part) / len(text), note=answer[1])
            for text, part, answer in zip(texts, sent, answers, strict=True)
        ]

    def write(self, model: str, prompts: Sequence[Prompt]) -> list[Written | Refusal]:
        paid = is_server(model)

        def compute(missing: list[Prompt], keep: Keep) -> None:
            generator = self.server(model) if paid else _local().LocalGenerator(model, self)
            for sampling in set(map(Sampling.of, missing)):
                if (most := generator.applied(sampling)["temperature"]) != sampling.temperature:
                    raise InputError(f"{generator.name} would cap the temperature at {most:g}: give that or less.")

            def entry(reply: Written, work: Work) -> Entry:
                value = reply.refused or [reply.text, reply.mean_log_prob, reply.prompt_tokens, reply.cut_off]
                return Entry(value, work, paid=paid and reply.ran)

            generator.write(missing, lambda batch, work: keep({n: entry(reply, work) for n, reply in batch.items()}))

        asked, origins = list(map(cache_fields, prompts)), [prompt.origin for prompt in prompts]
        values = self._remembered(self.identity(model), prompts, asked, origins, "generations", compute, paid=paid)
        return [
            value if isinstance(value, Refusal) else self._without_thinking(model, prompt, Written(*value))
            for prompt, value in zip(prompts, values, strict=True)
        ]

    def _without_thinking(self, model: str, prompt: Prompt, reply: Written) -> Written:
        """Replies are stored as they came, so that none has to be asked for again when this step changes."""

        def began_inside() -> bool:
            with self.meter.waiting():
                return is_server(model) and self.server(model).was_thinking(reply)

        text, thought = replies.answer(reply.text, prompt.text, began_inside)
        return replace(reply, text=text, mean_log_prob=None, thought=True) if thought else reply

    def fill(self, model: str, texts: Sequence[Gaps]) -> list[tuple[str, ...] | Refusal]:
        asked, origins = [("fill", text.parts, text.seed) for text in texts], [text.origin for text in texts]
        fills = self._run(model, texts, asked, origins, lambda new: _local().fill(model, new, self), "generations")
        return _converted(fills, tuple)

    def token_scores(self, model: str, texts: Sequence[str]) -> list[TokenScores | Refusal]:
        def unpack(value: dict[str, Any]) -> TokenScores:
            logits = np.array(value["logits"]).reshape(-1, len(value["classes"]))
            return TokenScores([(start, end) for start, end in value["offsets"]], logits, tuple(value["classes"]))

        asked = [("token scores", text) for text in texts]
        scores = self._run(model, texts, asked, texts, lambda new: _encoders().token_scores(model, new, self))
        return _converted(scores, unpack)

    def entities(self, model: str, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        asked = [("entities", text) for text in texts]
        entities = self._run(model, texts, asked, texts, lambda new: _encoders().entities(model, new, self))
        return [[(start, end) for start, end in offsets] for offsets in entities]

    def reconstruct(self, model: str, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, int] | Refusal]:
        asked, targets = [("reconstruct", *pair) for pair in pairs], [target for _, target in pairs]
        totals = self._run(model, pairs, asked, targets, lambda new: _encoders().reconstruct(model, new, self))
        return _converted(totals, tuple)

    def unmask(self, model: str, texts: Sequence[Gaps], top: int) -> list[dict[str, float] | Refusal]:
        asked, origins = [("unmask", text.parts, top) for text in texts], [text.origin for text in texts]
        return self._run(
            model, texts, asked, origins, lambda new: _encoders().unmask(model, new, top, self), "generations"
        )

    def embed(self, model: str, texts: Sequence[str]) -> list[Floats | Refusal]:
        asked = [("embed", text) for text in texts]
        vectors = self._run(model, texts, asked, texts, lambda new: _encoders().embed(model, new, self))
        return _converted(vectors, np.array)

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

    def _run(
        self,
        model: str,
        items: Sequence[T],
        asked: Sequence[object],
        charged: Sequence[str],
        batches: Callable[[list[T]], Iterable[dict[int, Entry]]],
        kind: Kind = "statistics",
    ) -> list[Any]:
        """`_remembered`, for a local model that yields its results batch by batch."""

        def compute(missing: list[T], keep: Keep) -> None:
            for entries in batches(missing):
                keep(entries)

        return self._remembered(self.identity(model), items, asked, charged, kind, compute)

    def _remembered(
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
        """Each item's value or refusal: from memory, from the cache, or else from `compute`.

        A value depends on its `source` and on what was `asked`, and its cost goes to the text that is `charged`.
        What is `paid` for is kept for good, and found again on any device and after any upgrade.
        """
        memo = self._paid if paid else self._memo
        with self.meter.waiting():
            keys = [digest(source, question) for question in asked]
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


def _converted(values: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    return [value if isinstance(value, Refusal) else convert(value) for value in values]


# These two import torch, which takes seconds. A run that finds everything in the cache never calls them.
def _encoders() -> ModuleType:
    from mgt_core.engine import encoders

    return encoders


def _local() -> ModuleType:
    from mgt_core.engine.generate import local

    return local
