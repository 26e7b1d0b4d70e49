"""The stored form of what a run finds beside its results: audits, slices, paired tests and the attacks' effects."""

from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, computed_field

from mgt_core.contracts import Metric

StoredMetric = Annotated[Metric, PlainSerializer(Metric.to_json)]
LENGTH = "length"
HUMANS_TOO = " (humans too)"
"""Ends the name of a condition in which the human texts are attacked as well."""
NOT_TESTED = "not tested under attack"
"""Begins the reason of every rate of a result in which no attacked text has a score."""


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
    """What the checks of one data set found."""

    dataset: str
    texts: int
    lengths: dict[str, Lengths]
    bin_edges: list[float]
    """The longest 1% of the texts are counted in the last bin."""
    findings: list[Finding]

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.flagged]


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


class AttackStep(BaseModel):
    """One attack of a chain, with its parameters."""

    name: str
    version: int
    parameters: dict[str, Any]


class AttackSummary(BaseModel):
    """One attack's copies of the machine texts, whatever any detector made of them."""

    dataset: str
    attack: str
    steps: list[AttackStep]
    """Empty if the copies were made elsewhere."""
    n_changed: int
    n_unchanged: int
    n_failed: int
    n_unpaired: int
    """Copies whose clean form is not among the test texts."""
    failure_reasons: dict[str, int]
    damage: dict[str, float]
    """Means over the paired copies. That of the perplexity ratio is geometric."""


class DefenceSummary(BaseModel):
    """What the defence did to texts that no attack had touched."""

    dataset: str
    texts: dict[str, int]
    altered: dict[str, int]
    """Like `texts`, by class: human, machine and unlabelled."""
    changes: dict[str, int]
    """The characters that changed, by kind."""

    @property
    def sentence(self) -> str:
        if not any(self.texts.values()):
            return "There is no clean text to show what the defence does to one."
        classes = ", ".join(f"{self.altered[name]:,} of {n:,} {name}" for name, n in self.texts.items() if n)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.changes.items())
        characters = f" (characters: {kinds})" if kinds else ""
        return f"Of the clean texts, the defence altered {classes}{characters}."


class Sensitivity(BaseModel):
    """How one preprocessing choice moves one detector's scores of the clean test texts."""

    dataset: str
    detector: str
    choice: str
    n_texts: int
    """Those with a score both before and after."""
    n_changed: int
    n_newly_refused: int
    n_flipped: int | None
    """Verdicts that changed at the fixed threshold, if there is one."""
    gap: float | None
    """The mean machine score minus the mean human score, before."""
    mean_absolute_shift: float | None
    human_shift: float | None
    machine_shift: float | None
