"""Evaluate: several detectors on clean and attacked test texts, each at one threshold fixed beforehand."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mgt_core.contracts import HUMAN, InputError, Monitor, Record
from mgt_core.contracts.records import free_id, smaller_class
from mgt_core.contracts.settings import SPANS
from mgt_core.data.audit import audit
from mgt_core.data.dataset import EXAMPLE, Dataset
from mgt_core.data.duplicates import remembering
from mgt_core.data.sources import Data, inputs, name_of
from mgt_core.data.splits import NO_SPLIT, Splits, keep_apart, keep_unseen, set_apart
from mgt_core.detection.fit import FitSettings, Training, fit, record_fit
from mgt_core.detection.fitted import FittedDetector, used_models, warn_of_unfitted
from mgt_core.detection.load import as_shipped, check_spared, load_detectors
from mgt_core.detection.score import Failures, check_imports, score_records, unquoted, with_imports
from mgt_core.detection.thresholds import check_scales, check_shared, read_thresholds
from mgt_core.detection.windows import AtOwnThreshold
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.analyses import find_columns
from mgt_core.evaluation.attacks import check_unseen
from mgt_core.evaluation.conditions import Defender, TestSet, make_test_set
from mgt_core.evaluation.generalisation import Division, Refitter, divide
from mgt_core.evaluation.metrics import Rows, add_recovery, mistakes_of, results_of
from mgt_core.evaluation.redacting import with_short_groups
from mgt_core.evaluation.sensitivity import sensitivities
from mgt_core.evaluation.spans import marked_texts
from mgt_core.evaluation.tasks import Task
from mgt_core.report.exports import write_card
from mgt_core.report.page import ShownEvaluation
from mgt_core.report.wording import leak_sentence
from mgt_core.store import checkpoints
from mgt_core.store.detectors import SHIPPED_PREFIX, DetectorSummary, shipped_folders
from mgt_core.store.evaluations import DETECTORS, Audit, EvaluationSummary, Result
from mgt_core.store.files import new_workspace_path
from mgt_core.store.predictions import Outcomes
from mgt_core.store.run_folder import RunFolder
from mgt_core.store.runs import SUMMARY, read_header
from mgt_core.workflows import common
from mgt_core.workflows.compare import conclude
from mgt_core.workflows.config import DEFAULT_ATTACK, TASK_DETECTORS, EvaluateConfig


@dataclass(frozen=True)
class _Plan:
    """How one data set is evaluated. The two lists of detectors differ only in the scores that they import."""

    dataset: Dataset
    training: Dataset
    """Where the training texts come from. Without --train it is the data set itself."""
    splits: Splits
    audit: Audit
    to_fit: list[FittedDetector]
    to_test: list[FittedDetector]
    transfer: Division | None
    leave_out: Division | None


@remembering()
def evaluate(
    data: Data = EXAMPLE, *, train: Data | None = None, monitor: Monitor | None = None, **options: Any
) -> ShownEvaluation:
    """Evaluate on one data set, or on each of a list. The other keywords are `EvaluateConfig`'s fields.

    Detectors are fitted on `train` if it is given, and otherwise on each data set's own training split.
    If one of several fails, the others go on, and the summary's `failures` names it.
    """
    config = EvaluateConfig.create("evaluate", **options)
    monitor, sources = common.start(config, monitor), inputs(data)
    if is_default := not config.detectors:
        specs = config.attacks or ((DEFAULT_ATTACK,) if list(map(name_of, sources)) == [EXAMPLE] else ())
        config = config.model_copy(update={"detectors": TASK_DETECTORS[config.task], "attacks": specs})
    if train is not None and config.split is not None:
        raise InputError("--train and --split both say what to fit on: give one of them.")

    # Everything that can be refused is refused here, before any text is scored.
    engine, failures, task = common.make_engine(config, monitor), Failures(monitor), common.task_of(config)
    attacks = common.attack_plan(config.attacks, config, engine)
    detectors = load_detectors(config.detectors, engine, failures=failures, methods_only=is_default)
    if train is not None and all(detector.folder for detector in detectors):
        raise InputError("Every detector is trained already, so nothing would be fitted on --train: leave it out.")
    task.check_options(detectors)
    _check_out(config, sources if train is None else [*sources, train], detectors)
    datasets = _named_apart([task.prepared(common.read(source, config, monitor), monitor) for source in sources])
    training = None if train is None else common.read(train, config, monitor)
    if training is None and (config.split == NO_SPLIT or not any(smaller_class(each.records) for each in datasets)):
        detectors = [as_shipped(each, engine) if each.recipe else each for each in detectors]
    detectors = _with_defence([task.to_fit(each, config.has_fixed_threshold) for each in detectors], config, monitor)
    all_data = [*datasets, training] if training else datasets
    check_imports(detectors, all_data, config, monitor)
    joined = [with_imports(detectors, dataset, monitor) for dataset in all_data]
    settings = common.fit_settings(config, task.policies(detectors, read_thresholds(config.threshold, joined, monitor)))
    plans = [
        _plan(dataset, training, joined[-1] if training else to_test, to_test, config, monitor)
        for dataset, to_test in zip(datasets, joined, strict=False)
    ]
    check_unseen(attacks.chains, [record for plan in plans for record in plan.splits.test], config.seed)
    columns = find_columns(config.compared_columns, [record for dataset in datasets for record in dataset])
    steps = [step for chain in attacks.chains for step in chain.steps]
    summary = EvaluationSummary(
        task=config.task,
        seed=config.seed,
        config=config.model_dump(mode="json") | {"train": training.name if training else None},
        data=[dataset.info() for dataset in all_data],
        inputs=common.inputs_of(all_data, detectors, engine, steps),
        models=used_models(detectors, engine),
        columns=list(dict.fromkeys(columns)),
        audits=[plan.audit for plan in plans],
    )

    path = config.out or new_workspace_path("evaluation")
    with common.run_folder(path, summary, "evaluate", config, monitor, data=data, train=train) as folder:
        run = _Run(config, task, settings, engine, folder, failures)
        for plan in plans:
            in_hand = [*plan.splits.fitting, *plan.splits.test]
            with unquoted(in_hand, monitor, failures.reasons):
                budget = config.damage_budget if config.worst_case else None
                test_set = make_test_set(plan.dataset, plan.splits, attacks, config.similarity_floor, budget, engine)
                in_hand += (record for record in test_set.records.values() if record.attack)
                run.test(fitted := run.fit(plan), test_set)
                run.refit(plan, fitted)
        # Some attacks choose their models by a text's language, and so name them only now.
        summary.models = [each for each in engine.used if not Path(each.source).is_relative_to(folder.draft.resolve())]
        summary.failures = failures.reasons
        evaluation = conclude(folder, run.outcomes, config, monitor)
    checkpoints.discard(engine.checkpoints)
    monitor.log(f"Saved the summary, predictions and report in {folder.path}.")
    return evaluation


def _with_defence(detectors: list[FittedDetector], config: EvaluateConfig, monitor: Monitor) -> list[FittedDetector]:
    """Each detector, and after it the same behind the defence, unless it was trained behind one."""
    if (defence := common.defence_of(config)) is None:
        return detectors
    both = []
    for detector in detectors:
        both.append(detector)
        if detector.method.imports_scores:
            monitor.warn(f"{detector.label} cannot score a text anew, so it has no defended results.")
        elif detector.defence:
            monitor.warn(f"{detector.label} was trained behind the defence, so it has no undefended results.")
        else:
            warning = "keeps its stored threshold behind the defence, though it was fitted without it."
            if detector.calibrator.certificate:
                detector = detector.calibrated(certificate=None, policy="fixed")
                warning += " It is not certified there."
            if detector.folder:
                monitor.warn(f"{detector.label} {warning}")
            both.append(replace(detector, defence=defence))
    return both


def _check_out(config: EvaluateConfig, data: list[Data], detectors: Sequence[FittedDetector]) -> None:
    """A new run replaces the old one's detectors, so none may be in use, or have been put there by the user."""
    common.check_apart(config.out, *data, owned=EvaluationSummary.contents)
    check_spared(config.out, detectors, EvaluationSummary.contents)
    header = read_header(config.out) if config.out else {}
    if config.out and "results" in header:
        results = header["results"] if header.get("status") == "success" else []
        written = {config.out / str(result.get("detector_folder")) for result in results}
        used = [detector.folder.resolve() for detector in detectors if detector.folder]
        for folder in (summary.parent for summary in (config.out / DETECTORS).rglob(SUMMARY)):
            if folder.resolve() in used or (results and folder not in written):
                raise InputError(f"A run in {config.out} would delete the detector {folder}: choose another --out.")


