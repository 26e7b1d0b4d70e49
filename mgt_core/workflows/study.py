"""A call is one run of a verb, as a value. A study is a YAML file of calls, checked together and then done in order.

The sections `build`, `attack`, `train`, `score`, `evaluate`, `report` and `detect` run in that order. Each takes the
keywords of its Python function. A later run uses an earlier one by naming its `out`. Paths start from the working
folder.

| Key | Meaning |
|---|---|
| `format` | 1, which may be left out |
| `data` | the data of every run that names none. `--data` replaces it |
| `{data}` | that path inside a name, as in `{data}/news.jsonl` |
| `defaults` | options for every section that takes them |
| `each`, in a section | a list of runs. An item wins over its section, and the section over `defaults` |
| `seed`, as a list | a run for each. `{seed}` in `out`, `data`, `train`, `runs` or a spec becomes its number |
| `detectors`, `attacks` | specs, or mappings of `name` and parameters |
| `report` | merges the study's evaluations, or those in `runs`, with the mean and range over the seeds |
| `texts`, `files` | what `detect` judges |

A file may describe up to 1,000 runs. It cannot load plug-ins or remote code, or name an untrusted server elsewhere. An
interrupted study goes on from its first unfinished run. A finished one does every run again, except a training whose
`out` already holds it.

The time in a dry run is rough. It said 19 minutes for a run that took 21, and 80 for one that took 26.
"""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import yaml

from mgt_core.contracts import InputError, Monitor, registry, specs
from mgt_core.contracts.digests import digest
from mgt_core.contracts.events import did_you_mean, silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.contracts.specs import format_spec
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.loading import load
from mgt_core.data.sources import HUB_PREFIX
from mgt_core.detection.fitted import used_models
from mgt_core.detection.load import check_trusted, load_detectors
from mgt_core.models.runtime import destinations, name_and_address
from mgt_core.report.page import Detections
from mgt_core.store.checkpoints import FinishedRuns
from mgt_core.store.detectors import saved_folder, shipped_name
from mgt_core.store.files import expand, is_folder, new_workspace_path, stamp
from mgt_core.store.runs import CONFIG, SUMMARY, changed_inputs, read_header
from mgt_core.workflows import config as configs
from mgt_core.workflows.attack import attack, try_attacks
from mgt_core.workflows.build import build
from mgt_core.workflows.build_config import BuildConfig
from mgt_core.workflows.certify import certify
from mgt_core.workflows.common import FORMAT, RUNS_CODE, asked, inputs_of, make_engine, to_yaml
from mgt_core.workflows.compare import compare
from mgt_core.workflows.config import TrainConfig
from mgt_core.workflows.data import inspect_data
from mgt_core.workflows.detect import detect
from mgt_core.workflows.evaluate import evaluate
from mgt_core.workflows.score import score
from mgt_core.workflows.train import estimate, train

_SECTIONS = ("build", "attack", "train", "score", "evaluate", "report", "detect")
_EVALUATIONS = "(the study's evaluations)"
_TOP = ("format", "data", "defaults", *_SECTIONS)
_SPECS = ("detector", "detectors", "attacks")
_WITH_FIELDS = ("data", "train", "runs", "out", *_SPECS)
_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")
_MOST_RUNS = 1000


@dataclass(frozen=True)
class Saved:
    """The result of a verb whose function does not say where it wrote."""

    path: Path
    result: Any


RunResult = Path | Detections | Saved


def _saving(function: Callable[..., Any], stem: str) -> Callable[..., Saved]:
    def run(**keywords: Any) -> Saved:
        path = Path(keywords.pop("out", None) or new_workspace_path(stem, ".jsonl"))
        return Saved(path, function(out=path, **keywords))

    return run


def _with_files(verb: Callable[..., Any], texts: Sequence[str] = (), files: Sequence[str] = (), **keywords: Any) -> Any:
    return verb([*map(Path, files), *texts], **keywords)


