"""What a report says of the task attribution: macro F1, the answer unknown, and which generators get confused."""

from collections.abc import Iterator

from mgt_core.contracts import HUMAN_CLASS, UNKNOWN_CLASS
from mgt_core.report.figures.style import Figure, grid, label, share_map, styled, ticks
from mgt_core.report.findings import Findings, listed, refusals
from mgt_core.report.tables import Cell, Row, Table, metric_cells, result_table, tabulate
from mgt_core.report.tasks.sentences import best_first, leader, limits, opening, under_worst_attack
from mgt_core.report.wording import decimal, title_of, with_interval
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.tasks import Attributions

_KEY = "macro_f1"
_MOST_MATRICES, _MOST_CLASSES_SHOWN = 6, 12


def findings(run: Evaluation) -> Findings:
    """Put one data set's results into words."""
    order = best_first(run, _KEY)
    about = [(title_of(result), " ".join(_about(result, run))) for result in order]
    cautions = list(limits(run))
    if all(result.metrics["unknown_recall"].value is None for result in order):
        fix = "To test it, name a model with --unknown. For a detector with by=family, name a whole family."
        cautions.insert(0, f"The answer unknown was not tested, as every test text has a class that is known. {fix}")
    is_comparable = len({tuple(row.name for row in r.attribution.rows) for r in order if r.attribution}) == 1
    overall = [opening(run, order, "machine"), *(leader(order, _KEY, "macro F1") if is_comparable else ())]
    return Findings(" ".join(overall), about, " ".join(cautions))


def _about(result: Result, run: Evaluation) -> Iterator[str]:
    metrics, matrix = result.metrics, result.attribution
    if matrix and (f1 := metrics[_KEY]).value is not None:
        ends = f"{decimal(f1.low or 0)}–{decimal(f1.high or 0)}"
        yield f"Over {len(matrix.rows):,} classes, its macro F1 is {decimal(f1.value)} ({ends})."
        if metrics["unknown_recall"].value is not None:
            yield (
                f"It has never seen {listed(matrix.new_generators)}, and answers unknown for "
                f"{with_interval(metrics['unknown_recall'])} of those texts."
            )
        if metrics["false_unknown_rate"].value is not None:
            rate = with_interval(metrics["false_unknown_rate"])
            yield f"It answers unknown for {rate} of the texts by generators that it knows."
        if metrics["human_named_rate"].value is not None:
            yield f"It gives {with_interval(metrics['human_named_rate'])} of the human texts to a machine."
        yield from _commonest_confusion(matrix)
    yield from refusals(result)
    yield from under_worst_attack(result, run, _KEY, "macro F1", decimal)


def _commonest_confusion(matrix: Attributions) -> Iterator[str]:
    wrong = [
        (count, sum(row.answers), row.name, answer)
        for row in matrix.rows
        for answer, count in zip(matrix.answers, row.answers, strict=True)
        if count and answer not in (row.name, UNKNOWN_CLASS)
    ]
    if wrong:
        count, total, truth, answer = max(wrong)
        whose = {HUMAN_CLASS: "people", UNKNOWN_CLASS: "new generators"}.get(truth, truth)
        yield f"Its commonest mistake is to answer {answer} for texts by {whose}: {count:,} of {total:,}."


def tables(run: Evaluation) -> list[Table]:
    """The main metrics of all results, and each detector's confusion matrix on clean texts."""
    columns = {
        "Macro F1": _KEY,
        "Machine texts answered right": "generator_accuracy",
        "New generators called unknown": "unknown_recall",
        "Known ones called unknown": "false_unknown_rate",
        "Human texts given to a machine": "human_named_rate",
    }
    caption = (
        "Macro F1 is the mean F1 of the classes in the test, which include human and, for new generators, unknown. It "
        "can be compared only between detectors with the same classes."
    )
    main = result_table("Naming the generator", caption, run.results, lambda result: metric_cells(result, columns))
    return [main, *(_confusion_table(result, result.attribution) for result, _ in run.main if result.attribution)]


def _confusion_table(result: Result, matrix: Attributions) -> Table:
    answers = {f"answer {place}": name for place, name in enumerate(matrix.answers)}
    rows: list[Row] = [
        {"Written by": row.name}
        | {key: Cell(f"{count:,}") for key, count in zip(answers, row.answers, strict=True)}
        | metric_cells(row, {"Precision": "precision", "Recall": "recall", "F1": "f1"})
        for row in matrix.rows
    ]
    title, caption = f"Answers of {title_of(result)}", "Each column counts the texts that got that answer."
    return tabulate(title, caption, rows, left=1, folded=len(answers) > _MOST_CLASSES_SHOWN, rename=answers)


def confusion_matrices(run: Evaluation) -> Figure | None:
    """A matrix for each detector on clean texts, shaded by each cell's share of its row."""
    drawn = [(result, result.attribution) for result, _ in run.main if result.attribution][:_MOST_MATRICES]
    if not drawn:
        return None
    most = max(len(matrix.answers) for _, matrix in drawn)
    titles = [label(title_of(result), 50, 2) for result, _ in drawn]
    figure, places = grid(titles, 2 if most <= 8 else 1, max(26 * most, 240), 130 if most <= 8 else 220)
    for (_, matrix), place in zip(drawn, places, strict=True):
        shares = [[count / sum(row.answers) for count in row.answers] for row in matrix.rows]
        counts = [[f"{count:,}" if count else "" for count in row.answers] for row in matrix.rows]
        figure.add_trace(share_map(shares, counts, hovertemplate="%{z:.1%} of the row<extra></extra>"), **place)
        figure.update_xaxes(**ticks([label(name, 28, 1) for name in matrix.answers]), **place)
        figure.update_yaxes(**ticks([label(row.name, 28, 1) for row in matrix.rows]), **place)
    figure.update_xaxes(title="Answer", automargin=True).update_yaxes(title="Written by", col=1)
    figure.update_yaxes(autorange="reversed", automargin=True)
    return styled(figure, "Confusion matrices", showlegend=None)
