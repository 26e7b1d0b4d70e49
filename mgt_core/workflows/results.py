"""From one detector's scores on one test set to its predictions and metrics."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from mgt_core.contracts import HUMAN, MACHINE, Metric, Monitor
from mgt_core.data.columns import DOMAIN
from mgt_core.models.scoring import Scored
from mgt_core.stats import decisions, probabilities, ranking
from mgt_core.stats.intervals import proportion
from mgt_core.store.evaluations import Confusion, Cost, Result
from mgt_core.store.predictions import UNDECIDED, Answer, Outcomes, Subject
from mgt_core.store.robustness import HUMANS_TOO
from mgt_core.workflows.candidates import Candidate
from mgt_core.workflows.cautions import warn_of_result
from mgt_core.workflows.conditions import Bench
from mgt_core.workflows.robustness import Rows, add_attack_success
from mgt_core.workflows.scales import scale_of
from mgt_core.workflows.slices import members_of


def judge(
    bench: Bench, candidate: Candidate, scores: Mapping[str, Scored], folder: str | None, monitor: Monitor
) -> tuple[list[Result], Rows]:
    """A result for each condition, all at the threshold that the candidate brings."""
    results, predictions = [], dict[str | None, Outcomes]()
    scale = scale_of(candidate)
    for attack, subjects in bench.subjects.items():
        monitor.check()
        condition: dict[str, Any] = {
            "dataset": bench.name,
            "detector": candidate.label,
            "attack": attack,
            "seed": bench.seed,
        }
        condition["defended"] = candidate.defence is not None
        answers = (_answer(candidate, scores[subject.id], subject) for subject in subjects.items)
        predictions[attack] = own = Outcomes.of(subjects, answers, **condition)
        humans, machines = np.bincount(subjects.labels[~own.was_refused], minlength=2).tolist()
        refused = np.bincount(subjects.labels[own.was_refused], minlength=2).tolist()
        result = Result(
            **condition,
            threshold=candidate.threshold,
            threshold_policy=candidate.policy,
            typed_scale=scale,
            certificate=candidate.certificate,
            detector_folder=folder,
            cost=_cost([scores[subject.id] for subject in subjects.items]),
            n_human=humans,
            n_machine=machines,
            n_refused=sum(refused),
            n_refused_human=refused[HUMAN],
            n_refused_machine=refused[MACHINE],
            n_leaked=bench.leaked,
            refusal_reasons=Counter(filter(None, own.refused)),
            confusion=_confusion(own),
            metrics=_metrics(bench, own, candidate),
        )
        add_attack_success(result, predictions, bench.similarity_floor)
        warn_of_result(result, own, monitor)
        results.append(result)
    return results, predictions


def _answer(candidate: Candidate, scored: Scored, subject: Subject) -> Answer:
    score = scored.score
    found, share = candidate.judge(score, subject.words), None if score.refused else score.share_read
    return found.score, found.probability, found.flagged, score.refused, score.raw, share, found.threshold, found.note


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


def _confusion(own: Outcomes) -> Confusion | None:
    if not (decided := own.prediction != UNDECIDED).any():
        return None
    cells = np.bincount(2 * own.subjects.labels[decided] + own.prediction[decided], minlength=4).tolist()
    return Confusion(**dict(zip(("true_human", "false_machine", "false_human", "true_machine"), cells, strict=True)))


def _metrics(bench: Bench, own: Outcomes, candidate: Candidate) -> dict[str, Metric]:
    subjects, scored, seed = own.subjects, own.scored, bench.seed
    metrics = {"refusal_rate": proportion(own.was_refused, subjects.families, seed, "no texts")}
    if not scored.any():
        vector = f"its features give no score until they are fitted, and {candidate.unfitted}"
        absent = Metric(reason="every text was refused" if own.was_refused.all() else vector)
        return metrics | dict.fromkeys(
            (*ranking.KEYS, *ranking.RAID_KEYS, *decisions.KEYS, *probabilities.KEYS), absent
        )
    labels, scores, groups = subjects.labels[scored], own.score[scored], subjects.families[scored]
    humans = bench.copy_numbers[own.attack][scored & ~subjects.labels]
    metrics |= ranking.ranking_metrics(labels, scores, groups, seed, len(humans) - len(np.unique(humans)))

    if (own.attack or "").endswith(HUMANS_TOO):
        metrics |= dict.fromkeys(ranking.RAID_KEYS, Metric(reason="RAID's thresholds come from clean human texts"))
    elif not any(subject.source for subject in subjects.items):
        metrics |= dict.fromkeys(ranking.RAID_KEYS, Metric(reason="the data names no domains"))
    else:
        domains = {name: np.flatnonzero(inside[scored]) for name, inside in members_of(subjects, DOMAIN, None).items()}
        metrics |= ranking.raid_metrics(labels, scores, groups, domains, seed)

    if candidate.threshold is None:
        metrics |= dict.fromkeys(decisions.KEYS, Metric(reason=candidate.unfitted))
    else:
        metrics |= decisions.decision_metrics(labels, own.prediction[scored] == MACHINE, groups, seed)
    if candidate.calibration is None:
        return metrics | dict.fromkeys(
            probabilities.KEYS, Metric(reason="it was not calibrated, so it has no probability")
        )
    return metrics | probabilities.probability_metrics(labels, own.probability[scored], groups, seed)
