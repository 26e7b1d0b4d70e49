"""Results as tables of plain text, which the command line, the app and the report all show."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mgt_core.contracts import Metric
from mgt_core.store.audits import Audit
from mgt_core.store.evaluations import Result
from mgt_core.store.files import workspace

CLEAN = "clean"


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    """Shown smaller, under the text."""


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    headers: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    """The reasons that cells refer to by number."""


def percent(share: float) -> str:
    """A share that is never rounded to 0% or 100% unless it is exactly that."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def number(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def short_name(detector: str) -> str:
    """A detector's label, without the workspace's own path in front of it."""
    return detector.removeprefix(f"{workspace()}{os.sep}")


def policy_name(policy: str) -> str:
    return {"probability": "probability 0.5", "fixed": "fixed"}.get(policy, f"best {policy}")


class _Cells:
    """Formats the cells of one table, and numbers the reasons for its n/a."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def absent(self, reason: str) -> Cell:
        if reason not in self.notes:
            self.notes.append(reason)
        return Cell(f"n/a ({self.notes.index(reason) + 1})")

    def metric(self, metric: Metric, style: Callable[[float], str] = percent) -> Cell:
        if metric.value is None or metric.low is None or metric.high is None:
            return self.absent(str(metric.reason))
        return Cell(style(metric.value), f"{style(metric.low).removesuffix('%')}–{style(metric.high)}")


def _table(
    title: str,
    caption: str,
    headers: list[str],
    results: Sequence[Result],
    row: Callable[[Result, _Cells], list[Cell]],
) -> Table:
    cells = _Cells()
    rows = [
        [Cell(short_name(result.detector)), Cell(result.attack or CLEAN), *row(result, cells)] for result in results
    ]
    return Table(title, caption, ["Detector", "Attack", *headers], rows, cells.notes)


def _decimal(value: float) -> str:
    return f"{value:.3f}"


def _headline(result: Result, cells: _Cells) -> list[Cell]:
    metrics = result.metrics
    reached = metrics["fpr@0.01"].value, metrics["fpr@0.001"].value
    refusals = f"{result.n_refused_human:,} human, {result.n_refused_machine:,} machine"
    return [
        cells.metric(metrics["tpr@0.01"]),
        cells.metric(metrics["tpr@0.001"]),
        Cell(percent(metrics["refusal_rate"].value or 0), refusals),
        Cell(f"{result.n_human:,} / {result.n_machine:,}"),
        Cell(" / ".join("n/a" if share is None else f"{share:.2%}" for share in reached)),
    ]


def _quality(result: Result, cells: _Cells) -> list[Cell]:
    metrics = result.metrics
    return [
        *(cells.metric(metrics[key]) for key in ("accuracy", "precision", "recall", "fpr")),
        *(cells.metric(metrics[key], _decimal) for key in ("f1", "auroc", "aupr")),
    ]


def _robustness(result: Result, cells: _Cells) -> list[Cell]:
    counts = (result.n_caught_clean, result.n_evaded_by_refusal)
    return [cells.metric(result.metrics["asr"]), *(Cell("n/a" if n is None else f"{n:,}") for n in counts)]


def _cost(result: Result, cells: _Cells) -> list[Cell]:
    threshold = (
        Cell("none")
        if result.threshold is None
        else Cell(number(result.threshold), policy_name(str(result.threshold_policy)))
    )
    if (cost := result.cost) is None:
        return [threshold, *[cells.absent("no text reached the detector")] * 3]
    memory = Cell(f"{cost.peak_memory_mb:,.0f} MB", cost.device) if cost.peak_memory_mb else Cell("no model")
    return [threshold, Cell(f"{cost.latency_ms:,.1f} ms"), Cell(f"{cost.texts_per_second:,.1f}"), memory]


def result_tables(results: Sequence[Result]) -> list[Table]:
    """The tables of one data set, the most important first."""
    tables = [
        _table(
            "Caught at a low false-positive rate",
            "The share of machine texts that score above all but 1% or 0.1% of the human test texts, with its "
            "95% interval. Refused texts leave every rate.",
            ["TPR at 1% FPR", "TPR at 0.1% FPR", "Refused", "Human / machine", "FPR reached"],
            results,
            _headline,
        ),
        _table(
            "Quality",
            "Accuracy to F1 are at the threshold fixed before the test, which clean and attacked texts share. "
            "AUROC and AUPR need no threshold.",
            ["Accuracy", "Precision", "Recall", "FPR", "F1", "AUROC", "AUPR"],
            results,
            _quality,
        ),
        _table(
            "Attack success",
            "Of the machine texts caught when clean, the share that escape once attacked. A refusal is an escape.",
            ["Success rate", "Caught when clean", "Escaped by refusal"],
            [result for result in results if result.attack],
            _robustness,
        ),
        _table(
            "Threshold and cost",
            "What each detector would cost alone: a shared pass is charged in full, and loading is left out.",
            ["Threshold", "Latency", "Texts a second", "Peak memory"],
            results,
            _cost,
        ),
    ]
    return [table for table in tables if table.rows]


def length_table(audit: Audit) -> Table:
    figures = {name: (n.texts, n.least, n.low, n.median, n.high, n.most) for name, n in audit.lengths.items()}
    rows = [[Cell(name), *(Cell(f"{figure:,.0f}") for figure in each)] for name, each in figures.items()]
    headers = ["Class", "Texts", "Shortest", "Lower quartile", "Median", "Upper quartile", "Longest"]
    return Table("Lengths in words", "Attacked texts are not audited.", headers, rows)


def by_dataset(results: Sequence[Result]) -> dict[str, list[Result]]:
    names = dict.fromkeys(result.dataset for result in results)
    return {name: [result for result in results if result.dataset == name] for name in names}
