"""Fitting detectors on the training texts: first their weights, then a calibration, then a threshold."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgt_core.contracts import MACHINE, InputError, Loss, Record, Score
from mgt_core.contracts.records import smaller_class
from mgt_core.data.splits import Splits, assign_splits, families, fingerprints_of, unseen
from mgt_core.detection.certify import FEW_PER_CLASS, Certifier, FittedScores, Target, fitted_scores, scope_of
from mgt_core.detection.fitted import Calibrator, FittedDetector, used_models
from mgt_core.detection.score import refusal, score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.stats.calibration import MIN_PER_CLASS, Unfittable, best_threshold, calibrate
from mgt_core.stats.classifiers import fit_classifier
from mgt_core.store import detectors as stored
from mgt_core.store.calibration import CERTIFIED
from mgt_core.store.detectors import WEIGHTS, DetectorSummary, Fit
from mgt_core.text.language import describe_kind, kind_of

_HELD_OUT = "8:2:0"
_FIXED = "fixed"
_USE_VALIDATION = ("accuracy", "f1", "youden")

Policy = str | float | None
"""How a threshold is chosen: by the name of a rule, as a number on the score's scale, or by the default rule."""


@dataclass(frozen=True)
class FitSettings:
    """What the user asked of the thresholds."""

    policies: Mapping[str, Policy]
    """By each detector's label."""
    target: Target | None
    """If there is one, every threshold is certified for it."""
    min_words: int


@dataclass(frozen=True)
class Training:
    """A detector after fitting, and what was learnt on the way."""

    detector: FittedDetector
    calibrated_on: FittedScores
    """With a classifier, these scores are its cross-validated margins."""
    held_out: list[Record] = field(default_factory=list)
    """The validation texts, with any training texts that were held out to make up their number."""
    facts: dict[str, Any] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def fit(
    detectors: Sequence[FittedDetector],
    folders: Mapping[str, Path],
    splits: Splits,
    settings: FitSettings,
    engine: LocalEngine,
) -> list[Training]:
    """Fit each detector, in the folder of its title. One that cannot be calibrated gets no threshold, and says why.

    A method that learns weights is calibrated on texts that it was not trained on, as its scores on the others
    are too confident. The other methods are calibrated on the training texts.
    """
    monitor, fitter = engine.monitor, _Fitter(splits, settings, engine)
    if engine.quantization and any(each.recipe for each in detectors):
        monitor.log("Weights are trained in float32, and then quantised for scoring and calibration.")
    validates = settings.target or any(settings.policies[each.label] in _USE_VALIDATION for each in detectors)
    needed, ready = splits.fitting if validates else splits.train, [each for each in detectors if not each.recipe]
    all_scores = iter(score_records(ready, needed, engine, settings.min_words, "Scoring training texts"))
    seen, trainings = fingerprints_of(splits.fitting), []
    for detector in detectors:
        n_warnings, n_losses = len(monitor.warnings), len(monitor.losses)
        scores = {} if detector.recipe else next(all_scores)
        training = fitter.fit(replace(detector, folder=folders[detector.title]), scores)
        # What fitting warned of stays with the detector, wherever it is saved.
        warnings = list(dict.fromkeys([*monitor.warnings[n_warnings:], *training.warnings]))
        detector = replace(training.detector, seen=seen | detector.seen if detector.seen else seen)
        trainings.append(replace(training, detector=detector, losses=monitor.losses[n_losses:], warnings=warnings))
    return trainings


