"""A run's folder, with what the run was asked: as a digest, and as a file for `mgt run`."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from mgt_core.contracts import Monitor
from mgt_core.contracts.code import UNSAVED
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.plugins import Plugin
from mgt_core.data.dataset import Dataset
from mgt_core.data.example import EXAMPLE
from mgt_core.data.hub import HUB_PREFIX
from mgt_core.data.sources import Data, inputs
from mgt_core.models.engine import LocalEngine
from mgt_core.models.identity import files_digest, named_files
from mgt_core.store.detectors import CARD, DetectorSummary
from mgt_core.store.files import expand
from mgt_core.store.run_folder import RunFolder
from mgt_core.store.runs import Summary, read_header
from mgt_core.workflows.candidates import Candidate
from mgt_core.workflows.config import Saves

S = TypeVar("S", bound=Summary)
FORMAT = 1
RUNS_CODE = {"plugins": "--plugin", "trust_remote_code": "--trust-remote-code"}
"""The options that a file cannot give, with their flags."""
_WHERE = {"out", "overwrite", "engine", "workers"}
_HOW = {*_WHERE, "with_texts", "device", "batch_size", "no_cache", "concurrency", "timeout", "retries"}
"""The options that change how the work is done, but not what is asked for."""


def to_yaml(verb: str, keywords: Mapping[str, Any]) -> str:
    section = {key: value for key, value in keywords.items() if key not in RUNS_CODE}
    notes = "".join(f"# Run it with {flag}.\n" for key, flag in RUNS_CODE.items() if keywords.get(key))
    return notes + yaml.safe_dump({"format": FORMAT, verb: section}, sort_keys=False, allow_unicode=True)


def asked(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in _HOW}


def inputs_of(
    datasets: Iterable[Dataset], candidates: Iterable[Candidate], engine: LocalEngine, attacks: Iterable[Plugin] = ()
) -> dict[str, str]:
    """A digest of each thing, beside the options and the texts, that a run's numbers depend on."""
    found = {}
    for dataset in datasets:
        content = hashlib.sha256()
        for record in dataset:
            content.update(repr((record.source, record.lang, record.model, sorted(record.meta.items()))).encode())
        found[f"the columns of {dataset.name}"] = content.hexdigest()[:40]
    untrained, trained = list(attacks), list[Plugin]()
    for candidate in candidates:
        (trained if candidate.folder else untrained).append(candidate.method)
        if candidate.folder:  # which pins its own models
            found[f"the trained detector {candidate.label}"] = _trained_digest(candidate.folder)
    for method in untrained:
        found |= {f"the model {Path(name).name}": engine.resolve(name).revision for name in method.models().values()}
    for method in (*untrained, *trained):
        found |= {f"the file {Path(name).name} of {method.name}": mark for name, mark in named_files(method).items()}
        if method.code and UNSAVED not in method.code:
            found[f"the code of {method.name}"] = method.code
    return found


def _trained_digest(folder: Path) -> str:
    """Of what was fitted, without when and where."""
    owned = (folder / name for name in DetectorSummary.contents if name != CARD)
    files = (file for path in owned for file in (path, *path.rglob("*")))
    return digest(read_header(folder).get("fit"), files_digest(files))[:40]


def run_folder(
    path: Path, summary: S, verb: str, config: Saves, monitor: Monitor, **given: Data | None
) -> RunFolder[S]:
    """`given` has the verb's inputs by name. Defaults are written out, as a later release may have others."""
    summary.request = digest(asked(summary.config), [data.sha256 for data in summary.data])
    places = {name: _places(data) for name, data in given.items() if data is not None}
    options = config.model_dump(mode="json", exclude=_WHERE)
    text = to_yaml(verb, places | {key: value for key, value in options.items() if value not in (None, [])})
    note = "# Its data was given from memory: put a file's name in place of null.\n" * (None in places.values())
    return RunFolder(path, summary, monitor, config=note + text, overwrite=config.overwrite)


def _places(data: Data) -> str | list[str] | None:
    """Names that hold from any working folder."""
    names = []
    for each in inputs(data):
        if not isinstance(each, str | os.PathLike):
            return None
        is_path = not isinstance(each, str) or not (each == EXAMPLE or each.startswith(HUB_PREFIX))
        names.append(str(expand(each).absolute() if is_path else each))
    return names if names[1:] else names[0]
