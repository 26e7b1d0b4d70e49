"""What a study would do, download and take, worked out without loading a model or writing a result.

The time is the forward passes that the methods declare, times the texts, times the sizes of their models.
"""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from mgt_core.contracts import MACHINE, registry, specs
from mgt_core.contracts.detectors import WRITING_PASSES, Method
from mgt_core.contracts.events import duration, silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import SPANS, is_server
from mgt_core.data.loading import load
from mgt_core.data.sources import HUB_PREFIX
from mgt_core.data.splits import DEFAULT_SPLIT, NO_SPLIT, parse_ratios
from mgt_core.models import hub
from mgt_core.models.runtime import sends_texts
from mgt_core.store.detectors import shipped_folders, shipped_name
from mgt_core.store.files import expand
from mgt_core.store.runs import read_header
from mgt_core.text.segment import count_words
from mgt_core.workflows import config as configs
from mgt_core.workflows.build_config import BuildConfig
from mgt_core.workflows.calls import Call, listed, names_method
from mgt_core.workflows.options import ModelOptions

_TOKENS_A_WORD, _BYTES_A_WEIGHT, _OPERATIONS_A_WEIGHT = 1.35, 4, 2
_SECONDS_A_WORD, _SECONDS_A_RUN, _SECONDS_A_MODEL = 1e-5, 5, 3
"""For each method without a model, for starting and reporting, and for loading a model."""
_PASSAGE_WORDS = 80
"""An attack rewrites about this many words at a time."""
# The rest come from runs on two CPU cores. benchmarks/estimates.py sets them against the clock.
_BESIDE_PRODUCTS = 1.3
"""A pass takes this many times as long as its matrix products."""
_PIECE, _TOKENS_A_PIECE = re.compile(r"\w+|[^\w\s]"), 1.05
_DETECTED_WORDS = 300


@dataclass(frozen=True)
class _Size:
    """A data set, as far as its cost goes. One that cannot be counted has no texts."""

    texts: float = 0
    mean_words: float = 0
    machine_share: float = 0.5
    test_share: float = 0
    """It is 0 if no split is stored."""
    tokens_a_word: float = _TOKENS_A_WORD


def describe_plan(calls: Sequence[Call]) -> str:
    """What `mgt run --dry-run` prints: each run with its texts and its time, then the downloads and the total."""
    planner, lines, total, caveat = _Planner(), [], 0.0, ""
    for number, call in enumerate(calls, 1):
        texts, seconds = planner.estimate(call)
        line = f"about {texts:,.0f} texts: {duration(seconds)}" if texts else duration(seconds)
        if planner.unknown:
            line += f", without {', '.join(dict.fromkeys(planner.unknown))}"
            caveat = ", and more for what is not known"
        lines += [f"{number}. {call.command()}", f"   {line}", *(f"   {sentence}" for sentence in planner.spending())]
        total += seconds
    downloads = hub.to_download(list(planner.weights))
    lines += ["", f"Downloads: {hub.describe(downloads) if downloads else 'no models'}."]
    given = [names for call in calls for names in (call.inputs.get("data"), call.inputs.get("train"), call.detectors)]
    if from_hub := dict.fromkeys(name for names in given for name in listed(names) if name.startswith(HUB_PREFIX)):
        lines.append(f"Also read from the Hub: {', '.join(from_hub)}.")
    lines.append(
        f"Estimated time: {duration(total)}{caveat}. That is for one device of this computer, from the models' sizes, "
        "and is least sure on a GPU. It leaves out downloads and the cache."
    )
    return "\n".join(lines)


