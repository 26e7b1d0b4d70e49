"""The stored form of a detector's thresholds, and of the texts that they were set on."""

from collections.abc import Iterable

from pydantic import BaseModel

CERTIFIED = "certified"
_GROUPS_NAMED = 6


def rate(share: float) -> str:
    """A rate that the user chose, in full."""
    return f"{100 * share:.6g}%"


def percent(share: float) -> str:
    """A share that is never rounded to 0% or 100% unless it is exactly that."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


class LengthRange(BaseModel):
    """A range of lengths in words. The longest has no end."""

    min_words: int
    max_words: int | None

    def holds(self, words: int) -> bool:
        return self.min_words <= words and (self.max_words is None or words <= self.max_words)

    @property
    def name(self) -> str:
        if self.max_words is None:
            return f"{self.min_words:,} words or more" if self.min_words else "any length"
        if self.min_words:
            return f"{self.min_words:,} to {self.max_words:,} words"
        return f"under {self.max_words + 1:,} words"


class Band(LengthRange):
    """What is certified for a range of lengths. It has no threshold if it had too few human texts."""

    n_human: int = 0
    shortest: int = 0
    longest: int = 0
    """The lengths that those texts really had."""
    threshold: float | None = None
    worst_group: str | None = None
    """The group that needed the highest threshold, or else the one that had too few texts."""
    n_worst_group: int | None = None
    kinds: dict[str, int] = {}
    """The unrelated human texts of each language or kind. The threshold holds for each that has enough of them."""
    thresholds: dict[str, float] = {}
    """If several languages have enough texts, the threshold of each. `threshold` is then at least as high as any."""

    @property
    def lengths(self) -> str:
        return f"{self.shortest:,} to {self.longest:,} words"


def bands_between(edges: Iterable[int]) -> list[Band]:
    """A new band starts at each of these lengths."""
    starts = sorted({0, *edges})
    ends = [*(start - 1 for start in starts[1:]), None]
    return [Band(min_words=start, max_words=end) for start, end in zip(starts, ends, strict=True)]


class Certificate(BaseModel):
    """With this confidence, the true false-positive rate on texts like those used is at most `fpr`, in each band."""

    fpr: float
    confidence: float
    n_needed: int
    """The fewest human texts that can certify a band, or a group within it."""
    column: str | None = None
    """If there is one, the rate holds for each of the groups that it names."""
    groups: list[str] = []
    related: bool = False
    """Whether some texts were related, so that one stood for each family."""
    bands: list[Band]

    @property
    def n_human(self) -> int:
        return sum(band.n_human for band in self.bands)

    @property
    def highest(self) -> float:
        """The highest threshold of any band."""
        return max(band.threshold for band in self.bands if band.threshold is not None)

    def band_of(self, words: int) -> Band:
        return next(band for band in self.bands if band.holds(words))

    def describe(self, words: int | None = None, language: str | None = None) -> str:
        """What is certified, in a sentence or two: for a text of this length and language, or for all texts."""
        bands = self.bands if words is None else [self.band_of(words)]
        sentences = []
        if held := [band for band in bands if band.threshold is not None]:
            sentences.append(self._promise(held, language if language in held[0].thresholds else None))
        if lacking := " or ".join(band.name for band in bands if band.threshold is None):
            sentences.append(f"It is not certified for {lacking}.")
        return " ".join(sentences)

    def _promise(self, bands: list[Band], language: str | None) -> str:
        if language:
            basis = f"{bands[0].kinds[language]:,} human texts in its language,"
        else:
            basis = f"{sum(band.n_human for band in bands):,} human texts"
        basis += f" of {bands[0].shortest:,} to {bands[-1].longest:,} words"
        alike, bound = "like those", rate(self.fpr)
        if self.related:
            basis, alike = f"{basis}, one from each group of related texts", "drawn like those"
        if self.column and all(band.worst_group is not None for band in bands):
            others = " and others" if self.groups[_GROUPS_NAMED:] else ""
            named = f" ({', '.join(self.groups[:_GROUPS_NAMED])}{others})" if self.groups else ""
            bound += f" for each {self.column}{named}"
        if not language and (languages := sorted({name for band in bands for name in band.thresholds})):
            bound += f" in each language ({', '.join(languages)})"
        if bands[1:]:
            named = f"at {' and at '.join(band.name for band in bands)}"
            bound += f" in each of {len(bands)} ranges of length" if bands[2:] else f" {named}"
        return (
            f"Its threshold is certified on {basis}. On texts {alike}, its false-positive rate (the share of human "
            f"texts that it flags) is at most {bound}, with {rate(self.confidence)} confidence."
        )

    def shortage(self, kind: str, band: Band) -> str | None:
        """Why the band's threshold is not certified for texts of this language or kind, if it is not."""
        if (count := band.kinds.get(kind, 0)) >= self.n_needed:
            return None
        length = f" and of {band.name}" if self.bands[1:] else ""
        return (
            f"a verdict needs a threshold certified on {self.n_needed:,} human texts of that kind{length}, where this "
            f"detector had {count:,}"
        )


class HumanScores(LengthRange):
    """How the human texts of these lengths scored."""

    n_human: int
    percentiles: list[float]
    """From the lowest score to the highest, in 100 steps."""


class HumanLimit(LengthRange):
    """A text of these lengths can get the verdict human only if it scores below `score`."""

    score: float


class Scope(BaseModel):
    """The languages and lengths that a detector was calibrated on, and how each class scored there."""

    kinds: list[str]
    """The languages that get verdicts, by their codes, and "code or tables" or "repetition" if those do."""
    refused_kinds: dict[str, str] = {}
    """The other kinds among its calibration texts, each with the reason why it gets no verdict."""
    n_human: dict[str, int] = {}
    """The human texts of each kind. Of very many calibration texts, only a sample is counted."""
    shortest: int
    longest: int
    humans: list[HumanScores]
    human_limits: list[HumanLimit] = []
    """Empty if it was calibrated without machine texts."""
    n_machine: int = 0
    n_missed: int = 0
    """Those of the machine calibration texts that score below their limit."""

    def human_limit(self, words: int) -> float | None:
        """The limit for a text of this length."""
        return next((each.score for each in self.human_limits if each.holds(words)), None)

    def describe_misses(self) -> str:
        """What the verdict human does not show."""
        return (
            f"The detector misses some machine texts. It gave this same answer for {self.n_missed:,} of the "
            f"{self.n_machine:,} that it was calibrated on, and it misses edited or disguised ones more often."
        )


class PassageCheck(BaseModel):
    """How the passages of documents that were spliced from human and machine texts were judged."""

    source: str
    n_documents: int
    flagged: dict[str, tuple[int, int]]
    """The passages that were flagged, and all passages, for those that are human, mixed and machine."""
