"""Whether results hold under harmless preprocessing, such as lower-casing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from mgt_core.contracts import HUMAN, MACHINE, Record, Score
from mgt_core.detection.fitted import FittedDetector
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.store.evaluations import Sensitivity
from mgt_core.text.normalise import CHOICES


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
