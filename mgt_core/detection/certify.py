"""Setting a calibrator's groups: a certified threshold for each, and which of them get verdicts.

With `--bands`, a band with too few texts gets a warning and the highest threshold. If several languages have enough
texts, each gets its own threshold. `detect` refuses the others, and an evaluation tests them at the highest.

With a threshold that is not certified, a language gets verdicts if it has 20 human and 20 machine texts, or half of
each class. The threshold must also not flag clearly more of its human texts than of the commonest language's.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import fisher_exact

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, Record, Score
from mgt_core.contracts.digests import digest
from mgt_core.data.columns import find_column, values_of
from mgt_core.data.splits import Splits, families
from mgt_core.detection.fitted import Calibrator, FittedDetector
from mgt_core.stats.calibration import MACHINES_NEEDED, Unfittable, certified_threshold, human_limit, humans_needed
from mgt_core.store.calibration import CERTIFIED, Band, Certificate, HumanLimit, HumanScores, Scope, bands_between, rate
from mgt_core.text.segment import count_words

FEW_PER_CLASS = 20
"""Fewer calibration texts of a class give only a rough threshold."""

MINED = "mined in round"
"""Marks a text that was added because it scored high. It is no random draw, so it certifies nothing."""

_MOST_IDENTIFIED = 3000
_LENGTH_EDGES = (100, 200)
_SURELY = 0.01
# The share of further humans that is set aside, as the detector may refuse some.
_SPARE = 0.1

KindOf = Callable[[Record], str]
FittedScores = Sequence[tuple[Record, float]]
"""Records with their scores on the threshold's scale."""


@dataclass(frozen=True)
class Target:
    """What is to be certified: this false-positive rate, with this confidence."""

    fpr: float
    confidence: float
    band_edges: tuple[int, ...] = ()
    """A new band of lengths starts at each of these numbers of words."""
    worst_group: str | None = None
    """A column for each of whose values the rate must hold."""


def fitted_scores(calibrator: Calibrator, records: Sequence[Record], scores: Mapping[str, Score]) -> FittedScores:
    """Each record that has a score, with that score on the threshold's scale."""
    values = ((record, calibrator.fitted_score(scores[record.id])) for record in records)
    return [(record, value) for record, value in values if value is not None]


def _is_drawn(record: Record) -> bool:
    """Whether it is as a person wrote it, and neither an attacked copy nor mined."""
    return record.attack is None and MINED not in record.meta


