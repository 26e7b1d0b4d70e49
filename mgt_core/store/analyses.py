"""The stored form of what an evaluation finds beyond its results: slices, paired tests, transfer and mistakes."""

from pydantic import BaseModel

from mgt_core.store.audits import StoredMetric

LENGTH = "length"


class Slice(BaseModel):
    """One result's texts that have one value in one column."""

    dataset: str
    detector: str
    attack: str | None
    defended: bool
    column: str
    value: str
    n_human: int
    n_machine: int
    n_human_families: int
    """The unrelated ones among those human texts."""
    n_machine_families: int
    n_refused: int
    n_human_flagged: int | None
    n_machine_flagged: int | None
    metrics: dict[str, StoredMetric]


class Comparison(BaseModel):
    """Two results of one condition, on the texts that both scored. The p-values are corrected by Holm's method."""

    dataset: str
    attack: str | None
    first: str
    first_defended: bool
    second: str
    second_defended: bool
    n_texts: int
    auroc_gap: StoredMetric
    """The first's AUROC less the second's. Its interval is not corrected."""
    auroc_p: float | None
    only_first_right: int | None
    only_second_right: int | None
    decisions_p: float | None


class Transfer(BaseModel):
    """A detector that was fitted on the training texts with one value, and tested on the test texts with another."""

    dataset: str
    detector: str
    defended: bool
    column: str
    fitted_on: str
    tested_on: str
    n_human: int
    n_machine: int
    metrics: dict[str, StoredMetric]


class Mistake(BaseModel):
    """One of a detector's worst errors on the clean texts."""

    dataset: str
    detector: str
    defended: bool
    id: str
    label: int
    score: float
    probability: float | None
    words: int
    text: str | None
    """Its start, if the run was asked for texts."""
