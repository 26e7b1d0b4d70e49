"""The calibrator: thresholds for each language and length, and the texts that each of them rests on."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import fisher_exact

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record, Score
from mgt_core.contracts.digests import digest
from mgt_core.data.columns import find_column, values_of
from mgt_core.data.partition import Splits
from mgt_core.data.splits import families
from mgt_core.detection.fitted import FittedDetector
from mgt_core.stats.calibration import MACHINES_NEEDED, Unfittable, certified_threshold, human_limit, humans_needed
from mgt_core.store.calibration import CERTIFIED, Band, Certificate, HumanLimit, HumanScores, Scope, bands_between, rate
from mgt_core.text.language import kind_of
from mgt_core.text.segment import count_words
from mgt_core.workflows.config import Fits

FEW_PER_CLASS = 20
"""Fewer calibration texts of a class give only a rough threshold."""
_MOST_IDENTIFIED = 3000
_EDGES = (100, 200)
_SURELY = 0.01
KindOf = Callable[[Record], str]
Scores = Sequence[tuple[Record, float]]

# The share of further humans that is set aside, as the detector may refuse some.
_SPARE = 0.1


def kind_finder() -> KindOf:
    """Tells a record's language or kind, once for all the detectors that are fitted on it."""
    known: dict[str, str] = {}
    return lambda record: known.get(record.id) or known.setdefault(record.id, kind_of(record.text))


def scope_of(candidate: FittedDetector, scores: Scores, kind: KindOf) -> Scope | None:
    """From the fitted scores of the human texts that its threshold rests on, and of its machine calibration texts."""
    if not scores or candidate.method.imports_scores:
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


