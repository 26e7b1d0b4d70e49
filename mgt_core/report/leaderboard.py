"""The detectors in order, which of the gaps between them are real, and what their rates would mean in use."""

from collections.abc import Sequence
from itertools import groupby

from mgt_core.contracts import Metric
from mgt_core.contracts.settings import DEFAULT_BASE_RATE
from mgt_core.report.tables import Absent, Cell, Row, Table, metric_cell, metric_cells, tabulate
from mgt_core.report.wording import short_name, title_of
from mgt_core.stats.comparisons import LEVEL
from mgt_core.store.calibration import percent
from mgt_core.store.evaluations import Comparison, Evaluation, Result


def ranked(run: Evaluation) -> list[Result]:
    """A data set's main results, best first: by AUROC, or with one class, by the share of right verdicts."""

    def merit(result: Result) -> tuple[float, ...]:
        return tuple(1 if (v := result.metrics[key].value) is None else -v for key in ("auroc", "tpr@0.01", "accuracy"))

    return sorted((result for result, _ in run.main), key=merit)


def leads(run: Evaluation, one: Result, other: Result) -> bool:
    """Whether the first is better by more than chance: in AUROC, or with one class, in its verdicts."""
    keys = [(result.detector, result.defended) for result in (one, other)]
    for sign, (first, second) in ((1, keys), (-1, keys[::-1])):
        if (test := run.tests.get((one.attack, *first, *second))) is None:
            continue
        if one.n_human and one.n_machine:
            return test.auroc_p is not None and test.auroc_p < LEVEL and sign * (test.auroc_gap.value or 0) > 0
        lead = (test.only_first_right or 0) - (test.only_second_right or 0)
        return test.decisions_p is not None and test.decisions_p < LEVEL and sign * lead > 0
    return False


def _ranges(numbers: Sequence[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def leaderboard(run: Evaluation) -> Table:
    """The detectors in order, each with the ranks of those that it clearly beats."""
    order = ranked(run)
    has_humans, has_machines = any(result.n_human for result in order), any(result.n_machine for result in order)
    columns, measure = {}, "its verdicts"
    caption = "TPR is the share of machine texts caught, and FPR the share of human texts flagged."
    if has_humans and has_machines:
        columns, measure = {"TPR at 1% FPR": "tpr@0.01", "TPR at 0.1% FPR": "tpr@0.001", "AUROC": "auroc"}, "AUROC"
        caption += " AUROC is the chance that a machine text outscores a human one, and gives the order."
    if has_machines:
        columns["TPR at its threshold"] = "recall"
    if has_humans:
        columns["FPR at its threshold"] = "fpr"
    if len(order) > 1:
        caption += (
            f" The last column lists those that a detector beats in {measure} by more than chance: by paired tests at "
            "the 5% level, with Holm's correction."
        )
    rows = []
    for rank, result in enumerate(order, 1):
        row: Row = {"Detector": f"{rank}. {title_of(result)}", **metric_cells(result, columns)}
        row["Refused (human / machine)"] = f"{result.n_refused_human:,} / {result.n_refused_machine:,}"
        if len(order) > 1:
            beaten = [place for place, other in enumerate(order, 1) if leads(run, result, other)]
            row["Clearly ahead of"] = _ranges(beaten) or "none"
        rows.append(row)
    return tabulate("Leaderboard", caption, rows, left=1)


def base_rates(run: Evaluation) -> Table:
    """How many of 1,000 texts each detector would flag, rightly and wrongly, at the assumed share of machine texts."""
    share = run.summary.config.get("base_rate") or DEFAULT_BASE_RATE
    machines, humans = 1000 * share, 1000 * (1 - share)

    def human_share(tpr: Metric, fpr: Metric) -> Cell | Absent:
        if tpr.reason or fpr.reason or not (tpr.value or fpr.value):
            return Absent(tpr.reason or fpr.reason or "no text was flagged")
        ends = ((tpr.value, fpr.value), (tpr.high, fpr.low), (tpr.low, fpr.high))
        value, low, high = (humans * (f or 0) / (humans * (f or 0) + machines * (t or 0)) for t, f in ends)
        return Cell(percent(value), f"{percent(low).removesuffix('%')}–{percent(high)}")

    def row(result: Result) -> Row:
        tpr, fpr = result.metrics["recall"], result.metrics["fpr"]
        return {
            "Detector": title_of(result),
            f"Machine texts flagged, of {machines:,.4g}": metric_cell(tpr, lambda rate: f"{machines * rate:,.1f}"),
            f"Human texts flagged, of {humans:,.4g}": metric_cell(fpr, lambda rate: f"{humans * rate:,.1f}"),
            "Share of the flagged that are human": human_share(tpr, fpr),
        }

    caption = (
        f"Of 1,000 texts like these, {machines:,.4g} of them machine-written, each detector would flag this many at "
        "its threshold. The ranges follow from the ends of both intervals. Refused texts are left out."
    )
    return tabulate("What that would mean in use", caption, (row(r) for r in ranked(run) if r.confusion), left=1)


def _p_value(value: float) -> str:
    return "<0.0001" if value < 0.0001 else f"{value:.4f}"


def paired_table(run: Evaluation) -> Table:
    """The significance tests behind the leaderboard, for each pair of detectors."""
    attack, undecided = run.main[0][0].attack, Absent("it needs verdicts from both")

    def row(test: Comparison) -> Row:
        return {
            "First": short_name(test.first, test.first_defended),
            "Second": short_name(test.second, test.second_defended),
            "Texts": f"{test.n_texts:,}",
            "AUROC gap": metric_cell(test.auroc_gap, lambda gap: f"{gap:+z.3f}", " to "),
            "p": Absent(str(test.auroc_gap.reason)) if test.auroc_p is None else _p_value(test.auroc_p),
            "Only first / only second right": (
                undecided if test.decisions_p is None else f"{test.only_first_right:,} / {test.only_second_right:,}"
            ),
            "p of the verdicts": undecided if test.decisions_p is None else _p_value(test.decisions_p),
        }

    caption = (
        "On the texts that both scored: DeLong's test of the AUROCs, and McNemar's exact test of the verdicts, with "
        "related texts kept together. The p-values have Holm's correction; the intervals have none."
    )
    rows = (row(test) for test in run.summary.comparisons if test.attack == attack)
    return tabulate("Paired tests", caption, rows, folded=True, rename={"p of the verdicts": "p"})
