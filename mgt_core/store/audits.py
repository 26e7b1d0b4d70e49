"""The stored form of an audit, inside the summary of a build or an evaluation."""

from typing import Annotated

from pydantic import BaseModel, PlainSerializer, computed_field

from mgt_core.contracts import Metric

StoredMetric = Annotated[Metric, PlainSerializer(Metric.to_json)]


class Lengths(BaseModel):
    """One class's lengths in words: the extremes, the quartiles, and the texts in each of the audit's bins."""

    texts: int
    least: float
    low: float
    median: float
    high: float
    most: float
    histogram: list[int]


class Finding(BaseModel):
    """The outcome of one check. It has a remedy exactly when it found a problem."""

    check: str
    sentence: str
    remedy: str | None = None
    count: int | None = None
    examples: list[str] = []
    auroc: StoredMetric | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flagged(self) -> bool:
        return self.remedy is not None


class Audit(BaseModel):
    dataset: str
    texts: int
    lengths: dict[str, Lengths]
    bin_edges: list[float]
    """The longest 1% of the texts are counted in the last bin."""
    findings: list[Finding]

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.flagged]
