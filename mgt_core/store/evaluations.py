"""The stored form of an evaluation: its results, and its audits, slices, paired tests and effects of attacks.

Its folder holds `summary.json`, `config.yaml`, `predictions.csv`, `report.html`, and each fitted detector in
`detectors/`. `tables/` has `results.csv`, `slices.csv`, `comparisons.csv`, `transfers.csv` and `left_out.csv`, where a
metric has the columns `KEY`, `KEY_low` and `KEY_high`. It also has `tables.json`, `tables.md` and `tables.tex`.

`predictions.csv` has a row for each `Prediction`, with its metadata as `meta.NAME`. Grouping it by `dataset`,
`detector`, `attack` and `defended` gives the rows behind a result. `mgt report` never changes it, or the summary.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import BaseModel, computed_field

from mgt_core.contracts import InputError, Metric
from mgt_core.contracts.settings import DETECTION, TaskName
from mgt_core.store.calibration import Certificate
from mgt_core.store.predictions import PREDICTIONS, Outcomes, Predictions, read_predictions, to_frame
from mgt_core.store.runs import Summary
from mgt_core.store.tasks import Attributions, FlagRates, MarkedText, SpanCounts, StoredMetric

if TYPE_CHECKING:
    import pandas as pd

LENGTH = "length"
HUMANS_TOO = " (humans too)"
"""Ends the name of a condition in which the human texts are attacked as well."""
WORST_CASE = "worst case"
"""The condition in which each machine text has the attack that hurts this detector most."""
NOT_TESTED = "not tested under attack"
"""Begins the reason of every rate of a result in which no attacked text has a score."""
REPORT = "report.html"
DETECTORS = "detectors"
TABLES = "tables"
ABOUT_TEXTS = ("audits", "attacks", "defences")
ABOUT_DETECTORS = ("results", "sensitivities", "transfers", "left_out", "mistakes", "marked")
_BY_DATASET = (*ABOUT_TEXTS, *ABOUT_DETECTORS, "slices", "comparisons")
"""The lists of a summary whose items each name their data set."""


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


class Crossing(BaseModel):
    """One fit of a detector, on the clean test texts that have one value in a column."""

    dataset: str
    detector: str
    defended: bool
    column: str
    tested_on: str
    n_human: int
    n_machine: int
    metrics: dict[str, StoredMetric]


class Transfer(Crossing):
    """It was fitted on the training texts with one value."""

    fitted_on: str


class LeftOut(Crossing):
    """It was fitted on all the training texts but those with one value."""

    left_out: str | None
    """None for the fit on all of them."""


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


class Cost(BaseModel):
    """What the detector would cost alone: a shared pass is charged in full, and loading is left out."""

    latency_ms: float
    texts_per_second: float
    peak_memory_mb: float
    peak_gpu_memory_mb: float | None = None
    """The part of it that lay on GPUs, if any did."""
    device: str


class Confusion(BaseModel):
    """The texts by decision and truth. `false_machine` counts the human texts that were flagged."""

    true_human: int
    false_machine: int
    false_human: int
    true_machine: int


class TypedScale(BaseModel):
    """How imported scores were typed. Scores and thresholds are stored with 85% as 0.85, and rise with machine text."""

    percent: bool = False
    negated: bool = False
    """Whether what is stored is the negative of what was typed."""

    def show(self, value: float, style: Callable[[float], str] = lambda number: repr(number).removesuffix(".0")) -> str:
        """A stored score or threshold as the user's own file would have it, by default with every digit."""
        value = 0.0 - value if self.negated else float(value)
        return f"{style(float(Decimal(str(value)) * 100))}%" if self.percent else style(value)


class Result(BaseModel):
    """One detector on one data set, clean or under one attack, with or without the defence."""

    dataset: str
    detector: str
    attack: str | None
    defended: bool = False
    seed: int
    threshold: float | None
    threshold_policy: str | None
    typed_scale: TypedScale | None = None
    certificate: Certificate | None = None
    """If it has several bands, a text meets that of its length, and `threshold` serves the uncertified ones."""
    detector_folder: str | None
    """The detector as it was fitted, relative to the run's folder unless it was loaded from elsewhere."""
    cost: Cost | None
    n_human: int
    n_machine: int
    n_refused: int
    n_refused_human: int
    n_refused_machine: int
    refusal_reasons: dict[str, int]
    n_leaked: int = 0
    """Test texts of the data set that are in no figure, as they or related texts were fitted on."""
    n_caught_clean: int | None = None
    """Texts that were flagged when clean and have an attacked copy with a score: the denominator of `asr`."""
    n_escaped: int | None = None
    """Those of them of which an attacked copy escaped: the numerator of `asr`."""
    n_escaped_intact: int | None = None
    """The same for copies that kept their numbers, names and meaning: the numerator of `asr_intact`."""
    n_unscored: int | None = None
    """Attacked copies of flagged texts that have no score, and so are in no rate."""
    n_evaded_by_refusal: int | None = None
    """The refusals that `asr` counts as escapes. Only a run of format 1 has any."""
    n_newly_caught: int | None = None
    """Texts that passed when clean, of which an attacked copy was flagged."""
    confusion: Confusion | None
    metrics: dict[str, StoredMetric]
    """Those of detection, and then those of the run's task. That task also fills the field of its name."""
    spans: SpanCounts | None = None
    editing: FlagRates | None = None
    attribution: Attributions | None = None

    def metric(self, key: str) -> Metric:
        return self.metrics.get(key) or Metric(reason="that run did not measure it")

    @property
    def untested(self) -> str | None:
        """If it is of an attack, and no attacked text has a score, the reason that it has no rates."""
        reason = self.metric("recall").reason
        return reason if reason and reason.startswith(NOT_TESTED) else None