def _named_apart(datasets: Sequence[Dataset]) -> list[Dataset]:
    names = [dataset.name for dataset in datasets]
    return [
        replace(dataset, name=f"{dataset.name} ({number})") if names.count(dataset.name) > 1 else dataset
        for number, dataset in enumerate(datasets, 1)
    ]


def _can_fit(records: Sequence[Record], config: EvaluateConfig) -> bool:
    """A certified threshold needs only human texts, and most else needs both classes."""
    if not common.task_of(config).needs_both_classes:
        return bool(records)
    return any(r.label == HUMAN for r in records) if config.certified_fpr else smaller_class(records) > 0


def _plan(
    dataset: Dataset,
    training: Dataset | None,
    detectors: list[FittedDetector],
    to_test: list[FittedDetector],
    config: EvaluateConfig,
    monitor: Monitor,
) -> _Plan:
    """Decide what is fitted on and what is tested, and audit those texts."""
    check_scales(detectors, to_test)
    untrained = [detector for detector in detectors if detector.folder is None]
    # Texts are held back for fitting only where something can be fitted on them.
    is_audit = config.has_fixed_threshold and all(detector.method.imports_scores for detector in untrained)
    fits = untrained and (not is_audit or config.transfer or config.leave_out)
    needs_split = fits and _can_fit(dataset.records, config) and training is None and config.split != NO_SPLIT
    splits = common.split(dataset, config, monitor, unsplit=None if needs_split else "test")
    if not splits.test:
        raise InputError(f"{dataset.name} has no test texts. To test on every record, pass --split none.")
    if training is not None:
        splits = replace(common.split(training, config, monitor, unsplit="train"), test=splits.test)
        if not splits.train:
            raise InputError(f"{training.name} has no texts in its training split: give other data for --train.")
    splits = keep_unseen(splits, dataset, frozenset().union(*(detector.seen for detector in detectors)))
    if not splits.test:
        raise InputError(
            f"A trained detector was fitted on every test text of {dataset.name}, or on a related one: give other data."
        )
    others = splits.fitting if training is None else set_apart(splits.fitting, training, dataset)
    if untrained and _can_fit(splits.train, config):
        splits = keep_apart(splits, dataset, training)
    else:  # nothing is fitted on them, so they cannot overlap with the test
        others = [replace(record, split=None) for record in others]
    if splits.leaked:
        monitor.warn(f"{dataset.name}: {leak_sentence(splits.leaked)}")
    found = audit(dataset.name, [*others, *splits.test], config.seed, monitor)
    common.warn_of(found, monitor)

    splits = (
        common.task_of(config).for_training(splits, monitor, certifies=bool(config.certified_fpr))
        if untrained
        else replace(splits, train=[], validation=[])
    )
    for detector in untrained:
        if (detector.recipe or config.certified_fpr) and not splits.train:
            name = detector.method.name
            raise InputError(
                f"{detector.label} needs training texts, and this run has none: "
                "give --train DATA, a split, or a folder that mgt train wrote."
                + (f" {SHIPPED_PREFIX}{name} comes fitted." if name in shipped_folders() else "")
            )
    monitor.log(
        f"{dataset.name}: {len(splits.train):,} training, {len(splits.validation):,} validation and "
        f"{len(splits.test):,} test texts."
    )
    if (config.transfer or config.leave_out) and untrained and (trained := [d.label for d in detectors if d.folder]):
        monitor.warn(f"{', '.join(trained)} cannot be fitted anew, and so has no part in --leave-out or --transfer.")
    transfer, leave_out = (
        divide(column, dataset.name, splits, monitor, leaves_out=leaves_out, with_texts=config.with_texts)
        if column
        else None
        for column, leaves_out in ((config.transfer, False), (config.leave_out, True))
    )
    return _Plan(dataset, training or dataset, splits, found, detectors, to_test, transfer, leave_out)