class Certifier:
    """Certifies thresholds on the human texts of some splits.

    The guarantee needs independent texts, so a family of related texts counts as one.
    """

    def __init__(self, splits: Splits, target: Target, kind: KindOf, seed: int, monitor: Monitor) -> None:
        self._splits, self._target, self._kind, self._seed, self._monitor = splits, target, kind, seed, monitor
        self._needed = humans_needed(target.fpr, target.confidence)
        self._family = families(splits.fitting)
        self.humans = [record for record in splits.fitting if record.label == HUMAN and _is_drawn(record)]
        self._column = target.worst_group and self.humans and find_column(target.worst_group, self.humans, "The data")
        self._column_values = sorted({*values_of(self._column, self.humans)}) if self._column else []
        self._families = sorted({self._family[r.id] for r in self.humans}, key=lambda n: digest("certify", seed, n))
        self._remedy = "Give more human texts, or raise --fpr."
        if splits.test:
            self._remedy += " To use those of the test split too, run mgt train DATA --split none."
        if len(self._families) < self._needed:
            raise InputError(f"{self._shortage(len(self._families))}. {self._remedy}")

    def set_aside(self, name: str) -> tuple[Splits, list[Record]]:
        """For a detector whose scores are themselves fitted: the texts to fit on, and the humans to certify on."""
        count = max(round(self._needed * (1 + _SPARE)), len(self._families) // 2)
        if len(self._families) < count + self._needed // 10:
            raise InputError(
                f"{name} is fitted on human texts, and can be certified only on others: {count:,} are set aside for "
                f"that, which leaves too few of the {len(self._families):,}. {self._remedy}"
            )
        aside, splits = set(self._families[:count]), self._splits
        train, validation = (
            [r for r in split if self._family[r.id] not in aside] for split in (splits.train, splits.validation)
        )
        self._monitor.log(f"{count:,} human texts, with those related to them, are kept from {name} to certify it.")
        return Splits(train, validation, splits.test), [r for r in self.humans if self._family[r.id] in aside]

    def certify(
        self, detector: FittedDetector, humans: Sequence[Record], scores: Mapping[str, Score]
    ) -> FittedDetector:
        """The detector with a threshold for each group. It raises `Unfittable` if no band has enough scored texts."""
        ordered = sorted(humans, key=lambda record: digest("certify", self._seed, record.text))
        scored = fitted_scores(detector.calibrator, ordered, scores)
        if not scored and not all(scores[record.id].refused for record in humans):
            raise Unfittable("its features give no score until they are fitted on both classes")
        bands = []
        for band, inside in _by_length(scored, self._target.band_edges):
            band = self._certify_band(band, inside)
            bands.append(band if detector.method.imports_scores else self._certify_languages(band, inside))
        thresholds = [band.threshold for band in bands if band.threshold is not None]
        if not thresholds:
            raise Unfittable("c" + self._lack(max(bands, key=lambda band: band.n_human))[1:])
        for band in bands:
            if band.threshold is None:
                self._monitor.warn(f"{detector.title} is not certified for {band.name}. {self._lack(band)}.")
        highest, values = max(thresholds), [value for _, value in scored]
        if highest == max(values) and (tied := values.count(highest)) > 1:
            self._monitor.warn(
                f"{tied:,} human texts share the highest score of {detector.title}, which is its threshold. If its "
                "scale ends there, it will never flag a text."
            )
        if len(thresholds) < len(bands):  # an uncertified band gets the highest threshold that any texts call for
            overall = self._certify_band(bands_between(())[0], scored).threshold
            highest = highest if overall is None else max(highest, overall)
        certificate = Certificate(
            fpr=self._target.fpr,
            confidence=self._target.confidence,
            n_needed=self._needed,
            column=self._column or None,
            groups=self._column_values,
            related=sum(band.n_human for band in bands) < len(scored),
            bands=bands,
        )
        return detector.calibrated(threshold=highest, policy=CERTIFIED, certificate=certificate, stricter=())

    def _certify_band(self, band: Band, scored: FittedScores) -> Band:
        """With a column, every one of its values must have enough texts in the band."""
        names = values_of(self._column, [record for record, _ in scored]) if self._column else [""] * len(scored)
        present = self._one_of_each_family(names, scored)
        samples = {name: present.get(name, []) for name in self._column_values or [""]}
        thresholds = {name: self._threshold(sample) for name, sample in samples.items()}
        if None in thresholds.values():
            worst = min(samples, key=lambda name: len(samples[name]))
        else:
            worst = max(samples, key=lambda name: thresholds[name] or 0.0)
        words = [count_words(record.text) for record, _ in scored]
        return Band(
            min_words=band.min_words,
            max_words=band.max_words,
            n_human=sum(map(len, samples.values())),
            shortest=min(words, default=0),
            longest=max(words, default=0),
            threshold=thresholds[worst],
            worst_group=worst if self._column else None,
            n_worst_group=len(samples[worst]) if self._column else None,
        )

    def _certify_languages(self, band: Band, scored: FittedScores) -> Band:
        """Count the texts of each language. If several have enough of them, each gets a threshold of its own."""
        samples = self._one_of_each_family([self._kind(record) for record, _ in scored], scored)
        band = band.model_copy(update={"kinds": {name: len(samples[name]) for name in sorted(samples)}})
        if band.threshold is None:
            return band
        thresholds = {name: found for name in band.kinds if (found := self._threshold(samples[name])) is not None}
        if self._column:  # the rate must go on holding for the worst group of writers, whatever their language
            thresholds = {name: max(threshold, band.threshold) for name, threshold in thresholds.items()}
        highest = max([band.threshold, *thresholds.values()])
        return band.model_copy(update={"threshold": highest, "thresholds": thresholds if len(thresholds) > 1 else {}})

    def _one_of_each_family(self, names: Sequence[str], scored: FittedScores) -> dict[str, list[float]]:
        samples: dict[str, dict[str, float]] = defaultdict(dict)
        for name, (record, value) in zip(names, scored, strict=True):
            samples[name].setdefault(self._family[record.id], value)
        return {name: list(sample.values()) for name, sample in samples.items()}

    def _threshold(self, sample: Sequence[float]) -> float | None:
        return certified_threshold(np.array(sample), self._target.fpr, self._target.confidence)

    def _shortage(self, count: int, where: str = "") -> str:
        return (
            f"Certifying a false-positive rate of {rate(self._target.fpr)} with {rate(self._target.confidence)} "
            f"confidence needs {self._needed:,} unrelated human texts, and there are {count:,}{where}"
        )

    def _lack(self, band: Band) -> str:
        where = f" with a score, of {band.name}" if self._target.band_edges else " with a score"
        if band.worst_group is None:
            return self._shortage(band.n_human, where)
        return self._shortage(band.n_worst_group or 0, f"{where}, whose {self._column} is {band.worst_group}")


def scope_of(calibrator: Calibrator, scores: FittedScores, kind: KindOf) -> Scope | None:
    """Which texts get verdicts, from the human texts that a threshold rests on and the machine calibration texts."""
    if not scores:
        return None
    by_kind = defaultdict(list)
    for record, value in heapq.nsmallest(_MOST_IDENTIFIED, scores, key=lambda pair: digest(pair[0].text)):
        by_kind[kind(record)].append((record, value))
    certificate, threshold = calibrator.certificate, calibrator.threshold or 0.0
    shortages = _certified_kinds(certificate) if certificate else _calibrated_kinds(by_kind, threshold)
    kinds = sorted(name for name, why in shortages.items() if why is None)

    by_length, human_scores = _by_length(scores, _LENGTH_EDGES), []
    for band, inside in by_length:
        if len(sample := _of_class(inside, HUMAN)) >= FEW_PER_CLASS:
            percentiles = np.quantile(sample, np.linspace(0, 1, 101), method="inverted_cdf").tolist()
            edges = band.model_dump(include={"min_words", "max_words"})
            human_scores.append(HumanScores(**edges, n_human=len(sample), percentiles=percentiles))
    machines = [(band, _of_class(inside, MACHINE)) for band, inside in by_length]
    limits = _human_limits(machines, [_of_class(by_kind[name], MACHINE) for name in kinds])
    lengths = [count_words(record.text) for record, _ in scores if record.label == HUMAN]
    return Scope(
        kinds=kinds,
        refused_kinds={name: why for name, why in shortages.items() if why},
        n_human={name: len(_of_class(by_kind[name], HUMAN)) for name in sorted(by_kind)},
        shortest=min(lengths),
        longest=max(lengths),
        humans=human_scores,
        human_limits=limits,
        n_machine=sum(len(sample) for _, sample in machines),
        n_missed=sum(v < limit.score for (_, sample), limit in zip(machines, limits, strict=False) for v in sample),
    )


def _by_length(scores: FittedScores, edges: Sequence[int]) -> list[tuple[Band, FittedScores]]:
    counted = [(count_words(record.text), record, value) for record, value in scores]
    return [(band, [(r, value) for words, r, value in counted if band.holds(words)]) for band in bands_between(edges)]


def _of_class(scores: FittedScores, label: int) -> list[float]:
    return [value for record, value in scores if record.label == label]


def _certified_kinds(certificate: Certificate) -> dict[str, str | None]:
    """Why each kind gets no verdict at any length, or None if it gets one."""
    kinds = {name for band in certificate.bands for name in band.kinds}
    best = {name: max(certificate.bands, key=lambda band: band.kinds.get(name, 0)) for name in sorted(kinds)}
    return {name: certificate.shortage(name, band) for name, band in best.items()}


def _calibrated_kinds(by_kind: Mapping[str, FittedScores], threshold: float) -> dict[str, str | None]:
    """A kind needs enough texts of each class, and a threshold that treats its humans like the commonest kind's."""
    counts = {name: [len(_of_class(sample, label)) for label in (HUMAN, MACHINE)] for name, sample in by_kind.items()}
    # A calibration that is small as a whole still serves the kind that most of its texts have.
    needed = [min(FEW_PER_CLASS, math.ceil(sum(sample) / 2)) for sample in zip(*counts.values(), strict=True)]
    flagged = {name: sum(value > threshold for value in _of_class(sample, HUMAN)) for name, sample in by_kind.items()}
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


def _human_limits(by_band: Sequence[tuple[Band, list[float]]], by_kind: Sequence[list[float]]) -> list[HumanLimit]:
    """A limit for each band, from the machine texts' scores. There are none without machine texts.

    A band with few texts must also meet the limit of all lengths together, and every band that of each language.
    """
    if not (everything := [value for _, sample in by_band for value in sample]):
        return []
    of_kinds = [sample for sample in by_kind if sample] if len(by_kind) > 1 else []
    limits = []
    for band, sample in by_band:
        groups = [sample, *of_kinds] if len(sample) >= MACHINES_NEEDED else [sample, everything, *of_kinds]
        lowest = min(human_limit(np.array(group)) for group in groups if group)
        limits.append(HumanLimit(min_words=band.min_words, max_words=band.max_words, score=lowest))
    return limits
