"""The tables of an evaluation."""

from collections.abc import Sequence

from mgt_core.report.cells import Cell, Cells, Table, number, percent, policy_name, result_table
from mgt_core.report.robustness_tables import robustness_tables
from mgt_core.store.audits import Audit
from mgt_core.store.evaluations import EvaluationSummary, Result

_QUALITY = ["Accuracy", "Precision", "Recall", "FPR", "F1", "AUROC", "AUPR"]


def _decimal(value: float) -> str:
    return f"{value:.3f}"


def _headline(result: Result, cells: Cells) -> list[Cell]:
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


def _quality(result: Result, cells: Cells) -> list[Cell]:
    metrics = result.metrics
    return [
        *(cells.metric(metrics[key]) for key in ("accuracy", "precision", "recall", "fpr")),
        *(cells.metric(metrics[key], _decimal) for key in ("f1", "auroc", "aupr")),
    ]


def _cost(result: Result, cells: Cells) -> list[Cell]:
    threshold = (
        Cell("none")
        if result.threshold is None
        else Cell(number(result.threshold), policy_name(str(result.threshold_policy)))
    )
    if (cost := result.cost) is None:
        return [threshold, *[cells.absent("no text was scored here")] * 3]
    memory = Cell(f"{cost.peak_memory_mb:,.0f} MB", cost.device) if cost.peak_memory_mb else Cell("no model")
    return [threshold, Cell(f"{cost.latency_ms:,.1f} ms"), Cell(f"{cost.texts_per_second:,.1f}"), memory]


def result_tables(summary: EvaluationSummary) -> list[Table]:
    """The tables of one data set, the most important first."""
    results = summary.results
    tables = [
        result_table(
            "Caught at a low false-positive rate",
            "The share of machine texts that score above all but 1% or 0.1% of the human test texts, with its "
            "95% interval. Refused texts leave every rate.",
            ["TPR at 1% FPR", "TPR at 0.1% FPR", "Refused", "Human / machine", "FPR reached"],
            results,
            _headline,
        ),
        result_table(
            "Quality",
            "Accuracy to F1 are at the threshold fixed before the test, which clean and attacked texts share. "
            "AUROC and AUPR need no threshold.",
            _QUALITY,
            results,
            _quality,
        ),
        *robustness_tables(summary),
        result_table(
            "Threshold and cost",
            "What each detector would cost alone: a shared pass is charged in full, and loading is left out.",
            ["Threshold", "Latency", "Texts a second", "Peak memory"],
            results,
            _cost,
        ),
    ]
    return [table for table in tables if table.rows]


def held_out_table(results: Sequence[Result]) -> Table:
    """The results that a trained detector's folder holds."""
    cells = Cells()
    rows = [
        [Cell(r.dataset), Cell(f"{r.n_human:,} / {r.n_machine:,}"), Cell(f"{r.n_refused:,}"), *_quality(r, cells)]
        for r in results
    ]
    caption = "With 95% intervals. Validation texts may have chosen the weights and threshold; test texts never do."
    return Table("Results", caption, ["Split", "Human / machine", "Refused", *_QUALITY], rows, cells.notes)


def length_table(audit: Audit) -> Table:
    figures = {name: (n.texts, n.least, n.low, n.median, n.high, n.most) for name, n in audit.lengths.items()}
    rows = [[Cell(name), *(Cell(f"{figure:,.0f}") for figure in each)] for name, each in figures.items()]
    headers = ["Class", "Texts", "Shortest", "Lower quartile", "Median", "Upper quartile", "Longest"]
    return Table("Lengths in words", "Attacked texts are not audited.", headers, rows)
