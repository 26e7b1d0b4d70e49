"""The engine that detectors and attacks call. It answers from memory or the cache, and runs a model for the rest."""

import functools
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mgt_core.contracts import Gaps, InputError, Message, Monitor, Prompt, Refusal, Score, Written
from mgt_core.contracts.detectors import WRITING_PASSES
from mgt_core.contracts.digests import digest, library_digest
from mgt_core.contracts.engine import (
    HiddenStates,
    ScoringService,
    TokenRequest,
    TokenScores,
    TokenStats,
    Traces,
    Watermark,
)
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.engine.cache import Entry, ResultCache, TokenStatsCache
from mgt_core.engine.cluster import Cluster
from mgt_core.engine.generate.requests import (
    Generator,
    Sampling,
    ServerOptions,
    cache_fields,
    estimated_tokens,
    spending,
)
from mgt_core.models.costs import CostMeter, Work
from mgt_core.models.hub import files_digest, named_files, pinned_name
from mgt_core.models.runtime import Runtime, name_and_address
from mgt_core.stats.intervals import Floats
from mgt_core.store import checkpoints
from mgt_core.store.cache import Cache, Kind, PaidReplies
from mgt_core.store.runs import ModelInfo
from mgt_core.text import replies, segment

if TYPE_CHECKING:
    from mgt_core.engine.client import ServiceClient
    from mgt_core.engine.encoders import Encoder, Margins
    from mgt_core.models.loading import Task

Keep = Callable[[dict[int, Entry]], None]
_Compute = Callable[[list[Any], Keep], None]
_Run = Callable[[list[Any]], list[Entry]]
_Unpack = Callable[[Any], Any]
_TAGGED_AT_ONCE = 64


class _Question(NamedTuple):
    """What a model is given, the JSON values that its answer depends on, and the text that is charged for it."""

    item: Any
    key: object
    charged: str


