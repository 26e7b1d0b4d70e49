"""From one detector's scores on one test set to its predictions and metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from mgt_core.contracts import HUMAN, MACHINE, Metric, Monitor, Record
from mgt_core.models.scoring import Scored
from mgt_core.stats import decisions, ranking
from mgt_core.stats.intervals import proportion
from mgt_core.store.evaluations import Confusion, Cost, Prediction, Result
from mgt_core.workflows.candidates import Candidate
from mgt_core.workflows.conditions import Bench
from mgt_core.workflows.robustness import Rows, add_attack_success


def judge(
    bench: Bench, candidate: Candidate, scores: Mapping[str, Scored], folder: str | None, monitor: Monitor
) -> tuple[list[Result], Rows]:
    """A result for each condition, all at the candidate's one threshold."""
    results, predictions = [], dict[str | None, list[Prediction]]()
    for attack, records in bench.conditions.items():
        monitor.check()
        rows = [_prediction(bench, attack, record, candidate, scores[record.id]) for record in records]
        predictions[attack] = rows
        scored = Counter(row.label for row in rows if not row.refused)
        refused = Counter(row.label for row in rows if row.refused)
        result = Result(
            dataset=bench.name,
            detector=candidate.label,
            attack=attack,
            defended=candidate.defence is not None,
            seed=bench.seed,
            threshold=candidate.threshold,
            threshold_policy=candidate.policy,
            detector_folder=folder,
            cost=_cost([scores[record.id] for record in records]),
            n_human=scored[HUMAN],
            n_machine=scored[MACHINE],
            n_refused=refused.total(),
            n_refused_human=refused[HUMAN],
            n_refused_machine=refused[MACHINE],
            refusal_reasons=Counter(row.refused for row in rows if row.refused),
            confusion=_confusion(rows),
            metrics=_metrics(bench, rows, candidate),
        )
        add_attack_success(result, bench, predictions)
        _warn(result, rows, monitor)
        results.append(result)
    return results, predictions


def _prediction(bench: Bench, attack: str | None, record: Record, candidate: Candidate, scored: Scored) -> Prediction:
    score, judgement = scored.score, candidate.judge(scored.score)
    return Prediction(
        id=record.id,
        dataset=bench.name,
        seed=bench.seed,
        detector=candidate.label,
        attack=attack,
        defended=candidate.defence is not None,
        label=int(record.label == MACHINE),
        score=judgement.score,
        probability=judgement.probability,
        prediction=None if judgement.flagged is None else int(judgement.flagged),
        refused=score.refused,
        raw=score.raw,
        share_read=None if score.refused else score.share_read,
        note=score.note,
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


def _warn(result: Result, rows: Sequence[Prediction], monitor: Monitor) -> None:
    subject = f"{result.detector}{' (defended)' * result.defended} on {result.dataset}" + (
        f" under {result.attack}" if result.attack else ""
    )
    scores = [row.score for row in rows if row.score is not None]
    high = result.metrics["auroc"].high
    if result.n_refused == len(rows):
        monitor.warn(f"{subject} refused every text ({'; '.join(result.refusal_reasons)}).")
    elif len(scores) > 1 and len(set(scores)) == 1:
        monitor.warn(f"{subject} gave every text the same score.")
    elif result.attack is None and high is not None and high < 0.5:
        monitor.warn(f"{subject} looks inverted: it scores human texts above machine texts.")
    if cut := sum(row.share_read is not None and row.share_read < 1 for row in rows):
        monitor.warn(f"{subject} read only the start of {cut:,} texts; predictions.csv gives the share read.")
