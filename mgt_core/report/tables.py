"""Tables of plain text, which the command line, the app and the report all show, and those of an evaluation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from mgt_core.contracts import Metric
from mgt_core.data.columns import OF_MACHINES
from mgt_core.report import wording
from mgt_core.report.wording import CLEAN, DEFENDED, in_full, leak_sentence, number, short_name, title_of
from mgt_core.stats.metrics import PROBABILITY_KEYS, RAID_KEYS
from mgt_core.store.calibration import percent, rate
from mgt_core.store.evaluations import Audit, Evaluation, Result, Slice, Transfer
from mgt_core.store.tasks import ClassResult

_OPEN_RESULTS, _OPEN_ROWS = 60, 16
"""A longer table of results, or of slices or transfers, is folded away."""
_DECIMAL_METRICS = ("f1", "auroc", "aupr", "ece", "brier", "char_f1", "sentence_f1", "macro_f1")
_STYLES: dict[str, Callable[[float], str]] = dict.fromkeys(_DECIMAL_METRICS, wording.decimal)
_STYLES |= {"boundary_error": wording.in_words, "distance_correlation": wording.correlation}
# Columns of metrics: each header with the key of its metric.
_QUALITY = {name: name.lower() for name in ("Accuracy", "Precision", "Recall", "FPR", "F1", "AUROC", "AUPR")}
_OF_TASKS = {
    "F1 by character": "char_f1",
    "Boundary error in words": "boundary_error",
    "Human texts with a false mark": "false_mark_rate",
    "Rank correlation with distance": "distance_correlation",
    "Macro F1": "macro_f1",
    "New generators called unknown": "unknown_recall",
}
_AT_THRESHOLD = {"TPR at its threshold": "recall", "FPR at its threshold": "fpr"}


@dataclass(frozen=True)
class Cell:
    """A name or a formatted number. A page shows its `detail`, such as an interval, in small type below."""

    text: str
    detail: str = ""


@dataclass(frozen=True)
class Absent:
    """Stands in a row for a number that could not be computed."""

    reason: str


@dataclass(frozen=True)
class Table:
    """A table that is ready to be shown in any format. `tabulate` makes one."""

    title: str
    caption: str
    headers: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    """The reasons that cells refer to by number."""
    left: int = 2
    """How many columns hold names, and not numbers."""
    folded: bool = False
    """Whether it is detail, which a page folds away and the command line leaves out."""

    @property
    def footnotes(self) -> list[str]:
        return [f"({place}) n/a: {note}." for place, note in enumerate(self.notes, 1)]


Row = dict[str, Cell | Absent | str]
"""The cells of a row, by header."""


def tabulate(
    title: str, caption: str, rows: Iterable[Row], left: int = 2, folded: bool = False, rename: Mapping[str, str] = {}
) -> Table:
    """A table of rows with the same keys, and a numbered note for each n/a. `rename` lets two headers read alike."""
    rows = list(rows)
    notes = list(dict.fromkeys(value.reason for row in rows for value in row.values() if isinstance(value, Absent)))

    def cell(value: Cell | Absent | str) -> Cell:
        if isinstance(value, Absent):
            return Cell(f"n/a ({notes.index(value.reason) + 1})")
        return Cell(value) if isinstance(value, str) else value

    headers = [rename.get(key, key) for key in rows[0]] if rows else []
    return Table(title, caption, headers, [list(map(cell, row.values())) for row in rows], notes, left, folded)


def result_table(title: str, caption: str, results: Sequence[Result], cells: Callable[[Result], Row]) -> Table:
    """A row for each result: its detector, its attack if any result has one, and then its `cells`."""
    attacked = any(result.attack for result in results)

    def row(result: Result) -> Row:
        names: Row = {"Detector": _detector_cell(result.detector, result.defended)}
        if attacked:
            names["Attack"] = result.attack or CLEAN
        return names | cells(result)

    return tabulate(title, caption, map(row, results), left=2 if attacked else 1, folded=len(results) > _OPEN_RESULTS)


def _detector_cell(detector: str, defended: bool) -> Cell:
    """A detector's name, and below it whether it was defended."""
    return Cell(short_name(detector), DEFENDED if defended else "")


def metric_cell(metric: Metric, style: Callable[[float], str] = percent, to: str = "–") -> Cell | Absent:
    """A metric above its interval, or the reason why it has no value."""
    if metric.value is None or metric.low is None or metric.high is None:
        return Absent(str(metric.reason))
    to = " to " if metric.low < 0 or style(metric.high).startswith((">", "<")) else to
    return Cell(style(metric.value), f"{style(metric.low).removesuffix('%')}{to}{style(metric.high)}")


