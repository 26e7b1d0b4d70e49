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
    """Only a text that scores below it can get the verdict human. So did `n_below` of the machine calibration texts."""

    score: float
    n_machine: int
    n_below: int


class Scope(BaseModel):
    kinds: list[str]
    """The languages that get verdicts, by their codes, and "code or tables" or "repetition" if those do."""
    refused_kinds: dict[str, str] = {}
    """The other kinds among its calibration texts, each with the reason why it gets no verdict."""
    shortest: int
    longest: int
    humans: list[HumanScores]
    human_limit: HumanLimit | None = None
    """None if it was calibrated without machine texts."""


class PassageCheck(BaseModel):
    """How the passages of documents that were spliced from human and machine texts were judged."""

    source: str
    n_documents: int
    flagged: dict[str, tuple[int, int]]
    """The passages that were flagged, and all passages, for those that are human, mixed and machine."""
