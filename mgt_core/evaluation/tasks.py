"""What each task asks of the data and the detectors, and what it adds to a result. Detection adds nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from mgt_core.contracts import HUMAN, InputError, Monitor, Record
from mgt_core.contracts.settings import ATTRIBUTION, DETECTION, EDITING, SPANS, WINDOW_WORDS, TaskName
from mgt_core.data.authorship import generator_of
from mgt_core.data.dataset import Dataset
from mgt_core.data.splits import Splits
from mgt_core.detection import windows
from mgt_core.detection.fit import Policy
from mgt_core.detection.fitted import FittedDetector
from mgt_core.evaluation import attribution, editing, spans
from mgt_core.store.evaluations import Result
from mgt_core.store.predictions import Outcomes

_FEW_HUMANS = 0.2
_LACKS: dict[TaskName, Callable[[Sequence[Record]], str | None]] = {
    DETECTION: lambda records: None,
    SPANS: spans.lack,
    EDITING: editing.lack,
    ATTRIBUTION: attribution.lack,
}


def allowed_tasks(records: Sequence[Record]) -> list[TaskName]:
    """The tasks that can be done on these records alone. Attribution then needs two generators to tell apart."""
    has_rivals = len({generator_of(record) for record in records} - {None}) > 1
    return [name for name, lack in _LACKS.items() if not lack(records) and (has_rivals or name != ATTRIBUTION)]


@dataclass(frozen=True)
class Task:
    """A task with its options."""

    name: TaskName = DETECTION
    window: int = WINDOW_WORDS
    unknown: tuple[str, ...] = ()
    """The generators that attribution keeps out of training."""

    @property
    def needs_both_classes(self) -> bool:
        """Whether its detectors can be fitted only on data with human and machine texts."""
        return self.name in (DETECTION, EDITING)

    def prepared(self, dataset: Dataset, monitor: Monitor, *, to_train: bool = False) -> Dataset:
        """The data with all that the task measures against. It is an error if it does not allow the task."""
        # Marking can be learnt from whole texts, and false marks can be counted in human texts alone.
        if self.name == SPANS and (to_train or not dataset.counts()["machine"]):
            return dataset
        if lack := _LACKS[self.name](dataset.records):
            raise InputError(f"{dataset.name} does not allow the task {self.name}, as {lack}.")
        if self.name == EDITING:
            return replace(dataset, records=editing.with_distances(dataset.records, monitor))
        return dataset

    def for_training(self, splits: Splits, monitor: Monitor, *, certifies: bool) -> Splits:
        """The splits, with the training and validation texts that the task's detectors learn from."""
        if self.unknown:
            return attribution.without_generators(splits, self.unknown)
        humans, mixed = sum(r.label == HUMAN for r in splits.train), sum(bool(r.spans) for r in splits.train)
        # A certificate on parts of texts would not hold for whole ones.
        if self.name == SPANS and humans < _FEW_HUMANS * mixed and not certifies:
            monitor.warn("Few or no training texts are wholly human, so the human parts of the mixed ones are added.")
            train, validation = map(spans.with_human_parts, (splits.train, splits.validation))
            return replace(splits, train=train, validation=validation)
        return splits

    def policies(self, detectors: Sequence[FittedDetector], given: Mapping[str, Policy]) -> dict[str, Policy]:
        """Each original has several edits. A probability of one half would follow that mix, and flag nearly all."""
        untrained = {detector.label for detector in detectors if self.name == EDITING and not detector.folder}
        return {label: "youden" if policy is None and label in untrained else policy for label, policy in given.items()}

    def to_fit(self, detector: FittedDetector, has_fixed_threshold: bool) -> FittedDetector:
        """The detector as it is trained for the task. It is an error if it cannot do the task."""
        if self.name == ATTRIBUTION and not detector.names_classes:
            raise InputError(
                f"{detector.label} names no generator. For attribution, choose attribution-encoder or "
                f"attribution-features, which can read a zero-shot detector: attribution-features:members=[gltr]."
            )
        if self.name != SPANS or windows.gives_spans(detector):
            return detector
        if detector.method.imports_scores:
            raise InputError(f"{detector.label} has one score for each text, and cannot mark parts: leave it out.")
        if detector.folder or has_fixed_threshold:
            return detector
        return windows.to_learn_from_windows(detector, self.window)

    def check_options(self, detectors: Sequence[FittedDetector]) -> None:
        """Refuse an option that a trained detector cannot follow."""
        for detector in (detector for detector in detectors if detector.folder):
            if self.unknown:
                raise InputError(f"{detector.label} is trained already, so --unknown can keep nothing from it.")
            if self.window != WINDOW_WORDS and (words := windows.window_words(detector)) not in (None, self.window):
                raise InputError(f"{detector.label} was trained on windows of {words} words: leave --window out.")

    def to_test(self, detector: FittedDetector) -> FittedDetector:
        """The fitted detector as it is tested."""
        is_ready = self.name != SPANS or windows.gives_spans(detector)
        return detector if is_ready else windows.at_own_threshold(detector, self.window)

    def measure(self, result: Result, detector: FittedDetector, table: Outcomes, records: Mapping[str, Record]) -> None:
        """Add the task's metrics and counts to a result."""
        if self.name == SPANS:
            metrics, result.spans = spans.measure(table, records, windows.window_words(detector))
        elif self.name == EDITING:
            metrics, result.editing = editing.measure(table)
        elif self.name == ATTRIBUTION:
            metrics, result.attribution = attribution.measure(table, records)
        else:
            return
        result.metrics |= metrics
