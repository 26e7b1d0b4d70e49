"""From one detector's scores on one test set to its predictions and metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from mgt_core.contracts import HUMAN, MACHINE, Metric, Monitor, Record
from mgt_core.data.splits import families
from mgt_core.data.text import count_words, fingerprint
from mgt_core.models.scoring import Scored
from mgt_core.stats import decisions, ranking
from mgt_core.stats.intervals import Integers, proportion
from mgt_core.store.evaluations import Confusion, Cost, Prediction, Result
from mgt_core.workflows.candidates import Candidate


@dataclass(frozen=True)
class Bench:
    """A data set's test texts in each condition: None is the clean one, and the others are attacks."""

    name: str
    seed: int
    conditions: dict[str | None, list[Record]]

    @cached_property
    def records(self) -> dict[str, Record]:
        return {record.id: record for records in self.conditions.values() for record in records}

    @cached_property
    def words(self) -> dict[str, int]:
        return {id: count_words(record.text) for id, record in self.records.items()}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {id: fingerprint(record.text) for id, record in self.records.items()}

    @cached_property
    def _family_numbers(self) -> dict[str, int]:
        family = families(list(self.records.values()))
        numbers = {name: number for number, name in enumerate(sorted(set(family.values())))}
        return {id: numbers[name] for id, name in family.items()}

    def groups(self, ids: Sequence[str]) -> Integers:
        """What the bootstrap must draw together: a human text and everything made from it."""
        return np.array([self._family_numbers[id] for id in ids], np.int64)


def judge(
    bench: Bench, candidate: Candidate, scores: Mapping[str, Scored], folder: str | None, monitor: Monitor
) -> tuple[list[Result], list[Prediction]]:
    """A result for each condition, all at the candidate's one threshold."""
    results, predictions, caught = [], [], set[str]()
    for attack, records in bench.conditions.items():
        monitor.check()
        rows = [_prediction(bench, attack, record, candidate, scores[record.text]) for record in records]
        if attack is None:
            caught = {row.id for row in rows if row.label == MACHINE and row.prediction == MACHINE}
        scored = Counter(row.label for row in rows if not row.refused)
        refused = Counter(row.label for row in rows if row.refused)
        result = Result(
            dataset=bench.name,
            detector=candidate.label,
            attack=attack,
            seed=bench.seed,
            threshold=candidate.threshold,
            threshold_policy=candidate.policy,
            detector_folder=folder,
            cost=_cost([scores[record.text] for record in records]),
            n_human=scored[HUMAN],
            n_machine=scored[MACHINE],
            n_refused=refused.total(),
            n_refused_human=refused[HUMAN],
            n_refused_machine=refused[MACHINE],
            refusal_reasons=Counter(row.refused for row in rows if row.refused),
            confusion=_confusion(rows),
            metrics=_metrics(bench, rows, candidate),
        )
        _add_attack_success(result, bench, rows, caught)
        _warn(result, rows, monitor)
        results.append(result)
        predictions += rows
    return results, predictions


def _prediction(bench: Bench, attack: str | None, record: Record, candidate: Candidate, scored: Scored) -> Prediction:
    score, judgement = scored.score, candidate.judge(scored.score)
    return Prediction(
        id=record.id,
        dataset=bench.name,
        seed=bench.seed,
        detector=candidate.label,
        attack=attack,
        label=int(record.label == MACHINE),
        score=judgement.score,
        probability=judgement.probability,
        prediction=None if judgement.flagged is None else int(judgement.flagged),
        refused=score.refused,
        raw=score.raw,
        share_read=None if score.refused else score.share_read,
        words=bench.words[record.id],
        source=record.source,
        lang=record.lang,
        model=record.model,
        base_id=record.base_id,
        group=record.group,
        meta=_shareable(record.meta),
    )