class _Fitter:
    """Fits one detector after another on the same texts."""

    def __init__(self, splits: Splits, settings: FitSettings, engine: LocalEngine) -> None:
        self.splits, self.settings, self.engine, self.monitor = splits, settings, engine, engine.monitor
        self._kinds: dict[str, str] = {}
        self.certifier = settings.target and Certifier(splits, settings.target, self.kind, engine.seed, self.monitor)

    def kind(self, record: Record) -> str:
        """A record's language or kind. It takes time to tell, so it is told once for all detectors."""
        return self._kinds.get(record.id) or self._kinds.setdefault(record.id, kind_of(record.text))

    def fit(self, detector: FittedDetector, scores: Mapping[str, Score]) -> Training:
        """`scores` is empty for a detector that has yet to learn its weights."""
        splits, certifier, engine, monitor = self.splits, self.certifier, self.engine, self.monitor
        name, min_words = detector.title, self.settings.min_words
        has_machines = sum(record.label == MACHINE for record in splits.train) >= MIN_PER_CLASS
        humans = certifier.humans if certifier else []
        has_features = any(isinstance(score.raw, tuple) for score in scores.values())
        if certifier and has_machines and (detector.has_classifier or not scores or has_features):
            splits, humans = certifier.set_aside(name)
        # A model that has been fitted on a text is too sure of it to be calibrated or certified on it.
        train, held_out, humans = (unseen(part, detector.seen) for part in (splits.train, splits.validation, humans))
        facts = None
        if detector.recipe and detector.folder:
            train, held_out = training_texts(detector, splits, min_words, engine)
            monitor.log(f"{name} has {len(train):,} texts to train on, and {len(held_out):,} held out.")
            facts = detector.recipe.fit(train, held_out, engine, detector.folder / WEIGHTS)
            stored.settle_weights(detector.folder)
            train = held_out
            [scores] = score_records([detector], [*held_out, *humans], engine, min_words, "Scoring validation texts")
        scored, validation = with_scores(train, scores), with_scores(held_out, scores)
        if refused := len(train) - len(scored):
            monitor.warn(f"{name} refused {refused:,} of {len(train):,} training texts.")

        warnings: list[str] = []
        calibrated_on: FittedScores = []
        try:
            fitted, margins = replace(detector, calibrator=Calibrator()), scores
            if detector.has_classifier:
                fitted, margins = _fit_classifier(fitted, scored, validation, scores, engine.seed)
            if has_machines or not certifier:
                policy = CERTIFIED if certifier else self.settings.policies[detector.label]
                fitted = _calibrate(fitted, scored, validation, margins, policy, warnings.append)
            in_scope = calibrated_on = fitted_scores(replace(fitted.calibrator, classifier=None), scored, margins)
            if certifier:
                fitted = certifier.certify(fitted, humans, scores)
                machines = [pair for pair in calibrated_on if pair[0].label == MACHINE]
                in_scope = [*fitted_scores(fitted.calibrator, humans, scores), *machines]
            detector = self.with_scope(fitted, in_scope)
        except Unfittable as problem:
            detector = detector.calibrated(unfitted=str(problem))
        for warning in warnings:
            monitor.warn(warning)
        return Training(detector, calibrated_on, held_out, dict(facts or {}), warnings=warnings)

    def with_scope(self, detector: FittedDetector, scores: FittedScores) -> FittedDetector:
        """It warns at once if `detect` will give no verdict on any kind of text that it was calibrated on."""
        scope = None if detector.method.imports_scores else scope_of(detector.calibrator, scores, self.kind)
        if scope and not scope.kinds:
            reasons = "; ".join(f"{describe_kind(name)}, {why}" for name, why in scope.refused_kinds.items())
            problem = f"{detector.title} will refuse single texts, as no language has enough."
            self.monitor.warn(f"{problem} For text {reasons}.")
        earlier = detector.calibrator.scope
        if scope and earlier and not scope.n_machine and {*scope.kinds} <= {*earlier.kinds}:
            # No new machine text was given, and the earlier ones score as they did.
            kept = {name: getattr(earlier, name) for name in ("human_limits", "n_machine", "n_missed")}
            scope = scope.model_copy(update=kept)
        return detector.calibrated(scope=scope)


def with_scores(records: Sequence[Record], scores: Mapping[str, Score]) -> list[Record]:
    """The records that were scored and not refused."""
    return [record for record in records if record.id in scores and not scores[record.id].refused]


