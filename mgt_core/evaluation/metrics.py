"""From one detector's scores on one test set to its predictions, metrics, cautions and worst errors.

An attacked text is compared with its own clean form. One without a score is neither caught nor an escape: it leaves
those rates, and is counted beside them.

| Key | Meaning |
|---|---|
| `caught_clean`, `caught_attacked` | the share of the copies that are flagged before, and after, the attack |
| `asr` | of the texts flagged when clean, the share with a copy that escapes. It rises with `--variants` |
| `asr_similar` | the same, counting only copies above `--similarity-floor`. It needs `--damage similarity` |
| `caught_defended` | the share of the same copies that are flagged behind the defence |
| `recovery` | (defended - attacked) / (clean - attacked). It can fall outside 0 to 1 |

Damage is `edit_rate` and `word_edit_rate` (Levenshtein's distance over the clean length), `length_ratio`,
`reading_ease_change` (Flesch), `perplexity_ratio` and `similarity` (the cosine of embeddings). The last three stand in
for a reader, so they see the text after the defence and without accents.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import fisher_exact

from mgt_core.contracts import HUMAN, MACHINE, Metric, Monitor, Record, Score
from mgt_core.data.columns import DOMAIN, shown, values_of
from mgt_core.detection.fitted import Calibrator, FittedDetector
from mgt_core.detection.thresholds import scale_of
from mgt_core.evaluation.analyses import members_of
from mgt_core.evaluation.conditions import TestSet
from mgt_core.evaluation.fidelity import is_intact
from mgt_core.evaluation.tasks import Task
from mgt_core.stats import metrics as stats
from mgt_core.stats.intervals import Flags, Integers, numbered, proportion
from mgt_core.stats.metrics import DECISION_KEYS, LEVEL, PROBABILITY_KEYS, RAID_KEYS, RANKING_KEYS
from mgt_core.store.calibration import percent
from mgt_core.store.evaluations import HUMANS_TOO, NOT_TESTED, Confusion, Cost, Mistake, Result
from mgt_core.store.predictions import UNDECIDED, Outcomes, Prediction
from mgt_core.text.segment import count_words

FEW_TEXTS = 30
_REFUSAL_GAP = 0.02
_OF_EACH_CLASS = 3
_CHARACTERS = 1500
_ATTACK_KEYS = ("asr", "asr_intact", "asr_similar", "caught_clean", "caught_attacked")
Rows = Mapping[str | None, Outcomes]
"""One detector's predictions, by condition."""
_UNPAIRED = "no attacked text has a verdict, and a clean form with one"


def _warn_of_result(result: Result, table: Outcomes, monitor: Monitor) -> None:
    name = f"{result.detector} (defended)" if result.defended else result.detector
    subject = f"{name} on {result.dataset}" + (f" under {result.attack}" if result.attack else "")
    if result.untested:
        monitor.warn(f"{subject}: {result.untested}.")
        return
    scores, high = table.score[table.scored], result.metrics["auroc"].high
    if table.was_refused.all():
        monitor.warn(f"{subject} refused every text ({'; '.join(result.refusal_reasons)}).")
    elif len(scores) > 1 and np.ptp(scores) == 0:
        monitor.warn(f"{subject} gave every text the same score.")
    elif result.attack is None and high is not None and high < 0.5:
        monitor.warn(f"{subject} looks inverted: it scores human texts above machine texts.")
    if cut := int((table.share_read < 1).sum()):
        monitor.warn(f"{subject} read only the start of {cut:,} texts; predictions.csv gives the share read.")

    counts = [[result.n_refused_human, result.n_human], [result.n_refused_machine, result.n_machine]]
    if result.n_refused and all(map(sum, counts)):
        human, machine = (refused / (refused + scored) for refused, scored in counts)
        if abs(human - machine) >= _REFUSAL_GAP and fisher_exact(np.array(counts)).pvalue < LEVEL:
            monitor.warn(
                f"{subject} refused {percent(human)} of the human texts but {percent(machine)} of the machine texts, "
                "so its rates describe only the texts that it accepts."
            )
    if result.certificate:
        for band in (band for band in result.certificate.bands if band.threshold is None):
            if count := sum(map(band.holds, table.subjects.words[table.scored].tolist())):
                monitor.warn(f"{subject} is not certified for {band.name}, the length of {count:,} test texts.")
        if (column := result.certificate.column) and result.certificate.groups:
            tested = {*values_of(column, [each for each in table.subjects.items if each.label == HUMAN])}
            known = {shown(column, group) for group in result.certificate.groups}
            if new := sorted({shown(column, value) for value in tested} - known):
                whose = f"whose {column} is {' or '.join(new[:5])}"
                monitor.warn(f"{subject} is not certified for the human texts {whose}.")
    if result.attack is None:
        labels, families = table.subjects.labels, table.subjects.families
        sizes = {name: numbered(families[side])[0] for name, side in (("human", ~labels), ("machine", labels))}
        few = [f"{n} unrelated {name} text{'s' if n > 1 else ''}" for name, n in sizes.items() if 0 < n < FEW_TEXTS]
        if few:
            monitor.warn(f"Only {' and '.join(few)} were tested in “{result.dataset}”: too few to conclude from.")


