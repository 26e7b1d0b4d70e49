"""Whether results hold on other kinds of text: a fit on each value of a column, or without it, tested on each.

The column may have up to 30 values, and a fit needs ten training texts of each class. Every generator shares all human
texts. A zero-shot score does not depend on fitting, so only its rates at the threshold differ between the fits.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record
from mgt_core.contracts.events import silent
from mgt_core.contracts.records import smaller_class
from mgt_core.data.columns import OF_MACHINES, UNSTATED, find_column, one_spelling, shown, values_of
from mgt_core.data.splits import Splits
from mgt_core.detection.fit import FitSettings, fit
from mgt_core.detection.fitted import FittedDetector
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.conditions import TestSet
from mgt_core.evaluation.metrics import results_of
from mgt_core.evaluation.redacting import with_short_groups
from mgt_core.evaluation.tasks import Task
from mgt_core.stats.calibration import MIN_PER_CLASS
from mgt_core.store.evaluations import LeftOut, Transfer

MOST_VALUES = 30
_FEWEST_TEXTS = 5 * MIN_PER_CLASS
_KEYS = (
    *("auroc", "tpr@0.01", "accuracy", "recall", "fpr", "f1"),
    *("char_f1", "false_mark_rate", "distance_correlation", "macro_f1", "generator_accuracy", "human_named_rate"),
)


@dataclass(frozen=True)
class Division:
    """For each value of a column: the texts of its fit, and its test texts."""

    dataset: str
    column: str
    leaves_out: bool
    """Whether a value's fit has all the other values, or that one alone."""
    fits: dict[str, Splits]
    tests: dict[str, list[Record]]


def _by_value(
    records: Sequence[Record], column: str, value_of: Mapping[str, str], flag: str
) -> dict[str, list[Record]]:
    """Human texts have no generator, so every generator gets them all."""
    shared = column in OF_MACHINES
    values = sorted({value_of[record.id] for record in records if not shared or record.label == MACHINE})
    if len(values) > MOST_VALUES:
        raise InputError(f"The column {column} has {len(values):,} values, and {flag} takes up to {MOST_VALUES}.")
    return {v: [r for r in records if value_of[r.id] == v or (shared and r.label == HUMAN)] for v in values}


def divide(
    column: str, dataset: str, splits: Splits, monitor: Monitor, *, leaves_out: bool, with_texts: bool
) -> Division:
    """Divide the texts by a column. A value whose fit would have too few training texts is only tested on."""
    flag, how = ("--leave-out", "without") if leaves_out else ("--transfer", "on")
    if not splits.train:
        raise InputError(f"{flag} fits each detector anew, so it needs training texts and an untrained detector.")
    everything = [*splits.fitting, *splits.test]
    column, fits = find_column(column, everything, dataset), {}
    # With --train, a training text and a test text may have the same id.
    values = [each if with_texts else shown(column, each) for each in one_spelling(values_of(column, everything))]
    of_fitting = {record.id: value for record, value in zip(splits.fitting, values, strict=False)}
    of_test = {record.id: value for record, value in zip(splits.test, values[len(splits.fitting) :], strict=True)}
    has_humans = any(record.label == HUMAN for record in splits.train)
    for value, records in _by_value(splits.fitting, column, of_fitting, flag).items():
        if leaves_out and value == UNSTATED:
            continue
        ids = {r.id for r in records if not (leaves_out and column in OF_MACHINES and r.label == HUMAN)}
        train, validation = (
            [r for r in part if (r.id in ids) != leaves_out] for part in (splits.train, splits.validation)
        )
        if (smaller_class(train) if has_humans else len(train)) < _FEWEST_TEXTS:
            monitor.warn(f"Nothing is fitted {how} the {column} {value}: it lacks ten training texts of each class.")
        else:
            fits[value] = Splits(train, validation, [])
    tests = _by_value([record for record in splits.test if record.attack is None], column, of_test, flag)
    if not fits or len({*fits, *tests}) < 2:
        raise InputError(
            f"{flag} needs two values of {column} in {dataset}, and one with training texts of both classes."
        )
    return Division(dataset, column, leaves_out, fits, tests)


@dataclass(frozen=True)
class Refitter:
    """Fits a run's untrained detectors anew. The two lists of them differ only in their imported scores."""

    to_fit: Sequence[FittedDetector]
    to_test: Sequence[FittedDetector]
    task: Task
    settings: FitSettings
    scratch: Path
    engine: LocalEngine

    def transfers(self, division: Division) -> Iterator[Transfer]:
        """Fit on each value, and test on each."""
        for value, cell in self._refitted(division):
            yield Transfer(fitted_on=value, **cell)

    def left_out(self, division: Division, on_everything: Sequence[FittedDetector]) -> Iterator[LeftOut]:
        """Test on each value: first the run's own fits `on_everything`, and then a fit without each value."""
        titles = {detector.title for detector in self.to_fit}
        for cell in self._cells(division, [detector for detector in on_everything if detector.title in titles]):
            yield LeftOut(left_out=None, **cell)
        for value, cell in self._refitted(division):
            yield LeftOut(left_out=value, **cell)

    def _refitted(self, division: Division) -> Iterator[tuple[str, Mapping[str, Any]]]:
        monitor, settings, how = self.engine.monitor, self.settings, "without" if division.leaves_out else "on"
        worst_group = settings.target.worst_group if settings.target else None
        for value, splits in division.fits.items() if self.to_fit else ():
            monitor.log(f"Fitting {how} the {division.column} {value}.")
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder, monitor.about(f"Fitted {how} {value}"):
                folders = {each.title: Path(folder, str(number)) for number, each in enumerate(self.to_fit)}
                try:
                    fitted = fit(self.to_fit, folders, with_short_groups(splits, worst_group), settings, self.engine)
                    pairs = zip(fitted, self.to_test, strict=True)
                    detectors = [self.task.to_test(replace(f.detector, imported=own.imported)) for f, own in pairs]
                except InputError as problem:  # such as too few humans to certify on; the other rows still stand
                    monitor.warn(f"Nothing is fitted {how} the {division.column} {value}. {problem}")
                    continue
                cells = list(self._cells(division, detectors))
            yield from ((value, cell) for cell in cells)

    def _cells(self, division: Division, detectors: Sequence[FittedDetector]) -> Iterator[Mapping[str, Any]]:
        engine = self.engine
        tested = list({record.id: record for texts in division.tests.values() for record in texts}.values())
        measured = score_records(detectors, tested, engine, self.settings.min_words, "Scoring test texts")
        test_sets = {
            name: TestSet(division.dataset, engine.seed, {None: texts}) for name, texts in division.tests.items()
        }
        for detector, scores in zip(detectors, measured, strict=True):
            for value, test_set in test_sets.items():
                # The cells show their own counts, and the whole test set has had its warnings.
                [result], _ = results_of(test_set, detector, scores, None, silent(), self.task)
                cell = result.model_dump(include={"dataset", "detector", "defended", "n_human", "n_machine"})
                metrics = {key: result.metrics[key] for key in _KEYS if key in result.metrics}
                yield cell | {"column": division.column, "tested_on": value, "metrics": metrics}
