"""Whether results hold under harmless preprocessing, and when one domain or generator is fitted and another tested."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record, Score
from mgt_core.contracts.events import silent
from mgt_core.contracts.records import smaller_class
from mgt_core.data.columns import GENERATOR, find_column, shown, values_of
from mgt_core.data.splits import Splits
from mgt_core.detection.fit import FitSettings, fit
from mgt_core.detection.fitted import FittedDetector
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.evaluation.conditions import TestSet
from mgt_core.evaluation.metrics import results_of
from mgt_core.evaluation.redacting import with_short_groups
from mgt_core.stats.calibration import MIN_PER_CLASS
from mgt_core.store.evaluations import Sensitivity, Transfer
from mgt_core.text.normalise import CHOICES

MOST_VALUES = 30
_KEYS = ("auroc", "tpr@0.01", "accuracy", "recall", "fpr", "f1")


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def sensitivities(
    dataset: str,
    records: Sequence[Record],
    scored: Sequence[tuple[FittedDetector, Mapping[str, Score]]],
    engine: LocalEngine,
    min_words: int,
) -> list[Sensitivity]:
    """How far each preprocessing moves the scores that `scored` has of these records. Imported ones are left out."""
    scored = [(detector, known) for detector, known in scored if not detector.imported]
    pairs = {
        name: [(old, replace(old, id=f"{name} {n}", text=change(old.text))) for n, old in enumerate(records)]
        for name, change in CHOICES.items()
    }
    new = [new for of_choice in pairs.values() for old, new in of_choice if new.text != old.text]
    measured = score_records([each for each, _ in scored], new, engine, min_words, "Scoring preprocessed texts")
    return [
        _compare(dataset, choice, detector, pairs[choice], known, more)
        for (detector, known), more in zip(scored, measured, strict=True)
        for choice in CHOICES
    ]


def _compare(
    dataset: str,
    choice: str,
    detector: FittedDetector,
    pairs: Iterable[tuple[Record, Record]],
    known: Mapping[str, Score],
    more: Mapping[str, Score],
) -> Sensitivity:
    levels: dict[int | None, list[float]] = {HUMAN: [], MACHINE: []}
    shifts: dict[int | None, list[float]] = {HUMAN: [], MACHINE: []}
    changed = refused = flipped = 0
    for record, version in pairs:
        before = detector.calibrator.decide_text(known[record.id], record.text)
        after = detector.calibrator.decide_text(more.get(version.id, known[record.id]), version.text)
        if before.score is None:
            continue
        levels[record.label].append(before.score)
        if after.score is None:
            refused += 1
            continue
        shifts[record.label].append(after.score - before.score)
        changed += version.text != record.text
        flipped += before.prediction != after.prediction
    return Sensitivity(
        dataset=dataset,
        detector=detector.label,
        choice=choice,
        n_texts=len(every := shifts[HUMAN] + shifts[MACHINE]),
        n_changed=changed,
        n_newly_refused=refused,
        n_flipped=None if detector.threshold is None else flipped,
        gap=fmean(levels[MACHINE]) - fmean(levels[HUMAN]) if all(levels.values()) else None,
        mean_absolute_shift=_mean(list(map(abs, every))),
        human_shift=_mean(shifts[HUMAN]),
        machine_shift=_mean(shifts[MACHINE]),
    )


@dataclass(frozen=True)
class TransferPlan:
    """The training and the test texts that have each value of a column."""

    dataset: str
    column: str
    fitted_on: dict[str, Splits]
    tested_on: dict[str, list[Record]]


def _divide(records: Sequence[Record], column: str, with_texts: bool) -> dict[str, list[Record]]:
    """Human texts have no generator, so every generator gets them all."""
    names = [value if with_texts else shown(column, value) for value in values_of(column, records)]
    named = list(zip(names, records, strict=True))
    shared = column == GENERATOR
    values = sorted({value for value, record in named if not shared or record.label == MACHINE})
    if len(values) > MOST_VALUES:
        raise InputError(f"The column {column} has {len(values):,} values, and --transfer takes up to {MOST_VALUES}.")
    return {value: [r for name, r in named if name == value or (shared and r.label == HUMAN)] for value in values}


def plan_transfer(
    column: str, with_texts: bool, dataset: str, splits: Splits, detectors: Sequence[FittedDetector], monitor: Monitor
) -> TransferPlan:
    """Divide the texts by a column. A value with too few training texts is only tested on."""
    if not splits.train or all(detector.folder for detector in detectors):
        raise InputError("--transfer fits each detector anew, so it needs training texts and an untrained detector.")
    column = find_column(column, [*splits.fitting, *splits.test], dataset)
    fitted_on = {}
    for value, records in _divide(splits.fitting, column, with_texts).items():
        ids = {record.id for record in records}
        train, validation = ([r for r in part if r.id in ids] for part in (splits.train, splits.validation))
        if smaller_class(train) < 5 * MIN_PER_CLASS:
            monitor.warn(f"Nothing is fitted on the {column} {value}: it lacks ten training texts of each class.")
        else:
            fitted_on[value] = Splits(train, validation, [])
    tested_on = _divide([record for record in splits.test if record.attack is None], column, with_texts)
    if not fitted_on or len({*fitted_on, *tested_on}) < 2:
        raise InputError(
            f"--transfer needs two values of {column} in {dataset}, and one with training texts of both classes."
        )
    return TransferPlan(dataset, column, fitted_on, tested_on)


def transfer(
    plan: TransferPlan,
    to_fit: Sequence[FittedDetector],
    to_test: Sequence[FittedDetector],
    scratch: Path,
    settings: FitSettings,
    engine: LocalEngine,
) -> Iterator[Transfer]:
    """Fit on each value and test on each. The two lists of detectors differ only in their imported scores."""
    to_fit, to_test = ([each for each in given if not each.folder] for given in (to_fit, to_test))
    test_sets = {value: TestSet(plan.dataset, engine.seed, {None: texts}) for value, texts in plan.tested_on.items()}
    tested = list({record.id: record for texts in plan.tested_on.values() for record in texts}.values())
    worst_group = settings.target.worst_group if settings.target else None
    for value, splits in plan.fitted_on.items():
        engine.monitor.log(f"Transfer: fitting on the {plan.column} {value}.")
        with tempfile.TemporaryDirectory(dir=scratch) as folder, engine.monitor.about(f"Fitted on {value}"):
            folders = {each.title: Path(folder, str(number)) for number, each in enumerate(to_fit)}
            try:
                fitted = fit(to_fit, folders, with_short_groups(splits, worst_group), settings, engine)
            except InputError as problem:  # such as too few humans to certify on; the other rows still stand
                engine.monitor.warn(f"Nothing is fitted on the {plan.column} {value}. {problem}")
                continue
            detectors = [replace(f.detector, imported=c.imported) for f, c in zip(fitted, to_test, strict=True)]
            measured = score_records(detectors, tested, engine, settings.min_words, "Scoring test texts")
        for detector, scores in zip(detectors, measured, strict=True):
            for target, test_set in test_sets.items():
                # The cells show their own counts, and the whole test set has had its warnings.
                [result], _ = results_of(test_set, detector, scores, None, silent())
                yield Transfer(
                    **result.model_dump(include={"dataset", "detector", "defended", "n_human", "n_machine"}),
                    column=plan.column,
                    fitted_on=value,
                    tested_on=target,
                    metrics={key: result.metrics[key] for key in _KEYS},
                )