@dataclass(frozen=True)
class Verb:
    """A workflow's function, with the class of its options."""

    function: Callable[..., Any]
    config: type[configs.VerbOptions]
    inputs: tuple[str, ...] = ("data",)
    """Its keywords that are not in the config."""


VERBS = {
    "data": Verb(_saving(inspect_data, "data"), configs.DataConfig),
    "audit": Verb(partial(inspect_data, audit=True), configs.DataConfig),
    "build": Verb(build, BuildConfig),
    "attack": Verb(attack, configs.AttackConfig),
    "try": Verb(try_attacks, configs.AttackConfig, ("text",)),
    "train": Verb(train, configs.TrainConfig),
    "estimate": Verb(estimate, configs.TrainConfig),
    "score": Verb(_saving(score, "scores"), configs.ScoreConfig),
    "evaluate": Verb(evaluate, configs.EvaluateConfig, ("data", "train")),
    "detect": Verb(partial(_with_files, detect), configs.DetectConfig, ("files", "texts")),
    "certify": Verb(partial(_with_files, certify), configs.CertifyConfig, ("files",)),
    "report": Verb(compare, configs.CompareConfig, ("runs",)),
}
_LISTS = ("files", "texts", "runs")
_INPUT_FLAGS = {"train": "--train", "texts": "--text"}


def listed(value: Any) -> list[Any]:
    """A value as a list: None is empty, and a single value is a list of one."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


@dataclass(frozen=True)
class Call:
    """A verb with its inputs and its validated options."""

    verb: str
    inputs: Mapping[str, Any]
    """Each is a string or a list of them."""
    config: configs.VerbOptions

    @classmethod
    def create(cls, verb: str, keywords: Mapping[str, Any], owner: str | None = None) -> Self:
        """Check all that can be checked without reading a file or a model."""
        owner, names = owner or verb, VERBS[verb].inputs
        inputs = {name: keywords[name] for name in names if keywords.get(name) not in (None, [])}
        for name, value in inputs.items():
            if name == "text" and not isinstance(value, str):
                raise InputError(f"{owner}: text must be a string.")
            if not all(isinstance(item, str) for item in listed(value)):
                raise InputError(f"{owner}: {name} must be a string or a list of them.")
        if not inputs or ("data" in names and not inputs.get("data")):
            raise InputError(f"{owner} has no {' or '.join(name for name in names if name != 'train')}: give some.")
        config = VERBS[verb].config.create(owner, **{k: v for k, v in keywords.items() if k not in names})
        return cls(verb, {name: listed(value) if name in _LISTS else value for name, value in inputs.items()}, config)

    @property
    def options(self) -> dict[str, Any]:
        """Those that differ from their defaults, as JSON values."""
        return self.config.model_dump(mode="json", exclude_defaults=True)

    @property
    def keywords(self) -> dict[str, Any]:
        return {**self.inputs, **self.options}

    @property
    def out(self) -> Path | None:
        return self.config.out if isinstance(self.config, configs.OutputOptions) else None

    @property
    def detectors(self) -> list[str]:
        return listed(getattr(self.config, "detector", None) or getattr(self.config, "detectors", None))

    def methods(self) -> list[Plugin]:
        """Every attack and untrained detector. A folder is left to the run, as an earlier run may write it."""
        chains = specs.parse_attacks(getattr(self.config, "attacks", ()))
        detectors = (method for spec in self.detectors if names_method(spec) for method in specs.parse_detectors(spec))
        return [*(step for chain in chains for step in chain.steps), *detectors]

    def run(self, monitor: Monitor) -> Any:
        """Call the verb's function, and return its result."""
        return VERBS[self.verb].function(monitor=monitor, **self.keywords)

    def command(self) -> str:
        """The same run as a shell command."""
        words = ["mgt", self.verb]
        for name, value in self.keywords.items():
            flag = _INPUT_FLAGS.get(name) if name in self.inputs else configs.flags_of(name)[0]
            for item in listed(value):
                if flag:
                    words.append(flag)
                if item is not True:
                    words.append(str(item))
        return shlex.join(words)

    def to_yaml(self) -> str:
        """A file for `mgt run`."""
        return to_yaml(self.verb, self.keywords)


