"""Noting which kinds and lengths of text a detector was calibrated on, and how each class scored."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.stats import fisher_exact

from mgt_core.contracts import HUMAN, MACHINE, Record
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.plugins import RecordDetector
from mgt_core.data.kinds import kind_of
from mgt_core.data.text import count_words
from mgt_core.stats.certification import MACHINES_NEEDED, human_limit
from mgt_core.store.certificates import Certificate, bands_between
from mgt_core.store.scope import HumanLimit, HumanScores, Scope
from mgt_core.workflows.candidates import Candidate

FEW_PER_CLASS = 20
"""Fewer calibration texts of a class give only a rough threshold."""

_MOST_IDENTIFIED = 3000
_EDGES = (100, 200)
_SURELY = 0.01

KindOf = Callable[[Record], str]
Scores = Sequence[tuple[Record, float]]


def kind_finder() -> KindOf:
    """Tells a record's language or kind, once for all the detectors that are fitted on it."""
    known: dict[str, str] = {}
    return lambda record: known.get(record.id) or known.setdefault(record.id, kind_of(record.text))


def scope_of(candidate: Candidate, scores: Scores, kind: KindOf) -> Scope | None:
    """From the fitted scores of the human texts that its threshold rests on, and of its machine calibration texts."""
    if not scores or isinstance(candidate.method, RecordDetector):
        return None
    by_kind = defaultdict(list)
    for record, value in heapq.nsmallest(_MOST_IDENTIFIED, scores, key=lambda pair: digest(pair[0].text)):
        by_kind[kind(record)].append((record, value))
    if candidate.certificate:
        shortages = _certified_kinds(candidate.certificate)
    else:
        shortages = _calibrated_kinds(by_kind, candidate.threshold or 0.0)
    kinds = sorted(name for name, why in shortages.items() if why is None)

    words = [count_words(record.text) for record, _ in scores]
    bands = bands_between(_EDGES)
    by_band = [[pair for pair, n in zip(scores, words, strict=True) if band.holds(n)] for band in bands]
    humans = [
        HumanScores(min_words=band.min_words, max_words=band.max_words, n_human=len(own), percentiles=_percentiles(own))
        for band, own in zip(bands, (_of_class(each, HUMAN) for each in by_band), strict=True)
        if len(own) >= FEW_PER_CLASS
    ]
    lengths = [n for (record, _), n in zip(scores, words, strict=True) if record.label == HUMAN]
    machines = [_of_class(own, MACHINE) for own in by_band]
    limits = _human_limits(machines, [_of_class(by_kind[name], MACHINE) for name in kinds])
    return Scope(
        kinds=kinds,
        refused_kinds={name: why for name, why in shortages.items() if why},
        shortest=min(lengths),
        longest=max(lengths),
        humans=humans,
        human_limits=[
            HumanLimit(min_words=band.min_words, max_words=band.max_words, score=limit)
            for band, limit in zip(bands, limits, strict=False)
        ],
        n_machine=sum(map(len, machines)),
        n_missed=sum(value < limit for own, limit in zip(machines, limits, strict=False) for value in own),
    )


def _of_class(scores: Scores, label: int) -> list[float]:
    return [value for record, value in scores if record.label == label]


def _percentiles(values: Sequence[float]) -> list[float]:
    return list(np.quantile(values, np.linspace(0, 1, 101), method="inverted_cdf").tolist())


def _certified_kinds(certificate: Certificate) -> dict[str, str | None]:
    """Why each kind gets no verdict at any length, or None if it gets one."""
    kinds = {name for band in certificate.bands for name in band.kinds}
    best = {name: max(certificate.bands, key=lambda band: band.kinds.get(name, 0)) for name in sorted(kinds)}
    return {name: certificate.shortage(name, band) for name, band in best.items()}


def _calibrated_kinds(by_kind: Mapping[str, Scores], threshold: float) -> dict[str, str | None]:
    """A kind needs enough texts of each class, and a threshold that treats its humans like the commonest kind's."""
    counts = {name: [len(_of_class(own, label)) for label in (HUMAN, MACHINE)] for name, own in by_kind.items()}
    # A calibration that is small as a whole still serves the kind that most of its texts have.
    needed = [min(FEW_PER_CLASS, math.ceil(sum(own) / 2)) for own in zip(*counts.values(), strict=True)]
    flagged = {name: sum(value > threshold for value in _of_class(own, HUMAN)) for name, own in by_kind.items()}
    commonest = max(sorted(counts), key=lambda name: counts[name][HUMAN])

    def shortage(name: str) -> str | None:
        humans, machines = counts[name]
        if humans < needed[HUMAN] or machines < needed[MACHINE]:
            return (
                f"a verdict needs a calibration on {needed[HUMAN]} human and {needed[MACHINE]} machine texts of that "
                f"kind, where this detector had {humans:,} and {machines:,}"
            )
        table = [[flagged[each], counts[each][HUMAN] - flagged[each]] for each in (name, commonest)]
        if fisher_exact(np.array(table), alternative="greater").pvalue < _SURELY:
            return (
                f"this detector's threshold was set mostly on other texts, and flags {flagged[name]:,} of its "
                f"{humans:,} human texts of that kind: calibrate one on that kind alone"
            )
        return None

    return {name: shortage(name) for name in sorted(counts)}


def _human_limits(by_band: Sequence[list[float]], by_kind: Sequence[list[float]]) -> list[float]:
    """A limit for each band, from the machine texts' scores. There are none without machine texts.

    A band with few texts must also meet the limit of all lengths together, and every band that of each language.
    """
    if not (everything := [value for own in by_band for value in own]):
        return []
    of_kinds = [own for own in by_kind if own] if len(by_kind) > 1 else []
    limits = []
    for own in by_band:
        groups = [own, *of_kinds] if len(own) >= MACHINES_NEEDED else [own, everything, *of_kinds]
        limits.append(min(human_limit(np.array(group)) for group in groups if group))
    return limits