class _Planner:
    """Goes through a study's runs in order, and remembers what each would write, as a later one may read it."""

    def __init__(self) -> None:
        self.unknown: list[str] = []
        """What the last estimate leaves out."""
        self.weights: dict[str, float] = {}
        self._paid: dict[str, list[tuple[float, float]]] = {}
        """For each server of the last estimate, how many texts of how many words it writes."""
        self._data: dict[Path, _Size] = {}
        self._trained: dict[Path, str] = {}

    def estimate(self, call: Call) -> tuple[float, float]:
        """The texts that a run reads, and its seconds."""
        config, names, self.unknown = call.config, listed(call.inputs.get("data")), []
        self._paid = {}
        if not isinstance(config, ModelOptions):
            return 0, _SECONDS_A_RUN
        if call.verb == "detect":
            sizes = [_Size(sum(map(len, call.inputs.values())), _DETECTED_WORDS, machine_share=1)]
        else:  # only evaluate keeps its data sets apart
            sizes = [self._size(data, config) for data in (map(listed, names) if call.verb == "evaluate" else [names])]
        work = [(model, passes, size) for size in sizes for model, passes in self._passes(call, size)]
        seconds = sum(passes * self._seconds_a_pass(model, size, config.device) for model, passes, size in work)
        seconds += _SECONDS_A_MODEL * len({model for model, _, _ in work if model and self.weights[model]})
        for model, passes, size in work:
            if model and is_server(model) and passes:
                self._paid.setdefault(model, []).append((passes / (1 + WRITING_PASSES), size.mean_words))
        if call.out and call.verb in ("build", "attack"):
            self._data[call.out.absolute()] = _output_size(call, sizes[0])
        if call.out and call.verb == "train":
            self._trained[call.out.absolute()] = call.detectors[0]
        return sum(size.texts for size in sizes), _SECONDS_A_RUN + seconds

    def spending(self) -> Iterator[str]:
        """What the last run that was estimated would ask of each server."""
        for model, work in self._paid.items():
            requests = sum(texts for texts, _ in work)
            tokens = _TOKENS_A_WORD * sum(texts * words for texts, words in work)
            yield f"{model} gets {requests:,.0f} requests or more, and writes about {tokens:,.0f} tokens."

    def _size(self, names: Sequence[str], config: Any) -> _Size:
        """The texts of a data set that a run with these options would use."""
        if planned := [self._data[path] for name in names if (path := expand(name).absolute()) in self._data]:
            size = planned[0]
        elif any(name.startswith(HUB_PREFIX) for name in names):
            size = _Size()
        else:
            records = load(names, config, silent()).records
            some = [record.text for record in records[:: math.ceil(len(records) / 1000)]]
            words, pieces = fmean(map(count_words, some)), fmean(len(_PIECE.findall(text)) for text in some)
            shares = fmean(r.label == MACHINE for r in records), fmean(r.split == "test" for r in records)
            size = _Size(len(records), words, *shares, _TOKENS_A_PIECE * max(1, pieces / max(words, 1)))
        if not size.texts:
            self.unknown.append(f"the texts of {', '.join(names)}")
        if isinstance(config, BuildConfig):
            humans, words = size.texts * (1 - size.machine_share), min(size.mean_words, max(config.max_words))
            size = _Size(humans, words, tokens_a_word=size.tokens_a_word)
        if isinstance(config, configs.AttackConfig):  # its limit counts only the texts that it attacks
            return size
        return replace(size, texts=min(size.texts, config.limit or size.texts))

    def _detectors(self, call: Call) -> Iterator[tuple[Method, bool]]:
        """The run's detectors, each with whether it is still untrained."""
        usual = configs.TASK_DETECTORS[call.config.task] if isinstance(call.config, configs.EvaluateConfig) else ()
        for spec in call.detectors or usual:
            source = self._trained.get(expand(spec).absolute(), spec)
            source = str(shipped_folders().get(shipped_name(source) or "", source))
            if names_method(source):
                yield from ((method, source == spec) for method in specs.parse_detectors(source))
            elif fit := read_header(expand(source)).get("fit"):
                yield registry.find_detector(fit["name"]).create(spec, **fit["parameters"]), False
            else:
                self.unknown.append(spec)

    def _passes(self, call: Call, size: _Size) -> Iterator[tuple[str | None, float]]:
        """Each model with the forward passes that the run needs of it. None stands for work without a model."""
        config: Any = call.config
        detectors = list(self._detectors(call))
        if isinstance(config, BuildConfig):
            written = size.texts * config.combinations / len(config.generator)
            yield from ((model, written * (1 + WRITING_PASSES)) for model in config.generator)
        tested = size.texts * _test_share(call, size, fits=any(untrained for _, untrained in detectors))
        if getattr(config, "leave_out", None) or getattr(config, "transfer", None):
            self.unknown.append("the further fits of leave_out and transfer")
        other = listed(call.inputs.get("train"))
        fitted_on = self._size(other, config).texts if other else size.texts - tested
        attacked = tested * getattr(config, "variants", 1)
        attacked *= 1 if getattr(config, "attack_humans", False) else size.machine_share
        if isinstance(config, configs.AttackConfig) and config.limit:
            attacked = min(attacked, config.limit * config.variants)
        chains = specs.parse_attacks(getattr(config, "attacks", ()))
        if call.verb == "train":  # it attacks the training texts, and is fitted anew in each round of mining
            attacked, fitted_on = (
                fitted_on,
                fitted_on * (1 + len(chains)) * (1 + config.mine_rounds * bool(config.mine)),
            )
        for step in (step for chain in chains for step in chain.steps):
            for model, passes in self._declared(step):
                is_slow = model and passes >= WRITING_PASSES and not (is_server(model) or config.batch_size)
                yield (
                    model,
                    attacked * passes * (_unbatched(size) if is_slow and _device(config.device) == "cpu" else 1),
                )
        yield from ((model, attacked * (1 + len(chains))) for model in getattr(config, "damage_models", ()))

        scored, shared = tested + (0 if call.verb == "train" else attacked * len(chains)), set()
        for method, untrained in detectors:
            for model, passes in self._declared(method):
                # A method with weights declares the passes of its training, and then scores a text in one.
                work = model, scored * (1 if method.has_weights else passes) + (fitted_on * passes if untrained else 0)
                if getattr(config, "task", None) == SPANS and "spans" not in type(method).outputs:
                    work = model, 2 * work[1]  # its windows overlap by half
                if method.requests():  # detectors that ask for the same statistics pay for them once
                    shared.add(work)
                else:
                    yield work
        yield from shared

    def _declared(self, method: Plugin) -> list[tuple[str | None, float]]:
        """The models that a method names, each with the passes that it declares for a text."""
        if sends_texts(method):
            self.unknown.append(f"the server of {method.name}")
        return [(model, method.passes().get(role, 1)) for role, model in method.models().items()] or [(None, 1)]

    def _seconds_a_pass(self, model: str | None, size: _Size, device: str) -> float:
        if model is None:
            return _SECONDS_A_WORD * size.mean_words
        if model not in self.weights:
            self.weights[model] = max(0, hub.weight_bytes(model) / _BYTES_A_WEIGHT - hub.looked_up_weights(model))
        if not self.weights[model]:
            self.unknown.append(model)
        operations = size.mean_words * size.tokens_a_word * self.weights[model] * _OPERATIONS_A_WEIGHT
        return _BESIDE_PRODUCTS * operations / _speed(device)