def metric_cells(item: Result | Slice | Transfer | ClassResult, columns: Mapping[str, str]) -> Row:
    """A cell for each of the `columns`, which map a header to the key of a metric. An older run may lack some."""
    unmeasured = Metric(reason="that run did not measure it")
    return {header: metric_cell(item.metrics.get(key, unmeasured), style_of(key)) for header, key in columns.items()}


def style_of(key: str) -> Callable[[float], str]:
    """How the metric with this key is written. Most are percentages."""
    return _STYLES.get(key, percent)


def _of_task(items: Iterable[Result | Transfer]) -> dict[str, str]:
    """The columns for the main metrics of the task that these were tested on. Detection has none."""
    keys = {key for item in items for key in item.metrics}
    return {header: key for header, key in _OF_TASKS.items() if key in keys}


def _class_counts(item: Result | Transfer) -> Row:
    return {"Human / machine": f"{item.n_human:,} / {item.n_machine:,}"}


def low_rate_table(results: Sequence[Result]) -> Table:
    """The true-positive rates at a false-positive rate of 1% and 0.1%."""

    def cells(result: Result) -> Row:
        reached = result.metrics["fpr@0.01"].value, result.metrics["fpr@0.001"].value
        refusals = f"{result.n_refused_human:,} human, {result.n_refused_machine:,} machine"
        return {
            **metric_cells(result, {"TPR at 1% FPR": "tpr@0.01", "TPR at 0.1% FPR": "tpr@0.001"}),
            "Refused": Cell(percent(result.metrics["refusal_rate"].value or 0), refusals),
            **_class_counts(result),
            "FPR reached": " / ".join("n/a" if share is None else f"{share:.2%}" for share in reached),
        }

    caption = (
        "The share of machine texts that would be caught if the threshold flagged just 1% or 0.1% of these human "
        "texts. That threshold is found on the test itself, so do not use it on other texts. A refused text is one "
        "that the detector did not score, and counts in no rate."
    )
    return result_table("Caught at a low false-positive rate", caption, results, cells)


def raid_table(results: Sequence[Result]) -> Table:
    """The accuracy as RAID's leaderboard defines it. The table is empty if no result has that metric."""
    columns = dict(zip(("At 5% FPR", "At 1% FPR"), RAID_KEYS, strict=True))
    return result_table(
        "RAID's per-domain accuracy",
        "The share of machine texts caught when each domain gets its own threshold, set on its human test texts, as "
        "on RAID's leaderboard. It cannot be compared with rates at a threshold that was fixed beforehand.",
        results if any(result.metric(RAID_KEYS[0]).value is not None for result in results) else [],
        lambda result: {header: metric_cell(result.metric(key)) for header, key in columns.items()},
    )


def quality_table(results: Sequence[Result]) -> Table:
    """The usual metrics of a classifier, from accuracy to AUPR."""
    caption = (
        "Accuracy is the share of right verdicts. Precision is the share of flagged texts that a machine wrote, and "
        "recall the share of machine texts that are flagged. F1 combines those two. All use the threshold that was "
        "set before the test. AUROC and AUPR judge the scores without a threshold, and 1 is best."
    )
    return result_table("Quality", caption, results, lambda result: metric_cells(result, _QUALITY))


def threshold_table(run: Evaluation) -> Table:
    """Each detector's threshold and what it guarantees. A certified detector has a row for each band of lengths."""
    rows: list[Row] = []

    def add(result: Result, chosen: Cell | str, value: float, guarantee: Cell | str) -> None:
        value = wording.rounded_up(value) if result.certificate else value
        note = "it flags the scores below" if result.typed_scale and result.typed_scale.negated else ""
        threshold = Cell(wording.as_typed(value, result, in_full if result.certificate else number), note)
        rows.append({"Detector": title_of(result), "Chosen as": chosen, "Threshold": threshold, "Guarantee": guarantee})

    for result, _ in run.main:
        if result.threshold is None:
            continue
        if (certificate := result.certificate) is None:
            add(result, wording.policy_name(str(result.threshold_policy)), result.threshold, "none")
            continue
        promise = f"FPR at most {rate(certificate.fpr)}, with {rate(certificate.confidence)} confidence"
        for band in certificate.bands:
            basis = f"{band.n_human:,} human texts"
            if band.worst_group:
                basis += f"; the group {band.worst_group} needed the highest threshold"
            if band.threshold is None:
                add(result, Cell("not certified", band.name), result.threshold, Cell("none", "too few human texts"))
            elif band.thresholds:
                for language, threshold in band.thresholds.items():
                    basis = f"{band.kinds[language]:,} human texts"
                    add(result, Cell("certified", f"{band.lengths}, in {language}"), threshold, Cell(promise, basis))
            else:
                add(result, Cell("certified", band.lengths), band.threshold, Cell(promise, basis))
    caption = (
        "A text is flagged if it scores above the threshold. Only a certified threshold guarantees a false-positive "
        "rate (FPR). To certify one, pass --fpr."
    )
    return tabulate("Thresholds", caption, rows)


