"""The detectors of a run, named by a spec or a trained folder, and what they say about a text."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from mgt_core.contracts import (
    Calibration,
    Detector,
    InputError,
    Monitor,
    Probability,
    Score,
    TrainableDetector,
    registry,
    specs,
)
from mgt_core.contracts.plugins import LOGISTIC, Plugin
from mgt_core.contracts.settings import is_server
from mgt_core.data.defence import VERSION as DEFENCE_VERSION
from mgt_core.data.defence import Defence
from mgt_core.data.text import count_words, unusable
from mgt_core.models import downloads
from mgt_core.models.engine import LocalEngine
from mgt_core.models.identity import pinned_name
from mgt_core.models.scoring import Scored, score_texts
from mgt_core.models.server import name_and_address
from mgt_core.stats.classifiers import Classifier
from mgt_core.store.detectors import WEIGHTS, DetectorSummary, read_classifier, read_seen
from mgt_core.store.files import expand, is_folder, workspace
from mgt_core.store.runs import ModelInfo, read_header

Method = Detector | TrainableDetector
TRUSTED_VARIABLE = "MGT_TRUSTED_SERVERS"


@dataclass(frozen=True)
class Judgement:
    """A score on the scale that the threshold applies to. Each part is None where nothing supports it."""

    score: float | None = None
    probability: Probability | None = None
    flagged: bool | None = None


@dataclass(frozen=True)
class Candidate:
    """A detector under the label that results show, with whatever has been fitted for it."""

    label: str
    method: Method
    folder: Path | None = None
    calibration: Calibration | None = None
    threshold: float | None = None
    policy: str | None = None
    seen: frozenset[str] = frozenset()
    """Fingerprints of the texts that it was fitted on."""
    unfitted: str = "no threshold was fitted"
    """Why it has no threshold, if it has none."""
    trained_on: str | None = None
    classifier: Classifier | None = None
    """If there is one, its margin is the score that was calibrated."""
    defence: Defence | None = None
    """What every text goes through first."""

    @property
    def title(self) -> str:
        return self.label + " (defended)" * bool(self.defence)

    def sees(self, text: str) -> str:
        return self.defence.apply(text) if self.defence and not unusable(text) else text

    @property
    def detector(self) -> Detector:
        if isinstance(self.method, Detector):
            return self.method
        if self.folder is None:
            raise InputError(
                f"{self.label} must be trained first. Run mgt train DATA -d {self.label} --out DIR, or use the "
                "Train tab, and give that folder as the detector."
            )
        return self.method.load(self.folder / WEIGHTS)

    def judge(self, score: Score) -> Judgement:
        if score.refused:
            return Judgement()
        if self.classifier:
            score = self.classifier.score(score)
        value = self.calibration.fitted_score(score) if self.calibration else score.value
        return Judgement(
            value,
            Probability(self.calibration, score) if self.calibration else None,
            None if value is None or self.threshold is None else value > self.threshold,
        )


def open_candidates(given: Iterable[str], engine: LocalEngine) -> list[Candidate]:
    """Expand specs and open trained folders. Every model is looked up and checked now, before any work is done."""
    candidates = list({each.label: each for spec in given for each in _open(spec, engine)}.values())
    methods = [_scorer(candidate) for candidate in candidates]
    check_models(methods, engine)
    for method in methods:
        if isinstance(method, Detector):
            for request in method.requests():
                engine.tables.check(request)
    return candidates


def check_models(methods: Sequence[Plugin], engine: LocalEngine) -> None:
    """Say what will be downloaded and where texts will be sent. A missing model or key is an error now."""
    downloads.announce((name for method in methods for name in method.models().values()), engine.monitor)
    for method in methods:
        for name in method.models().values():
            engine.resolve(name)
            if is_server(name):
                engine.server(name)
                engine.monitor.warn(f"{method.name} sends the texts to {name_and_address(name)[1]}.")


def _scorer(candidate: Candidate) -> Method:
    """What will score, or for a method that has yet to be trained, its recipe."""
    return candidate.detector if candidate.folder else candidate.method


def used_models(candidates: Iterable[Candidate], engine: LocalEngine) -> list[ModelInfo]:
    models = (engine.resolve(name) for candidate in candidates for name in _scorer(candidate).models().values())
    return list({model.revision: model for model in models}.values())


def _open(spec: str, engine: LocalEngine) -> list[Candidate]:
    name = spec.partition(":")[0].strip()
    if name not in registry.available("detectors"):
        if is_folder(spec):
            return [_open_folder(spec, expand(spec).absolute(), engine)]
        if "/" in name or os.sep in name:
            raise InputError(f"There is no folder {spec}: give a folder that mgt train wrote, or a name.")
    elif spec == name and read_header(Path(name)):
        engine.monitor.warn(f"{name} means the untrained detector. For the folder of that name, give ./{name}.")
    return [Candidate(label, cast(Method, method)) for label, method in specs.parse("detectors", spec)]


def _open_folder(label: str, folder: Path, engine: LocalEngine) -> Candidate:
    summary = DetectorSummary.read(folder)
    fit = summary.fit
    if fit is None or summary.status != "success":
        raise InputError(f"The training in {folder} has the status {summary.status}: train it again.")
    plugin = registry.find("detectors", fit.name)
    if plugin.version != fit.version:
        raise InputError(
            f"{folder} was fitted for version {fit.version} of {fit.name}, whose scores differ from those of "
            f"version {plugin.version}: train it again."
        )
    if fit.defended and fit.defence_version != DEFENCE_VERSION:
        raise InputError(f"{folder} was fitted behind another version of the defence: train it again.")
    # A trainable method's models are its own weights, which lie wherever the folder does.
    pinned = {key: pinned_name(model) for key, model in fit.models.items() if issubclass(plugin, Detector)}
    method = cast(Method, plugin.create(str(folder), **(fit.parameters | pinned)))
    _check_servers(folder, method)
    classifier = None
    if fit.classifier_sha256 and isinstance(method, Detector):
        classifier = Classifier(method.classifier, read_classifier(folder, fit.classifier_sha256))
    counts = fit.calibration and f" ({fit.calibration.n_human:,} human, {fit.calibration.n_machine:,} machine)"
    candidate = Candidate(
        label,
        method,
        folder,
        fit.calibration,
        fit.threshold,
        fit.threshold_policy,
        read_seen(folder),
        trained_on=", ".join(data.name for data in summary.data) + (counts or "") + ", defended" * fit.defended,
        classifier=classifier,
        defence=Defence(fit.defend_also) if fit.defended else None,
    )
    for warning in summary.warnings:
        engine.monitor.warn(f"From the training of {folder.name}: {warning}")
    for key, name in candidate.detector.models().items():
        fitted, found = fit.models.get(key), engine.resolve(name)
        if fitted is None or found.revision != fitted.revision:
            raise InputError(f"{name} has changed since {folder} was fitted: restore it, or train again.")
        if found.precision != fitted.precision:
            weights = f"--quantization {fitted.quantization}" if fitted.quantization else "no --quantization"
            raise InputError(
                f"{folder} was fitted at {fitted.precision}, and its calibration does not hold at {found.precision}: "
                f"pass --dtype {fitted.dtype} and {weights}, or train again."
            )
    return candidate


def _check_servers(folder: Path, method: Method) -> None:
    """A folder may come from anyone, so it cannot choose where texts and MGT_API_KEY go."""
    trusted = [address.strip().rstrip("/") for address in os.environ.get(TRUSTED_VARIABLE, "").split(",")]
    for _, address, named in map(name_and_address, filter(is_server, method.models().values())):
        if named and address not in trusted and not folder.resolve().is_relative_to(workspace().resolve()):
            raise InputError(
                f"{folder} would send your texts to {address}. To allow it, set {TRUSTED_VARIABLE} to that."
            )


def warn_of_unfitted(candidates: Iterable[Candidate], monitor: Monitor) -> None:
    """For candidates that are about to be judged as they are."""
    for each in candidates:
        if isinstance(each.method, Detector) and each.method.classifier != LOGISTIC and not each.classifier:
            monitor.warn(f"{each.label} was not fitted, so its classifier plays no part in these scores.")


def refusal(text: str, min_words: int) -> str | None:
    """Why no detector is asked about a text, if there is a reason."""
    return unusable(text) or (f"too short: under {min_words} words" if count_words(text) < min_words else None)


def measure(
    candidates: Sequence[Candidate], texts: Iterable[str], engine: LocalEngine, min_words: int, task: str
) -> list[dict[str, Scored]]:
    """For each candidate, the score or refusal of each text. All scoring goes through here."""
    texts = set(texts)
    one_each = {candidate.defence: candidate for candidate in candidates}
    seen = {defence: {text: candidate.sees(text) for text in texts} for defence, candidate in one_each.items()}
    # A detector that is tested with and without the defence scores a text that it leaves alone only once.
    given = [candidate.detector for candidate in candidates]
    firsts = [given.index(detector) for detector in given]
    teams = defaultdict(list)
    for first in dict.fromkeys(firsts):
        teams[frozenset(c.defence for c, own in zip(candidates, firsts, strict=True) if own == first)].append(first)
    found: dict[int, dict[str, Scored]] = {}
    for defences, team in teams.items():
        reasons = {form: refusal(form, min_words) for form in {f for each in defences for f in seen[each].values()}}
        refused = {text: Scored(Score(refused=reason)) for text, reason in reasons.items() if reason}
        accepted = [text for text in reasons if text not in refused]
        scored = score_texts([given[first] for first in team], accepted, engine, task)
        found |= {first: scores | refused for first, scores in zip(team, scored, strict=True)}
    return [
        {text: found[first][form] for text, form in seen[candidate.defence].items()}
        for candidate, first in zip(candidates, firsts, strict=True)
    ]
