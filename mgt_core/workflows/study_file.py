"""A study is a YAML file of runs, which are checked together and then done in order.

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
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from mgt_core.contracts import InputError, registry
from mgt_core.contracts.events import did_you_mean
from mgt_core.contracts.settings import is_server
from mgt_core.contracts.specs import format_spec
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.sources import HUB_PREFIX
from mgt_core.detection.load import check_trusted
from mgt_core.models.runtime import destinations, name_and_address
from mgt_core.store.detectors import saved_folder, shipped_name
from mgt_core.store.files import expand, is_folder
from mgt_core.store.runs import CONFIG, SUMMARY
from mgt_core.workflows.calls import VERBS, Call, listed, names_method
from mgt_core.workflows.common import FORMAT, RUNS_CODE

_SECTIONS = ("build", "attack", "train", "score", "evaluate", "report", "detect")
EVALUATIONS = "(the study's evaluations)"
_TOP = ("format", "data", "defaults", *_SECTIONS)
_SPECS = ("detector", "detectors", "attacks")
_WITH_FIELDS = ("data", "train", "runs", "out", *_SPECS)
_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")
_MOST_RUNS = 1000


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
            usual = {"runs": EVALUATIONS} | {key: value for key, value in usual.items() if key != "seed"}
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
            if name == EVALUATIONS and all(earlier.verb != "evaluate" for earlier in calls[:place]):
                raise InputError(f"{file} has a report and no evaluation: add a section evaluate, or name the runs.")
            if name not in (EXAMPLE, EVALUATIONS) and not name.startswith(HUB_PREFIX) and not exists(name):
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