class LocalEngine(Runtime):
    """Runs models in this process, for one run. `contracts.Engine` says what its methods do."""

    def __init__(
        self, monitor: Monitor, *, cache: bool = True, servers: ServerOptions | None = None, **settings: Any
    ) -> None:
        super().__init__(monitor, **settings)
        self.server_options = servers or ServerOptions()

        def tell(text: str) -> None:
            """Trouble with the cache concerns this computer, so it is shown but not kept among the run's warnings."""
            monitor.emit(Message(text, "warning"))

        self.cache, self.replies = Cache(cache, tell), PaidReplies(cache, tell)
        self.cluster: Cluster | None = None
        """If there is one, scoring and attacks go there."""
        self.meter = CostMeter()
        self.keeps_results = False
        """Whether results stay in memory for the whole run, as it will ask for them again."""
        self._results = ResultCache(self.cache, functools.cache(lambda: digest(self.versions, self.hardware)))
        self._paid = ResultCache(self.replies)
        self.token_cache = TokenStatsCache(self, self._results)
        self._servers: dict[str, Generator] = {}
        self._services: dict[object, ServiceClient] = {}

    def method_identity(self, method: Plugin, ignoring: set[str] | None = None) -> object:
        """All that a method's results and their cost depend on, apart from the text."""
        models = {field: self.identity(name) for field, name in method.models().items()}
        settings = method.model_dump(mode="json", exclude=ignoring) | models
        name = getattr(method, "name", type(method).__qualname__)
        code = method.version, method.code, library_digest(), self.versions
        hardware = self.hardware if any(not is_server(model) for model in method.models().values()) else None
        cluster = self.cluster and self.cluster.address  # one that is joined has devices of its own
        precision = self._chosen_dtype if hardware else self.dtype, self.quantization
        return name, code, settings, named_files(method), hardware, cluster, precision, self.seed

    def at_precision_of(self, models: Mapping[str, ModelInfo]) -> "LocalEngine":
        """An engine like this one that runs these models, by name, as they are described. It uses no cluster."""
        first = next(iter(models.values()))
        settings = self.settings() | {"dtype": first.dtype, "quantization": first.quantization}
        other = type(self)(self.monitor, cache=self.cache.enabled, servers=self.server_options, **settings)
        other.resolved |= models
        return other

    def release(self) -> None:
        if not self.keeps_results:
            self._results.held.clear()
            self._paid.held.clear()

    def server(self, name: str) -> Generator:
        """The generator for a server's name. One lasts the whole run, so that it can count its failures."""
        from mgt_core.engine.generate.server import ServerGenerator

        if name not in self._servers:
            self._servers[name] = ServerGenerator(name, self.replies, self.monitor, self.server_options)
        return self._servers[name]

    def identity(self, name: str) -> tuple[str, str]:
        revision, precision = super().identity(name)
        fields = self.server_options.fields if is_server(name) else None
        return revision, f"{precision} with {digest(fields)}" if fields else precision

    def announce_requests(self, method: Plugin, texts: Iterable[str]) -> None:
        """Say what a method is about to ask of a server or a service, before anything is sent."""
        served = {role: name for role, name in method.models().items() if is_server(name)}
        if not (served or method.destinations()):
            return
        sizes = [(method.server_requests(text), estimated_tokens(text)) for text in texts]
        requests, tokens = (sum(size[column] for size in sizes) for column in (0, 1))
        for role, name in served.items() if sizes else ():
            written = tokens * method.passes().get(role, WRITING_PASSES) / WRITING_PASSES
            self.monitor.log(spending(method.name, name_and_address(name)[0], requests, written, written))
        for address in method.destinations() if sizes else ():
            self.monitor.log(spending(method.name, address, requests, tokens))

    def token_stats(self, request: TokenRequest, texts: Sequence[str]) -> list[TokenStats | Refusal]:
        with self.meter.waiting():
            self.token_cache.prepare((request, text) for text in texts)
            results = [self.token_cache.get(request, text) for text in texts]
        for text, (_, work) in zip(texts, results, strict=True):
            self.meter.charge(text, work)
        return [stats for stats, _ in results]

    def hidden_states(
        self, model: str, texts: Sequence[str], max_tokens: int, tail: float = 0.1
    ) -> list[HiddenStates | Refusal]:
        with self.meter.waiting():
            results = _encoders().hidden_states(model, texts, max_tokens, tail, self) if texts else []
        for text, (_, work) in zip(texts, results, strict=True):
            self.meter.charge(text, work)
        return [states for states, _ in results]

    def classify(self, model: str, texts: Sequence[str], max_tokens: int, machine: Sequence[int] = (1,)) -> list[Score]:
        return self.run_encoder(
            model, "classifier", texts, max_tokens, lambda encoder: _encoders().head_margins(encoder, machine)
        )

    def logits(self, model: str, texts: Sequence[str], max_tokens: int) -> list[Score]:
        return self.run_encoder(model, "classifier", texts, max_tokens, _encoders().head_logits)

    def run_encoder(
        self, model: str, task: "Task", texts: Sequence[str], max_tokens: int, prepare: "Callable[[Encoder], Margins]"
    ) -> list[Score]:
        """Like `classify`, for a network with layers of its own, which `prepare` loads."""
        if not texts:
            return []
        with self.meter.waiting():
            [loaded] = self.load([model], task)
            results = list(_encoders().classify(loaded, texts, max_tokens, prepare, self))
        for text, (_, work) in zip(texts, results, strict=True):
            self.meter.charge(text, work)
        return [score for score, _ in results]

    def ask(self, service: ScoringService, texts: Sequence[str]) -> list[Score]:
        from mgt_core.engine.client import ServiceClient

        if service.identity not in self._services:
            self._services[service.identity] = ServiceClient(service, self.monitor)
        sent, client = [text[: service.max_characters] for text in texts], self._services[service.identity]
        questions = [_Question(part, part, text) for part, text in zip(sent, texts, strict=True)]
        answers = self._answers(service.identity, questions, "scores", client.score, paid=True)
        return [
            Score(refused=str(answer))
            if isinstance(answer, Refusal)
            else Score(float(answer[0]), float(answer[0]), share_read=len(part) / len(text), note=answer[1])
            for text, part, answer in zip(texts, sent, answers, strict=True)
        ]

    def write(self, model: str, prompts: Sequence[Prompt]) -> list[Written | Refusal]:
        if (paid := is_server(model)) and any(prompt.judge for prompt in prompts):
            raise InputError(f"{model} is a server, whose tokens no judge can choose: give a local model.")

        def compute(missing: list[Prompt], keep: Keep) -> None:
            generator = self.server(model) if paid else _local().LocalGenerator(model, self)
            for sampling in set(map(Sampling.of, missing)):
                most = generator.applied(sampling).get("temperature", sampling.temperature)
                if most != sampling.temperature and "temperature" not in self.server_options.fields:
                    raise InputError(f"{generator.name} would cap the temperature at {most:g}: give that or less.")

            def entry(reply: Written, work: Work) -> Entry:
                value = reply.refused or [reply.text, reply.mean_log_prob, reply.prompt_tokens, reply.cut_off]
                return Entry(value, work, paid=paid and reply.ran)

            generator.write(missing, lambda batch, work: keep({n: entry(reply, work) for n, reply in batch.items()}))

        questions = [_Question(prompt, cache_fields(prompt), prompt.origin) for prompt in prompts]
        values = self._answers(self.identity(model), questions, "generations", compute, paid=paid)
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

    def watermark_traces(self, model: str, texts: Sequence[str], watermark: Watermark) -> list[Traces | Refusal]:
        with self.meter.waiting():
            from mgt_core.engine.generate import watermarks

            tokenizer = self.load_tokenizer(model)
        return watermarks.traces(watermark, tokenizer, texts)

    def fill(self, model: str, texts: Sequence[Gaps]) -> list[tuple[str, ...] | Refusal]:
        questions = [_Question(text, ("fill", text.parts, text.seed), text.origin) for text in texts]
        return self._run(model, questions, lambda new: _local().fill(model, new, self), tuple, "generations")

    def unmask(self, model: str, texts: Sequence[Gaps], top: int) -> list[dict[str, float] | Refusal]:
        questions = [_Question(text, ("unmask", text.parts, top), text.origin) for text in texts]
        return self._run(model, questions, lambda new: _encoders().unmask(model, new, top, self), dict, "generations")

    def reconstruct(self, model: str, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, int] | Refusal]:
        questions = [_Question(pair, ("reconstruct", *pair), pair[1]) for pair in pairs]
        return self._run(model, questions, lambda new: _encoders().reconstruct(model, new, self), tuple)

    def embed(self, model: str, texts: Sequence[str]) -> list[Floats | Refusal]:
        questions = [_Question(text, ("embed", text), text) for text in texts]
        return self._run(model, questions, lambda new: _encoders().embed(model, new, self), np.array)

    def token_scores(self, model: str, texts: Sequence[str], window: int | None = None) -> list[TokenScores | Refusal]:
        def unpack(value: dict[str, Any]) -> TokenScores:
            logits = np.array(value["logits"]).reshape(-1, len(value["classes"]))
            return TokenScores(_pairs(value["offsets"]), logits, tuple(value["classes"]))

        task = f"token scores in windows of {window}"
        return self._tag(task, model, texts, lambda new: _encoders().token_scores(model, new, self, window), unpack)

    def adapted(self, model: str, adapter: Path) -> str:
        """The merged model is kept among the checkpoints, so that only its first use takes time."""
        if not adapter.is_file():
            raise InputError(f"{adapter} is missing: copy the whole detector folder.")
        base = self.resolve(model)
        folder = checkpoints.folder() / f"adapted-{digest(base.revision, files_digest([adapter]))[:32]}"
        if not (folder / "config.json").is_file():
            from mgt_core.models.adapters import merge

            shutil.rmtree(folder, ignore_errors=True)  # clearing the cache leaves it empty
            with self.meter.waiting():
                merge(base, adapter, folder, self.monitor)
        return str(folder)

    def entities(self, model: str, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        return self._tag("entities", model, texts, lambda new: _encoders().entities(model, new, self), _pairs)

    def labels(self, model: str) -> list[str]:
        with self.meter.waiting():
            names = self.load_tokenizer(model).config.id2label
        return [str(names[index]) for index in sorted(names)]

    def exact_name(self, model: str) -> str:
        return pinned_name(self.resolve(model))

    def token_spans(self, model: str, text: str) -> list[tuple[int, int]]:
        with self.meter.waiting():
            return self.load_tokenizer(model).spans(text)

    def architecture(self, model: str) -> str:
        with self.meter.waiting():
            return "server" if is_server(model) else str(self.load_tokenizer(model).config.model_type)

    def split(self, model: str, text: str, *, tokens: int, words: int | None = None, share: float = 1) -> list[str]:
        with self.meter.waiting():
            tokenizer = None if is_server(model) else self.load_tokenizer(model)
        most = min(tokens, share * tokenizer.context) if tokenizer else tokens

        def load(piece: str) -> float:
            size = len(tokenizer.encode([piece])[0]) if tokenizer else estimated_tokens(piece)
            return max(size / most, len(piece.split(" ")) / words if words else 0)

        return segment.split_evenly(text, load)

    def _tag(self, task: str, model: str, texts: Sequence[str], run: _Run, unpack: _Unpack) -> list[Any]:
        """`_run` for a token classifier, some texts at a time, as training hands it a whole data set."""
        values = []
        for first in range(0, len(texts), _TAGGED_AT_ONCE):
            questions = [_Question(text, (task, text), text) for text in texts[first : first + _TAGGED_AT_ONCE]]
            values += self._run(model, questions, run, unpack)
            if len(texts) > _TAGGED_AT_ONCE:
                self.monitor.progress("Classifying tokens", len(values), len(texts))
        return values

    def _run(
        self, model: str, questions: Sequence[_Question], run: _Run, unpack: _Unpack, kind: Kind = "statistics"
    ) -> list[Any]:
        """`_answers`, from a local model that gives them all at once."""
        values = self._answers(self.identity(model), questions, kind, lambda new, keep: keep(dict(enumerate(run(new)))))
        return [value if isinstance(value, Refusal) else unpack(value) for value in values]

    def _answers(
        self, source: object, questions: Sequence[_Question], kind: Kind, compute: _Compute, *, paid: bool = False
    ) -> list[Any]:
        """Each question's value or refusal: from memory, from the cache, or else from `compute`.

        What is `paid` for is kept for good, and found again on any device and after any upgrade.
        """
        results = self._paid if paid else self._results
        with self.meter.waiting():
            keys = [digest(source, question.key) for question in questions]
            results.fetch(keys)
            missing = {key: each.item for key, each in zip(keys, questions, strict=True) if key not in results.held}
            order = list(missing)

            def keep(entries: dict[int, Entry]) -> None:
                results.held |= {order[index]: entry for index, entry in entries.items()}
                # A failure is not stored: a server that failed today may answer tomorrow.
                results.keep({order[n]: e for n, e in entries.items() if e.paid or not isinstance(e.value, str)}, kind)

            if missing:
                compute(list(missing.values()), keep)
        for text, key in dict.fromkeys(zip((question.charged for question in questions), keys, strict=True)):
            self.meter.charge(text, results.held[key].work)
        return [Refusal(value) if isinstance(value := results.held[key].value, str) else value for key in keys]


def _pairs(offsets: list[list[int]]) -> list[tuple[int, int]]:
    return [(start, end) for start, end in offsets]


# These two import torch, which takes seconds. A run that finds everything in the cache never calls them.
def _encoders() -> ModuleType:
    from mgt_core.engine import encoders

    return encoders


def _local() -> ModuleType:
    from mgt_core.engine.generate import local

    return local
