"""What a study would do, download and take, worked out without loading a model or writing a result."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mgt_core.contracts import Detector, TrainableDetector, registry, specs
from mgt_core.contracts.detectors import WRITING_PASSES
from mgt_core.contracts.events import duration, silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.loading import load
from mgt_core.data.sources import HUB_PREFIX
from mgt_core.data.splits import DEFAULT_SPLIT, NO_SPLIT, parse_ratios
from mgt_core.models import hub
from mgt_core.models.runtime import sends_texts
from mgt_core.store.detectors import SHIPPED_PREFIX, shipped_folders
from mgt_core.store.files import expand
from mgt_core.store.runs import read_header
from mgt_core.text.segment import count_words
from mgt_core.workflows import config as configs
from mgt_core.workflows.calls import Call, listed, names_method

_TOKENS_A_WORD, _BYTES_A_WEIGHT, _OPERATIONS_A_WEIGHT = 1.35, 4, 2
_SECONDS_A_WORD, _SECONDS_A_RUN = 1e-5, 5
"""For each method without a model, and for starting and reporting."""


@dataclass(frozen=True)
class _Size:
    texts: float
    words: float
    """Of an average text."""
    machine: float = 0.5
    tested: float | None = None
    """The share in the test split, if one is stored."""


def describe_plan(calls: Sequence[Call]) -> str:
    planner, lines, times = _Planner(), [], []
    for number, call in enumerate(calls, 1):
        planner.unknown.clear()
        sizes, seconds = planner.cost(call)
        texts = f"about {sum(size.texts for size in sizes):,.0f} texts: " if sizes else ""
        unknown = f", without {', '.join(dict.fromkeys(planner.unknown))}" if planner.unknown else ""
        lines += [f"{number}. {call.command()}", f"   {texts}{duration(seconds)}{unknown}"]
        times.append((seconds, bool(planner.unknown)))
    sizes_to_get = hub.to_download(planner.models)
    lines += ["", f"Downloads: {hub.describe(sizes_to_get) if sizes_to_get else 'no models'}."]
    lines += [f"Also read from the Hub: {', '.join(planner.remote)}."] if planner.remote else []
    partial = ", and more for what is not known" * any(unknown for _, unknown in times)
    lines.append(
        f"Estimated time: {duration(sum(seconds for seconds, _ in times))}{partial}. That is for one device of this "
        "computer, from the models' sizes, and can be off by a factor of three. It leaves out downloads and the cache."
    )
    return "\n".join(lines)


@functools.cache
def _speed(device: str) -> float:
    from mgt_core.models import devices

    return devices.operations_a_second(devices.choose_device(device.split(",")[0].strip()))


class _Planner:
    def __init__(self) -> None:
        self.unknown: list[str] = []
        self.models: list[str] = []
        self.remote: dict[str, None] = {}
        self._data: dict[Path, _Size | None] = {}
        self._trained: dict[Path, list[Plugin]] = {}
        self._weight_bytes = functools.cache(hub.weight_bytes)

    def cost(self, call: Call) -> tuple[list[_Size], float]:
        """The sizes of a run's data sets, and its seconds."""
        config, names = call.config, listed(call.inputs.get("data"))
        if not isinstance(config, configs.RunsModels):
            return [], _SECONDS_A_RUN
        if call.verb == "evaluate" and not call.detectors:
            attacks = call.options.get("attacks") or [configs.DEFAULT_ATTACK] * (names == [EXAMPLE])
            defaults = {"detectors": configs.DEFAULT_DETECTORS, "attacks": attacks}
            call = replace(call, config=config.model_copy(update=defaults))
        sets = [[name] for name in names] if call.verb == "evaluate" else [names] * bool(names)
        found = [self._size(each, config) for each in sets]
        if call.verb == "detect":
            found = [_Size(sum(map(len, call.inputs.values())), 300)]
        seconds = sum(self._seconds(call, config, size or _Size(0, 0)) for size in found)
        if call.out and call.verb in ("build", "attack"):
            self._data[call.out.absolute()] = found[0] and _grown(found[0], call)
        if call.out and call.verb == "train":
            self._trained[call.out.absolute()] = [method for method, _ in self._detectors(call)]
        return [size for size in found if size], _SECONDS_A_RUN + seconds

    def _size(self, names: Sequence[str], config: configs.RunsModels) -> _Size | None:
        if remote := [name for name in names if name.startswith(HUB_PREFIX)]:
            self.remote |= dict.fromkeys(remote)
            self.unknown.append(f"the texts of {remote[0]}")
            return None
        if planned := [self._data[path] for name in names if (path := expand(name).absolute()) in self._data]:
            if not (size := planned[0]):
                self.unknown.append(f"the texts of {names[0]}")
                return None
        else:
            assert isinstance(config, configs.Reads)
            records = load(names, config, silent()).records
            count, sample = len(records), records[:: math.ceil(len(records) / 1000)]
            tested = sum(record.split == "test" for record in records) / count if records[0].split else None
            words = sum(count_words(record.text) for record in sample) / len(sample)
            size = _Size(count, words, sum(record.label == 1 for record in records) / count, tested)
        if isinstance(config, configs.BuildConfig):
            size = _Size(size.texts * (1 - size.machine), min(size.words, max(config.max_words)), 0)
        return replace(size, texts=min(size.texts, config.limit or size.texts))

    def _detectors(self, call: Call) -> Iterator[tuple[Plugin, bool]]:
        """Each with whether it is fitted already."""
        for spec in call.detectors:
            shipped = spec.startswith(SHIPPED_PREFIX)
            folder = shipped_folders().get(spec.removeprefix(SHIPPED_PREFIX)) if shipped else expand(spec)
            if names_method(spec):
                yield from ((method, call.verb in ("score", "detect")) for _, method in specs.parse("detectors", spec))
            elif folder and folder.absolute() in self._trained:
                yield from ((method, True) for method in self._trained[folder.absolute()])
            elif folder and (fit := read_header(folder).get("fit")):
                yield registry.find("detectors", fit["name"]).create(spec, **fit["parameters"]), True
            else:
                self.remote |= dict.fromkeys([spec] * spec.startswith(HUB_PREFIX))
                self.unknown.append(spec)

    def _seconds(self, call: Call, config: configs.RunsModels, size: _Size) -> float:
        def passes(model: str, count: float) -> float:
            self.models.append(model)
            if not (weights := self._weight_bytes(model) / _BYTES_A_WEIGHT):
                self.unknown.append(model)
            return count * size.words * _TOKENS_A_WORD * weights * _OPERATIONS_A_WEIGHT / _speed(config.device)

        if isinstance(config, configs.BuildConfig):
            each = size.texts * config.combinations / len(config.generator)
            return sum(passes(model, each * (1 + WRITING_PASSES)) for model in config.generator)
        fitted_on, tested = self._parts(call, config, size)
        targets = tested * (1 if getattr(config, "attack_humans", False) or call.verb == "detect" else size.machine)
        targets *= getattr(config, "variants", 1)
        chains = specs.parse_attacks(getattr(config, "attacks", ()))
        copies = targets * len(chains)
        work: list[tuple[Plugin, float, bool]] = [(step, targets, False) for chain in chains for step in chain.steps]
        for method, fitted in self._detectors(call):
            if isinstance(method, TrainableDetector):
                work += [(method, tested + copies, True), *[(method, fitted_on, False)] * (not fitted)]
            else:
                work.append((method, tested + copies + fitted_on * (not fitted), False))
        damage = getattr(config, "damage_models", ())
        return self._total(work, size, passes) + sum(passes(model, targets + copies) for model in damage)

    def _total(
        self, work: Sequence[tuple[Plugin, float, bool]], size: _Size, passes: Callable[[str, float], float]
    ) -> float:
        """Detectors that ask for the same statistics pay for them once."""
        shared: dict[Hashable, float] = {}
        for place, (method, texts, trained) in enumerate(work):
            shared[place] = texts * size.words * _SECONDS_A_WORD * (not method.models())
            self.unknown += [f"the server of {method.name}"] * sends_texts(method)
            for key, model in method.models().items():
                count = 1 if trained else method.passes().get(key, 1)
                name = (model, count) if isinstance(method, Detector) and method.requests() else (place, key)
                shared[name] = max(shared.get(name, 0), passes(model, count * texts))
        return sum(shared.values())

    def _parts(self, call: Call, config: configs.RunsModels, size: _Size) -> tuple[float, float]:
        """The texts that are fitted on, and those that are tested or attacked."""
        if isinstance(config, configs.AttackConfig):
            return 0, size.texts * (1 if config.all_splits else size.tested or 1)
        if not isinstance(config, configs.Fits):
            return 0, size.texts
        if config.split == NO_SPLIT:
            return (size.texts, 0) if call.verb == "train" else (0, size.texts)
        if training := listed(call.inputs.get("train")):
            other = self._size(training, config) or _Size(0, 0)
            return other.texts * (1 - (other.tested or 0)), size.texts * (size.tested or 1)
        share = size.tested or parse_ratios(config.split or DEFAULT_SPLIT)[-1]
        if all(fitted for _, fitted in self._detectors(call)) and not config.split:
            share = size.tested or 1
        return size.texts * (1 - share), size.texts * share


def _grown(size: _Size, call: Call) -> _Size:
    """The data that a build or an attack makes of this."""
    if isinstance(config := call.config, configs.BuildConfig):
        ways = config.combinations
        tested = None if config.split == NO_SPLIT else parse_ratios(config.split or DEFAULT_SPLIT)[-1]
        return _Size(size.texts * (1 + ways), size.words, ways / (1 + ways), tested)
    tested = size.tested or 1
    added = tested * size.machine * len(specs.parse_attacks(getattr(config, "attacks", ())))
    return replace(size, texts=size.texts * (1 + added), tested=size.tested and (tested + added) / (1 + added))
