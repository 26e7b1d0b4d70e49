"""How far harmless preprocessing moves each detector, beside the gap between its human and machine scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from mgt_core.contracts import HUMAN, MACHINE, Record
from mgt_core.data.preprocessing import CHOICES
from mgt_core.data.text import count_words
from mgt_core.models.engine import LocalEngine
from mgt_core.models.scoring import Scored
from mgt_core.store.robustness import Sensitivity
from mgt_core.workflows.candidates import Candidate
from mgt_core.workflows.measuring import measure


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def sensitivities(
    dataset: str,
    records: Sequence[Record],
    scored: Sequence[tuple[Candidate, Mapping[str, Scored]]],
    engine: LocalEngine,
    min_words: int,
) -> list[Sensitivity]:
    """`scored` has each candidate's scores of the records as they are. Imported scores cannot be had anew."""
    scored = [(candidate, known) for candidate, known in scored if not candidate.imported]
    versions = {
        name: [replace(record, id=f"{name} {n}", text=change(record.text)) for n, record in enumerate(records)]
        for name, change in CHOICES.items()
    }
    new = [new for own in versions.values() for old, new in zip(records, own, strict=True) if new.text != old.text]
    measured = measure([each for each, _ in scored], new, engine, min_words, "Scoring preprocessed texts")
    return [
        _compare(dataset, choice, candidate, zip(records, own, strict=True), known, more)
        for (candidate, known), more in zip(scored, measured, strict=True)
        for choice, own in versions.items()
    ]


def _compare(
    dataset: str,
    choice: str,
    candidate: Candidate,
    pairs: Iterable[tuple[Record, Record]],
    known: Mapping[str, Scored],
    more: Mapping[str, Scored],
) -> Sensitivity:
    levels: dict[int | None, list[float]] = {HUMAN: [], MACHINE: []}
    shifts: dict[int | None, list[float]] = {HUMAN: [], MACHINE: []}
    changed = refused = flipped = 0
    for record, version in pairs:
        before = candidate.judge(known[record.id].score, count_words(record.text))
        after = candidate.judge(more.get(version.id, known[record.id]).score, count_words(version.text))
        if before.score is None:
            continue
        levels[record.label].append(before.score)
        if after.score is None:
            refused += 1
            continue
        shifts[record.label].append(after.score - before.score)
        changed += version.text != record.text
        flipped += before.flagged != after.flagged
    return Sensitivity(
        dataset=dataset,
        detector=candidate.label,
        choice=choice,
        n_texts=len(every := shifts[HUMAN] + shifts[MACHINE]),
        n_changed=changed,
        n_newly_refused=refused,
        n_flipped=None if candidate.threshold is None else flipped,
        gap=fmean(levels[MACHINE]) - fmean(levels[HUMAN]) if all(levels.values()) else None,
        mean_absolute_shift=_mean(list(map(abs, every))),
        human_shift=_mean(shifts[HUMAN]),
        machine_shift=_mean(shifts[MACHINE]),
    )
