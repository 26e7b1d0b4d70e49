"""From specs, folders and Hub ids to detectors whose models have all been found and checked."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from mgt_core.contracts import Detector, InputError, Monitor, TrainableDetector, is_server, registry, specs
from mgt_core.contracts.plugins import Plugin
from mgt_core.data.sources import HUB_PREFIX
from mgt_core.detection.fitted import Calibrator, FalsePositives, FittedDetector
from mgt_core.detection.score import Failures
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import hub
from mgt_core.models.runtime import destinations
from mgt_core.stats.classifiers import Classifier
from mgt_core.store import detectors as stored
from mgt_core.store.detectors import SHIPPED_PREFIX, DetectorSummary, Fit, shipped_folders
from mgt_core.store.files import VISITOR_LIMITS, expand, is_folder, workspace
from mgt_core.text.defence import Defence

Method = Detector | TrainableDetector
_FROM_TRAINING = "From the training of "
TRUSTED_VARIABLE = "MGT_TRUSTED_SERVERS"


def load_detectors(
    given: Iterable[str],
    engine: LocalEngine,
    shipped: Callable[[FittedDetector], object] = lambda detector: False,
    failures: Failures | None = None,
    *,
    methods_only: bool = False,
) -> list[FittedDetector]:
    """Expand specs and open trained folders. Every model is looked up and checked now, before any work is done.

    Where `shipped` is true of a method at its default settings, the fit that comes with the package is used.
    With `failures`, a detector whose model cannot be had is left out. A spec that is wrong is always an error.
    `methods_only` says that a method's name cannot mean a folder, as when the names are our defaults.
    """

    def checked(opened: Sequence[FittedDetector]) -> list[FittedDetector]:
        detectors = [as_shipped(each, engine) if shipped(each) else each for each in opened]
        methods = [detector.scorer_or_recipe for detector in detectors]
        check_models(methods, engine)
        for request in (request for each in methods for request in each.requests()):
            engine.token_cache.check(request)
        return detectors

    given = list(given)
    for spec in () if methods_only else given:
        _check_one_meaning(spec)
    opened = list({each.label: each for spec in given for each in _open(spec, engine)}.values())
    return [detector for _, detector in failures.run_isolated(opened, checked)] if failures else checked(opened)


def as_shipped(detector: FittedDetector, engine: LocalEngine) -> FittedDetector:
    """The fit that comes with the package, if it has one for these settings."""
    method, folder = detector.method, shipped_folders().get(detector.method.name)
    if detector.folder or folder is None or method.model_dump() != type(method)().model_dump():
        return detector
    return _open_folder(detector.label, folder, engine)


def check_models(methods: Sequence[Plugin], engine: LocalEngine) -> None:
    """Say what will be downloaded and where texts will be sent. A missing model or key is an error now."""
    hub.announce((name for method in methods for name in method.models().values()), engine.monitor)
    for method in methods:
        for name in method.models().values():
            engine.resolve(name)
            if is_server(name):
                engine.server(name)
        method.check(engine)
        for address in destinations(method):
            engine.monitor.warn(f"{method.name} sends the texts to {address}.")


def _open(spec: str, engine: LocalEngine) -> list[FittedDetector]:
    if spec.startswith(HUB_PREFIX):
        return [_open_folder(spec, hub.detector_folder(spec.removeprefix(HUB_PREFIX), engine.monitor), engine)]
    if (shipped := stored.shipped_name(spec)) is not None:
        if (folder := shipped_folders().get(shipped)) is None:
            raise InputError(f"There is no {spec}. These come fitted: {', '.join(shipped_folders())}.")
        return [_open_folder(spec, folder, engine)]
    name = spec.partition(":")[0].strip()
    if name not in registry.available("detectors"):
        if is_folder(spec) and (DetectorSummary.is_in(expand(spec)) or not stored.saved_folder(spec)):
            return [_open_folder(spec, expand(spec).absolute(), engine)]
        if is_folder((given := spec.rpartition(":file="))[0]):
            return [_open_folder(spec, expand(given[0]).absolute(), engine, given[2])]
        if saved := stored.saved_folder(spec):
            return [_open_folder(spec, saved, engine)]
        if "/" in name or os.sep in name:
            raise InputError(f"There is no folder {spec}: give a folder that mgt train wrote, hf:owner/name or a name.")
    parsed = specs.parse("detectors", spec)
    return [FittedDetector(label.removesuffix(":"), cast(Method, m), seen=_inherited(m)) for label, m in parsed]


def _check_one_meaning(spec: str) -> None:
    """A visitor of a public app can name no folder of the server's."""
    if VISITOR_LIMITS.get() or spec not in (stored.DEFAULT, *registry.available("detectors")):
        return
    if DetectorSummary.is_in(Path(spec)):
        other = f"{SHIPPED_PREFIX}{spec}" if spec == stored.DEFAULT else f'"{spec}:" with a colon'
        raise InputError(
            f"{spec} is both a method and a trained detector in this folder. Give ./{spec} for the trained one, "
            f"or {other} for the method."
        )


def _inherited(method: Plugin) -> frozenset[str]:
    """A model that is part of a trained folder has seen that folder's texts."""
    models = (expand(name).resolve() for name in method.models().values() if is_folder(name))
    folders = (folder for model in models for folder in (model, *model.parents[:2]))
    trained = (folder for folder in folders if (folder / stored.SEEN).is_file() and DetectorSummary.is_in(folder))
    return frozenset().union(*map(stored.read_seen, trained))