class EvaluationSummary(Summary):
    """The summary.json of an evaluation."""

    contents: ClassVar[tuple[str, ...]] = (PREDICTIONS, REPORT, DETECTORS, TABLES)

    kind: Literal["evaluation"] = "evaluation"
    task: TaskName = DETECTION
    results: list[Result] = []
    audits: list[Audit] = []
    attacks: list[AttackSummary] = []
    defences: list[DefenceSummary] = []
    sensitivities: list[Sensitivity] = []
    columns: list[str] = []
    """Those that the user asked to slice by."""
    long_columns: list[str] = []
    """Those that the predictions lack, as their values may be texts."""
    slices: list[Slice] = []
    comparisons: list[Comparison] = []
    transfers: list[Transfer] = []
    left_out: list[LeftOut] = []
    mistakes: list[Mistake] = []
    marked: list[MarkedText] = []
    failures: dict[str, str] = {}
    """The detectors that dropped out, each with the reason."""


@dataclass(frozen=True)
class Evaluation:
    """A saved evaluation. Tables, figures and the report are views of it."""

    path: Path
    summary: EvaluationSummary = field(repr=False)
    outcomes: Sequence[Outcomes] = field(repr=False)
    """The predictions behind each result, by column."""
    whole: "Evaluation | None" = field(default=None, repr=False)
    """The evaluation of which this is one data set."""

    @property
    def results(self) -> list[Result]:
        return self.summary.results

    @cached_property
    def predictions(self) -> Predictions:
        return Predictions(self.outcomes)

    def frame(self) -> "pd.DataFrame":
        """The predictions, with the columns of predictions.csv."""
        return to_frame(self.outcomes)

    @cached_property
    def detectors(self) -> list[str]:
        """Those of the whole run. A detector's place here gives it its colour."""
        return list(dict.fromkeys(result.detector for result in (self.whole or self).results))

    @cached_property
    def main(self) -> list[tuple[Result, Outcomes]]:
        """Of one data set: the results on its clean texts, or if it has none, under its first attack."""
        attacks = [result.attack for result in self.results]
        attack = None if None in attacks else attacks[0]
        return [pair for pair in zip(self.results, self.outcomes, strict=True) if pair[0].attack == attack]

    @cached_property
    def tests(self) -> dict[tuple[object, ...], Comparison]:
        """Of one data set, by attack and by the two results."""
        return {(t.attack, t.first, t.first_defended, t.second, t.second_defended): t for t in self.summary.comparisons}

    @cached_property
    def _slices(self) -> dict[tuple[object, ...], list[Slice]]:
        found = defaultdict(list)
        for each in self.summary.slices:
            found[_condition(each)].append(each)
        return found

    def slices_of(self, result: Result) -> list[Slice]:
        return self._slices.get(_condition(result), [])

    def by_dataset(self) -> dict[str, Self]:
        """For each data set, an evaluation of it alone. A warning that names only other data sets is left out."""
        names, parts = list(dict.fromkeys(result.dataset for result in self.results)), {}
        for name in names:
            kept = {key: [each for each in getattr(self.summary, key) if each.dataset == name] for key in _BY_DATASET}
            kept["warnings"] = [w for w in self.summary.warnings if name in w or not any(other in w for other in names)]
            outcomes = [each for each in self.outcomes if each.dataset == name]
            summary = self.summary.model_copy(update=kept)
            parts[name] = replace(self, summary=summary, outcomes=outcomes, whole=self.whole or self)
        return parts

    @classmethod
    def read(cls, folder: Path) -> Self:
        summary = EvaluationSummary.read(folder)
        if summary.status != "success":
            raise InputError(f"The evaluation in {folder} has the status {summary.status}: run it again.")
        outcomes = read_predictions(folder)
        sizes = [(_condition(r), r.n_human + r.n_machine + r.n_refused) for r in summary.results]
        if [(_condition(table), len(table.score)) for table in outcomes] != sizes:
            raise InputError(f"{folder / PREDICTIONS} does not match its summary: restore it, or evaluate again.")
        return cls(folder, summary, outcomes)


def _condition(item: Result | Slice | Outcomes) -> tuple[object, ...]:
    return item.dataset, item.detector, item.attack, item.defended
