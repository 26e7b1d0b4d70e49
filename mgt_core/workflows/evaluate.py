"""Evaluate: several detectors on clean and attacked test texts, each at one threshold fixed beforehand."""

import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record
from mgt_core.contracts.records import free_id
from mgt_core.data.audit import audit
from mgt_core.data.dataset import EXAMPLE, Dataset
from mgt_core.data.duplicates import remembering
from mgt_core.data.partition import Splits, keep_apart, keep_unseen, set_apart
from mgt_core.data.sources import Data, inputs, name_of
from mgt_core.data.splits import NO_SPLIT
from mgt_core.detection.fit import FitSettings, Training, fit, record_fit
from mgt_core.detection.fitted import Failures, FittedDetector, used_models, warn_of_unfitted
from mgt_core.detection.load import as_shipped, check_spared, load_detectors
from mgt_core.detection.score import check_imports, score_records, with_imports
from mgt_core.detection.thresholds import check_scales, check_shared, read_thresholds
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.analyses import find_columns
from mgt_core.evaluation.attacks import check_unseen
from mgt_core.evaluation.conditions import Defender, TestSet, make_test_set
from mgt_core.evaluation.metrics import mistakes_of, results_of
from mgt_core.evaluation.redacting import with_short_groups
from mgt_core.evaluation.robustness import Rows, add_recovery, sensitivities
from mgt_core.evaluation.transfer import plan_transfer, transfer
from mgt_core.report.cells import leak_sentence
from mgt_core.report.exports import write_card
from mgt_core.report.page import ShownEvaluation
from mgt_core.store import checkpoints
from mgt_core.store.analyses import Audit
from mgt_core.store.detectors import SHIPPED_PREFIX, DetectorSummary, shipped_folders
from mgt_core.store.evaluations import DETECTORS, EvaluationSummary, Result
from mgt_core.store.files import new_workspace_path
from mgt_core.store.predictions import Outcomes
from mgt_core.store.run_folder import RunFolder
from mgt_core.store.runs import SUMMARY, read_header
from mgt_core.text.quotes import unquoted
from mgt_core.workflows.common import (
    attack_plan,
    check_apart,
    defence_of,
    fit_settings,
    inputs_of,
    make_engine,
    read,
    run_folder,
    split,
    start,
    warn_of,
)
from mgt_core.workflows.compare import conclude
from mgt_core.workflows.config import DEFAULT_ATTACK, DEFAULT_DETECTORS, EvaluateConfig


