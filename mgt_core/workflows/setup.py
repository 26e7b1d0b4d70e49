"""What every verb does first."""

import os
from pathlib import Path

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.data.dataset import Dataset
from mgt_core.data.loading import Data, load_data
from mgt_core.models.engine import LocalEngine
from mgt_core.workflows.config import Common, RunsModels


def start(config: Common, monitor: Monitor | None) -> Monitor:
    """Load the user's plug-ins, and return a monitor that holds nothing from an earlier run."""
    registry.load_files(config.plugins)
    monitor = monitor or Monitor()
    monitor.warnings, monitor.losses = [], []
    return monitor


def read(data: Data, monitor: Monitor) -> Dataset:
    """Load data, and report what was found and what was left out."""
    dataset = load_data(data)
    monitor.log(f"Read {dataset.describe()}.")
    for warning in dataset.warnings:
        monitor.warn(warning)
    return dataset


def check_output(path: Path, data: Data) -> None:
    """Refuse, before any work is done, a file that could not be read back or would replace the input."""
    if path.suffix.lower() != ".jsonl" or path.is_dir():
        raise InputError(f"Cannot write JSON Lines to {path}: give a file name that ends in .jsonl.")
    if isinstance(data, str | os.PathLike) and path.exists():
        source = Path(data).expanduser().resolve()
        if source in (path.resolve(), *path.resolve().parents):
            raise InputError(f"{path} is part of the input and would be overwritten: choose another file.")


def make_engine(config: RunsModels, monitor: Monitor) -> LocalEngine:
    return LocalEngine(
        monitor,
        seed=config.seed,
        device=config.device,
        dtype=config.dtype,
        batch_size=config.batch_size,
        cache=not config.no_cache,
    )