def names_method(spec: str) -> bool:
    """Whether a detector's spec names a method or a group, and not a folder."""
    return spec.startswith("@") or spec.partition(":")[0].strip() in registry.available("detectors")


def read_file(file: Path) -> bytes:
    """A file's bytes, or an error that says why it cannot be read."""
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from error


def read_yaml(content: str | bytes, file: str) -> Any:
    """Parse YAML. An error names the `file` and the line, and never quotes it."""
    try:
        return yaml.safe_load(content)
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a key
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{file} is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())[:300]}") from None


def _read(content: str | bytes, file: str) -> dict[str, Any]:
    study = read_yaml(content, file)
    if isinstance(study, dict) and study.get("format", FORMAT) not in range(1, FORMAT + 1):
        raise InputError(f"{file} has format {study['format']}, and this release reads format {FORMAT}: upgrade.")
    for key in study.keys() - set(_TOP) if isinstance(study, dict) else ():
        hint = did_you_mean(str(key), _TOP) or f"Options belong under defaults, or a section {', '.join(_SECTIONS)}."
        raise InputError(f"{file} has the unknown key {key!r}. {hint}")
    if not isinstance(study, dict) or not study.keys() & _SECTIONS:
        raise InputError(f"{file} describes no run: give it a section {', '.join(_SECTIONS)}.")
    return study


def _options(given: Any, owner: str) -> dict[str, Any]:
    if not isinstance(given, dict | None):
        raise InputError(f"{owner} must hold options by name, and each a list of further options.")
    options = {str(key).replace("-", "_"): value for key, value in (given or {}).items()}
    for key in options.keys() & RUNS_CODE.keys():
        raise InputError(f"{owner}: a file cannot run code by itself. Remove {key}, and pass {RUNS_CODE[key]}.")
    return options


def _takes(verb: str) -> set[str]:
    return {*VERBS[verb].config.model_fields, *VERBS[verb].inputs}


def calls_in(
    content: str | bytes, file: str, data: str | None = None, shared: Mapping[str, Any] = {}
) -> Iterator[Call]:
    """The runs that a study's YAML describes, in order.

    `shared` wins over the file, where a section takes it. An item wins over its section, and that over defaults.
    """
    study, count = _read(content, file), 0
    source = data or study.get("data")
    defaults = _options(study.get("defaults"), f"In {file}, defaults")
    known = set[str]().union(*map(_takes, _SECTIONS)) - {"data", "out"}
    for key in defaults.keys() - known:
        raise InputError(f"In {file}, defaults cannot hold {key!r}. {did_you_mean(key, known) or 'Remove it.'}")
    for verb in (verb for verb in _SECTIONS if verb in study):
        section = _options(study[verb], f"In {file}, {verb}")
        usual, forced = ({k: v for k, v in given.items() if k in _takes(verb)} for given in (defaults, shared))
        if verb == "report":
            usual = {"runs": _EVALUATIONS} | {key: value for key, value in usual.items() if key != "seed"}
        items = listed(section.pop("each", None)) or [{}]
        for number, item in enumerate(items, 1):
            owner = f"{file}, {verb} {number}" if len(items) > 1 else f"{file}, {verb}"
            options = usual | section | _options(item, f"In {owner}") | forced
            if "data" in VERBS[verb].inputs:
                # A run's saved config has its data in its one section.
                alone = "data" not in study and len(study.keys() & _SECTIONS) == len(items) == 1
                replaced = data if alone and "{data}" not in str(options) else None
                options["data"] = replaced or options.get("data") or source
                if not options["data"]:
                    raise InputError(f"{owner} has no data: add it to the file, or pass --data.")
            for seed in listed(options.get("seed")) or [0]:
                if (count := count + 1) > _MOST_RUNS:
                    raise InputError(f"{file} describes over {_MOST_RUNS:,} runs: divide it.")
                fields = {"{seed}": seed, "{data}": source}
                named = {key: _fill_in(options[key], key, fields, owner) for key in _WITH_FIELDS if key in options}
                yield Call.create(verb, options | named | {"seed": seed}, owner)