def training_texts(
    detector: FittedDetector, splits: Splits, min_words: int, engine: LocalEngine
) -> tuple[list[Record], list[Record]]:
    """The texts that a recipe learns from, and others that it is validated and then calibrated on."""
    name, monitor = detector.title, engine.monitor
    seen = ([replace(r, text=detector.preprocess(r.text)) for r in part] for part in (splits.train, splits.validation))
    # Sorted by content, so that the order of a file's rows cannot change the weights.
    train, validation = (
        sorted((r for r in part if not refusal(r.text, min_words)), key=lambda r: (r.text, r.label)) for part in seen
    )
    if refused := len(splits.fitting) - len(train) - len(validation):
        monitor.warn(f"{name} refused {refused:,} of {len(splits.fitting):,} training and validation texts.")
    family = families([*train, *validation])
    trained = {family[record.id] for record in train}
    fresh = [record for record in unseen(validation, detector.seen) if family[record.id] not in trained]
    if repeated := len(validation) - len(fresh):
        monitor.warn(f"{repeated:,} validation texts repeat texts that {name} is trained on, and were left out.")
    # One that names generators can do without human texts.
    fewest = len if detector.names_classes and all(r.label == MACHINE for r in splits.fitting) else smaller_class
    if fewest(validation := fresh) < MIN_PER_CLASS:
        monitor.log(f"There are too few validation texts, so {name} holds out a fifth of its training texts.")
        dealt = assign_splits(unseen(train, detector.seen), _HELD_OUT, engine.seed)
        held = {record.id for record in dealt if record.split == "validation"}
        validation += [record for record in train if record.id in held]
        train = [record for record in train if record.id not in held]
    if min(fewest(train), fewest(validation)) < MIN_PER_CLASS:
        raise InputError(
            f"{name} needs {MIN_PER_CLASS} texts of each class, of {min_words} words or more, to train on, "
            f"and as many unseen ones to validate on. It has {len(train):,} and {len(validation):,} in all: give more."
        )
    return train, validation


def _labels(records: Sequence[Record]) -> NDArray[np.bool_]:
    return np.array([record.label == MACHINE for record in records], bool)


def _fit_classifier(
    detector: FittedDetector, train: list[Record], validation: list[Record], scores: Mapping[str, Score], seed: int
) -> tuple[FittedDetector, dict[str, Score]]:
    """Also gives the margins. A classifier is too sure of its training texts, so theirs are cross-validated."""
    family = families(train)
    groups = np.unique([family[record.id] for record in train], return_inverse=True)[1]
    features = np.array([scores[record.id].features for record in train])
    classifier, crossed = fit_classifier(detector.scorer.classifier, _labels(train), features, groups, seed)
    margins = {record.id: classifier.score(scores[record.id]) for record in validation}
    margins |= {record.id: Score(margin, margin) for record, margin in zip(train, crossed.tolist(), strict=True)}
    return detector.calibrated(classifier=classifier), margins


def _calibrate(
    detector: FittedDetector,
    train: list[Record],
    validation: list[Record],
    scores: Mapping[str, Score],
    policy: Policy,
    warn: Callable[[str], None],
) -> FittedDetector:
    """Give it a calibration, and the threshold of any policy but the certified one."""
    calibration = calibrate(_labels(train), np.array([scores[record.id].features for record in train]))
    if min(calibration.n_human, calibration.n_machine) < FEW_PER_CLASS:
        warn(
            f"Calibrating on only {calibration.n_human} human and {calibration.n_machine} machine texts gives "
            "rough probabilities. The threshold is rough too, unless it is certified."
        )
    if isinstance(policy, float):
        detector, policy = detector.calibrated(threshold=policy, policy=_FIXED), _FIXED
    if calibration.reverses:
        backwards = f"On its training texts {detector.title} ran against its declared direction"
        if detector.calibrator.classifier:
            backwards = f"In cross-validation {detector.title} did worse than chance"
        if policy in (_FIXED, CERTIFIED):  # the texts that certify a score must not also choose its sign
            warn(f"{backwards}. The {policy} threshold keeps that direction, so there is no probability.")
            return detector
        if "spans" in type(detector.method).outputs:  # reversed, it would flag the texts that it marks least
            warn(f"{backwards}. Its threshold keeps that direction, as its marks do, so there is no probability.")
            policy = policy if policy in _USE_VALIDATION else "youden"
            values = np.array([scores[record.id].features[0] for record in train])
            return detector.calibrated(threshold=best_threshold(_labels(train), values, str(policy)), policy=policy)
        warn(f"{backwards}, so its fitted score has the opposite sign.")

    detector = detector.calibrated(calibration=calibration)
    if policy in (_FIXED, CERTIFIED):
        return detector
    if policy in (None, "probability"):
        return detector.calibrated(threshold=calibration.midpoint, policy="probability")
    if not smaller_class(validation):
        warn(f"The validation texts lack a class, so the best {policy} was sought on training texts.")
        validation = train
    values = np.array([calibration.fitted_score(scores[record.id]) for record in validation])
    return detector.calibrated(threshold=best_threshold(_labels(validation), values, str(policy)), policy=policy)


