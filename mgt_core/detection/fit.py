"""Fitting detectors on the training side of a partition: weights, then a calibration, then a threshold."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mgt_core.contracts import MACHINE, Detector, InputError, Loss, Monitor, Record, Score, TrainableDetector
from mgt_core.contracts.detectors import LOGISTIC
from mgt_core.contracts.records import smaller_class
from mgt_core.data.partition import Splits, fingerprints_of, unseen
from mgt_core.data.splits import assign_splits, families
from mgt_core.detection.calibrate import FEW_PER_CLASS, Certifier, KindOf, kind_finder, scope_of
from mgt_core.detection.fitted import FittedDetector, used_models
from mgt_core.detection.score import refusal, score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.stats.calibration import MIN_PER_CLASS, Unfittable, best_threshold, calibrate
from mgt_core.stats.classifiers import Classifier, fit_classifier
from mgt_core.store.calibration import CERTIFIED
from mgt_core.store.detectors import (
    CARD,
    SEEN,
    WEIGHTS,
    DetectorSummary,
    Fit,
    settle_weights,
    write_classifier,
    write_seen,
)
from mgt_core.text.language import describe_kind
from mgt_core.workflows.config import Fits

_HELD_OUT = "8:2:0"


@dataclass(frozen=True)
class Fitted:
    """A candidate after fitting, the labelled scores that it was calibrated on, and its loss curve.

    With a classifier, those scores are its cross-validated margins.
    """

    candidate: FittedDetector
    examples: list[tuple[bool, Score]]
    losses: list[Loss]
    warnings: list[str]
    held_out: list[Record]
    """The validation texts, with any training texts that were held out to make up their number."""
    facts: dict[str, Any]


def fit(
    candidates: Sequence[FittedDetector], folders: Sequence[Path], parts: Splits, config: Fits, engine: LocalEngine
) -> Iterator[Fitted]:
    """Fit each candidate. One whose scores cannot be calibrated gets no threshold, and says why.

    A trainable method writes its weights into its folder, and is calibrated on texts that it was not trained
    on, as its scores on the others are too confident. The other methods are calibrated on the training texts.
    """
    monitor = engine.monitor
    if config.quantization and any(isinstance(each.method, TrainableDetector) for each in candidates):
        monitor.log("Weights are trained in float32, and then quantised for scoring and calibration.")
    kind = kind_finder()
    certifier = Certifier(parts, config, kind, monitor) if config.certified_fpr else None
    scorers = [each for each in candidates if not isinstance(each.method, TrainableDetector)]
    validates = certifier or config.threshold in ("accuracy", "f1", "youden")
    needed = parts.fitting if validates else parts.train
    measured = iter(score_records(scorers, needed, engine, config.min_words, "Scoring training texts"))
    seen = fingerprints_of(parts.fitting)
    for candidate, folder in zip(candidates, folders, strict=True):
        scores = {} if isinstance(candidate.method, TrainableDetector) else next(measured)
        warnings, losses = len(monitor.warnings), len(monitor.losses)
        fitted = _fit_one(candidate, folder, scores, parts, certifier, kind, config, engine)
        # What fitting warned of stays with the detector, wherever it is saved.
        kept = [*monitor.warnings[warnings:], *fitted.warnings]
        candidate = replace(fitted.candidate, seen=seen | candidate.seen if candidate.seen else seen)
        yield replace(fitted, candidate=candidate, losses=monitor.losses[losses:], warnings=list(dict.fromkeys(kept)))


def _fit_one(
    given: FittedDetector,
    folder: Path,
    scores: Mapping[str, Score],
    parts: Splits,
    certifier: Certifier | None,
    kind: KindOf,
    config: Fits,
    engine: LocalEngine,
) -> Fitted:
    monitor, method, candidate = engine.monitor, given.method, replace(given, folder=folder)
    classifies = isinstance(method, Detector) and method.classifier != LOGISTIC
    has_machines = sum(record.label == MACHINE for record in parts.train) >= MIN_PER_CLASS
    humans = certifier.humans if certifier else []
    if (
        certifier
        and has_machines
        and (classifies or not scores or any(isinstance(s.raw, tuple) for s in scores.values()))
    ):
        parts, humans = certifier.set_aside(given.title)
    # A model that has been fitted on a text is too sure of it to be calibrated or certified on it.
    train, held_out, humans = (unseen(part, given.seen) for part in (parts.train, parts.validation, humans))
    facts = None
    if isinstance(method, TrainableDetector):
        train, held_out = training_texts(given, parts, config, monitor)
        monitor.log(f"{given.title} has {len(train):,} texts to train on, and {len(held_out):,} held out.")
        facts = method.fit(train, held_out, engine, folder / WEIGHTS)
        settle_weights(folder)
        [scores] = score_records(
            [candidate], [*held_out, *humans], engine, config.min_words, "Scoring validation texts"
        )
        train = held_out
    examples, validation = examples_of(train, scores), examples_of([r for r in held_out if r.id in scores], scores)
    if refused := len(train) - len(examples):
        monitor.warn(f"{given.title} refused {refused:,} of {len(train):,} training texts.")

    warnings: list[str] = []
    try:
        fitted, scored = candidate, [record for record in train if not scores[record.id].refused]
        if isinstance(method, Detector) and classifies:
            classifier, examples = _classified(method.classifier, examples, scored, config.seed)
            validation = [(label, classifier.score(score)) for label, score in validation]
            fitted = replace(candidate, classifier=classifier)
        if has_machines or not certifier:
            fitted = _calibrated(
                fitted, examples, validation, CERTIFIED if certifier else config.threshold, warnings.append
            )
        candidate = certifier.certify(fitted, humans, scores) if certifier else fitted
        # A classifier's examples are its cross-validated margins, as it is too sure of its own training texts.
        calibrated = fitted_scores(replace(candidate, classifier=None), scored, [score for _, score in examples])
        if certifier:
            certifying = fitted_scores(candidate, humans, [scores[record.id] for record in humans])
            calibrated = [*certifying, *(pair for pair in calibrated if pair[0].label == MACHINE)]
        candidate = replace(candidate, scope=scope_of(candidate, calibrated, kind))
        warn_of_scope(candidate, monitor)
    except Unfittable as problem:
        candidate = replace(candidate, unfitted=str(problem))
    for warning in warnings:
        monitor.warn(warning)
    return Fitted(candidate, examples, [], warnings, held_out, dict(facts or {}))


def examples_of(records: Sequence[Record], scores: Mapping[str, Score]) -> list[tuple[bool, Score]]:
    labelled = ((record.label == MACHINE, scores[record.id]) for record in records)
    return [(label, score) for label, score in labelled if not score.refused]


def fitted_scores(
    candidate: FittedDetector, records: Sequence[Record], scores: Sequence[Score]
) -> list[tuple[Record, float]]:
    """Each record that has a score, with that score on the threshold's scale."""
    values = (candidate.judge(score).score for score in scores)
    return [(record, value) for record, value in zip(records, values, strict=True) if value is not None]