@remembering()
def evaluate(
    data: Data = EXAMPLE, *, train: Data | None = None, monitor: Monitor | None = None, **options: Any
) -> ShownEvaluation:
    """Evaluate on one data set, or on each of a list. The other keywords are `EvaluateConfig`'s fields.

    Detectors are fitted on `train` if it is given, and otherwise on each data set's own training split.
    If one of several fails, the others go on, and the summary's `failures` names it.
    """
    config = EvaluateConfig.create("evaluate", **options)
    monitor = start(config, monitor)
    sources = inputs(data)
    if is_default := not config.detectors:
        specs = config.attacks or ((DEFAULT_ATTACK,) if list(map(name_of, sources)) == [EXAMPLE] else ())
        config = config.model_copy(update={"detectors": DEFAULT_DETECTORS, "attacks": specs})
    if train is not None and config.split is not None:
        raise InputError("--train and --split both say what to fit on: give one of them.")
    engine = make_engine(config, monitor)
    attacks = attack_plan(config.attacks, config, engine)
    failures = Failures(monitor)
    detectors = load_detectors(config.detectors, engine, failures=failures, methods_only=is_default)
    if train is not None and all(detector.folder for detector in detectors):
        raise InputError("Every detector is trained already, so nothing would be fitted on --train: leave it out.")
    _check_out(config, sources if train is None else [*sources, train], detectors)
    datasets = _named_apart([read(source, config, monitor) for source in sources])
    training = None if train is None else read(train, config, monitor)
    if training is None and (config.split == NO_SPLIT or not any(map(_has_both_classes, datasets))):
        detectors = [as_shipped(each, engine) if each.recipe else each for each in detectors]
    detectors = _with_defence(detectors, config, monitor)
    all_data = [*datasets, training] if training else datasets
    check_imports(detectors, all_data, config, monitor)
    tested = [with_imports(detectors, dataset, monitor) for dataset in datasets]
    trained = [with_imports(detectors, training, monitor)] * len(datasets) if training else tested
    for to_fit, to_test in zip(trained, tested, strict=True):
        check_scales(to_fit, to_test)
    settings = fit_settings(
        config, read_thresholds(config.threshold, [*tested, trained[0]] if training else tested, monitor)
    )
    plans = [(dataset, *_plan(dataset, training, detectors, config, monitor)) for dataset in datasets]
    everyone = [record for dataset in datasets for record in dataset]
    columns = list(dict.fromkeys(find_columns([*config.by, *filter(None, [config.worst_group])], everyone)))
    transfers = [
        config.transfer and plan_transfer(config.transfer, config.with_texts, d.name, splits, detectors, monitor)
        for d, splits, _ in plans
    ]
    check_unseen(attacks.chains, [record for _, splits, _ in plans for record in splits.test], config.seed)

    summary = EvaluationSummary(
        seed=config.seed,
        config=config.model_dump(mode="json") | {"train": training.name if training else None},
        data=[dataset.info() for dataset in all_data],
        inputs=inputs_of(all_data, detectors, engine, [step for chain in attacks.chains for step in chain.steps]),
        models=used_models(detectors, engine),
        columns=columns,
        audits=[found for *_, found in plans],
    )
    path = config.out or new_workspace_path("evaluation")
    with run_folder(path, summary, "evaluate", config, monitor, data=data, train=train) as folder:
        run = Evaluator(config, engine, folder, failures, settings)
        for (dataset, splits, found), crossing, to_fit, to_test in zip(plans, transfers, trained, tested, strict=True):
            in_hand = [*splits.fitting, *splits.test]
            with unquoted(in_hand, monitor, failures.reasons):
                test_set = make_test_set(dataset, splits, attacks, config.similarity_floor, engine)
                in_hand += (record for record in test_set.records.values() if record.attack)
                fitted = run.fit(to_fit, splits, training or dataset, found)
                imported = {each.title: each.imported for each in to_test}
                run.test([replace(each, imported=imported[each.title]) for each in fitted], test_set)
                if crossing:
                    to_fit, to_test = ([c for c in own if c.label not in failures.reasons] for own in (to_fit, to_test))
                    summary.transfers += transfer(
                        crossing, dataset.name, to_fit, to_test, folder.draft, settings, engine
                    )
        # Some attacks choose their models by a text's language, and so name them only now.
        summary.models = [
            model for model in engine.used if not Path(model.source).is_relative_to(folder.draft.resolve())
        ]
        summary.failures = failures.reasons
        evaluation = conclude(folder, run.outcomes, config, monitor)
    checkpoints.discard(engine.checkpoints)
    monitor.log(f"Saved the summary, predictions and report in {folder.path}.")
    return evaluation


def _with_defence(detectors: list[FittedDetector], config: EvaluateConfig, monitor: Monitor) -> list[FittedDetector]:
    """Each detector, and after it the same behind the defence, unless it was trained behind one."""
    if (defence := defence_of(config)) is None:
        return detectors
    single = [each for each in detectors if each.defence or each.method.imports_scores]
    for each in detectors:
        if each.method.imports_scores:
            monitor.warn(f"{each.label} cannot score a text anew, so it has no defended results.")
        elif each.defence:
            monitor.warn(f"{each.label} was trained behind the defence, so it has no undefended results.")
        elif each.folder:
            monitor.warn(
                f"{each.label} keeps its stored threshold behind the defence, though it was fitted without it."
                + (" It is not certified there." if each.calibrator.certificate else "")
            )

    def defended(each: FittedDetector) -> FittedDetector:
        return replace(
            each.calibrated(certificate=None, policy="fixed") if each.calibrator.certificate else each, defence=defence
        )

    return [c for each in detectors for c in ([each] if each in single else [each, defended(each)])]


