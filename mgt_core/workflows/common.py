"""What every verb does: read its data, make its engine, check its output, and open its run's folder."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from mgt_core.contracts import InputError, Message, Monitor, registry
from mgt_core.contracts.digests import UNSAVED, digest
from mgt_core.contracts.plugins import Plugin
from mgt_core.data.dataset import EXAMPLE, Dataset
from mgt_core.data.loading import load
from mgt_core.data.sources import HUB_PREFIX, Data, inputs
from mgt_core.data.splits import Splits, partition
from mgt_core.detection.certify import Target
from mgt_core.detection.fit import FitSettings, Policy
from mgt_core.detection.fitted import FittedDetector
from mgt_core.engine.cluster import Cluster
from mgt_core.engine.engine import LocalEngine
from mgt_core.engine.generate.requests import ServerOptions
from mgt_core.evaluation.attacks import AttackPlan, open_attacks
from mgt_core.evaluation.tasks import Task
from mgt_core.models.hub import announce, files_digest, named_files
from mgt_core.models.runtime import key_of
from mgt_core.store.builds import DATA
from mgt_core.store.detectors import CARD, DetectorSummary
from mgt_core.store.evaluations import Audit
from mgt_core.store.files import expand, holds_content
from mgt_core.store.run_folder import RunFolder
from mgt_core.store.runs import SUMMARY, Summary, read_header
from mgt_core.text.defence import Defence
from mgt_core.workflows.options import (
    AttackOptions,
    DatasetOptions,
    DefenceOptions,
    FitOptions,
    ModelOptions,
    OutputOptions,
    RayOptions,
    VerbOptions,
)

S = TypeVar("S", bound=Summary)
FORMAT = 1
RUNS_CODE = {"plugins": "--plugin", "trust_remote_code": "--trust-remote-code"}
"""The options that a file cannot give, with their flags."""
_WHERE = {"out", "overwrite", "engine", "workers"}
_HOW = {*_WHERE, "with_texts", "device", "batch_size", "no_cache", "concurrency", "timeout", "retries"}
"""The options that change how the work is done, but not what is asked for."""


def start(config: VerbOptions, monitor: Monitor | None) -> Monitor:
    """Load the user's plug-ins, and return a monitor that holds nothing from an earlier run."""
    registry.load_files(config.plugins)
    monitor = monitor or Monitor()
    monitor.warnings, monitor.losses = [], []
    return monitor


def read(data: Data, config: DatasetOptions, monitor: Monitor) -> Dataset:
    """Load data, and report what was found and what was left out."""
    dataset = load(data, config, monitor)
    monitor.log(f"Read {dataset.describe()}.")
    for warning in dataset.warnings:
        monitor.warn(warning)
    return dataset


def warn_of(audit: Audit, monitor: Monitor) -> None:
    """Repeat an audit's problems as warnings. An uneven class mix shows in every table already."""
    for finding in audit.problems:
        if finding.check != "balance":
            monitor.warn(f"{audit.dataset}: {finding.sentence} {finding.remedy}")


def check_output(path: Path, data: Data, config: DatasetOptions, monitor: Monitor) -> None:
    """Refuse, before any work is done, a file that could not be read back or would replace the input."""
    if path.suffix.lower() != ".jsonl" or path.is_dir():
        raise InputError(f"Cannot write JSON Lines to {path}: give a file name that ends in .jsonl.")
    check_apart(path, data)
    if holds_content(path) and not config.overwrite:
        monitor.emit(Message(f"{path} exists. If the results differ, only --overwrite replaces it.", "warning"))


def check_apart(out: Path | None, *data: Data, owned: Iterable[str] = ()) -> None:
    """Refuse an output that would replace an input, or lie in an input folder and be read with it next time.

    `owned` names what a run replaces inside its folder.
    """
    given = (item for each in data for item in inputs(each) if isinstance(item, str | os.PathLike))
    for source in (expand(item).resolve() for item in given) if out else ():
        target = expand(out or "").resolve()
        if source == target or any(source.is_relative_to(target / name) for name in owned):
            raise InputError(f"{source} is part of the input and would be overwritten: choose another --out.")
        # A saved run is read through its summary, so nothing else inside it is taken for data.
        if target.is_relative_to(source) and not read_header(source).get("kind"):
            raise InputError(f"{out} lies inside the data folder {source}, and would be read as data: move it out.")
        if target.parent == source and target.name in (DATA, SUMMARY):
            raise InputError(f"{out} is part of the input and would be overwritten: choose another --out.")


def defence_of(config: DefenceOptions) -> Defence | None:
    """The defence that the options ask for, if any."""
    return Defence(tuple(sorted(set(config.defend_also)))) if config.defend else None


def split(dataset: Dataset, config: FitOptions, monitor: Monitor, unsplit: str | None) -> Splits:
    """Divide a data set as the options say. `unsplit` takes every record if neither they nor the data give a split."""
    return partition(dataset, config.split, config.seed, config.limit, monitor, unsplit)