def _stored_thresholds(calibrator: Calibrator) -> dict[str, Any]:
    fields = {name: getattr(calibrator, name) for name in ("threshold", "certificate", "scope")}
    return fields | {"threshold_policy": calibrator.policy, "stricter": list(calibrator.stricter)}


def record_fit(training: Training, folder: Path, summary: DetectorSummary, engine: LocalEngine) -> Fit:
    """Complete a trained detector's summary and folder. The caller writes the summary."""
    detector, method, calibrator = training.detector, training.detector.method, training.detector.calibrator
    if calibrator.threshold is None and not detector.names_classes:
        raise InputError(
            f"{detector.label} cannot be calibrated: {calibrator.unfitted}. "
            "Give more training texts, or lower min_words. With --fpr, most detectors need only human texts."
        )
    models = {key: engine.resolve(name) for key, name in detector.scorer.models().items()}
    trained = [key for key, model in models.items() if Path(model.source).is_relative_to(folder.resolve())]
    models |= {key: models[key].model_copy(update={"source": WEIGHTS}) for key in trained}
    summary.models = used_models([replace(detector, folder=None)], engine)
    summary.losses, summary.training = training.losses, training.facts
    folder.mkdir(parents=True, exist_ok=True)
    classifier = calibrator.classifier
    summary.fit = Fit(
        name=method.name,
        version=method.version,
        parameters=method.model_dump(mode="json"),
        models=models,
        calibration=calibrator.calibration,
        **_stored_thresholds(calibrator),
        defended=detector.defence is not None,
        **detector.versions(),
        defend_also=detector.defence.also if detector.defence else (),
        classifier_sha256=stored.write_classifier(folder, classifier.arrays) if classifier else None,
    )
    stored.write_seen(folder, detector.seen)
    return summary.fit


def recertify(
    detector: FittedDetector,
    splits: Splits,
    summary: DetectorSummary,
    folder: Path,
    settings: FitSettings,
    engine: LocalEngine,
) -> Training:
    """Give a trained detector a new certified threshold, for the precision of this run.

    The rest of it is copied into `folder` and `summary`.
    """
    detector = replace(detector, fitted_models={})
    assert detector.folder
    monitor, source = engine.monitor, detector.folder
    records = unseen(splits.fitting, detector.seen)
    if known := len(splits.fitting) - len(records):
        monitor.warn(f"{known:,} texts cannot certify {detector.label}, as it was fitted on them.")
    is_outdated = detector.threshold is None
    fitter = _Fitter(Splits(records, [], splits.test), settings, engine)
    assert fitter.certifier
    [scores] = score_records([detector], records, engine, settings.min_words, "Scoring calibration texts")
    try:
        detector = fitter.certifier.certify(detector, fitter.certifier.humans, scores)
    except Unfittable as problem:
        raise InputError(f"{detector.label} gets no threshold: {problem}. Give more human texts.") from None
    calibrated_on = fitted_scores(detector.calibrator, records, scores)
    detector = fitter.with_scope(detector, calibrated_on)

    for name in {*DetectorSummary.contents} - {stored.SEEN, stored.CARD}:
        if (source / name).exists():
            (shutil.copytree if (source / name).is_dir() else shutil.copyfile)(source / name, folder / name)
    stored.write_seen(folder, detector.seen | fingerprints_of(records))
    old, changes = DetectorSummary.read(source), _stored_thresholds(detector.calibrator)
    if is_outdated:  # its calibration was fitted on the numbers of another version
        changes |= {"version": detector.method.version, "calibration": None, "classifier_sha256": None}
        changes |= detector.versions()
    if detector.imported:
        changes["parameters"] = detector.method.model_dump(mode="json")
    else:
        summary.data += old.data
    assert old.fit
    used = {key: engine.resolve(name) for key, name in detector.scorer.models().items()}
    precisions = {key: model.model_dump(include={"dtype", "quantization"}) for key, model in used.items()}
    changes["models"] = {key: model.model_copy(update=precisions.get(key)) for key, model in old.fit.models.items()}
    summary.fit = old.fit.model_copy(update=changes)
    summary.models, summary.losses, summary.training = old.models, old.losses, old.training
    return Training(replace(detector, folder=folder), calibrated_on)