def warn_of_scope(candidate: FittedDetector, monitor: Monitor) -> None:
    """Say at once if `detect` will give no verdict on any kind of text that the detector was calibrated on."""
    if candidate.scope and not candidate.scope.kinds:
        reasons = "; ".join(f"{describe_kind(kind)}, {why}" for kind, why in candidate.scope.refused_kinds.items())
        monitor.warn(f"{candidate.title} will refuse single texts, as no language has enough. For text {reasons}.")


def _classified(
    kind: str, examples: list[tuple[bool, Score]], records: Sequence[Record], seed: int
) -> tuple[Classifier, list[tuple[bool, Score]]]:
    family = families(records)
    groups = np.unique([family[record.id] for record in records], return_inverse=True)[1]
    labels, features = np.array([label for label, _ in examples], bool), np.array([s.features for _, s in examples])
    classifier, margins = fit_classifier(kind, labels, features, groups, seed)
    return classifier, [(label, Score(m, m)) for label, m in zip(labels.tolist(), margins.tolist(), strict=True)]


def training_texts(
    candidate: FittedDetector, parts: Splits, config: Fits, monitor: Monitor
) -> tuple[list[Record], list[Record]]:
    name = candidate.title
    seen = ([replace(r, text=candidate.sees(r.text)) for r in part] for part in (parts.train, parts.validation))
    # Sorted by content, so that the order of a file's rows cannot change the weights.
    train, validation = (
        sorted((r for r in part if not refusal(r.text, config.min_words)), key=lambda r: (r.text, r.label))
        for part in seen
    )
    if refused := len(parts.fitting) - len(train) - len(validation):
        monitor.warn(f"{name} refused {refused:,} of {len(parts.fitting):,} training and validation texts.")
    family = families([*train, *validation])
    trained = {family[record.id] for record in train}
    fresh = [record for record in unseen(validation, candidate.seen) if family[record.id] not in trained]
    if repeated := len(validation) - len(fresh):
        monitor.warn(f"{repeated:,} validation texts repeat texts that {name} is trained on, and were left out.")
    if smaller_class(validation := fresh) < MIN_PER_CLASS:
        monitor.log(f"There are too few validation texts, so {name} holds out a fifth of its training texts.")
        dealt = assign_splits(unseen(train, candidate.seen), _HELD_OUT, config.seed)
        held = {record.id for record in dealt if record.split == "validation"}
        validation += [record for record in train if record.id in held]
        train = [record for record in train if record.id not in held]
    if min(smaller_class(train), smaller_class(validation)) < MIN_PER_CLASS:
        raise InputError(
            f"{name} needs {MIN_PER_CLASS} texts of each class, of {config.min_words} words or more, to train on, "
            f"and as many unseen ones to validate on. It has {len(train):,} and {len(validation):,} in all: give more."
        )
    return train, validation