def _check_out(config: EvaluateConfig, data: list[Data], detectors: Sequence[FittedDetector]) -> None:
    """A new run replaces the old one's detectors, so none may be in use, or have been put there by the user."""
    check_apart(config.out, *data, owned=EvaluationSummary.contents)
    check_spared(config.out, detectors, EvaluationSummary.contents)
    header = read_header(config.out) if config.out else {}
    if config.out and "results" in header:
        results = header["results"] if header.get("status") == "success" else []
        own = {config.out / str(result.get("detector_folder")) for result in results}
        used = [detector.folder.resolve() for detector in detectors if detector.folder]
        for folder in (summary.parent for summary in (config.out / DETECTORS).rglob(SUMMARY)):
            if folder.resolve() in used or (results and folder not in own):
                raise InputError(f"A run in {config.out} would delete the detector {folder}: choose another --out.")


def _named_apart(datasets: Sequence[Dataset]) -> list[Dataset]:
    names = [dataset.name for dataset in datasets]
    return [
        replace(dataset, name=f"{dataset.name} ({number})") if names.count(dataset.name) > 1 else dataset
        for number, dataset in enumerate(datasets, 1)
    ]


def _has_both_classes(records: Iterable[Record]) -> bool:
    return {HUMAN, MACHINE} <= {record.label for record in records}


def _can_fit(records: Iterable[Record], config: EvaluateConfig) -> bool:
    """A certified threshold needs only human texts, and all else needs both classes."""
    return any(r.label == HUMAN for r in records) if config.certified_fpr else _has_both_classes(records)


def _plan(
    dataset: Dataset,
    training: Dataset | None,
    detectors: Sequence[FittedDetector],
    config: EvaluateConfig,
    monitor: Monitor,
) -> tuple[Splits, Audit]:
    """What is fitted on and what is tested, and an audit of those texts."""
    untrained = [detector for detector in detectors if detector.folder is None]
    # Texts are held back for fitting only where something can be fitted on them.
    needs_split = untrained and _can_fit(dataset, config) and training is None and config.split != NO_SPLIT
    splits = split(dataset, config, monitor, unsplit=None if needs_split else "test")
    if not splits.test:
        raise InputError(f"{dataset.name} has no test texts. To test on every record, pass --split none.")
    if training is not None:
        splits = replace(split(training, config, monitor, unsplit="train"), test=splits.test)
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
    warn_of(found, monitor)

    splits = splits if untrained else replace(splits, train=[], validation=[])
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
    return splits, found


