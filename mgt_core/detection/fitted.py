"""The detectors of a run with whatever was fitted for them, and going on without one that fails."""

import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mgt_core.contracts import (
    Calibration,
    Cancelled,
    Detector,
    InputError,
    Monitor,
    Probability,
    Score,
    TrainableDetector,
)
from mgt_core.contracts.detectors import LOGISTIC
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.costs import SAVE_MEMORY, is_out_of_memory
from mgt_core.models.hub import named_files
from mgt_core.stats.classifiers import Classifier
from mgt_core.store.calibration import Certificate, PassageCheck, Scope
from mgt_core.store.detections import FalsePositives
from mgt_core.store.detectors import weights_of
from mgt_core.store.files import is_disk_full
from mgt_core.store.runs import ModelInfo
from mgt_core.text.defence import VERSION as DEFENCE_VERSION
from mgt_core.text.defence import Defence
from mgt_core.text.segment import collapse_whitespace, unusable

Method = Detector | TrainableDetector
T = TypeVar("T")


class Judgement(NamedTuple):
    """A score on the scale that the threshold applies to. Each part is None where nothing supports it."""

    score: float | None = None
    probability: Probability | None = None
    flagged: bool | None = None
    threshold: float | None = None
    note: str | None = None


@dataclass(frozen=True)
class FittedDetector:
    """A detector under the label that results show, with whatever has been fitted for it."""

    label: str
    method: Method
    folder: Path | None = None
    calibration: Calibration | None = None
    threshold: float | None = None
    policy: str | None = None
    certificate: Certificate | None = None
    seen: frozenset[str] = frozenset()
    """Fingerprints of the texts that it was fitted on."""
    unfitted: str = "no threshold was fitted"
    """Why it has no threshold, if it has none."""
    trained_on: str | None = None
    scope: Scope | None = None
    false_positives: tuple[FalsePositives, ...] = ()
    passage_check: PassageCheck | None = None
    classifier: Classifier | None = None
    """If there is one, its margin is the score that was calibrated."""
    defence: Defence | None = None
    """What every text goes through first."""
    collapses: bool = False
    """Whether it was fitted on texts with their whitespace normalised, and so must see every text that way."""
    bound_to: frozenset[str] = frozenset()
    """For a trained folder that names a table of scores, the digests of the data sets that its ids belong to."""
    imported: Mapping[str, Score] = field(default_factory=dict, repr=False)
    """For a method that imports its scores, those of the data set in hand, by id."""

    @property
    def title(self) -> str:
        return self.label + " (defended)" * bool(self.defence)

    @property
    def uses_defence(self) -> bool:
        """Whether texts go through the Unicode defence, before the detector or inside it."""
        return self.defence is not None or self.detector.uses_defence

    def versions(self) -> dict[str, Any]:
        """The fields of a `Fit` that say which code gives its numbers, beside the method's version."""
        own_code = {}
        for method in (self.method, *self.detector.built_on()):
            if method.definition_code:
                own_code[method.name] = method.definition_code
                own_code |= {Path(name).name: mark for name, mark in named_files(method).items()}
        return {
            "own_code": own_code,
            "defence_version": DEFENCE_VERSION if self.uses_defence else None,
            "member_versions": self.detector.member_versions(),
        }

    @property
    def view(self) -> Hashable:
        """Detectors with the same view see the same form of each text."""
        return self.defence, self.collapses

    def sees(self, text: str) -> str:
        text = self.defence.apply(text) if self.defence and not unusable(text) else text
        return collapse_whitespace(text) if self.collapses else text

    @cached_property
    def detector(self) -> Detector:
        if isinstance(self.method, Detector):
            return self.method
        if self.folder is None:
            raise InputError(
                f"{self.label} must be trained first. Run mgt train DATA -d {self.label} --out DIR, or use the "
                "Train tab, and give that folder as the detector."
            )
        return self.method.load(weights_of(self.folder))

    @property
    def scorer(self) -> Method:
        """What will score, or for a method that has yet to be trained, its recipe."""
        return self.detector if self.folder else self.method

    def judge(self, score: Score, words: int | None = None) -> Judgement:
        """A certified threshold may depend on the text's words, without which there is no verdict."""
        if score.refused:
            return Judgement(note=score.note)
        threshold, note = self.threshold, score.note
        if self.certificate and self.certificate.bands[1:]:
            if words is None:
                threshold = None
            elif (band := self.certificate.band_of(words)).threshold is None:
                note = "; ".join(filter(None, [note, f"the threshold is not certified for {band.name}"]))
            else:
                threshold = band.threshold
        if self.classifier:
            score = self.classifier.score(score)
        value = self.calibration.fitted_score(score) if self.calibration else score.value
        probability = Probability(self.calibration, score) if self.calibration else None
        flagged = None if value is None or threshold is None else value > threshold
        return Judgement(value, probability, flagged, threshold, note)