def _calibrated(
    candidate: FittedDetector,
    examples: list[tuple[bool, Score]],
    validation: list[tuple[bool, Score]],
    policy: str | float | None,
    warn: Callable[[str], None],
) -> FittedDetector:
    name = candidate.title
    labels = np.array([label for label, _ in examples], bool)
    calibration = calibrate(labels, np.array([score.features for _, score in examples]))
    if min(calibration.n_human, calibration.n_machine) < FEW_PER_CLASS:
        warn(
            f"Calibrating on only {calibration.n_human} human and {calibration.n_machine} machine texts gives "
            "rough probabilities and thresholds."
        )
    if calibration.reverses:
        backwards = f"On its training texts {name} ran against its declared direction"
        if candidate.classifier:
            backwards = f"In cross-validation {name} did worse than chance"
        if isinstance(policy, float):
            warn(f"{backwards}. The fixed threshold keeps that direction, so there is no probability.")
            return replace(candidate, threshold=policy, policy="fixed")
        if policy == CERTIFIED:  # the texts that certify a score must not also choose its sign
            warn(f"{backwards}. The certified threshold keeps that direction, so there is no probability.")
            return candidate
        warn(f"{backwards}, so its fitted score has the opposite sign.")

    if policy == CERTIFIED:
        return replace(candidate, calibration=calibration)
    if isinstance(policy, float):
        threshold, policy = policy, "fixed"
    elif policy in (None, "probability"):
        threshold, policy = calibration.midpoint, "probability"
    else:
        if len({label for label, _ in validation}) < 2:
            warn(f"The validation texts lack a class, so the best {policy} was sought on training texts.")
            validation = examples
        scores = np.array([calibration.fitted_score(score) for _, score in validation])
        threshold = best_threshold(np.array([label for label, _ in validation]), scores, str(policy))
    return replace(candidate, calibration=calibration, threshold=threshold, policy=policy)