class Evaluator:
    """Fits and tests detectors, collecting what the run's folder will hold."""

    def __init__(
        self,
        config: EvaluateConfig,
        engine: LocalEngine,
        folder: RunFolder[EvaluationSummary],
        failures: Failures,
        settings: FitSettings,
    ) -> None:
        self._config, self._engine, self._folder, self._failures = config, engine, folder, failures
        self._settings = settings
        self._names: set[str] = set()
        self.outcomes: list[Outcomes] = []

    def fit(
        self, detectors: Sequence[FittedDetector], splits: Splits, source: Dataset, found: Audit
    ) -> list[FittedDetector]:
        """Fit the untrained detectors, and save each as a trained detector of its own."""
        monitor, run = self._engine.monitor, self._folder.summary
        untrained = [detector for detector in detectors if detector.folder is None]
        done = {each.title: each.calibrated(unfitted="there are no training texts") for each in untrained}
        if splits.train:
            short = with_short_groups(splits, self._config.worst_group)
            for folder, fitted in self._fit_all(untrained, short, others=len(untrained) < len(detectors)):
                done[fitted.detector.title] = detector = fitted.detector
                if detector.threshold is None:
                    monitor.warn(
                        f"{detector.title} was not calibrated on {source.name}: {detector.calibrator.unfitted}."
                    )
                    continue
                shared = run.model_dump(include={"started", "seed", "config", "versions"})
                shortcuts = [finding.sentence for finding in found.problems if finding.auroc]
                warnings = [*source.warnings, *shortcuts, *fitted.warnings]
                summary = DetectorSummary(status="success", data=[source.info()], warnings=warnings, **shared)
                record_fit(fitted, folder, summary, self._engine)
                summary.write(folder)
        left = (detector for detector in detectors if detector.label not in self._failures.reasons)
        return [self._with_threshold(done.get(detector.title, detector)) for detector in left]

    def _fit_all(
        self, untrained: Sequence[FittedDetector], splits: Splits, others: bool
    ) -> list[tuple[Path, Training]]:
        """Train each detector with weights separately, so that one failure does not retrain the others."""
        root = self._folder.draft / DETECTORS
        folders = {each.title: root / free_id(_folder_name(each.title), self._names) for each in untrained}
        scorers = [each for each in untrained if not each.recipe]
        teams = [team for team in (scorers, *([each] for each in untrained if each.recipe)) if team]

        work = partial(fit, folders=folders, splits=splits, settings=self._settings, engine=self._engine)
        done: dict[str, Training] = {}
        for place, team in enumerate(teams, 1):
            spared = self._failures.run_isolated(team, work, others=others or bool(done) or place < len(teams))
            done |= {each.title: fitted for each, fitted in spared}
        for title in folders.keys() - done.keys():
            shutil.rmtree(folders[title], ignore_errors=True)
        return [(folder, done[title]) for title, folder in folders.items() if title in done]

    def _with_threshold(self, detector: FittedDetector) -> FittedDetector:
        wanted = self._settings.policies[detector.label]
        if isinstance(wanted, float):
            return detector.calibrated(threshold=wanted, policy="fixed", certificate=None)
        asked = self._config.certified_fpr
        if (wanted or asked) and detector.trained_on and (asked or detector.calibrator.policy != wanted):
            self._engine.monitor.warn(f"{detector.label} keeps its stored threshold ({detector.calibrator.policy}).")
        return detector

    def test(self, detectors: Sequence[FittedDetector], test_set: TestSet) -> None:
        """Score the test texts, and add each detector's results and predictions to the run."""
        config, monitor, draft, run = self._config, self._engine.monitor, self._folder.draft, self._folder.summary
        warn_of_unfitted(detectors, monitor)
        records = test_set.records.values()
        measured = self._failures.run_isolated(
            detectors,
            partial(
                score_records,
                records=records,
                engine=self._engine,
                min_words=config.min_words,
                task="Scoring test texts",
            ),
            others=bool(run.results),
        )
        undefended: dict[str, Rows] = {}
        imports = any(detector.imported for detector in detectors)
        for done, (detector, scores) in enumerate(measured, 1):
            saved = detector.folder if detector.folder and read_header(detector.folder) else None
            if saved and saved.is_relative_to(draft):
                saved = saved.relative_to(draft)
            results, rows = results_of(test_set, detector, scores, saved.as_posix() if saved else None, monitor)
            if imports and not detector.imported and isinstance(self._settings.policies[detector.label], float):
                check_shared(detector, (score for own in rows.values() for score in own.score[own.scored].tolist()))
            if saved and not saved.is_absolute():
                _add_test_result(draft / saved, results[0])
            if detector.defence is None:
                undefended[detector.label] = rows
            elif detector.label in undefended:
                for result in results:
                    add_recovery(result, undefended[detector.label], rows)
            run.results += results
            self.outcomes += rows.values()
            run.mistakes += mistakes_of(rows[None], test_set.records) if None in rows else ()
            monitor.progress("Computing metrics", done, len(measured))

        run.attacks += test_set.attacks
        clean = test_set.conditions.get(None, [])
        if defence := defence_of(config):
            defender = Defender(defence, monitor)
            for record in clean:
                defender.defend(record)
            run.defences.append(defender.summary(test_set.name))
        if config.sensitivity:
            # The first of a label is the detector as it was given.
            given = {each.label: (each, scores) for each, scores in reversed(measured)}
            run.sensitivities += sensitivities(
                test_set.name, clean, [*given.values()][::-1], self._engine, config.min_words
            )


def _add_test_result(folder: Path, result: Result) -> None:
    """Complete the folder of a detector that this run fitted."""
    summary = DetectorSummary.read(folder)
    if result.attack is None:
        summary.results = [result.model_copy(update={"dataset": "test", "detector_folder": None})]
    summary.write(folder)
    write_card(summary, folder)


def _folder_name(label: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", label.lower())[:80].strip("-.")