def _shareable(meta: Mapping[str, Any]) -> dict[str, Any]:
    """A build's prompt quotes the human text, and predictions should be safe to share without the texts."""
    if not isinstance(generation := meta.get("generation"), dict):
        return dict(meta)
    return {**meta, "generation": {key: value for key, value in generation.items() if key != "prompt"}}


def _cost(scored: Sequence[Scored]) -> Cost | None:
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


def _confusion(rows: Sequence[Prediction]) -> Confusion | None:
    cells = Counter((row.label, row.prediction) for row in rows if row.prediction is not None)
    if not cells:
        return None
    return Confusion(
        true_human=cells[HUMAN, HUMAN],
        false_machine=cells[HUMAN, MACHINE],
        false_human=cells[MACHINE, HUMAN],
        true_machine=cells[MACHINE, MACHINE],
    )


def _metrics(bench: Bench, rows: Sequence[Prediction], candidate: Candidate) -> dict[str, Metric]:
    refused = np.array([bool(row.refused) for row in rows])
    metrics = {"refusal_rate": proportion(refused, bench.groups([r.id for r in rows]), bench.seed, "no texts")}
    rows = [row for row in rows if row.score is not None]
    if not rows:
        vector = f"its features give no score until they are fitted, and {candidate.unfitted}"
        reason = "every text was refused" if refused.all() else vector
        return metrics | dict.fromkeys((*ranking.KEYS, *decisions.KEYS), Metric(reason=reason))
    labels, groups = np.array([row.label == MACHINE for row in rows]), bench.groups([row.id for row in rows])
    humans = [bench.fingerprints[row.id] for row in rows if row.label == HUMAN]
    scores, copies = np.array([row.score for row in rows]), len(humans) - len(set(humans))
    metrics |= ranking.ranking_metrics(labels, scores, groups, bench.seed, copies)
    if candidate.threshold is None:
        return metrics | dict.fromkeys(decisions.KEYS, Metric(reason=candidate.unfitted))
    flagged = np.array([row.prediction == MACHINE for row in rows])
    return metrics | decisions.decision_metrics(labels, flagged, groups, bench.seed)


def _add_attack_success(result: Result, bench: Bench, rows: Sequence[Prediction], caught: set[str]) -> None:
    """The share of the texts caught when clean of which an attacked copy escapes. A refusal is an escape."""
    if result.attack is None or result.threshold is None:
        reason = "there is no attack" if result.attack is None else str(result.metrics["recall"].reason)
        result.metrics["asr"] = Metric(reason=reason)
        return
    copies = [row for row in rows if row.label == MACHINE and row.base_id in caught]
    bases = sorted({str(row.base_id) for row in copies})
    missed = {row.base_id for row in copies if row.prediction == HUMAN}
    refused = {row.base_id for row in copies if row.refused}
    escaped = np.array([base in missed or base in refused for base in bases], bool)
    result.n_caught_clean, result.n_evaded_by_refusal = len(bases), len(refused - missed)
    reason = "no attacked text has a clean form that was flagged"
    result.metrics["asr"] = proportion(escaped, bench.groups(bases), bench.seed, reason)


def _warn(result: Result, rows: Sequence[Prediction], monitor: Monitor) -> None:
    subject = f"{result.detector} on {result.dataset}" + (f" under {result.attack}" if result.attack else "")
    scores = [row.score for row in rows if row.score is not None]
    high = result.metrics["auroc"].high
    if result.n_refused == len(rows):
        monitor.warn(f"{subject} refused every text ({'; '.join(result.refusal_reasons)}).")
    elif len(scores) > 1 and len(set(scores)) == 1:
        monitor.warn(f"{subject} gave every text the same score.")
    elif high is not None and high < 0.5:
        monitor.warn(f"{subject} looks inverted: it scores human texts above machine texts.")
    if cut := sum(row.share_read is not None and row.share_read < 1 for row in rows):
        monitor.warn(f"{subject} read only the start of {cut:,} texts; predictions.csv gives the share read.")
