"""Train: calibrate or fine-tune one detector, and save it as a folder that the other verbs load."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from mgt_core.contracts import InputError, Monitor, TrainableDetector
from mgt_core.contracts.events import duration, silent
from mgt_core.data.dataset import Dataset
from mgt_core.data.duplicates import remembering
from mgt_core.data.partition import Splits, keep_apart, keep_unseen, partition
from mgt_core.data.sources import Data
from mgt_core.data.splits import NO_SPLIT, sample
from mgt_core.detection.fit import Fitted, recertify, record_fit, training_texts
from mgt_core.detection.fitted import FittedDetector
from mgt_core.detection.load import check_spared, destinations, load_detectors
from mgt_core.detection.score import check_imports, score_records, with_imports
from mgt_core.detection.thresholds import check_scales, fit_at, read_thresholds
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.conditions import TestSet
from mgt_core.evaluation.metrics import judge
from mgt_core.evaluation.redacting import with_short_groups
from mgt_core.report.cells import leak_sentence
from mgt_core.report.exports import write_card
from mgt_core.report.page import fragment, frame_of, page
from mgt_core.report.tables import held_out_table
from mgt_core.report.wording import describe_fit
from mgt_core.store import checkpoints
from mgt_core.store.detectors import DetectorSummary, Fit
from mgt_core.store.files import new_workspace_path
from mgt_core.text.quotes import unquoted
from mgt_core.workflows.common import check_apart, defence_of, inputs_of, make_engine, read, run_folder, start
from mgt_core.workflows.config import TrainConfig

if TYPE_CHECKING:
    import pandas as pd

_TEXTS_TIMED = 8


@dataclass(frozen=True)
class TrainResult:
    """The trained detector's folder, what was fitted, and the fitted scores of the texts it was calibrated on."""

    path: Path
    fit: Fit
    summary: DetectorSummary = field(repr=False)
    human_scores: list[float] = field(repr=False)
    machine_scores: list[float] = field(repr=False)

    def results_frame(self) -> "pd.DataFrame":
        """A row for the validation texts, and one for the test texts."""
        return frame_of(result.model_dump(mode="json") for result in self.summary.results)

    def _repr_html_(self) -> str:
        tables = [fragment("table", held_out_table(self.summary.results))] if self.summary.results else []
        return page(fragment("outcome", describe_fit(self.fit), self.summary.warnings), *tables)


@remembering()
def train(data: Data, *, monitor: Monitor | None = None, **options: Any) -> TrainResult:
    """Fit a detector, and then judge it on the validation and test splits. The keywords are `TrainConfig`'s fields."""
    config = TrainConfig.create("train", **options)
    monitor = start(config, monitor)
    check_apart(config.out, data, owned=DetectorSummary.contents)
    engine = make_engine(config, monitor)
    candidate, dataset, parts = _prepare(data, config, engine)
    check_scales([candidate], [candidate])
    thresholds = read_thresholds(config.threshold, [[candidate]], monitor)

    summary = DetectorSummary(seed=config.seed, config=config.model_dump(mode="json"), data=[dataset.info()])
    summary.inputs = inputs_of([dataset], [candidate], engine)
    path = config.out or new_workspace_path(candidate.method.name)
    with run_folder(path, summary, "train", config, monitor, data=data) as folder, unquoted(dataset, monitor, {}):
        if candidate.folder:
            fitted = recertify(candidate, parts, summary, folder.draft, config, engine)
        else:
            [fitted] = fit_at(thresholds, [candidate], [folder.draft], parts, config, engine)
        fit_record = summary.fit or record_fit(fitted, folder.draft, summary, engine)
        folder.stamp("success")  # before warnings about the test texts, which say nothing about later ones
        if parts.leaked:
            monitor.warn(f"{dataset.name}: {leak_sentence(parts.leaked)}")
        # The rate on the texts that certified a threshold is low by construction.
        for name, records in (("validation", [] if fit_record.certificate else fitted.held_out), ("test", parts.test)):
            if clean := [record for record in records if record.attack is None]:
                [scores] = score_records([fitted.candidate], clean, engine, config.min_words, f"Scoring {name} texts")
                bench = TestSet(name, config.seed, {None: clean}, [], 0, parts.leaked if name == "test" else 0)
                summary.results += judge(
                    bench, fitted.candidate, scores, None, monitor if name == "test" else silent()
                )[0]
        write_card(summary, folder.draft)
    checkpoints.discard(engine.checkpoints)
    monitor.log(f"{describe_fit(fit_record)} Saved in {folder.path}.")
    return TrainResult(folder.path, fit_record, summary, *_calibration_scores(fitted))


