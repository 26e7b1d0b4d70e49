"""Several runs, described in one YAML file. docs/usage.md gives its form."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.contracts.events import silent
from mgt_core.contracts.settings import is_server
from mgt_core.data.loading import load
from mgt_core.models.server import name_and_address
from mgt_core.report.notebook import Detections
from mgt_core.store.runs import read_header
from mgt_core.workflows.calls import FORMAT, RUNS_CODE, VERBS, Call
from mgt_core.workflows.candidates import used_models
from mgt_core.workflows.config import TrainConfig
from mgt_core.workflows.opening import check_trusted, destinations, open_candidates
from mgt_core.workflows.setup import make_engine

_SECTIONS = ("build", "attack", "train", "score", "evaluate", "detect")
_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")


def run_study(file: Path, data: str | Path | None, monitor: Monitor, **shared: Any) -> Iterator[Path | Detections]:
    """Check the whole file, and then yield where each run was saved, or its detections.

    `data` replaces the file's top-level data.
    """
    registry.load_files(shared.get("plugins", ()))
    try:
        calls = list(calls_in(file.read_bytes(), str(file), str(data) if data else None, shared))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    for call in calls:
        check_destinations(call, str(file))
    for number, call in enumerate(calls, 1):
        monitor.log(f"Run {number} of {len(calls)}: {call.verb} {call.options.get('detector', '')}".rstrip())
        if folder := _trained_already(call, monitor):
            monitor.log(f"{folder} already holds this training. To repeat it, remove that folder.")
        result = folder or call.run(monitor)
        yield result if isinstance(result, Path | Detections) else result.path


def _read(content: str | bytes, file: str) -> dict[str, Any]:
    try:
        study = yaml.safe_load(content)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(study, dict) or not study.keys() & _SECTIONS:
        raise InputError(f"{file} describes no run: give it a section {', '.join(_SECTIONS)}.")
    if study.get("format", FORMAT) != FORMAT:
        raise InputError(f"{file} has format {study['format']}, and this release reads format {FORMAT}: upgrade.")
    for key in study.keys() - {"format", "data", *_SECTIONS}:
        close = get_close_matches(str(key), ["format", "data", *_SECTIONS], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "Options belong inside a section."
        raise InputError(f"{file} has the unknown key {key!r}. {hint}")
    return study


def calls_in(
    content: str | bytes, file: str, data: str | None = None, shared: Mapping[str, Any] = {}
) -> Iterator[Call]:
    study = _read(content, file)
    for verb in (verb for verb in _SECTIONS if verb in study):
        section = study[verb] or {}
        each = section.get("each", [{}]) if isinstance(section, dict) else None
        if not isinstance(each, list) or not all(isinstance(own, dict) for own in each):
            raise InputError(f"In {file}, {verb} must hold options by name, and each a list of further options.")
        for number, own in enumerate(each, 1):
            owner = f"{file}, {verb}" + f" {number}" * (len(each) > 1)
            options = {str(key).replace("-", "_"): value for key, value in (section | own).items() if key != "each"}
            for key in options.keys() & RUNS_CODE.keys():
                raise InputError(f"{owner}: a file cannot run code by itself. Remove {key}, and pass {RUNS_CODE[key]}.")
            if "data" in VERBS[verb].inputs:
                options["data"] = options.get("data") or data or study.get("data")
                if not options["data"]:
                    raise InputError(f"{owner} has no data: add it to the file, or pass --data.")
            yield Call.create(verb, {**options, **shared}, owner)


def check_destinations(call: Call, file: str) -> None:
    servers = map(name_and_address, filter(is_server, getattr(call.config, "generator", ())))
    named = [address for _, address, own in servers if own]
    named += [address for method in call.methods() for address, own in destinations(method).items() if own]
    check_trusted(file, (address for address in named if urlsplit(address).hostname not in _THIS_COMPUTER))


def _trained_already(call: Call, monitor: Monitor) -> Path | None:
    """A mere calibration is cheap, and is always repeated."""
    if not isinstance(config := call.config, TrainConfig) or not config.out:
        return None
    header = read_header(config.out)
    if not header.get("training") or header.get("config") != config.model_dump(mode="json"):
        return None
    engine = make_engine(config, silent())
    try:
        open_candidates([str(config.out.absolute())], engine)
    except InputError:  # it is damaged, or of another version
        return None
    now = {
        "data": [load(call.inputs["data"], config, monitor).info().model_dump()],
        "models": [model.model_dump() for model in used_models(open_candidates([config.detector], engine), engine)],
    }
    return config.out if now.items() <= header.items() else None