def probability_table(run: Evaluation) -> Table:
    """How well calibrated the detectors that give probabilities are."""
    columns = dict(zip(("ECE", "Brier", "Human texts given 95% or more"), PROBABILITY_KEYS, strict=True))
    return result_table(
        "Quality of the probabilities",
        "ECE is the mean gap between stated probability and outcome, in ten bins; small samples overstate it. Brier "
        "is the mean squared error. Both assume the test's share of machine texts, and lower is better.",
        [result for result, _ in run.main if any(result.metric(key).value is not None for key in PROBABILITY_KEYS)],
        lambda result: metric_cells(result, columns),
    )


def cost_table(run: Evaluation) -> Table:
    """Each detector's latency and memory. The table is empty if all the scores were imported."""

    def cells(result: Result) -> Row:
        if (cost := result.cost) is None:
            return dict.fromkeys(("Latency", "Texts a second", "Peak memory"), Absent("no text was scored here"))
        return {
            "Latency": f"{cost.latency_ms:,.1f} ms",
            "Texts a second": f"{cost.texts_per_second:,.1f}",
            "Peak memory": Cell(f"{cost.peak_memory_mb:,.0f} MB", cost.device) if cost.peak_memory_mb else "no model",
        }

    results = [result for result, _ in run.main]
    caption = "What each detector would cost if it ran alone, without the time to load its model."
    return result_table("Time and memory", caption, results if any(result.cost for result in results) else [], cells)


def held_out_table(results: Sequence[Result]) -> Table:
    """The results that a trained detector's folder holds."""
    columns = _of_task(results) | _QUALITY
    rows: list[Row] = [
        {"Split": r.dataset, **_class_counts(r), "Refused": f"{r.n_refused:,}", **metric_cells(r, columns)}
        for r in results
    ]
    caption = (
        "Go by the test row, as the validation texts may have helped to choose the weights and the threshold. Recall "
        "is the share of machine texts caught, and FPR the share of human texts flagged. Precision is the share of "
        "flags that are right. F1, AUROC and AUPR each sum up the detector, and 1 is best. Each range is a 95% "
        "confidence interval."
    )
    caption = " ".join([caption, *(leak_sentence(result.n_leaked) for result in results if result.n_leaked)])
    return tabulate("Results", caption, rows, left=1)


def length_table(audit: Audit) -> Table:
    """The quartiles of each class's lengths."""
    classes = {name: (n.texts, n.least, n.low, n.median, n.high, n.most) for name, n in audit.lengths.items()}
    rows = [[Cell(name), *(Cell(f"{figure:,.0f}") for figure in figures)] for name, figures in classes.items()]
    headers = ["Class", "Texts", "Shortest", "Lower quartile", "Median", "Upper quartile", "Longest"]
    return Table("Lengths in words", "Attacked texts are not audited.", headers, rows, left=1)


def slice_tables(run: Evaluation, results: Sequence[Result]) -> list[Table]:
    """A table for each column that divides the texts, the user's first. Slices of attacked texts are in slices.csv."""
    columns = defaultdict(list)
    for result in results:
        for part in run.slices_of(result):
            columns[part.column].append(part)
    return [_slice_table(column, slices, column in run.summary.columns) for column, slices in columns.items()]


def slice_title(column: str) -> str:
    """The title of the table that this column divides."""
    return f"By {column}"