def _fill_in(value: Any, key: str, fields: Mapping[str, Any], owner: str) -> Any:
    """Names with their fields filled in. A method that is written as a mapping becomes its spec."""

    def one(name: Any) -> Any:
        if isinstance(name, dict) and key in _SPECS:
            if "name" not in name:
                raise InputError(f"{owner}: a method under {key} has no name: add one, as in {{name: log-rank}}.")
            name = format_spec(name["name"], {k: v for k, v in name.items() if k != "name"})
        for field, filling in fields.items():
            if isinstance(name, str) and field in name:
                if not isinstance(filling, str | int):
                    raise InputError(f"{owner}: {field} in {key} needs a single value. Set {field[1:-1]} to one.")
                name = name.replace(field, str(filling))
        return name

    return list(map(one, value)) if isinstance(value, list) else one(value)


def check_destinations(call: Call, file: str) -> None:
    """Refuse a call from a file if it would send texts to a server that the user has not trusted."""
    servers = map(name_and_address, filter(is_server, getattr(call.config, "generator", ())))
    named = [address for _, address, from_file in servers if from_file]
    named += [url for method in call.methods() for url, from_file in destinations(method).items() if from_file]
    check_trusted(file, (address for address in named if urlsplit(address).hostname not in _THIS_COMPUTER))


def config_file(given: Path) -> Path:
    """A run's folder, or its summary, stands for its saved config."""
    return given / CONFIG if is_folder(given) else given.with_name(CONFIG) if given.name == SUMMARY else given


def open_study(file: Path, data: str | Path | None, **shared: Any) -> list[Call]:
    """The runs of a file, checked as far as can be without reading data or models."""
    registry.load_files(shared.get("plugins", ()))
    calls = list(calls_in(read_file(file), str(file), str(data) if data else None, shared))
    check_study(calls, str(file))
    return calls


def check_study(calls: Sequence[Call], file: str) -> None:
    """Refuse a study in which a run reads what no run has written, or two runs write the same place."""
    written: list[Path] = []

    def exists(name: str) -> bool:
        path = expand(name).absolute()
        return os.path.exists(path) or any(path.is_relative_to(out) for out in written)  # noqa: PTH110 - any length

    for place, call in enumerate(calls):
        check_destinations(call, file)
        for name in (name for key in ("data", "train", "runs", "files") for name in listed(call.inputs.get(key))):
            if name == _EVALUATIONS and all(earlier.verb != "evaluate" for earlier in calls[:place]):
                raise InputError(f"{file} has a report and no evaluation: add a section evaluate, or name the runs.")
            if name not in (EXAMPLE, _EVALUATIONS) and not name.startswith(HUB_PREFIX) and not exists(name):
                raise InputError(f"{file}, {call.verb}: there is no {name}, and no earlier run writes it. Check it.")
        for spec in call.detectors:
            folder, is_known = spec.partition(":file=")[0], shipped_name(spec) or saved_folder(spec)
            if not (names_method(spec) or is_known or spec.startswith(HUB_PREFIX) or exists(folder)):
                if Path(name := spec.partition(":")[0]).name == name:
                    registry.find("detectors", name)
                raise InputError(f"{file}, {call.verb}: there is no folder {spec}, and no earlier run writes it.")
        if call.out and call.out.absolute() in written:
            raise InputError(f"In {file}, two runs write {call.out}: give each its own out, or put {{seed}} into it.")
        if call.out:
            written.append(call.out.absolute())


def run_study(file: Path, data: str | Path | None, monitor: Monitor, **shared: Any) -> Iterator[RunResult]:
    """Check the whole file, and then do its runs. `data` replaces the file's top-level data."""
    file = config_file(file)
    earlier = read_header(file.parent) if file.name == CONFIG and not data else {}
    for outcome in run_calls(open_study(file, data, **shared), monitor):
        if earlier and isinstance(outcome, Path):
            _warn_of_changes(earlier, read_header(outcome), monitor)
        yield outcome


