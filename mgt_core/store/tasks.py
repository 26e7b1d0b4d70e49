"""What an evaluation stores for the tasks beyond detection, beside their metrics."""

from typing import Annotated

from pydantic import BaseModel, PlainSerializer

from mgt_core.contracts import Metric

StoredMetric = Annotated[Metric, PlainSerializer(Metric.to_json)]
Bounds = list[tuple[int, int]]


class SpanCounts(BaseModel):
    """The texts behind a result's metrics of spans. Refused texts are in none of these counts."""

    window_words: int | None
    """The length of its sliding windows, if the detector does not mark sentences by itself."""
    n_with_machine: int
    """Texts that a machine wrote in part or in whole."""
    n_with_boundary: int
    n_human: int
    n_human_marked: int
    n_unknown: int
    """Texts of two authors that do not say who wrote which part. They are in no metric of spans."""


class MarkedText(BaseModel):
    """One clean test text, with the characters that a machine wrote and those that a detector marked."""

    dataset: str
    detector: str
    defended: bool
    id: str
    characters: int
    words: int
    truth: Bounds
    marks: Bounds
    text: str | None
    """Its start, if the run was asked for texts."""


class FlagRate(BaseModel):
    """How often a detector flags the texts that were edited about as much."""

    name: str
    n_texts: int
    distance: float
    """Their mean distance from their originals."""
    flagged: StoredMetric


class FlagRates(BaseModel):
    """One result's rates, from the lightest edits to the heaviest."""

    originals: FlagRate | None
    """The human texts, if any has a score."""
    by_degree: list[FlagRate]
    """By the strength that was asked for, if the data says."""
    by_distance: list[FlagRate]


class ClassResult(BaseModel):
    """The texts whose right answer is one class."""

    name: str
    answers: list[int]
    """How many got each of the detector's possible answers."""
    metrics: dict[str, StoredMetric]


class Attributions(BaseModel):
    """One result's confusion matrix, with a row for each class that the test texts have."""

    answers: list[str]
    rows: list[ClassResult]
    new_generators: list[str]
    """Those that the detector does not know, and whose texts it should therefore call unknown."""
