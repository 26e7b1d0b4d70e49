"""From a study's YAML to its runs. docs/studies.md gives its form."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from mgt_core.contracts import InputError
from mgt_core.contracts.errors import did_you_mean
from mgt_core.contracts.settings import is_server
from mgt_core.contracts.specs import format_spec
from mgt_core.models.server import name_and_address
from mgt_core.workflows.calls import VERBS, Call, listed
from mgt_core.workflows.opening import check_trusted, destinations
from mgt_core.workflows.saving import FORMAT, RUNS_CODE

SECTIONS = ("build", "attack", "train", "score", "evaluate", "report", "detect")
EVALUATIONS = "(the study's evaluations)"
_TOP = ("format", "data", "defaults", *SECTIONS)
_SPECS = ("detector", "detectors", "attacks")
_NAMING = ("data", "train", "runs", "out", *_SPECS)
_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")
_MOST_RUNS = 1000


def read_file(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from error


def read_yaml(content: str | bytes, file: str) -> Any:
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
        hint = did_you_mean(str(key), _TOP) or f"Options belong under defaults, or a section {', '.join(SECTIONS)}."
        raise InputError(f"{file} has the unknown key {key!r}. {hint}")
    if not isinstance(study, dict) or not study.keys() & SECTIONS:
        raise InputError(f"{file} describes no run: give it a section {', '.join(SECTIONS)}.")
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
    """`shared` wins over the file, where a section takes it. An item wins over its section, and that over defaults."""
    study, count = _read(content, file), 0
    source = data or study.get("data")
    defaults = _options(study.get("defaults"), f"In {file}, defaults")
    known = set[str]().union(*map(_takes, SECTIONS)) - {"data", "out"}
    for key in defaults.keys() - known:
        raise InputError(f"In {file}, defaults cannot hold {key!r}. {did_you_mean(key, known) or 'Remove it.'}")
    for verb in (verb for verb in SECTIONS if verb in study):
        section = _options(study[verb], f"In {file}, {verb}")
        usual, forced = ({k: v for k, v in own.items() if k in _takes(verb)} for own in (defaults, shared))
        if verb == "report":
            usual = {"runs": EVALUATIONS} | {key: value for key, value in usual.items() if key != "seed"}
        items = listed(section.pop("each", None)) or [{}]
        for number, item in enumerate(items, 1):
            owner = f"{file}, {verb}" + f" {number}" * (len(items) > 1)
            options = usual | section | _options(item, f"In {owner}") | forced
            if "data" in VERBS[verb].inputs:
                # A run's saved config has its data in its one section.
                alone = "data" not in study and len(study.keys() & SECTIONS) == len(items) == 1
                replaced = data if alone and "{data}" not in str(options) else None
                options["data"] = replaced or options.get("data") or source
                if not options["data"]:
                    raise InputError(f"{owner} has no data: add it to the file, or pass --data.")
            for seed in listed(options.get("seed")) or [0]:
                if (count := count + 1) > _MOST_RUNS:
                    raise InputError(f"{file} describes over {_MOST_RUNS:,} runs: divide it.")
                fields = {"{seed}": seed, "{data}": source}
                named = {key: _named(options[key], key, fields, owner) for key in _NAMING if key in options}
                yield Call.create(verb, options | named | {"seed": seed}, owner)


def _named(value: Any, key: str, fields: Mapping[str, Any], owner: str) -> Any:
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
    servers = map(name_and_address, filter(is_server, getattr(call.config, "generator", ())))
    named = [address for _, address, own in servers if own]
    named += [address for method in call.methods() for address, own in destinations(method).items() if own]
    check_trusted(file, (address for address in named if urlsplit(address).hostname not in _THIS_COMPUTER))
