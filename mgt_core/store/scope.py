"""The stored form of what a detector was fitted on, which bounds what its verdicts can mean."""

from pydantic import BaseModel


class HumanScores(BaseModel):
    """How the human texts of one band of lengths scored."""

    min_words: int
    max_words: int | None
    n_human: int
    percentiles: list[float]
    """From the lowest score to the highest, in 100 steps."""


class HumanLimit(BaseModel):
    """A text of this band of lengths can get the verdict human only if it scores below `score`."""

    min_words: int
    max_words: int | None
    score: float


class Scope(BaseModel):
    kinds: list[str]
    """The languages that get verdicts, by their codes, and "code or tables" or "repetition" if those do."""
    refused_kinds: dict[str, str] = {}
    """The other kinds among its calibration texts, each with the reason why it gets no verdict."""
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
        return next((each.score for each in reversed(self.human_limits) if each.min_words <= words), None)


class PassageCheck(BaseModel):
    """How the passages of documents that were spliced from human and machine texts were judged."""

    source: str
    n_documents: int
    flagged: dict[str, tuple[int, int]]
    """The passages that were flagged, and all passages, for those that are human, mixed and machine."""