@remembering()
def estimate(data: Data, *, monitor: Monitor | None = None, **options: Any) -> str:
    """Say how long `train` would take with these keywords, by timing a few texts. Nothing is saved."""
    config = TrainConfig.create("train", **options | {"no_cache": True})
    engine = make_engine(config, start(config, monitor))
    candidate, _, parts = _prepare(data, config, engine)
    if isinstance(method := candidate.scorer, TrainableDetector):
        seconds = method.estimate(*training_texts(candidate, parts, config, engine.monitor), engine)
        if seconds is None:
            raise InputError(f"{method.name} cannot estimate its time: train it on a few texts with --limit.")
        ending = "less if it stops early. Downloads and the final scoring come on top"
    else:
        if destinations(method):
            raise InputError(f"{method.name} would send texts away to be timed: train it without an estimate.")
        records = [*parts.fitting, *parts.test]
        [scores] = score_records(
            [candidate], sample(records, _TEXTS_TIMED, config.seed), engine, config.min_words, "Timing"
        )
        seconds = len(records) * fmean(each.usage.seconds if each.usage else 0 for each in scores.values())
        ending = "less for scores that are in the cache. Downloads come on top"
    return f"Training {method.name} with these settings takes {duration(seconds)} here, and {ending}."


def _prepare(data: Data, config: TrainConfig, engine: LocalEngine) -> tuple[FittedDetector, Dataset, Splits]:
    monitor = engine.monitor
    # A trained folder takes only a new threshold, and never in its own place.
    is_method = not config.certified_fpr or config.out == Path(config.detector)
    candidate, *others = load_detectors([config.detector], engine, methods_only=is_method)
    if others:
        raise InputError(f"{config.detector} stands for {len(others) + 1} detectors: train one at a time.")
    if candidate.folder and (config.defend or not config.certified_fpr):
        raise InputError(
            f"{config.detector} is already trained, and takes only a new threshold, with --fpr. To fit anew, give "
            f"{candidate.method.name}."
        )
    if config.defend and candidate.method.imports_scores:
        raise InputError(f"{config.detector} cannot score a defended text: leave --defend out.")
    check_spared(config.out, [candidate], DetectorSummary.contents)
    dataset = read(data, config, monitor)
    only_certifies = config.certified_fpr and (candidate.folder or not dataset.counts()["machine"])
    parts = partition(dataset, config, monitor, unsplit="train" if config.split == NO_SPLIT or only_certifies else None)
    parts = keep_apart(keep_unseen(parts, dataset, candidate.seen), dataset)
    if not parts.train:
        raise InputError(f"{dataset.name} has no training split. To train on every record, pass --split none.")
    check_imports([candidate], [dataset], config, monitor)
    [candidate] = with_imports([replace(candidate, defence=candidate.defence or defence_of(config))], dataset, monitor)
    return candidate, dataset, with_short_groups(parts, config.worst_group)


def _calibration_scores(fitted: Fitted) -> tuple[list[float], list[float]]:
    scores: tuple[list[float], list[float]] = [], []
    calibrated = replace(fitted.candidate, classifier=None)  # the examples are its margins already
    for is_machine, score in fitted.examples:
        if (value := calibrated.judge(score).score) is not None:
            scores[is_machine].append(value)
    return scores
