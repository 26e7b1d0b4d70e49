"""Several runs, described in one YAML file. docs/usage.md gives its form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

import mgt_core
from mgt_core.contracts import InputError, Monitor, registry, specs
from mgt_core.data.loading import load
from mgt_core.data.sources import Data
from mgt_core.store.files import is_folder
from mgt_core.store.runs import read_header
from mgt_core.workflows.config import AttackConfig, BuildConfig, EvaluateConfig, Reads, TrainConfig

FORMAT = 1
_VERBS: dict[str, type[Reads]] = {
    "build": BuildConfig,
    "attack": AttackConfig,
    "train": TrainConfig,
    "evaluate": EvaluateConfig,
}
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
        yield folder or getattr(mgt_core, item.verb)(item.data, monitor=monitor, **item.options).path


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
            config = _VERBS[verb].create(owner, **checked)
            _check_specs(config)
            yield _Item(verb, source, options, config)


def _check_specs(config: Reads) -> None:
    """A folder is left to its run, as an earlier one may write it."""
    specs.parse_attacks(getattr(config, "attacks", ()))
    if isinstance(config, TrainConfig) and not is_folder(config.detector):
        specs.parse("detectors", config.detector)
    for spec in getattr(config, "detectors", ()):
        if spec.partition(":")[0] in registry.available("detectors"):
            specs.parse("detectors", spec)


def _trained_already(item: _Item, monitor: Monitor) -> Path | None:
    if not isinstance(config := item.config, TrainConfig) or not config.out:
        return None
    header = read_header(config.out)
    same = (header.get("status"), header.get("config")) == ("success", config.model_dump(mode="json"))
    if not (same and header.get("training")):  # a mere calibration is cheap to repeat, and its inputs may have changed
        return None
    return config.out if header.get("data") == [load(item.data, config, monitor).info().model_dump()] else None
