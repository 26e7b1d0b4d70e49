"""The stored form of what a detector was fitted on, which bounds what its verdicts can mean."""

from pydantic import BaseModel


class HumanScores(BaseModel):
    """How the human texts of one band of lengths scored."""

    min_words: int
    max_words: int | None
    n_human: int
    percentiles: list[float]
    """From the lowest score to the highest, in 100 steps."""


class Scope(BaseModel):
    kinds: list[str]
    """The codes of the languages that it saw, and "code or tables" or "repetition" if it saw those."""
    shortest: int
    longest: int
    humans: list[HumanScores]


class PassageCheck(BaseModel):
    """How the passages of documents that were spliced from human and machine texts were judged."""

    source: str
    n_documents: int
    flagged: dict[str, tuple[int, int]]
    """The passages that were flagged, and all passages, for those that are human, mixed and machine."""
