"""A detector with whatever was fitted for it, and how a run goes on without a detector that fails."""

import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from mgt_core.contracts import Cancelled, Detector, InputError, Monitor, Score, Span, TrainableDetector
from mgt_core.contracts.detectors import LOGISTIC
from mgt_core.detection.calibrator import Calibrator
from mgt_core.engine.engine import LocalEngine
from mgt_core.models.costs import SAVE_MEMORY, is_out_of_memory
from mgt_core.models.hub import named_files
from mgt_core.store.calibration import PassageCheck
from mgt_core.store.detections import FalsePositives
from mgt_core.store.detectors import weights_of
from mgt_core.store.files import is_disk_full
from mgt_core.store.runs import ModelInfo
from mgt_core.text.defence import VERSION as DEFENCE_VERSION
from mgt_core.text.defence import Defence
from mgt_core.text.offsets import OffsetMap
from mgt_core.text.segment import collapse_whitespace, collapse_whitespace_with_offsets, unusable

T = TypeVar("T")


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
                f"{self.label} must be trained first. Run mgt train DATA -d {self.label} --out DIR, or use the "
                "Train tab, and give that folder as the detector."
            )
        return self.method.load(weights_of(self.folder))

    @property
    def scorer_or_recipe(self) -> Detector | TrainableDetector:
        """What will run next, and so names the models that are needed."""
        return self.scorer if self.folder else self.method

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

    def preprocess(self, text: str) -> str:
        """The form of a text that its scorer is given."""
        text = self.defence.apply(text) if self.defence and not unusable(text) else text
        return collapse_whitespace(text) if self.collapses_whitespace else text

    def original_spans(self, text: str, spans: Sequence[Span]) -> tuple[Span, ...]:
        """Spans that were found in the preprocessed text, in characters of the text as it was given."""
        offsets = OffsetMap()
        if self.defence:
            text, offsets = self.defence.apply_with_offsets(text)
        if self.collapses_whitespace:
            offsets = offsets.then(collapse_whitespace_with_offsets(text)[1])
        return offsets.to_original(spans)

    def calibrated(self, **changes: Any) -> Self:
        """A copy with these fields of its calibrator changed."""
        return replace(self, calibrator=replace(self.calibrator, **changes))

    def versions(self) -> dict[str, Any]:
        """The fields of a `Fit` that say which code gives its numbers, beside the method's version."""
        user_code = {}
        for method in (self.method, *self.scorer.built_on()):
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


def cause_and_fix(error: BaseException) -> str | None:
    """An error in words for the user. It is None for an unforeseen one, whose message might hold a text or a key."""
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
    """An unforeseen error and its place. It is shown to whoever started the run, and never saved."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {str(error)[:500]}"


class Failures:
    """The detectors that have dropped out of a run, with their reasons."""

    def __init__(self, monitor: Monitor) -> None:
        self.reasons: dict[str, str] = {}
        self._monitor = monitor

    def survivors(self, detectors: Iterable[FittedDetector]) -> list[FittedDetector]:
        """Those that have not failed."""
        return [detector for detector in detectors if detector.label not in self.reasons]

    def run_isolated(
        self,
        detectors: Sequence[FittedDetector],
        work: Callable[[Sequence[FittedDetector]], Sequence[T]],
        *,
        others: bool = False,
    ) -> list[tuple[FittedDetector, T]]:
        """Each detector that `work` succeeds for, with its result. One that fails drops out of the run.

        They first go together, as they share work. After a failure each goes alone, and the cache spares the
        repetition. If all fail, the first error is raised, unless the run has `others`.
        """
        detectors = self.survivors(detectors)
        done, errors = list[tuple[FittedDetector, T]](), dict[str, Exception]()
        attempts = [detectors] if detectors else []
        while attempts:
            team = attempts.pop(0)
            try:
                done += list(zip(team, work(team), strict=True))
            except Exception as error:
                if isinstance(error, Cancelled) or is_disk_full(error):
                    raise
                traceback.clear_frames(error.__traceback__)  # they may hold the tensors that filled the memory
                if len(team) > 1:
                    attempts = [[each] for each in team]
                else:
                    errors[team[0].label] = error
        done = [(each, result) for each, result in done if each.label not in errors]
        if errors and not (done or others):
            raise next(iter(errors.values()))
        for label, failure in errors.items():
            if (reason := cause_and_fix(failure)) is None:
                self._monitor.log(f"{label}: {details(failure)}")
                reason = f"It raised an unexpected {type(failure).__name__}: the log has the details."
            self.reasons[label] = reason
            self._monitor.warn(f"{label} failed, and the run went on without it. {reason}")
        return done