def record_fit(fitted: Fitted, folder: Path, summary: DetectorSummary, engine: LocalEngine) -> Fit:
    """Complete a trained detector's summary and folder. The caller writes the summary."""
    candidate, method = fitted.candidate, fitted.candidate.method
    if candidate.threshold is None or candidate.policy is None:
        raise InputError(
            f"{candidate.label} cannot be calibrated: {candidate.unfitted}. "
            "Give more training texts, or lower min_words. With --fpr, most detectors need only human texts."
        )
    models = {key: engine.resolve(name) for key, name in candidate.detector.models().items()}
    own = [key for key, model in models.items() if Path(model.source).is_relative_to(folder.resolve())]
    models |= {key: models[key].model_copy(update={"source": WEIGHTS}) for key in own}
    summary.models = used_models([replace(candidate, folder=None)], engine)
    summary.losses, summary.training = fitted.losses, fitted.facts
    folder.mkdir(parents=True, exist_ok=True)
    summary.fit = Fit(
        name=method.name,
        version=method.version,
        parameters=method.model_dump(mode="json"),
        models=models,
        calibration=candidate.calibration,
        threshold=candidate.threshold,
        threshold_policy=candidate.policy,
        certificate=candidate.certificate,
        scope=candidate.scope,
        defended=candidate.defence is not None,
        **candidate.versions(),
        defend_also=candidate.defence.also if candidate.defence else (),
        classifier_sha256=write_classifier(folder, candidate.classifier.arrays) if candidate.classifier else None,
    )
    write_seen(folder, candidate.seen)
    return summary.fit


def recertify(
    candidate: FittedDetector, parts: Splits, summary: DetectorSummary, folder: Path, config: Fits, engine: LocalEngine
) -> Fitted:
    """Copy its weights and calibration into `folder`, and complete `summary`. Only the threshold and scope are new."""
    monitor, source = engine.monitor, Path(candidate.folder or "")
    fresh = Splits(unseen(parts.fitting, candidate.seen), [], parts.test)
    if known := len(parts.fitting) - len(fresh.train):
        monitor.warn(f"{known:,} texts cannot certify {candidate.label}, as it was fitted on them.")
    kind, outdated = kind_finder(), candidate.threshold is None
    certifier = Certifier(fresh, config, kind, monitor)
    [scores] = score_records([candidate], fresh.train, engine, config.min_words, "Scoring calibration texts")
    try:
        candidate = certifier.certify(candidate, certifier.humans, scores)
    except Unfittable as problem:
        raise InputError(f"{candidate.label} gets no threshold: {problem}. Give more human texts.") from None

    old = DetectorSummary.read(source)
    for name in {*DetectorSummary.contents} - {SEEN, CARD}:
        if (source / name).exists():
            (shutil.copytree if (source / name).is_dir() else shutil.copyfile)(source / name, folder / name)
    write_seen(folder, candidate.seen | fingerprints_of(fresh.train))
    scope = scope_of(candidate, fitted_scores(candidate, fresh.train, [scores[r.id] for r in fresh.train]), kind)
    if scope and candidate.scope and not scope.n_machine and {*scope.kinds} <= {*candidate.scope.kinds}:
        # No new machine text was given, and the earlier ones score as they did.
        kept = {name: getattr(candidate.scope, name) for name in ("human_limits", "n_machine", "n_missed")}
        scope = scope.model_copy(update=kept)
    candidate = replace(candidate, scope=scope)
    warn_of_scope(candidate, monitor)
    changes: dict[str, object] = {
        "threshold": candidate.threshold,
        "threshold_policy": candidate.policy,
        "certificate": candidate.certificate,
        "scope": scope,
    }
    if outdated:  # its calibration was fitted on the numbers of another version
        changes |= {"version": candidate.method.version, "calibration": None, "classifier_sha256": None}
        changes |= candidate.versions()
    changes |= {"parameters": candidate.method.model_dump(mode="json")} if candidate.imported else {}
    summary.fit = old.fit and old.fit.model_copy(update=changes)
    summary.data = [*summary.data, *old.data * (not candidate.imported)]
    summary.models, summary.losses, summary.training = old.models, old.losses, old.training
    examples = examples_of(fresh.train, scores)
    if candidate.classifier:
        examples = [(label, candidate.classifier.score(score)) for label, score in examples]
    return Fitted(replace(candidate, folder=folder), examples, [], [], [], {})
