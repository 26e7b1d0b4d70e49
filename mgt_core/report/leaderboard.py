"""The detectors in order, which of the gaps between them are real, and what their rates would mean in use."""

from collections.abc import Sequence
from itertools import groupby

from mgt_core.contracts.settings import DEFAULT_BASE_RATE
from mgt_core.report.cells import Cell, Cells, Table, decimal, percent, title_of
from mgt_core.stats.comparisons import LEVEL
from mgt_core.store.analyses import Comparison
from mgt_core.store.evaluations import Evaluation, Result


def ranked(run: Evaluation) -> list[Result]:
    """By AUROC, and with one class, by the share of right verdicts."""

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
    order, cells = ranked(run), Cells()
    humans, machines = (any(getattr(result, count) for result in order) for count in ("n_human", "n_machine"))
    shown = (
        {"tpr@0.01": "TPR at 1% FPR", "tpr@0.001": "TPR at 0.1% FPR", "auroc": "AUROC"} if humans and machines else {}
    )
    shown |= {"recall": "TPR at its threshold"} if machines else {}
    shown |= {"fpr": "FPR at its threshold"} if humans else {}
    rows = [
        [
            Cell(f"{rank}. {title_of(result)}"),
            *(cells.metric(result.metrics[key], decimal if key == "auroc" else percent) for key in shown),
            Cell(f"{result.n_refused_human:,} / {result.n_refused_machine:,}"),
            *[Cell(_ranges([n for n, other in enumerate(order, 1) if leads(run, result, other)]) or "none")]
            * (len(order) > 1),
        ]
        for rank, result in enumerate(order, 1)
    ]
    measure = "AUROC" if humans and machines else "its verdicts"
    caption = (
        "TPR is the share of machine texts caught, and FPR the share of human texts flagged. "
        + "AUROC is the chance that a machine text outscores a human one, and gives the order. " * (humans and machines)
        + f"The last column lists those that a detector beats in {measure} by more than chance: by paired tests at the "
        "5% level, with Holm's correction." * (len(order) > 1)
    )
    headers = ["Detector", *shown.values(), "Refused (human / machine)", *["Clearly ahead of"] * (len(order) > 1)]
    return Table("Leaderboard", caption.strip(), headers, rows, cells.notes, left=1)


def base_rates(run: Evaluation) -> Table:
    share, cells, rows = run.summary.config.get("base_rate") or DEFAULT_BASE_RATE, Cells(), []
    machines, humans = 1000 * share, 1000 * (1 - share)
    for result in (result for result in ranked(run) if result.confusion):
        caught, accused = result.metrics["recall"], result.metrics["fpr"]
        row = [
            cells.metric(caught, lambda v: f"{machines * v:,.1f}"),
            cells.metric(accused, lambda v: f"{humans * v:,.1f}"),
        ]
        if caught.reason or accused.reason or not (caught.value or accused.value):
            row.append(cells.absent(caught.reason or accused.reason or "no text was flagged"))
        else:
            ends = ((caught.value, accused.value), (caught.high, accused.low), (caught.low, accused.high))
            value, low, high = (humans * (a or 0) / (humans * (a or 0) + machines * (c or 0)) for c, a in ends)
            row.append(Cell(percent(value), f"{percent(low).removesuffix('%')}–{percent(high)}"))
        rows.append([Cell(title_of(result)), *row])
    return Table(
        "What that would mean in use",
        f"Of 1,000 texts like these, {machines:,.4g} of them machine-written, each detector would flag this many at "
        "its threshold. The ranges follow from the ends of both intervals. Refused texts are left out.",
        [
            "Detector",
            f"Machine texts flagged, of {machines:,.4g}",
            f"Human texts flagged, of {humans:,.4g}",
            "Share of the flagged that are human",
        ],
        rows,
        cells.notes,
        left=1,
    )


def _p(value: float | None, cells: Cells, reason: str) -> Cell:
    return cells.absent(reason) if value is None else Cell("<0.0001" if value < 0.0001 else f"{value:.4f}")


def paired_table(run: Evaluation) -> Table:
    cells, attack = Cells(), run.main[0][0].attack

    def row(test: Comparison) -> list[Cell]:
        undecided = "it needs verdicts from both"
        right = f"{test.only_first_right:,} / {test.only_second_right:,}" if test.decisions_p is not None else None
        return [
            *(Cell(title_of(test, side)) for side in ("first", "second")),
            Cell(f"{test.n_texts:,}"),
            cells.metric(test.auroc_gap, lambda gap: f"{gap:+z.3f}", " to "),
            _p(test.auroc_p, cells, str(test.auroc_gap.reason)),
            Cell(right) if right else cells.absent(undecided),
            _p(test.decisions_p, cells, undecided),
        ]

    return Table(
        "Paired tests",
        "On the texts that both scored: DeLong's test of the AUROCs, and McNemar's exact test of the verdicts, with "
        "related texts kept together. The p-values have Holm's correction; the intervals have none.",
        ["First", "Second", "Texts", "AUROC gap", "p", "Only first / only second right", "p"],
        [row(test) for test in run.summary.comparisons if test.attack == attack],
        cells.notes,
        folded=True,
    )
