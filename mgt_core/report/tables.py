"""The tables of an evaluation: its results, its slices, and the spread between seeds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from mgt_core.contracts import Metric
from mgt_core.data.columns import GENERATOR
from mgt_core.report.cells import (
    CLEAN,
    DEFENDED,
    Cell,
    Cells,
    Table,
    as_typed,
    decimal,
    in_full,
    leak_sentence,
    number,
    percent,
    policy_name,
    result_table,
    short_name,
    title_of,
)
from mgt_core.report.leaderboard import ranked
from mgt_core.stats.metrics import PROBABILITY_KEYS as PROBABILITY_KEYS
from mgt_core.stats.metrics import RAID_KEYS
from mgt_core.store.analyses import Audit
from mgt_core.store.calibration import rate
from mgt_core.store.evaluations import Evaluation, Result

_QUALITY = ["Accuracy", "Precision", "Recall", "FPR", "F1", "AUROC", "AUPR"]
_OPEN_ROWS = 16
_SHOWN: dict[str, tuple[str, Callable[[float], str]]] = {
    "AUROC": ("auroc", decimal),
    "TPR at 1% FPR": ("tpr@0.01", percent),
    "TPR at its threshold": ("recall", percent),
    "FPR at its threshold": ("fpr", percent),
}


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
        *(cells.metric(metrics[key], decimal) for key in ("f1", "auroc", "aupr")),
    ]


def low_rate_table(results: Sequence[Result]) -> Table:
    return result_table(
        "Caught at a low false-positive rate",
        "The share of machine texts that score above all but 1% or 0.1% of the human test texts. It describes the "
        "ranking, and is no threshold to deploy. Refused texts leave every rate.",
        ["TPR at 1% FPR", "TPR at 0.1% FPR", "Refused", "Human / machine", "FPR reached"],
        results,
        _headline,
    )


def raid_table(results: Sequence[Result]) -> Table:
    return result_table(
        "RAID's per-domain accuracy",
        "The share of machine texts caught when each domain gets its own threshold, set on its human test texts, as "
        "on RAID's leaderboard. It cannot be compared with rates at a threshold that was fixed beforehand.",
        ["At 5% FPR", "At 1% FPR"],
        results if any(result.metric(RAID_KEYS[0]).value is not None for result in results) else [],
        lambda result, cells: [cells.metric(result.metric(key)) for key in RAID_KEYS],
    )


def quality_table(results: Sequence[Result]) -> Table:
    return result_table(
        "Quality",
        "Accuracy to F1 are at the threshold fixed before the test, which clean and attacked texts share. Recall is "
        "the TPR. AUROC and AUPR need no threshold.",
        _QUALITY,
        results,
        _quality,
    )


def _threshold(value: float, result: Result) -> Cell:
    scale = result.typed_scale
    text = as_typed(value, scale, in_full if result.certificate else number)
    return Cell(text, "it flags the scores below" if scale and scale.negated else "")


def threshold_table(run: Evaluation) -> Table:
    rows = []
    for result in (result for result, _ in run.main if result.threshold is not None):
        name, usual = Cell(title_of(result)), _threshold(result.threshold or 0, result)
        if (certificate := result.certificate) is None:
            rows.append([name, Cell(policy_name(str(result.threshold_policy))), usual, Cell("none")])
            continue
        for band in certificate.bands:
            basis = f"{band.n_human:,} human texts" + f"; set by {certificate.column} {band.worst_group}" * bool(
                band.worst_group
            )
            promise = f"FPR at most {rate(certificate.fpr)}, with {rate(certificate.confidence)} confidence"
            if band.threshold is None:
                rows.append([name, Cell("not certified", band.name), usual, Cell("none", "too few human texts")])
            else:
                rows.append(
                    [name, Cell("certified", band.lengths), _threshold(band.threshold, result), Cell(promise, basis)]
                )
    caption = "A text is flagged above its threshold. Only a certified one bounds the false-positive rate: see --fpr."
    return Table("Thresholds", caption, ["Detector", "Chosen as", "Threshold", "Guarantee"], rows)


def probability_table(run: Evaluation) -> Table:
    return result_table(
        "Quality of the probabilities",
        "ECE is the mean gap between stated probability and outcome, in ten bins; small samples overstate it. Brier "
        "is the mean squared error. Both assume the test's share of machine texts, and lower is better.",
        ["ECE", "Brier", "Human texts given 95% or more"],
        [r for r, _ in run.main if any(r.metric(key).value is not None for key in PROBABILITY_KEYS)],
        lambda r, cells: [
            cells.metric(r.metrics[key], style)
            for key, style in zip(PROBABILITY_KEYS, (decimal, decimal, percent), strict=True)
        ],
    )


def _cost(result: Result, cells: Cells) -> list[Cell]:
    if (cost := result.cost) is None:
        return [cells.absent("no text was scored here")] * 3
    memory = Cell(f"{cost.peak_memory_mb:,.0f} MB", cost.device) if cost.peak_memory_mb else Cell("no model")
    return [Cell(f"{cost.latency_ms:,.1f} ms"), Cell(f"{cost.texts_per_second:,.1f}"), memory]


def cost_table(run: Evaluation) -> Table:
    results = [result for result, _ in run.main]
    return result_table(
        "Time and memory",
        "What each detector would cost alone: a shared pass is charged in full, and loading is left out.",
        ["Latency", "Texts a second", "Peak memory"],
        results if any(result.cost for result in results) else [],
        _cost,
    )


def held_out_table(results: Sequence[Result]) -> Table:
    """The results that a trained detector's folder holds."""
    cells = Cells()
    rows = [
        [Cell(r.dataset), Cell(f"{r.n_human:,} / {r.n_machine:,}"), Cell(f"{r.n_refused:,}"), *_quality(r, cells)]
        for r in results
    ]
    caption = "With 95% intervals. Validation texts may have chosen the weights and threshold; test texts never do."
    caption = " ".join([caption, *(leak_sentence(result.n_leaked) for result in results if result.n_leaked)])
    return Table("Results", caption, ["Split", "Human / machine", "Refused", *_QUALITY], rows, cells.notes, left=1)


