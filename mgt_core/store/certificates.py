"""The stored form of a certified threshold."""

from collections.abc import Iterable

from pydantic import BaseModel

CERTIFIED = "certified"


def rate(share: float) -> str:
    """A rate that the user chose, in full."""
    return f"{100 * share:.6g}%"


class Band(BaseModel):
    """A range of lengths. It has no threshold if it had too few human texts."""

    min_words: int
    max_words: int | None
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

    def holds(self, words: int) -> bool:
        return self.min_words <= words and (self.max_words is None or words <= self.max_words)

    @property
    def lengths(self) -> str:
        return f"{self.shortest:,} to {self.longest:,} words"

    @property
    def name(self) -> str:
        if self.max_words is None:
            return f"{self.min_words:,} words or more" if self.min_words else "any length"
        return (
            f"{self.min_words:,} to {self.max_words:,} words"
            if self.min_words
            else f"under {self.max_words + 1:,} words"
        )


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

    def band_of(self, words: int) -> Band:
        return next(band for band in self.bands if band.holds(words))

    def shortage(self, kind: str, band: Band) -> str | None:
        """Why the band's threshold is not certified for texts of this language or kind, if it is not."""
        if (count := band.kinds.get(kind, 0)) >= self.n_needed:
            return None
        length = f" and of {band.name}" if self.bands[1:] else ""
        return (
            f"a verdict needs a threshold certified on {self.n_needed:,} human texts of that kind{length}, where this "
            f"detector had {count:,}"
        )
