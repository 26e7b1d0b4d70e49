"""Several runs, described in one YAML file. docs/usage.md gives its form."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from mgt_core.contracts import InputError, Monitor, registry, specs
from mgt_core.contracts.events import silent
from mgt_core.contracts.plugins import Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.data.loading import load
from mgt_core.data.sources import Data
from mgt_core.models.server import name_and_address
from mgt_core.store.runs import read_header
from mgt_core.workflows.attack import attack
from mgt_core.workflows.build import build
from mgt_core.workflows.candidates import used_models
from mgt_core.workflows.config import AttackConfig, BuildConfig, EvaluateConfig, Reads, TrainConfig
from mgt_core.workflows.evaluate import evaluate
from mgt_core.workflows.opening import check_trusted, destinations, open_candidates
from mgt_core.workflows.setup import make_engine
from mgt_core.workflows.train import train

FORMAT = 1
_VERBS: dict[str, tuple[Callable[..., Any], type[Reads]]] = {
    "build": (build, BuildConfig),
    "attack": (attack, AttackConfig),
    "train": (train, TrainConfig),
    "evaluate": (evaluate, EvaluateConfig),
}
_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")
_RUNS_CODE = {"plugins": "--plugin", "trust_remote_code": "--trust-remote-code"}


@dataclass(frozen=True)
class _Item:
    verb: str
    data: Data
    options: dict[str, Any]
    config: Reads


def run_study(file: Path, data: Data | None, monitor: Monitor, **shared: Any) -> Iterator[Path]:
    """Check the whole file, and then yield where each run was saved. `data` replaces the file's top-level data."""
    registry.load_files(shared.get("plugins", ()))
    items = list(_items(file, data, shared))
    for number, item in enumerate(items, 1):
        monitor.log(f"Run {number} of {len(items)}: {item.verb} {item.options.get('detector', '')}".rstrip())
        if folder := _trained_already(item, monitor):
            monitor.log(f"{folder} already holds this training. To repeat it, remove that folder.")
        yield folder or _VERBS[item.verb][0](item.data, monitor=monitor, **item.options).path


def _read(file: Path) -> dict[str, Any]:
    try:
        study = yaml.safe_load(file.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(study, dict) or not study.keys() & _VERBS.keys():
        raise InputError(f"{file} describes no run: give it a section {', '.join(_VERBS)}.")
    if study.get("format", FORMAT) != FORMAT:
        raise InputError(f"{file} has format {study['format']}, and this release reads format {FORMAT}: upgrade.")
    for key in study.keys() - {"format", "data", *_VERBS}:
        close = get_close_matches(str(key), ["format", "data", *_VERBS], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "Options belong inside a section."
        raise InputError(f"{file} has the unknown key {key!r}. {hint}")
    return study


def _items(file: Path, data: Data | None, shared: Mapping[str, Any]) -> Iterator[_Item]:
    study = _read(file)
    for verb in (verb for verb in _VERBS if verb in study):
        section = study[verb] or {}
        each = section.get("each", [{}]) if isinstance(section, dict) else None
        if not isinstance(each, list) or not all(isinstance(own, dict) for own in each):
            raise InputError(f"In {file}, {verb} must hold options by name, and each a list of further options.")
        for number, own in enumerate(each, 1):
            owner = f"{file}, {verb}" + f" {number}" * (len(each) > 1)
            options = {str(key).replace("-", "_"): value for key, value in (section | own).items() if key != "each"}
            for key in options.keys() & _RUNS_CODE.keys():
                raise InputError(
                    f"{owner}: a file cannot run code by itself. Remove {key}, and pass {_RUNS_CODE[key]}."
                )
            if not (source := options.pop("data", None) or data or study.get("data")):
                raise InputError(f"{owner} has no data: add it to the file, or pass --data.")
            options |= shared
            checked = {key: value for key, value in options.items() if (verb, key) != ("evaluate", "train")}
            config = _VERBS[verb][1].create(owner, **checked)
            _check_specs(config, file)
            yield _Item(verb, source, options, config)


def _check_specs(config: Reads, file: Path) -> None:
    """A folder is left to its run, as an earlier one may write it."""
    plugins: list[Plugin] = [
        step for chain in specs.parse_attacks(getattr(config, "attacks", ())) for step in chain.steps
    ]
    given = [config.detector] if isinstance(config, TrainConfig) else getattr(config, "detectors", ())
    for spec in given:
        if spec.startswith("@") or spec.partition(":")[0].strip() in registry.available("detectors"):
            plugins += [plugin for _, plugin in specs.parse("detectors", spec)]
    servers = map(name_and_address, filter(is_server, getattr(config, "generator", ())))
    named = [address for _, address, own in servers if own]
    named += [address for plugin in plugins for address, own in destinations(plugin).items() if own]
    check_trusted(file, (address for address in named if urlsplit(address).hostname not in _THIS_COMPUTER))


def _trained_already(item: _Item, monitor: Monitor) -> Path | None:
    """A mere calibration is cheap, and is always repeated."""
    if not isinstance(config := item.config, TrainConfig) or not config.out:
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
        "data": [load(item.data, config, monitor).info().model_dump()],
        "models": [model.model_dump() for model in used_models(open_candidates([config.detector], engine), engine)],
    }
    return config.out if now.items() <= header.items() else None