def _test_share(call: Call, size: _Size, fits: bool) -> float:
    """The share of the texts that a run tests or attacks. If it `fits` anything, it does so on the rest."""
    split = getattr(call.config, "split", None)
    if call.verb in ("score", "detect") or getattr(call.config, "all_splits", False) or split == NO_SPLIT:
        return 0 if call.verb == "train" else 1
    splits_them = split or (fits and "train" not in call.inputs)
    return size.test_share or (parse_ratios(split or DEFAULT_SPLIT)[-1] if splits_them else 1)


def _output_size(call: Call, size: _Size) -> _Size:
    """The data set that a build or an attack makes of this one."""
    if isinstance(config := call.config, BuildConfig):
        ways, tested = config.combinations, 0 if config.split == NO_SPLIT else _test_share(call, size, fits=True)
        return _Size(size.texts * (1 + ways), size.mean_words, ways / (1 + ways), tested)
    tested = size.test_share or 1
    attacked = min(tested * size.machine_share, (getattr(config, "limit", None) or math.inf) / max(size.texts, 1))
    added = attacked * len(specs.parse_attacks(getattr(config, "attacks", ())))
    return replace(size, texts=size.texts * (1 + added), test_share=size.test_share and (tested + added) / (1 + added))


def _unbatched(size: _Size) -> float:
    """How many times as long an attack's writing takes on a CPU, which batches only the passages of one text."""
    writing = _speed("cpu") / _speed("cpu", max(1, round(size.mean_words / _PASSAGE_WORDS))) / _BESIDE_PRODUCTS
    return max(1, (1 + writing) / (1 + WRITING_PASSES))


def _device(name: str) -> str:
    from mgt_core.models import devices

    return devices.choose_device(name.split(",")[0].strip())


@functools.cache
def _speed(device: str, rows: int | None = None) -> float:
    from mgt_core.models import kernels

    return kernels.operations_a_second(_device(device), rows)