def run_calls(calls: Sequence[Call], monitor: Monitor) -> Iterator[RunResult]:
    """Yield where each run was saved, or its detections. The runs that an interrupted study finished are skipped."""
    done, evaluations = FinishedRuns(digest(str(Path.cwd()), list(map(_request, calls)))), list[str]()
    for number, call in enumerate(calls, 1):
        if call.inputs.get("runs") == [_EVALUATIONS]:
            call = replace(call, inputs={"runs": list(evaluations)})
        monitor.log(f"Run {number} of {len(calls)}: {call.verb} {call.options.get('detector', '')}".rstrip())
        key = digest(number, _request(call), list(map(stamp, _files(call))))
        if result := done.finished(key):
            monitor.log(f"{result} was finished before the study was interrupted.")
        elif result := _trained_already(call, monitor):
            monitor.log(f"{result} already holds this training. To repeat it, remove that folder.")
        if not isinstance(outcome := result or call.run(monitor), Detections):
            path = outcome if isinstance(outcome, Path) else outcome.path
            if call.verb == "evaluate":
                evaluations.append(str(path))
            if not failures_of(outcome := outcome if isinstance(outcome, Saved) else path):
                done.note(key, path)
        yield outcome
    done.end()


def failures_of(outcome: RunResult) -> dict[str, str]:
    """The detectors that dropped out of a run."""
    if isinstance(outcome, Path):
        return dict(read_header(outcome).get("failures", {}))
    return dict((outcome.result if isinstance(outcome, Saved) else outcome).failures)


def _request(call: Call) -> object:
    return call.verb, asked(call.keywords), str(call.out)


def _files(call: Call) -> list[str]:
    """Every name in it that could be a file or a folder which it reads."""
    named = [*call.inputs.values(), call.detectors, *map(call.options.get, ("plugins", "generator"))]
    named += [list(method.models().values()) for method in call.methods()]
    named += [value for method in call.methods() for value in method.model_dump(mode="json").values()]
    return [name for value in named for name in listed(value) if isinstance(name, str)]


def _warn_of_changes(earlier: dict[str, Any], now: dict[str, Any], monitor: Monitor) -> None:
    def states(header: dict[str, Any]) -> dict[str, str]:
        data = {f"the data {item['name']}": item["sha256"] for item in header.get("data", ())}
        models = {f"the model {item['source']}": item["revision"] for item in header.get("models", ())}
        versions = {f"the version of {name}": v for name, v in header.get("versions", {}).items()}
        return {**data, **models, **header.get("inputs", {}), **versions}

    before, after = states(earlier), states(now)
    if changed := [name for name in before if after.get(name, before[name]) != before[name]]:
        monitor.warn(f"The results may differ from the saved ones, as this has changed since: {', '.join(changed)}.")


def _trained_already(call: Call, monitor: Monitor) -> Path | None:
    """The folder that holds this very training, if there is one. A calibration is cheap, and is always repeated."""
    if not isinstance(config := call.config, TrainConfig) or not config.out:
        return None
    header = read_header(config.out)
    if not header.get("training") or asked(header.get("config", {})) != asked(config.model_dump(mode="json")):
        return None
    engine = make_engine(config, silent())
    try:
        [trained] = load_detectors([str(config.out.absolute())], engine)
    except InputError:  # it is damaged, or its model has changed
        return None
    if trained.threshold is None:  # it was calibrated with another version
        return None
    dataset = load(call.inputs["data"], config, monitor)
    candidates = load_detectors([config.detector], engine, methods_only=True)
    models = [model.model_dump() for model in used_models(candidates, engine)]
    is_same = header.get("data") == [dataset.info().model_dump()] and header.get("models") == models
    return config.out if is_same and not changed_inputs(header, inputs_of([dataset], candidates, engine)) else None