class Certifier:
    """The guarantee needs independent texts, so a family of related texts counts as one."""

    def __init__(self, parts: Splits, config: Fits, kind: KindOf, monitor: Monitor) -> None:
        self._parts, self._config, self._kind, self._monitor = parts, config, kind, monitor
        self._fpr = config.certified_fpr or 0
        self._needed = humans_needed(self._fpr, config.confidence)
        self._family = families(parts.fitting)
        self.humans = [record for record in parts.fitting if record.label == HUMAN]
        self._column = config.worst_group and self.humans and find_column(config.worst_group, self.humans, "The data")
        self._units = sorted({self._family[r.id] for r in self.humans}, key=lambda n: digest("certify", config.seed, n))
        if len(self._units) < self._needed:
            raise InputError(f"{self._shortage(len(self._units))}. {self._remedy}")

    @property
    def _remedy(self) -> str:
        more = "Give more human texts, or raise --fpr."
        return more + " --split none also uses those of the test split, in mgt train." * bool(self._parts.test)

    def _shortage(self, count: int, where: str = "") -> str:
        return (
            f"Certifying a false-positive rate of {rate(self._fpr)} with {rate(self._config.confidence)} "
            f"confidence needs {self._needed:,} unrelated human texts, and there are {count:,}{where}"
        )

    def set_aside(self, name: str) -> tuple[Splits, list[Record]]:
        """For a detector whose scores are themselves fitted: the texts to fit on, and the humans to certify on."""
        count = max(round(self._needed * (1 + _SPARE)), len(self._units) // 2)
        if len(self._units) < count + self._needed // 10:
            raise InputError(
                f"{name} is fitted on human texts, and can be certified only on others: {count:,} are set aside for "
                f"that, which leaves too few of the {len(self._units):,}. {self._remedy}"
            )
        aside, parts = set(self._units[:count]), self._parts
        train, validation = (
            [r for r in own if self._family[r.id] not in aside] for own in (parts.train, parts.validation)
        )
        self._monitor.log(f"{count:,} human texts, with those related to them, are kept from {name} to certify it.")
        return Splits(train, validation, parts.test), [
            record for record in self.humans if self._family[record.id] in aside
        ]

    def certify(
        self, candidate: FittedDetector, humans: Sequence[Record], scores: Mapping[str, Score]
    ) -> FittedDetector:
        """Raises `Unfittable` if no band has enough scored texts."""
        ordered = sorted(humans, key=lambda record: digest("certify", self._config.seed, record.text))
        scored = [(r, value) for r in ordered if (value := candidate.judge(scores[r.id]).score) is not None]
        if not scored and not all(scores[record.id].refused for record in humans):
            raise Unfittable("its features give no score until they are fitted on both classes")
        words = [count_words(record.text) for record, _ in scored]
        bands = []
        for band in bands_between(self._config.bands):
            own = [each for each, length in zip(scored, words, strict=True) if band.holds(length)]
            band = self._band(band, own)
            bands.append(band if candidate.method.imports_scores else self._for_each_kind(band, own))
        found = [band.threshold for band in bands if band.threshold is not None]
        if not found:
            raise Unfittable("c" + self._lack(max(bands, key=lambda band: band.n_human))[1:])
        for band in bands:
            if band.threshold is None:
                self._monitor.warn(f"{candidate.title} is not certified for {band.name}. {self._lack(band)}.")
        certificate = Certificate(
            fpr=self._fpr,
            confidence=self._config.confidence,
            n_needed=self._needed,
            column=self._column or None,
            groups=sorted({*values_of(self._column, self.humans)}) if self._column else [],
            related=sum(band.n_human for band in bands) < len(scored),
            bands=bands,
        )
        if (tied := sum(value == max(found) for _, value in scored)) > 1 and max(found) == max(v for _, v in scored):
            self._monitor.warn(
                f"{tied:,} human texts share the highest score of {candidate.title}, which is its threshold. If its "
                "scale ends there, it will never flag a text."
            )
        # An uncertified band is judged at the highest threshold that any of the texts call for.
        overall = self._band(bands_between(())[0], scored).threshold
        highest = max([*found, *([] if overall is None or len(found) == len(bands) else [overall])])
        return replace(candidate, threshold=highest, policy=CERTIFIED, certificate=certificate)

    def _lack(self, band: Band) -> str:
        where = " with a score" + f", of {band.name}" * bool(self._config.bands)
        if band.worst_group is None:
            return self._shortage(band.n_human, where)
        return self._shortage(band.n_worst_group or 0, f"{where}, whose {self._column} is {band.worst_group}")

    def _band(self, band: Band, scored: Sequence[tuple[Record, float]]) -> Band:
        """Every group of the data must have enough texts in it."""
        everyone: set[str | None] = {*values_of(self._column, self.humans)} if self._column else {None}
        groups: dict[str | None, dict[str, float]] = {name: {} for name in sorted(everyone, key=str)}
        names = values_of(self._column, [record for record, _ in scored]) if self._column else [None] * len(scored)
        for name, (record, value) in zip(names, scored, strict=True):
            groups[name].setdefault(self._family[record.id], value)
        thresholds = {
            name: certified_threshold(np.array(list(own.values())), self._fpr, self._config.confidence)
            for name, own in groups.items()
        }
        if None in thresholds.values():
            worst = min(groups, key=lambda name: len(groups[name]))
        else:
            worst = max(groups, key=lambda name: thresholds[name] or 0.0)
        found = {"n_human": sum(map(len, groups.values())), "threshold": thresholds[worst], "worst_group": worst}
        words = [count_words(record.text) for record, _ in scored]
        found |= {"shortest": min(words, default=0), "longest": max(words, default=0)}
        return band.model_copy(update=found | {"n_worst_group": None if worst is None else len(groups[worst])})

    def _for_each_kind(self, band: Band, scored: Sequence[tuple[Record, float]]) -> Band:
        """Count the texts of each language or kind, and raise the threshold to what each with enough of them needs."""
        kinds: dict[str, dict[str, float]] = defaultdict(dict)
        for record, value in scored:
            kinds[self._kind(record)].setdefault(self._family[record.id], value)
        threshold = band.threshold
        for own in kinds.values():
            needed = certified_threshold(np.array(list(own.values())), self._fpr, self._config.confidence)
            if threshold is not None and needed is not None:
                threshold = max(threshold, needed)
        counts = {name: len(own) for name, own in sorted(kinds.items())}
        return band.model_copy(update={"threshold": threshold, "kinds": counts})
