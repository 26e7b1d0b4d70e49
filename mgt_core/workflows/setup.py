"""What every verb does first."""

import os
from collections.abc import Iterable
from pathlib import Path

from mgt_core.contracts import InputError, Message, Monitor, registry
from mgt_core.data.dataset import Dataset
from mgt_core.data.defence import Defence
from mgt_core.data.loading import load
from mgt_core.data.sources import Data, inputs
from mgt_core.models.cluster import Cluster
from mgt_core.models.engine import LocalEngine
from mgt_core.store.audits import Audit
from mgt_core.store.builds import DATA
from mgt_core.store.files import expand, holds_content
from mgt_core.store.runs import SUMMARY, read_header
from mgt_core.workflows.config import Common, Defends, Reads, RunsModels, Scales


def start(config: Common, monitor: Monitor | None) -> Monitor:
    """Load the user's plug-ins, and return a monitor that holds nothing from an earlier run."""
    registry.load_files(config.plugins)
    monitor = monitor or Monitor()
    monitor.warnings, monitor.losses = [], []
    return monitor


def read(data: Data, config: Reads, monitor: Monitor) -> Dataset:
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


def check_output(path: Path, data: Data, config: Reads, monitor: Monitor) -> None:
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


def defence_of(config: Defends) -> Defence | None:
    return Defence(tuple(sorted(set(config.defend_also)))) if config.defend else None


def make_engine(config: RunsModels, monitor: Monitor) -> LocalEngine:
    engine = LocalEngine(
        monitor,
        seed=config.seed,
        device=config.device,
        dtype=config.dtype,
        quantization=config.quantization,
        batch_size=config.batch_size,
        remote_code=config.trust_remote_code,
        cache=not config.no_cache,
    )
    if isinstance(config, Scales) and config.engine == "ray":
        engine.cluster = Cluster(engine, config.workers, config.plugins)
    return engine