def _slice_table(column: str, slices: Sequence[Slice], asked_for: bool) -> Table:
    has_humans, has_machines = any(part.n_human for part in slices), any(part.n_machine for part in slices)
    has_auroc = any("auroc" in part.metrics and part.metrics["auroc"].value is not None for part in slices)

    def row(part: Slice) -> Row:
        cells: Row = {"Detector": title_of(part), "value": part.value}
        if has_humans:
            cells["Human texts flagged"] = _flagged(part.n_human_flagged, part.n_human)
            cells["FPR"] = metric_cell(part.metrics["fpr"])
        if has_machines:
            cells["Machine texts flagged"] = _flagged(part.n_machine_flagged, part.n_machine)
            cells["TPR"] = metric_cell(part.metrics["recall"])
        if has_auroc:
            cells |= metric_cells(part, {"AUROC": "auroc"})
        return cells | {"Refused": f"{part.n_refused:,}"}

    caption = "At each detector's threshold."
    if column in OF_MACHINES and has_auroc:
        caption += " AUROC sets a generator against all human texts."
    folded, header = len(slices) > _OPEN_ROWS and not asked_for, column[:1].upper() + column[1:]
    return tabulate(slice_title(column), caption, map(row, slices), folded=folded, rename={"value": header})


def _flagged(count: int | None, total: int) -> str:
    return f"{total:,} scored" if count is None else f"{count:,} of {total:,}"


def transfer_table(run: Evaluation) -> Table:
    """The numbers behind the transfer matrices."""
    rows: list[Row] = [
        {"Detector": title_of(transfer), "Fitted on": transfer.fitted_on, "Tested on": transfer.tested_on}
        | _class_counts(transfer)
        | metric_cells(
            transfer, _of_task([transfer]) | {"TPR": "recall", "FPR": "fpr", "Accuracy": "accuracy", "AUROC": "auroc"}
        )
        for transfer in run.summary.transfers
    ]
    caption = (
        "Fitted on the training texts of one kind, and tested on the test texts of each. Where fitting sets only a "
        "threshold, it leaves the AUROC as it is, or mirrors it."
    )
    return tabulate("Transfer in numbers", caption, rows, left=3, folded=len(rows) > _OPEN_ROWS)


def across_table(run: Evaluation) -> Table:
    """The main metrics of a run on several data sets, ordered by detector."""
    parts, columns = (
        run.by_dataset(),
        _of_task(run.results) | {"TPR at 1% FPR": "tpr@0.01", "AUROC": "auroc"} | _AT_THRESHOLD,
    )
    rows: list[Row] = [
        {"Detector": title_of(result), "Data set": name, **metric_cells(result, columns)}
        for detector in run.detectors
        for name, part in parts.items()
        for result, _ in part.main
        if result.detector == detector
    ]
    return tabulate("Each detector on each data set", "", rows)


def seeds_table(run: Evaluation) -> Table:
    """The mean and range of the results that differ only in their seed."""
    # Merging runs adds each run's name to its data sets and detectors. Here that is taken off again.
    suffixes = [f" ({name})" for name in run.summary.config.get("runs", ())]
    digests = {data.name: data.sha256 for data in run.summary.data}
    names = {digest: name for name, digest in reversed(digests.items())}
    groups = defaultdict(list)
    for result in run.results:
        label = result.detector.rstrip("+")
        detector = next((label.removesuffix(suffix) for suffix in suffixes if label.endswith(suffix)), result.detector)
        data = names.get(digests.get(result.dataset, ""), result.dataset)
        groups[data, detector, result.defended, result.attack].append(result)
    columns = _of_task(run.results) | {"AUROC": "auroc", "TPR at 1% FPR": "tpr@0.01"} | _AT_THRESHOLD
    rows: list[Row] = [
        {
            "Detector": _detector_cell(detector, defended),
            "Data set": data,
            "Attack": attack or CLEAN,
            "Seeds": str(len(results)),
            **{header: _spread(results, key) for header, key in columns.items()},
        }
        for (data, detector, defended, attack), results in groups.items()
        if len({result.seed for result in results}) == len(results) > 1
    ]
    caption = (
        "The mean over the seeds, and under it the lowest and highest value. That range is no confidence interval."
    )
    return tabulate("Over seeds", caption, rows, left=3)


def _spread(results: Sequence[Result], key: str) -> Cell | Absent:
    metrics, style = [result.metric(key) for result in results], style_of(key)
    if reasons := [metric.reason for metric in metrics if metric.reason]:
        return Absent(reasons[0])
    values = [metric.value for metric in metrics if metric.value is not None]
    return Cell(style(fmean(values)), f"{style(min(values))} to {style(max(values))}")