def used_models(candidates: Iterable[FittedDetector], engine: LocalEngine) -> list[ModelInfo]:
    models = (engine.resolve(name) for candidate in candidates for name in candidate.scorer.models().values())
    return list({model.revision: model for model in models}.values())


def warn_of_unfitted(candidates: Iterable[FittedDetector], monitor: Monitor) -> None:
    """For candidates that are about to be judged as they are."""
    for each in candidates:
        if isinstance(each.method, Detector) and each.method.classifier != LOGISTIC and not each.classifier:
            monitor.warn(f"{each.label} was not fitted, so its classifier plays no part in these scores.")


def cause_and_fix(error: BaseException) -> str | None:
    """None for a fault that nobody foresaw. Its own message might hold a text or a key, and so is never saved."""
    if isinstance(error, InputError):
        return str(error)
    if is_disk_full(error):
        return (
            "The disk is full. Free some space, or move --out or MGT_HOME to another disk, and run the same command "
            "to go on. mgt cache --clear frees space too, but drops the work done so far."
        )
    if isinstance(error, MemoryError) or is_out_of_memory(error):
        return f"Memory ran out. Use fewer texts with --limit, or a smaller batch. {SAVE_MEMORY}"
    return str(error) if isinstance(error, OSError) else None


def details(error: BaseException) -> str:
    """For the eyes of whoever started the run."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {str(error)[:500]}"


class Failures:
    """The detectors that have dropped out of a run. When none is left, the first one's error ends it."""

    def __init__(self, monitor: Monitor) -> None:
        self.reasons: dict[str, str] = {}
        self._monitor = monitor

    def run_isolated(
        self,
        candidates: Sequence[FittedDetector],
        work: Callable[[Sequence[FittedDetector]], Sequence[T]],
        *,
        others: bool = False,
    ) -> list[tuple[FittedDetector, T]]:
        """Each candidate that `work` succeeds for, with its result. `others` says that the run has more of them.

        They go together, as they share work. After a failure each goes alone, and the cache spares the repetition.
        """
        candidates = [each for each in candidates if each.label not in self.reasons]
        if candidates[1:] and not isinstance(together := self._attempt(candidates, work), Exception):
            return together
        done, errors = [], dict[str, Exception]()
        for each in candidates:
            if isinstance(alone := self._attempt([each], work), Exception):
                errors[each.label] = alone
            else:
                done += alone
        done = [(each, result) for each, result in done if each.label not in errors]
        if errors and not (done or others):
            raise next(iter(errors.values()))
        for label, error in errors.items():
            if (reason := cause_and_fix(error)) is None:
                self._monitor.log(f"{label}: {details(error)}")
            self.reasons[label] = reason or f"It raised an unexpected {type(error).__name__}: the log has the details."
            self._monitor.warn(f"{label} failed, and the run went on without it. {self.reasons[label]}")
        return done

    @staticmethod
    def _attempt(
        candidates: Sequence[FittedDetector], work: Callable[[Sequence[FittedDetector]], Sequence[T]]
    ) -> list[tuple[FittedDetector, T]] | Exception:
        try:
            return list(zip(candidates, work(candidates), strict=True))
        except Exception as error:
            if isinstance(error, Cancelled) or is_disk_full(error):
                raise
            traceback.clear_frames(error.__traceback__)  # they may hold the tensors that filled the memory
            return error
