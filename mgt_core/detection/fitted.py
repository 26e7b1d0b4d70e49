"""A detector with what was fitted for it: its weights, and the calibrator that turns a score into a decision."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mgt_core.contracts import Detector, InputError, Monitor, TrainableDetector
from mgt_core.contracts.detectors import LOGISTIC
from mgt_core.contracts.scores import Calibration, Metric, Probability, Score
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.hub import named_files
from mgt_core.models.runtime import key_of
from mgt_core.stats.classifiers import Classifier
from mgt_core.store.calibration import Certificate, PassageCheck, Scope
from mgt_core.store.detectors import weights_of
from mgt_core.store.predictions import Decision
from mgt_core.store.runs import ModelInfo
from mgt_core.text.defence import VERSION as DEFENCE_VERSION
from mgt_core.text.defence import Defence
from mgt_core.text.language import ENGLISH, describe_kind, is_language, kind_of
from mgt_core.text.offsets import Tracker
from mgt_core.text.segment import collapse_whitespace, count_words, unusable

_FOR_ANOTHER_LANGUAGE = (
    ". To judge that language, train xlm-roberta-base on human and machine texts in it: "
    "run mgt train DATA -d spans:preset=multilingual --fpr 0.01"
)


@dataclass(frozen=True)
class FalsePositives:
    """How often the detector flagged human texts that played no part in making it."""

    source: str
    n_flagged: int
    n_human: int
    rate: Metric


@dataclass(frozen=True)
class Group:
    """The texts of one language and one band of lengths, which are judged alike."""

    threshold: float | None
    n_human: int
    """The human calibration texts of this group. It is 0 if the detector's folder does not say."""
    refusal: str | None = None
    """Why a single text of this group gets no verdict. An evaluation tests it all the same, to measure its rates."""
    note: str | None = None


@dataclass(frozen=True)
class Calibrator:
    """What was fitted to a detector's scores. One that is empty passes them on, and flags nothing.

    A certified threshold is set for each group apart. Every other policy gives all groups the same threshold.
    """

    classifier: Classifier | None = None
    """If there is one, its margin is the score that was calibrated."""
    calibration: Calibration | None = None
    threshold: float | None = None
    """The highest of all groups. It serves for texts whose group has none of its own."""
    policy: str | None = None
    certificate: Certificate | None = None
    scope: Scope | None = None
    unfitted: str = "no threshold was fitted"
    """Why there is no threshold, if there is none."""
    stricter: tuple[Certificate, ...] = ()
    """Thresholds for lower false-positive rates, which can take the place of `certificate`."""

    @property
    def thresholds(self) -> list[float]:
        """Those of all groups."""
        bands = self.certificate.bands if self.certificate else []
        of_bands = (each for band in bands for each in (band.threshold, *band.thresholds.values()))
        return [each for each in (self.threshold, *of_bands) if each is not None]

    @property
    def needs_language(self) -> bool:
        """Whether a text's threshold depends on its language, which takes time to tell."""
        return bool(self.certificate and any(band.thresholds for band in self.certificate.bands))

    def group_of(self, words: int, language: str | None = None) -> Group:
        """The group of a text. Its language is what `kind_of` says, so it may also be code or repetition."""
        threshold, note, shortage = self.threshold, None, None
        n_human = self.scope.n_human.get(language or "", 0) if self.scope else 0
        if self.certificate:
            band = self.certificate.band_of(words)
            n_human = band.kinds.get(language, 0) if language and band.kinds else band.n_human
            if band.threshold is None:
                note = f"the threshold is not certified for {band.name}"
            else:
                threshold = band.thresholds.get(language or "", band.threshold)
                shortage = self.certificate.shortage(language, band) if language and band.kinds else None
        if self.scope is None or language is None:
            return Group(threshold, n_human, note=note)
        if language not in self.scope.kinds:
            shortage = self.scope.refused_kinds.get(language, "the detector was never calibrated on such text")
            if self.scope.kinds == [ENGLISH] and is_language(language):
                shortage += _FOR_ANOTHER_LANGUAGE
        return Group(threshold, n_human, shortage and f"the text is {describe_kind(language)}, and {shortage}", note)

    def fitted_score(self, score: Score) -> float | None:
        """The number that thresholds apply to. A refusal has none, and neither has a vector with nothing fitted."""
        return self.decide(score, Group(None, 0)).score

    def decide(self, score: Score, group: Group) -> Decision:
        """Compare the score of a text with the threshold of its group."""
        if score.refused:
            return Decision(refused=score.refused, note=score.note)
        margin = self.classifier.score(score) if self.classifier else score
        value = self.calibration.fitted_score(margin) if self.calibration else margin.value
        return Decision(
            score=value,
            probability=Probability(self.calibration, margin) if self.calibration else None,
            prediction=None if value is None or group.threshold is None else int(value > group.threshold),
            raw=score.raw,
            share_read=score.share_read,
            threshold=group.threshold,
            note="; ".join(filter(None, [score.note, group.note])) or None,
            spans=score.spans or None,
            classes=score.classes or None,
        )

    def decide_text(self, score: Score, text: str) -> Decision:
        """Like `decide`, for the group that this text belongs to."""
        return self.decide(score, self.group_of(count_words(text), kind_of(text) if self.needs_language else None))


