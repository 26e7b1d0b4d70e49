"""Certified thresholds: which human texts they rest on, and the bands and groups that they hold for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mgt_core.contracts import HUMAN, InputError, Monitor, Record
from mgt_core.contracts.hashing import digest
from mgt_core.contracts.plugins import RecordDetector
from mgt_core.data.columns import find_column, values_of
from mgt_core.data.splits import families
from mgt_core.data.text import count_words
from mgt_core.models.scoring import Scored
from mgt_core.stats.calibration import Unfittable
from mgt_core.stats.certification import certified_threshold, humans_needed
from mgt_core.store.certificates import CERTIFIED, Band, Certificate, bands_between, rate
from mgt_core.workflows.candidates import Candidate
from mgt_core.workflows.config import Fits
from mgt_core.workflows.partition import Parts
from mgt_core.workflows.scoping import KindOf

# The share of further humans that is set aside, as the detector may refuse some.
_SPARE = 0.1


class Certifier:
    """The guarantee needs independent texts, so a family of related texts counts as one."""

    def __init__(self, parts: Parts, config: Fits, kind: KindOf, monitor: Monitor) -> None:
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

    def set_aside(self, name: str) -> tuple[Parts, list[Record]]:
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
        return Parts(train, validation, parts.test), [
            record for record in self.humans if self._family[record.id] in aside
        ]

    def certify(self, candidate: Candidate, humans: Sequence[Record], scores: Mapping[str, Scored]) -> Candidate:
        """Raises `Unfittable` if no band has enough scored texts."""
        ordered = sorted(humans, key=lambda record: digest("certify", self._config.seed, record.text))
        scored = [(r, value) for r in ordered if (value := candidate.judge(scores[r.id].score).score) is not None]
        if not scored and not all(scores[record.id].score.refused for record in humans):
            raise Unfittable("its features give no score until they are fitted on both classes")
        words = [count_words(record.text) for record, _ in scored]
        bands = []
        for band in bands_between(self._config.bands):
            own = [each for each, length in zip(scored, words, strict=True) if band.holds(length)]
            band = self._band(band, own)
            bands.append(band if isinstance(candidate.method, RecordDetector) else self._for_each_kind(band, own))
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