def task_of(config: FitOptions) -> Task:
    """The task that the options ask for."""
    return Task(config.task, config.window, config.unknown)


def fit_settings(config: FitOptions, policies: Mapping[str, Policy]) -> FitSettings:
    """What the options ask of the thresholds."""
    fpr = config.certified_fpr
    target = Target(fpr, config.confidence, config.bands, config.worst_group) if fpr else None
    return FitSettings(policies, target, config.min_words)


def attack_plan(specs: Iterable[str], config: AttackOptions, engine: LocalEngine) -> AttackPlan:
    """The attacks that the options ask for. Every model that they need is looked up now."""
    chains = open_attacks(specs, engine)
    embedder = config.embedder if "similarity" in config.damage else None
    language_model = config.perplexity_model if "perplexity" in config.damage else None
    announce(names := list(filter(None, [embedder, language_model])), engine.monitor)
    for name in names:
        engine.load_tokenizer(name)
    return AttackPlan(chains, config.variants, config.attack_humans, embedder, language_model, config.embedder)


def make_engine(config: ModelOptions, monitor: Monitor) -> LocalEngine:
    """The engine of one run."""
    engine = LocalEngine(
        monitor,
        seed=config.seed,
        device=config.device,
        dtype=config.dtype,
        quantization=config.quantization,
        batch_size=config.batch_size,
        remote_code=config.trust_remote_code,
        cache=not config.no_cache,
        servers=ServerOptions(config.concurrency, config.timeout, config.retries, config.extra_body),
    )
    if isinstance(config, RayOptions) and config.engine == "ray":
        engine.cluster = Cluster(engine, config.workers, config.plugins)
    return engine


def to_yaml(verb: str, keywords: Mapping[str, Any]) -> str:
    """A run as a file for `mgt run`."""
    section = {key: value for key, value in keywords.items() if key not in RUNS_CODE}
    notes = "".join(f"# Run it with {flag}.\n" for key, flag in RUNS_CODE.items() if keywords.get(key))
    return notes + yaml.safe_dump({"format": FORMAT, verb: section}, sort_keys=False, allow_unicode=True)


def asked(config: Mapping[str, Any]) -> dict[str, Any]:
    """The options that say what is asked for, without those that only say how or where."""
    options = {key: value for key, value in config.items() if key not in _HOW}
    return options | {"dtype": "float32"} if options.get("dtype") == "auto" else options  # the same on a CPU


def inputs_of(
    datasets: Iterable[Dataset],
    detectors: Iterable[FittedDetector],
    engine: LocalEngine,
    attacks: Iterable[Plugin] = (),
) -> dict[str, str]:
    """A digest of each thing, beside the options and the texts, that a run's numbers depend on."""
    found = {}
    for dataset in datasets:
        content = hashlib.sha256()
        for record in dataset:
            content.update(repr((record.source, record.lang, record.model, sorted(record.meta.items()))).encode())
        found[f"the columns of {dataset.name}"] = content.hexdigest()[:40]
    untrained, trained = list(attacks), list[Plugin]()
    for detector in detectors:
        (trained if detector.folder else untrained).append(detector.method)
        if detector.folder:  # which pins its own models
            found[f"the trained detector {detector.label}"] = trained_digest(detector.folder)
    for method in untrained:
        found |= {f"the model {Path(name).name}": engine.resolve(name).revision for name in method.models().values()}
    for method in (*untrained, *trained):
        found |= {f"the file {Path(name).name} of {method.name}": sha for name, sha in named_files(method).items()}
        found |= key_of(method)
        if method.code and UNSAVED not in method.code:
            found[f"the code of {method.name}"] = method.code
    return found


def trained_digest(folder: Path) -> str:
    """Of what was fitted, without when and where."""
    owned = (folder / name for name in DetectorSummary.contents if name != CARD)
    files = (file for path in owned for file in (path, *path.rglob("*")))
    return digest(read_header(folder).get("fit"), files_digest(files))[:40]


def run_folder(
    path: Path, summary: S, verb: str, config: OutputOptions, monitor: Monitor, **given: Data | None
) -> RunFolder[S]:
    """Open a run's folder. Its config.yaml names the `given` inputs and every option, as defaults may change."""
    summary.request = digest(asked(summary.config), [data.sha256 for data in summary.data])
    places = {name: _places(data) for name, data in given.items() if data is not None}
    options = config.model_dump(mode="json", exclude=_WHERE)
    text = to_yaml(verb, places | {key: value for key, value in options.items() if value not in (None, [])})
    note = "# Its data was given from memory: put a file's name in place of null.\n"
    text = note + text if None in places.values() else text
    return RunFolder(path, summary, monitor, config=text, overwrite=config.overwrite)


def _places(data: Data) -> str | list[str] | None:
    """Names that hold from any working folder."""
    names = []
    for each in inputs(data):
        if not isinstance(each, str | os.PathLike):
            return None
        is_path = not isinstance(each, str) or not (each == EXAMPLE or each.startswith(HUB_PREFIX))
        names.append(str(expand(each).absolute() if is_path else each))
    return names if names[1:] else names[0]
