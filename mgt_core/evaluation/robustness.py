"""How far attacks and harmless preprocessing move a detector. Each text is compared with its own clean form.

A text without a score is neither caught nor an escape. It leaves these rates, and is counted beside them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from mgt_core.contracts import HUMAN, MACHINE, Metric, Record, Score
from mgt_core.detection.fitted import FittedDetector
from mgt_core.detection.score import score_records
from mgt_core.engine.engine import LocalEngine
from mgt_core.stats.intervals import Flags, Integers, proportion
from mgt_core.stats.metrics import recovery
from mgt_core.store.analyses import HUMANS_TOO, NOT_TESTED, Sensitivity
from mgt_core.store.evaluations import Result
from mgt_core.store.predictions import Outcomes, Prediction
from mgt_core.text.normalise import CHOICES

KEYS = ("asr", "asr_similar", "caught_clean", "caught_attacked")
Rows = Mapping[str | None, Outcomes]
"""One detector's predictions, by condition."""
_UNPAIRED = "no attacked text has a verdict, and a clean form with one"


def untested(table: Outcomes) -> str | None:
    """If none of a condition's attacked texts has a score, the reason that it gives no figure."""
    if table.attack is None:
        return None
    labels = table.subjects.labels
    attacked = labels if labels.any() and not table.attack.endswith(HUMANS_TOO) else np.ones_like(labels)
    if not table.was_refused[attacked].all():
        return None
    reasons = Counter(table.refused[place] for place in np.flatnonzero(attacked).tolist())
    commonest = reasons.most_common(1)[0][0]
    return f"{NOT_TESTED}, as no attacked text has a score ({'mostly ' if len(reasons) > 1 else ''}{commonest})"


def _verdicts(rows: Rows, attack: str | None) -> dict[str | None, bool]:
    """Whether each machine text with a verdict was flagged."""
    machines = (row for row in (rows[attack].rows() if attack in rows else ()) if row.label == MACHINE)
    return {row.id: row.prediction == MACHINE for row in machines if row.prediction is not None}


def _paired(rows: Rows, attack: str) -> tuple[list[Prediction], Flags, Flags]:
    """The attacked machine texts with a verdict before and after the attack, and which were caught each time."""
    clean = _verdicts(rows, None)
    machines = (row for row in rows[attack].rows() if row.label == MACHINE)
    copies = [row for row in machines if row.prediction is not None and row.base_id in clean]
    before = np.array([clean[row.base_id] for row in copies], bool)
    return copies, before, np.array([row.prediction == MACHINE for row in copies], bool)


def _families(rows: Sequence[Prediction]) -> Integers:
    return np.array([row.family for row in rows], np.int64)


def add_attack_success(result: Result, rows: Rows, similarity_floor: float) -> None:
    """Complete a result with what its attack achieved. If it was not tested under that attack, it keeps no rate."""
    if reason := untested(rows[result.attack]):
        absent = dict.fromkeys([*result.metrics, *KEYS], Metric(reason=reason))
        result.metrics, result.confusion = absent | {"refusal_rate": result.metrics["refusal_rate"]}, None
    if result.attack is None or result.threshold is None:
        why = "there is no attack" if result.attack is None else str(result.metrics["recall"].reason)
        result.metrics |= dict.fromkeys(KEYS, Metric(reason=why))
        return
    copies, before, after = _paired(rows, result.attack)
    result.metrics["caught_clean"] = proportion(before, _families(copies), result.seed, reason or _UNPAIRED)
    result.metrics["caught_attacked"] = proportion(after, _families(copies), result.seed, reason or _UNPAIRED)

    at_stake = [row for row, caught in zip(copies, before, strict=True) if caught]
    escapes = [row for row in at_stake if row.prediction != MACHINE]
    bases = sorted({row.base_id: row for row in at_stake}.values(), key=lambda row: str(row.base_id))

    def rate(escaped: Sequence[Prediction]) -> Metric:
        gone = {row.base_id for row in escaped}
        hits = np.array([row.base_id in gone for row in bases], bool)
        none = reason or "no attacked text has a score, and a clean form that was flagged"
        return proportion(hits, _families(bases), result.seed, none)

    similarity = {row.id: (row.facts("attack") or {}).get("similarity") for row in copies}
    result.metrics["asr"] = rate(escapes)
    result.metrics["asr_similar"] = (
        rate([row for row in escapes if (s := similarity[row.id]) is not None and s >= similarity_floor])
        if not copies or any(each is not None for each in similarity.values())
        else Metric(reason="similarity was not measured; pass --damage similarity")
    )
    clean, attacked = _verdicts(rows, None), rows[result.attack].rows()
    result.n_caught_clean, result.n_evaded_by_refusal = len(bases), 0
    result.n_unscored = sum(1 for row in attacked if row.label == MACHINE and row.refused and clean.get(row.base_id))
    result.n_newly_caught = len({row.base_id for row, new in zip(copies, after & ~before, strict=True) if new})


def add_recovery(result: Result, plain: Rows, defended: Rows) -> None:
    """For a defended result, on the texts that the undefended one compares, if they have a verdict here too."""
    if result.attack is None:
        return
    copies, clean, attacked = _paired(plain, result.attack)
    verdicts = _verdicts(defended, result.attack)
    judged = np.array([row.id in verdicts for row in copies], bool)
    if not judged.any():
        reason = result.metrics["recall"].reason or untested(plain[result.attack]) or _UNPAIRED
        result.metrics |= dict.fromkeys(("caught_defended", "recovery"), Metric(reason=reason))
        return
    caught = np.array([verdicts[row.id] for row in copies if row.id in verdicts], bool)
    groups = _families(copies)[judged]
    result.metrics["caught_defended"] = proportion(caught, groups, result.seed, _UNPAIRED)
    result.metrics["recovery"] = recovery(clean[judged], attacked[judged], caught, groups, result.seed)


def recount(results: Sequence[Result], outcomes: Sequence[Outcomes], similarity_floor: float) -> bool:
    """Work out anew the stored results that took attacked texts without a score for escapes. Say if there were any."""
    rows = defaultdict[tuple[str, str, bool], dict[str | None, Outcomes]](dict)
    for table in outcomes:
        rows[table.dataset, table.detector, table.defended][table.attack] = table
    stale = [r for r in results if r.n_refused_machine and r.n_caught_clean is not None and r.n_unscored is None]
    for result in stale:
        add_attack_success(result, rows[result.dataset, result.detector, result.defended], similarity_floor)
    touched = {(result.dataset, result.detector, result.attack) for result in stale}
    for r in results:
        if "recovery" in r.metrics and (r.dataset, r.detector, r.attack) in touched:
            add_recovery(r, rows[r.dataset, r.detector, False], rows[r.dataset, r.detector, True])
    return bool(stale)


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
    versions = {
        name: [replace(record, id=f"{name} {n}", text=change(record.text)) for n, record in enumerate(records)]
        for name, change in CHOICES.items()
    }
    new = [
        new for changed in versions.values() for old, new in zip(records, changed, strict=True) if new.text != old.text
    ]
    measured = score_records([each for each, _ in scored], new, engine, min_words, "Scoring preprocessed texts")
    return [
        _compare(dataset, choice, detector, zip(records, changed, strict=True), known, more)
        for (detector, known), more in zip(scored, measured, strict=True)
        for choice, changed in versions.items()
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