def results_of(
    test_set: TestSet,
    detector: FittedDetector,
    scores: Mapping[str, Score],
    folder: str | None,
    monitor: Monitor,
    task: Task | None = None,
) -> tuple[list[Result], Rows]:
    """A result for each condition, all at the threshold that the detector brings."""
    results, predictions = [], dict[str | None, Outcomes]()
    scale, calibrator = scale_of(detector), detector.calibrator
    group_of, languages = functools.cache(calibrator.group_of), test_set.languages if calibrator.needs_language else {}
    shared = {"dataset": test_set.name, "seed": test_set.seed, "detector": detector.label}

    def lead(record: Record) -> float | None:
        decision = calibrator.decide(scores[record.id], group_of(count_words(record.text), languages.get(record.id)))
        return None if decision.score is None else decision.score - (decision.threshold or 0)

    for attack, subjects in test_set.subjects_for(lead).items():
        monitor.check()
        condition: dict[str, Any] = {**shared, "attack": attack, "defended": detector.defence is not None}
        groups = (group_of(subject.words, languages.get(subject.id)) for subject in subjects.items)
        tested = [scores[subject.id] for subject in subjects.items]
        predictions[attack] = table = Outcomes.of(subjects, map(calibrator.decide, tested, groups), **condition)
        humans, machines = np.bincount(subjects.labels[~table.was_refused], minlength=2).tolist()
        refused = np.bincount(subjects.labels[table.was_refused], minlength=2).tolist()
        result = Result(
            **condition,
            threshold=calibrator.threshold,
            threshold_policy=calibrator.policy,
            typed_scale=scale,
            certificate=calibrator.certificate,
            detector_folder=folder,
            cost=_cost(tested),
            n_human=humans,
            n_machine=machines,
            n_refused=sum(refused),
            n_refused_human=refused[HUMAN],
            n_refused_machine=refused[MACHINE],
            n_leaked=test_set.leaked,
            refusal_reasons=Counter(filter(None, table.refused)),
            confusion=_confusion(table),
            metrics=_metrics(test_set, table, calibrator),
        )
        if task:
            task.measure(result, detector, table, test_set.records)
        add_attack_success(result, predictions, test_set.similarity_floor)
        _warn_of_result(result, table, monitor)
        results.append(result)
    return results, predictions


def _cost(scored: Sequence[Score]) -> Cost | None:
    usages = [each.usage for each in scored if each.usage]
    if not usages:
        return None
    seconds = max(fmean(usage.seconds for usage in usages), 1e-9)
    return Cost(
        latency_ms=1000 * seconds,
        texts_per_second=1 / seconds,
        peak_memory_mb=max(usage.peak_bytes for usage in usages) / 1e6,
        peak_gpu_memory_mb=max(usage.gpu_bytes for usage in usages) / 1e6 or None,
        device=" and ".join(sorted({usage.device for usage in usages})),
    )


def _confusion(table: Outcomes) -> Confusion | None:
    if not (decided := table.prediction != UNDECIDED).any():
        return None
    cells = np.bincount(2 * table.subjects.labels[decided] + table.prediction[decided], minlength=4).tolist()
    return Confusion(**dict(zip(("true_human", "false_machine", "false_human", "true_machine"), cells, strict=True)))


def _absent(keys: Sequence[str], reason: str) -> dict[str, Metric]:
    return dict.fromkeys(keys, Metric(reason=reason))