@dataclass
class _Run:
    """Fits and tests detectors, and collects what the run's folder will hold."""

    config: EvaluateConfig
    task: Task
    settings: FitSettings
    engine: LocalEngine
    folder: RunFolder[EvaluationSummary]
    failures: Failures
    outcomes: list[Outcomes] = field(default_factory=list)
    folder_names: set[str] = field(default_factory=set)

    def fit(self, plan: _Plan) -> list[FittedDetector]:
        """The detectors to test. Each that was untrained is fitted, and saved as a trained detector of its own."""
        untrained = [detector for detector in plan.to_fit if detector.folder is None]
        fitted = {each.title: each.calibrated(unfitted="there are no training texts") for each in untrained}
        for folder, training in self._fit_all(untrained, plan) if plan.splits.train else ():
            fitted[training.detector.title] = detector = training.detector
            if detector.threshold is None:
                why = detector.calibrator.unfitted
                self.engine.monitor.warn(f"{detector.title} was not calibrated on {plan.training.name}: {why}.")
                if not (detector.recipe and detector.names_classes):
                    continue
            shared = self.folder.summary.model_dump(include={"task", "started", "seed", "config", "versions"})
            shortcuts = [finding.sentence for finding in plan.audit.problems if finding.auroc]
            warnings = [*plan.training.warnings, *shortcuts, *training.warnings]
            summary = DetectorSummary(status="success", data=[plan.training.info()], warnings=warnings, **shared)
            record_fit(training, folder, summary, self.engine)
            summary.write(folder)
        survivors = self.failures.survivors(plan.to_test)
        ready = (replace(fitted.get(detector.title, detector), imported=detector.imported) for detector in survivors)
        return [self.task.to_test(self._with_threshold(detector)) for detector in ready]

    def refit(self, plan: _Plan, fitted: Sequence[FittedDetector]) -> None:
        """Add the results of --transfer and --leave-out. `fitted` are the detectors that `fit` gave."""
        to_fit, to_test = (
            [d for d in self.failures.survivors(each) if not d.folder] for each in (plan.to_fit, plan.to_test)
        )
        refitter = Refitter(to_fit, to_test, self.task, self.settings, self.folder.draft, self.engine)
        if plan.transfer:
            self.folder.summary.transfers += refitter.transfers(plan.transfer)
        if plan.leave_out:
            self.folder.summary.left_out += refitter.left_out(plan.leave_out, fitted)

    def _fit_all(self, untrained: Sequence[FittedDetector], plan: _Plan) -> list[tuple[Path, Training]]:
        """Train each detector with weights separately, so that one failure does not retrain the others."""
        root, splits = self.folder.draft / DETECTORS, with_short_groups(plan.splits, self.config.worst_group)
        folders = {each.title: root / free_id(_folder_name(each.title), self.folder_names) for each in untrained}
        without_weights = [each for each in untrained if not each.recipe]
        teams = [team for team in (without_weights, *([each] for each in untrained if each.recipe)) if team]
        work = partial(fit, folders=folders, splits=splits, settings=self.settings, engine=self.engine)
        done: dict[str, Training] = {}
        for place, team in enumerate(teams, 1):
            others = len(untrained) < len(plan.to_fit) or bool(done) or place < len(teams)
            done |= {each.title: training for each, training in self.failures.run_isolated(team, work, others=others)}
        for title in folders.keys() - done.keys():
            shutil.rmtree(folders[title], ignore_errors=True)
        return [(folder, done[title]) for title, folder in folders.items() if title in done]

    def _with_threshold(self, detector: FittedDetector) -> FittedDetector:
        wanted, stored = self.settings.policies[detector.label], detector.calibrator.policy
        if isinstance(wanted, float):
            return detector.calibrated(threshold=wanted, policy="fixed", certificate=None)
        if detector.trained_on and (self.settings.target or (wanted and wanted != stored)):
            self.engine.monitor.warn(f"{detector.label} keeps its stored threshold ({stored}).")
        return detector

    def test(self, detectors: Sequence[FittedDetector], test_set: TestSet) -> None:
        """Score the test texts, and add each detector's results and predictions to the run."""
        engine, monitor, draft, summary = self.engine, self.engine.monitor, self.folder.draft, self.folder.summary
        warn_of_unfitted(detectors, monitor)
        records, min_words = test_set.records.values(), self.settings.min_words
        work = partial(score_records, records=records, engine=engine, min_words=min_words, task="Scoring test texts")
        scored = self.failures.run_isolated(detectors, work, others=bool(summary.results))
        undefended: dict[str, Rows] = {}
        imports = any(detector.imported for detector in detectors)
        for done, (detector, scores) in enumerate(scored, 1):
            saved = detector.folder if detector.folder and read_header(detector.folder) else None
            if saved and saved.is_relative_to(draft):
                saved = saved.relative_to(draft)
            place = saved.as_posix() if saved else None
            results, rows = results_of(test_set, detector, scores, place, monitor, self.task)
            if imports and not detector.imported and isinstance(self.settings.policies[detector.label], float):
                check_shared(detector, (value for each in rows.values() for value in each.score[each.scored].tolist()))
            # A detector that is tested in windows at its own threshold was saved for whole texts.
            if saved and not saved.is_absolute() and not isinstance(detector.method, AtOwnThreshold):
                _add_test_result(draft / saved, results[0])
            if detector.defence is None:
                undefended[detector.label] = rows
            elif detector.label in undefended:
                for result in results:
                    add_recovery(result, undefended[detector.label], rows)
            summary.results += results
            self.outcomes += rows.values()
            summary.mistakes += mistakes_of(rows[None], test_set.records) if None in rows else ()
            if self.task.name == SPANS and None in rows:
                summary.marked += marked_texts(rows[None], test_set.records)
            monitor.progress("Computing metrics", done, len(scored))

        summary.attacks += test_set.attacks
        clean = test_set.conditions.get(None, [])
        if defence := common.defence_of(self.config):
            defender = Defender(defence, monitor)
            for record in clean:
                defender.defend(record)
            summary.defences.append(defender.summary(test_set.name))
        if self.config.sensitivity:
            # The first of a label is the detector as it was given.
            given = {detector.label: (detector, scores) for detector, scores in reversed(scored)}
            summary.sensitivities += sensitivities(test_set.name, clean, [*given.values()][::-1], engine, min_words)


def _add_test_result(folder: Path, result: Result) -> None:
    """Complete the folder of a detector that this run fitted."""
    summary = DetectorSummary.read(folder)
    if result.attack is None:
        summary.results = [result.model_copy(update={"dataset": "test", "detector_folder": None})]
    summary.write(folder)
    write_card(summary, folder)


def _folder_name(label: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", label.lower())[:80].strip("-.")