def _open_folder(label: str, folder: Path, engine: LocalEngine, table: str | None = None) -> FittedDetector:
    summary = DetectorSummary.read(folder)
    fit = summary.fit
    if fit is None or summary.status != "success":
        raise InputError(f"The training in {folder} has the status {summary.status}: train it again.")
    plugin = registry.find("detectors", fit.name)
    # A method's own weights lie wherever the folder does.
    others = {key: model for key, model in fit.models.items() if model.source != stored.WEIGHTS}
    pinned = {key: hub.pinned_name(model) for key, model in others.items() if key in fit.parameters}
    parameters = fit.parameters | pinned | ({"file": table} if table else {})
    restored, version = plugin.restore(str(folder), fit.version, parameters)
    method = cast(Method, restored)
    bound = method.imports_scores and method.score_table() and not table
    classifier = None
    if fit.classifier_sha256:
        classifier = Classifier(fit.parameters["classifier"], stored.read_classifier(folder, fit.classifier_sha256))
    trained_on = "; ".join(data.name for data in summary.data)
    if fit.calibration:
        trained_on += f" (calibrated on {fit.calibration.n_human:,} human, {fit.calibration.n_machine:,} machine)"
    thresholds = fit.threshold, fit.threshold_policy, fit.certificate, fit.scope
    detector = FittedDetector(
        label,
        method,
        folder,
        Calibrator(classifier, fit.calibration, *thresholds, stricter=tuple(fit.stricter)),
        stored.read_seen(folder),
        trained_on=f"{trained_on}, defended" if fit.defended else trained_on,
        false_positives=_false_positives(summary),
        passage_check=summary.passage_check,
        collapses_whitespace=any(data.whitespace_normalised for data in summary.data),
        bound_to=frozenset(data.sha256 for data in summary.data if bound),
        defence=Defence(fit.defend_also) if fit.defended else None,
    )
    if not folder.resolve().is_relative_to(workspace().resolve()):
        check_trusted(folder, (address for address, named in destinations(detector.scorer).items() if named))
    for warning in summary.warnings:
        origin = f"{_FROM_TRAINING}{label if label.startswith(HUB_PREFIX) else folder.name}: "
        engine.monitor.warn(warning if warning.startswith(_FROM_TRAINING) else origin + warning)
    as_fitted = {}
    for key, name in detector.scorer.models().items():
        fitted, found = fit.models.get(key), engine.resolve(name)
        if fitted is None or found.revision != fitted.revision:
            raise InputError(f"{name} has changed since {folder} was fitted: restore it, or train again.")
        if not is_server(name):
            as_fitted[name] = found.model_copy(update=fitted.model_dump(include={"dtype", "quantization"}))
    if any(model != engine.resolve(name) for name, model in as_fitted.items()):
        detector = replace(detector, fitted_models=as_fitted)
    if any(model.quantization != engine.quantization for model in as_fitted.values()):
        engine.monitor.warn(
            f"{label} was fitted with another quantization, which moves scores far. It flags no more human texts for "
            "that, but it may miss many machine texts, and call them human. Train it again with this quantization."
        )
    changed = _changed_code(detector, fit, version)
    return _without_calibration(detector, changed, engine.monitor) if changed else detector


def _changed_code(detector: FittedDetector, fit: Fit, version: int) -> str | None:
    """Names what no longer gives the numbers that the folder was calibrated on."""
    now = detector.versions()
    changed = [name for name, old in fit.member_versions.items() if now["member_versions"].get(name) != old]
    if version != fit.version:
        changed.append(fit.name)
    elif version == detector.method.version:  # otherwise its `migrate` has vouched for the change
        changed += [name for name, old in fit.own_code.items() if now["own_code"].get(name, old) != old]
    if now["defence_version"] != fit.defence_version:
        changed.append("the Unicode defence")
    return " and ".join(dict.fromkeys(changed)) or None


def _without_calibration(detector: FittedDetector, changed: str, monitor: Monitor) -> FittedDetector:
    """Its weights still score, but a threshold that was set on other numbers would give wrong verdicts."""
    why = f"{detector.label} was calibrated with another version of {changed}. Train it again"
    if not detector.scorer.features:
        why += ", or give it a new threshold with mgt train DATA -d FOLDER --fpr RATE"
    monitor.warn(f"There are raw scores but no verdicts, as {why}.")
    return replace(detector, calibrator=Calibrator(unfitted=why), false_positives=(), passage_check=None)


def _false_positives(summary: DetectorSummary) -> tuple[FalsePositives, ...]:
    """The validation texts may have chosen the threshold, so they do not count."""
    found = []
    for result in summary.results:
        if result.confusion and result.n_human and result.dataset != "validation":
            source = "its test split" if result.dataset == "test" else result.dataset
            found.append(FalsePositives(source, result.confusion.false_machine, result.n_human, result.metrics["fpr"]))
    return tuple(found)


def check_trusted(chooser: Path | str, addresses: Iterable[str]) -> None:
    """A folder or a file may come from anyone, so it cannot choose where texts and keys go."""
    trusted = [address.strip().rstrip("/") for address in os.environ.get(TRUSTED_VARIABLE, "").split(",")]
    for address in addresses:
        if address not in trusted:
            fix = f"To allow it, set {TRUSTED_VARIABLE} to that."
            raise InputError(f"{chooser} would send your texts to {address}. {fix}")


def check_spared(out: Path | None, detectors: Iterable[FittedDetector], owned: Iterable[str] = ()) -> None:
    """Refuse an output that would replace a detector's model or table. `owned` names what is replaced inside it."""
    for detector in detectors if out else ():
        method, target = detector.method, expand(out or "").resolve()
        used = [name for name in method.models().values() if is_folder(name)]
        used += filter(None, [method.score_table()])
        for source in (expand(name).resolve() for name in used):
            if source == target or any(source.is_relative_to(target / name) for name in owned):
                raise InputError(f"{detector.label} needs {source}, which this run would replace: write elsewhere.")
