"""Train: calibrate or fine-tune one detector, and save it as a folder that the other verbs load."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.data.sources import Data
from mgt_core.data.splits import NO_SPLIT
from mgt_core.report.wording import describe_fit
from mgt_core.store.detectors import DetectorSummary, Fit
from mgt_core.store.files import new_workspace_path
from mgt_core.store.runs import RunFolder
from mgt_core.workflows.candidates import open_candidates
from mgt_core.workflows.config import TrainConfig
from mgt_core.workflows.fitting import fit, record_fit
from mgt_core.workflows.partition import keep_apart, partition
from mgt_core.workflows.setup import check_apart, defence_of, make_engine, read, start


@dataclass(frozen=True)
class TrainResult:
    """The trained detector's folder, what was fitted, and the fitted scores of the texts it was calibrated on."""

    path: Path
    fit: Fit
    summary: DetectorSummary = field(repr=False)
    human_scores: list[float] = field(repr=False)
    machine_scores: list[float] = field(repr=False)


def train(data: Data, *, monitor: Monitor | None = None, **options: Any) -> TrainResult:
    """Fit a detector without touching the test split. The keywords are `TrainConfig`'s fields."""
    config = TrainConfig.create("train", **options)
    monitor = start(config, monitor)
    check_apart(config.out, data, owned=DetectorSummary.contents)
    engine = make_engine(config, monitor)
    candidate, *others = open_candidates([config.detector], engine)
    if others:
        raise InputError(f"{config.detector} stands for {len(others) + 1} detectors: train one at a time.")
    if candidate.folder:
        raise InputError(f"{config.detector} is already trained. To fit anew, give {candidate.method.name}.")
    dataset = read(data, config, monitor)
    parts = partition(dataset, config, monitor, unsplit="train" if config.split == NO_SPLIT else None)
    parts = keep_apart(parts, monitor)
    if not parts.train:
        raise InputError(f"{dataset.name} has no training split. To train on every record, pass --split none.")

    summary = DetectorSummary(seed=config.seed, config=config.model_dump(mode="json"), data=[dataset.info()])
    with RunFolder(config.out or new_workspace_path(candidate.method.name), summary, monitor) as folder:
        [fitted] = fit([replace(candidate, defence=defence_of(config))], [folder.draft], parts, config, engine)
        fit_record = record_fit(fitted, folder.draft, summary, engine)
    monitor.log(f"{describe_fit(fit_record)} Saved in {folder.path}.")
    scores: tuple[list[float], list[float]] = [], []
    calibrated = replace(fitted.candidate, classifier=None)  # the examples are its margins already
    for is_machine, score in fitted.examples:
        if (value := calibrated.judge(score).score) is not None:
            scores[is_machine].append(value)
    return TrainResult(folder.path, fit_record, summary, *scores)
