"""Train: calibrate or fine-tune one detector, and save it as a folder that the other verbs load."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor
from mgt_core.contracts.events import duration, silent
from mgt_core.contracts.settings import SPANS
from mgt_core.data.dataset import Dataset
from mgt_core.data.duplicates import remembering
from mgt_core.data.sources import Data
from mgt_core.data.splits import NO_SPLIT, Splits, fingerprints_of, keep_apart, keep_unseen, sample
from mgt_core.detection.fit import fit, recertify, record_fit, training_texts
from mgt_core.detection.fitted import FittedDetector
from mgt_core.detection.load import check_spared, load_detectors
from mgt_core.detection.mining import mine, pool_of
from mgt_core.detection.score import check_imports, score_records, unquoted, with_imports
from mgt_core.detection.thresholds import check_scales, read_thresholds
from mgt_core.detection.windows import gives_spans
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.attacks import check_unseen, open_attacks, training_copies
from mgt_core.evaluation.conditions import TestSet
from mgt_core.evaluation.metrics import results_of
from mgt_core.evaluation.redacting import with_short_groups
from mgt_core.models.runtime import destinations
from mgt_core.report.exports import write_card
from mgt_core.report.page import fragment, frame_of, page
from mgt_core.report.tables import held_out_table
from mgt_core.report.wording import describe_fit, leak_sentence
from mgt_core.store import checkpoints
from mgt_core.store.detectors import DetectorSummary, Fit
from mgt_core.store.files import new_workspace_path
from mgt_core.workflows import common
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
    monitor = common.start(config, monitor)
    common.check_apart(config.out, data, *filter(None, [config.mine]), owned=DetectorSummary.contents)
    engine, task = common.make_engine(config, monitor), common.task_of(config)
    detector, dataset, splits = _prepare(data, config, engine)
    check_scales([detector], [detector])
    policies = read_thresholds(config.threshold, [[detector]], monitor)
    settings = common.fit_settings(config, task.policies([detector], policies))

    check_unseen(chains := open_attacks(config.attacks, engine), splits.test, config.seed)
    extra = common.read(config.mine, config, monitor) if config.mine else None
    pool, datasets = pool_of(extra, dataset, engine) if extra else [], [dataset, extra] if extra else [dataset]

    summary = DetectorSummary(seed=config.seed, config=config.model_dump(mode="json"), task=config.task)
    summary.data = [each.info() for each in datasets]
    summary.inputs = common.inputs_of(datasets, [detector], engine, [step for c in chains for step in c.steps])
    path = config.out or new_workspace_path(detector.method.name)
    folder = common.run_folder(path, summary, "train", config, monitor, data=data)
    with folder, unquoted([*dataset, *pool], monitor, {}):
        if detector.folder:
            training = recertify(detector, splits, summary, folder.draft, settings, engine)
        else:
            copies = training_copies(splits.train, chains, {r.id for r in (*dataset, *pool)}, engine)
            hardened = replace(splits, train=[*splits.train, *copies])
            mined = mine(detector, hardened, pool, config.mine_rounds, config.mine_size, settings, engine)
            [training] = fit([detector], {detector.title: folder.draft}, mined.splits, settings, engine)
            # The rest of the pool was picked over, so it is no fair test either.
            seen = training.detector.seen | fingerprints_of(pool) if pool else training.detector.seen
            facts = training.facts | mined.facts | ({"attacked copies": len(copies)} if chains else {})
            training = replace(training, detector=replace(training.detector, seen=seen), facts=facts)
        fit_record = summary.fit or record_fit(training, folder.draft, summary, engine)
        folder.stamp("success")  # before warnings about the test texts, which say nothing about later ones
        if splits.leaked:
            monitor.warn(f"{dataset.name}: {leak_sentence(splits.leaked)}")
        # The rate on the texts that certified a threshold is low by construction.
        validation = [] if fit_record.certificate else training.held_out
        for name, records, told in (("validation", validation, silent()), ("test", splits.test, monitor)):
            if clean := [record for record in records if record.attack is None]:
                [scores] = score_records([training.detector], clean, engine, config.min_words, f"Scoring {name} texts")
                test_set = TestSet(name, config.seed, {None: clean}, leaked=splits.leaked if name == "test" else 0)
                summary.results += results_of(test_set, training.detector, scores, None, told, task)[0]
        write_card(summary, folder.draft)
    checkpoints.discard(engine.checkpoints)
    monitor.log(f"Saved in {folder.path}.")
    humans, machines = ([v for r, v in training.calibrated_on if r.label == label] for label in (HUMAN, MACHINE))
    return TrainResult(folder.path, fit_record, summary, humans, machines)


@remembering()
def estimate(data: Data, *, monitor: Monitor | None = None, **options: Any) -> str:
    """Say how long `train` would take with these keywords, by timing a few texts. Nothing is saved."""
    config = TrainConfig.create("train", **options | {"no_cache": True})
    engine = common.make_engine(config, common.start(config, monitor))
    detector, _, splits = _prepare(data, config, engine)
    method = detector.scorer_or_recipe
    if detector.recipe and not detector.folder:
        seconds = detector.recipe.estimate(*training_texts(detector, splits, config.min_words, engine), engine)
        if seconds is None:
            raise InputError(f"{method.name} cannot estimate its time: train it on a few texts with --limit.")
        ending = "less if it stops early. Downloads and the final scoring come on top"
    else:
        if destinations(method):
            raise InputError(f"{method.name} would send texts away to be timed: train it without an estimate.")
        records = [*splits.fitting, *splits.test]
        timed = sample(records, _TEXTS_TIMED, config.seed)
        [scores] = score_records([detector], timed, engine, config.min_words, "Timing")
        seconds = len(records) * fmean(each.usage.seconds if each.usage else 0 for each in scores.values())
        ending = "less for scores that are in the cache. Downloads come on top"
    ending += ". So do the attacks, their copies and the rounds of mining" if config.attacks or config.mine else ""
    return f"Training {method.name} with these settings takes {duration(seconds)} here, and {ending}."


def _prepare(data: Data, config: TrainConfig, engine: LocalEngine) -> tuple[FittedDetector, Dataset, Splits]:
    monitor = engine.monitor
    # A trained folder takes only a new threshold, and never in its own place.
    is_method = not config.certified_fpr or config.out == Path(config.detector)
    detector, *others = load_detectors([config.detector], engine, methods_only=is_method)
    if others:
        raise InputError(f"{config.detector} stands for {len(others) + 1} detectors: train one at a time.")
    if detector.folder and (config.defend or not config.certified_fpr):
        raise InputError(
            f"{config.detector} is already trained, and takes only a new threshold, with --fpr. To fit anew, give "
            f"{detector.method.name}."
        )
    if (config.attacks or config.mine) and (detector.folder or detector.method.imports_scores):
        raise InputError(f"{config.detector} cannot learn from new texts: leave --attack and --mine out.")
    if config.defend and detector.method.imports_scores:
        raise InputError(f"{config.detector} cannot score a defended text: leave --defend out.")
    check_spared(config.out, [detector], DetectorSummary.contents)
    task = common.task_of(config)
    task.check_options([detector])
    detector = task.to_fit(detector, config.has_fixed_threshold)
    if task.name == SPANS and not gives_spans(detector):
        raise InputError(
            f"The threshold of {config.detector} is for whole texts. For spans, train {detector.method.name} anew, "
            "without a number as the threshold."
        )
    dataset = task.prepared(common.read(data, config, monitor), monitor, to_train=True)
    only_certifies = config.certified_fpr and (detector.folder or not dataset.counts()["machine"])
    unsplit = "train" if config.split == NO_SPLIT or only_certifies else None
    splits = common.split(dataset, config, monitor, unsplit)
    splits = keep_apart(keep_unseen(splits, dataset, detector.seen), dataset)
    if not splits.train:
        raise InputError(f"{dataset.name} has no training split. To train on every record, pass --split none.")
    splits = task.for_training(splits, monitor, certifies=bool(config.certified_fpr))
    check_imports([detector], [dataset], config, monitor)
    detector = replace(detector, defence=detector.defence or common.defence_of(config))
    [detector] = with_imports([detector], dataset, monitor)
    return detector, dataset, with_short_groups(splits, config.worst_group)