def _metrics(test_set: TestSet, table: Outcomes, calibrator: Calibrator) -> dict[str, Metric]:
    subjects, scored, seed = table.subjects, table.scored, test_set.seed
    metrics = {"refusal_rate": proportion(table.was_refused, subjects.families, seed, "no texts")}
    if not scored.any():
        vector = f"its features give no score until they are fitted, and {calibrator.unfitted}"
        reason = "every text was refused" if table.was_refused.all() else vector
        return metrics | _absent((*RANKING_KEYS, *RAID_KEYS, *DECISION_KEYS, *PROBABILITY_KEYS), reason)
    labels, scores, groups = subjects.labels[scored], table.score[scored], subjects.families[scored]
    is_human = scored & ~subjects.labels
    humans = [test_set.copy_numbers[subjects.items[place].id] for place in np.flatnonzero(is_human).tolist()]
    metrics |= stats.ranking_metrics(labels, scores, groups, seed, len(humans) - len(set(humans)))

    if (table.attack or "").endswith(HUMANS_TOO):
        metrics |= _absent(RAID_KEYS, "RAID's thresholds come from clean human texts")
    elif not any(subject.source for subject in subjects.items):
        metrics |= _absent(RAID_KEYS, "the data names no domains")
    else:
        domains = {name: np.flatnonzero(inside[scored]) for name, inside in members_of(subjects, DOMAIN, None).items()}
        metrics |= stats.raid_metrics(labels, scores, groups, domains, seed)

    if calibrator.threshold is None:
        metrics |= _absent(DECISION_KEYS, calibrator.unfitted)
    else:
        metrics |= stats.decision_metrics(labels, table.prediction[scored] == MACHINE, groups, seed)
    if calibrator.calibration is None:
        return metrics | _absent(PROBABILITY_KEYS, "it was not calibrated, so it has no probability")
    return metrics | stats.probability_metrics(labels, table.probability[scored], groups, seed)


def mistakes_of(table: Outcomes, records: Mapping[str, Record]) -> Iterator[Mistake]:
    """The texts furthest on the wrong side of their threshold, or without one, at the wrong end of the scale."""
    subjects, distance = table.subjects, table.score - np.nan_to_num(table.threshold)
    for label, sign in ((HUMAN, -1), (MACHINE, 1)):
        wrong = np.flatnonzero(table.scored & (subjects.labels == label) & (table.prediction != label))
        for place in wrong[np.lexsort([subjects.families[wrong], sign * distance[wrong]])][:_OF_EACH_CLASS]:
            subject, probability = subjects.items[place], float(table.probability[place])
            text = records[subject.id].text
            yield Mistake(
                dataset=table.dataset,
                detector=table.detector,
                defended=table.defended,
                id=subject.id,
                label=label,
                score=float(table.score[place]),
                probability=None if math.isnan(probability) else probability,
                words=subject.words,
                text=text[:_CHARACTERS] + ("…" if text[_CHARACTERS:] else ""),
            )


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
        absent = _absent([*result.metrics, *_ATTACK_KEYS], reason)
        result.metrics, result.confusion = absent | {"refusal_rate": result.metrics["refusal_rate"]}, None
        result.spans = result.editing = result.attribution = None
    if result.attack is None or result.threshold is None:
        why = "there is no attack" if result.attack is None else str(result.metrics["recall"].reason)
        result.metrics |= _absent(_ATTACK_KEYS, why)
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
    intact = [(row, is_intact(row.facts("attack") or {}, similarity_floor)) for row in escapes]
    whole = [row for row, is_whole in intact if is_whole]
    # An escape whose damage is not known could count either way, unless another copy of its text settles that.
    if unknown := {row.base_id for row, is_whole in intact if is_whole is None} - {row.base_id for row in whole}:
        result.metrics["asr_intact"] = Metric(reason=f"the meaning of {len(unknown):,} escaped texts was not checked")
    else:
        result.metrics["asr_intact"], result.n_escaped_intact = rate(whole), len({row.base_id for row in whole})
    result.n_escaped = len({row.base_id for row in escapes})
    result.metrics["asr_similar"] = (
        rate([row for row in escapes if (s := similarity[row.id]) is not None and s >= similarity_floor])
        if all(each is not None for each in similarity.values())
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
        result.metrics |= _absent(("caught_defended", "recovery"), reason)
        return
    caught = np.array([verdicts[row.id] for row in copies if row.id in verdicts], bool)
    groups = _families(copies)[judged]
    result.metrics["caught_defended"] = proportion(caught, groups, result.seed, _UNPAIRED)
    result.metrics["recovery"] = stats.recovery(clean[judged], attacked[judged], caught, groups, result.seed)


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
