"""Tables that divide the test texts: by a column, by what was fitted on, and by data set."""

from collections import defaultdict

from mgt_core.contracts import Metric
from mgt_core.data.columns import GENERATOR
from mgt_core.report.cells import Cell, Cells, Table, decimal, title_of
from mgt_core.report.leaderboard import ranked
from mgt_core.store.evaluations import Evaluation

_OPEN_ROWS = 16


def slice_tables(run: Evaluation) -> list[Table]:
    """One for each column, the user's first. Slices of attacked texts are in slices.csv."""
    columns = defaultdict(list)
    for result in ranked(run):
        for each in run.slices_of(result):
            columns[each.column].append(each)
    tables = []
    for column, slices in columns.items():
        cells = Cells()
        humans, machines = (any(getattr(each, count) for each in slices) for count in ("n_human", "n_machine"))
        ranks = any(each.metrics.get("auroc", Metric(reason="none")).value is not None for each in slices)
        rows = [
            [
                Cell(title_of(each)),
                Cell(each.value),
                *([_flagged(each.n_human_flagged, each.n_human), cells.metric(each.metrics["fpr"])] if humans else []),
                *(
                    [_flagged(each.n_machine_flagged, each.n_machine), cells.metric(each.metrics["recall"])]
                    if machines
                    else []
                ),
                *([cells.metric(each.metrics["auroc"], decimal)] if ranks else []),
                Cell(f"{each.n_refused:,}"),
            ]
            for each in slices
        ]
        headers = ["Detector", column[:1].upper() + column[1:], *["Human texts flagged", "FPR"] * humans]
        headers += [*["Machine texts flagged", "TPR"] * machines, *["AUROC"] * ranks, "Refused"]
        caption = "At each detector's threshold." + " AUROC sets a generator against all human texts." * (
            column == GENERATOR and ranks
        )
        folded = len(rows) > _OPEN_ROWS and column not in run.summary.columns
        tables.append(Table(f"By {column}", caption, headers, rows, cells.notes, folded=folded))
    return tables


def _flagged(count: int | None, total: int) -> Cell:
    return Cell(f"{total:,} scored" if count is None else f"{count:,} of {total:,}")


def transfer_table(run: Evaluation) -> Table:
    cells = Cells()
    rows = [
        [
            *map(Cell, (title_of(each), each.fitted_on, each.tested_on, f"{each.n_human:,} / {each.n_machine:,}")),
            *(cells.metric(each.metrics[key]) for key in ("recall", "fpr", "accuracy")),
            cells.metric(each.metrics["auroc"], decimal),
        ]
        for each in run.summary.transfers
    ]
    return Table(
        "Transfer in numbers",
        "Fitted on the training texts of one kind, and tested on the test texts of each. Where fitting sets only a "
        "threshold, it leaves the AUROC as it is, or mirrors it.",
        ["Detector", "Fitted on", "Tested on", "Human / machine", "TPR", "FPR", "Accuracy", "AUROC"],
        rows,
        cells.notes,
        left=3,
        folded=len(rows) > _OPEN_ROWS,
    )


def across_table(run: Evaluation) -> Table:
    cells, parts = Cells(), run.by_dataset()
    rows = [
        [
            Cell(title_of(result)),
            Cell(name),
            cells.metric(result.metrics["tpr@0.01"]),
            cells.metric(result.metrics["auroc"], decimal),
            *(cells.metric(result.metrics[key]) for key in ("recall", "fpr")),
        ]
        for detector in run.detectors
        for name, part in parts.items()
        for result, _ in part.main
        if result.detector == detector
    ]
    headers = ["Detector", "Data set", "TPR at 1% FPR", "AUROC", "TPR at its threshold", "FPR at its threshold"]
    return Table("Each detector on each data set", "", headers, rows, cells.notes)