def length_table(audit: Audit) -> Table:
    figures = {name: (n.texts, n.least, n.low, n.median, n.high, n.most) for name, n in audit.lengths.items()}
    rows = [[Cell(name), *(Cell(f"{figure:,.0f}") for figure in each)] for name, each in figures.items()]
    headers = ["Class", "Texts", "Shortest", "Lower quartile", "Median", "Upper quartile", "Longest"]
    return Table("Lengths in words", "Attacked texts are not audited.", headers, rows, left=1)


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


def seeds_table(run: Evaluation) -> Table:
    """Merging tells runs apart by adding their names to data sets and detectors, which this takes off again."""
    suffixes = [f" ({name})" for name in run.summary.config.get("runs", ())]
    digests = {data.name: data.sha256 for data in run.summary.data}
    names = {digest: name for name, digest in reversed(digests.items())}
    groups = defaultdict(list)
    for result in run.results:
        label = result.detector.rstrip("+")
        detector = next((label.removesuffix(each) for each in suffixes if label.endswith(each)), result.detector)
        data = names.get(digests.get(result.dataset, ""), result.dataset)
        groups[data, detector, result.defended, result.attack].append(result)
    cells = Cells()
    rows = [
        [
            *(Cell(short_name(detector), DEFENDED * defended), Cell(data), Cell(attack or CLEAN), Cell(str(len(own)))),
            *(_spread(own, key, style, cells) for key, style in _SHOWN.values()),
        ]
        for (data, detector, defended, attack), own in groups.items()
        if len({result.seed for result in own}) == len(own) > 1
    ]
    caption = (
        "The mean over the seeds, and under it the lowest and highest value. That range is no confidence interval."
    )
    return Table("Over seeds", caption, ["Detector", "Data set", "Attack", "Seeds", *_SHOWN], rows, cells.notes, left=3)


def _spread(results: Sequence[Result], key: str, style: Callable[[float], str], cells: Cells) -> Cell:
    metrics = [result.metric(key) for result in results]
    values = [metric.value for metric in metrics if metric.value is not None]
    if reasons := [metric.reason for metric in metrics if metric.reason]:
        return cells.absent(reasons[0])
    return Cell(style(fmean(values)), f"{style(min(values))} to {style(max(values))}")