@dataclass(frozen=True)
class FittedDetector:
    """A detector under the label that results show. Until it is fitted, it has no folder and an empty calibrator."""

    label: str
    method: Detector | TrainableDetector
    folder: Path | None = None
    calibrator: Calibrator = field(default_factory=Calibrator)
    seen: frozenset[str] = frozenset()
    """Fingerprints of the texts that it was fitted on."""
    trained_on: str | None = None
    false_positives: tuple[FalsePositives, ...] = ()
    passage_check: PassageCheck | None = None
    defence: Defence | None = None
    """What every text goes through first."""
    collapses_whitespace: bool = False
    """Whether it was fitted on texts with their whitespace normalised, and so must see every text that way."""
    bound_to: frozenset[str] = frozenset()
    """For a trained folder that names a table of scores, the digests of the data sets that its ids belong to."""
    fitted_models: Mapping[str, ModelInfo] = field(default_factory=dict, repr=False)
    """Its models by name, at the precision that it was fitted at. It is empty if the run has that precision."""
    imported: Mapping[str, Score] = field(default_factory=dict, repr=False)
    """For a method that imports its scores, those of the data set in hand, by id."""

    @property
    def title(self) -> str:
        """The label, marked if the detector stands behind the defence."""
        return f"{self.label} (defended)" if self.defence else self.label

    @property
    def threshold(self) -> float | None:
        """Its calibrator's highest threshold, or None if it flags nothing."""
        return self.calibrator.threshold

    @property
    def recipe(self) -> TrainableDetector | None:
        """The method, if it is one that learns weights."""
        return self.method if isinstance(self.method, TrainableDetector) else None

    @cached_property
    def scorer(self) -> Detector:
        """What gives its scores: the method itself, or the weights that its recipe has learnt."""
        if not isinstance(self.method, TrainableDetector):
            return self.method
        if self.folder is None:
            raise InputError(
                f"{self.label} must be trained first. Run mgt train DATA -d {self.label} --out DIR, and give the "
                "folder that it saves as the detector."
            )
        return self.method.load(weights_of(self.folder))

    @property
    def scorer_or_recipe(self) -> Detector | TrainableDetector:
        """What will run next, and so names the models that are needed."""
        return self.scorer if self.folder else self.method

    @property
    def names_classes(self) -> bool:
        """Whether it says who wrote a text. It is then of use even without a threshold."""
        return "classes" in type(self.method).outputs

    @property
    def has_classifier(self) -> bool:
        """Whether the user chose a classifier for its values, in place of the logistic calibration alone."""
        return not self.recipe and self.scorer.classifier != LOGISTIC

    @property
    def uses_defence(self) -> bool:
        """Whether texts go through the Unicode defence, before the detector or inside it."""
        return self.defence is not None or self.scorer.uses_defence

    @property
    def preprocessing(self) -> Hashable:
        """It is equal for detectors that see the same form of each text."""
        return self.defence, self.collapses_whitespace

    def preprocess(self, text: str, tracker: Tracker | None = None) -> str:
        """The form of a text that its scorer is given."""
        text = self.defence.apply(text, tracker=tracker) if self.defence and not unusable(text) else text
        return collapse_whitespace(text, tracker) if self.collapses_whitespace else text

    def calibrated(self, **changes: Any) -> Self:
        """A copy with these fields of its calibrator changed."""
        return replace(self, calibrator=replace(self.calibrator, **changes))

    def at_rate(self, fpr: float) -> Self:
        """A copy with the most lenient of its certified thresholds that flag no more human texts than this."""
        usual = self.calibrator.certificate
        offered = sorted([usual, *self.calibrator.stricter] if usual else [], key=lambda each: -each.fpr)
        if (chosen := next((each for each in offered if each.fpr <= fpr), None)) is None:
            rates = " and ".join(f"{each.fpr:g}" for each in offered)
            certified = f"a false-positive rate of {rates}" if rates else "no false-positive rate"
            raise InputError(
                f"{self.label} is certified for {certified}. To "
                f"certify {fpr:g} on human texts of your own, run mgt train DATA -d {self.label} --fpr {fpr:g}."
            )
        if chosen is usual:
            return self
        measured = (replace(each, source=f"{each.source}, at its usual threshold") for each in self.false_positives)
        return replace(self.calibrated(certificate=chosen, threshold=chosen.highest), false_positives=tuple(measured))

    def versions(self) -> dict[str, Any]:
        """The fields of a `Fit` that say which code gives its numbers, beside the method's version."""
        user_code: dict[str, str] = {}
        for method in (self.method, *self.scorer.built_on()):
            user_code |= key_of(method)
            if method.definition_code:
                user_code[method.name] = method.definition_code
                user_code |= {Path(name).name: digest for name, digest in named_files(method).items()}
        return {
            "own_code": user_code,
            "defence_version": DEFENCE_VERSION if self.uses_defence else None,
            "member_versions": self.scorer.member_versions(),
        }


def used_models(detectors: Iterable[FittedDetector], engine: LocalEngine) -> list[ModelInfo]:
    """Each model that the detectors name, once."""
    models = (engine.resolve(name) for each in detectors for name in each.scorer_or_recipe.models().values())
    return list({model.revision: model for model in models}.values())


def warn_of_unfitted(detectors: Iterable[FittedDetector], monitor: Monitor) -> None:
    """Warn of each detector that is about to score without the classifier that the user chose for it."""
    for detector in detectors:
        if detector.has_classifier and not detector.calibrator.classifier:
            monitor.warn(f"{detector.label} was not fitted, so its classifier plays no part in these scores.")
