"""What a report says of the task spans, and the texts that it shows with the truth above each detector's marks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mgt_core.report.findings import Findings, refusals
from mgt_core.report.tables import Absent, Cell, Row, Table, metric_cells, result_table
from mgt_core.report.tasks.sentences import best_first, leader, limits, opening, under_worst_attack
from mgt_core.report.wording import counted, decimal, in_words, short_name, title_of, with_interval
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.tasks import Bounds, MarkedText

_KEY = "char_f1"


def findings(run: Evaluation) -> Findings:
    """Put one data set's results into words."""
    order = best_first(run, _KEY)
    about = [(title_of(result), " ".join(_about(result, run))) for result in order]
    cautions = list(limits(run))
    if unknown := max((result.spans.n_unknown for result in order if result.spans), default=0):
        cautions.insert(0, f"{unknown:,} texts of two authors do not say who wrote which part, and are left out.")
    overall = [opening(run, order, "wholly or partly machine-written"), *leader(order, _KEY, "F1 by character")]
    return Findings(" ".join(overall), about, " ".join(cautions))


def _about(result: Result, run: Evaluation) -> Iterator[str]:
    metrics, counts = result.metrics, result.spans
    if counts and counts.window_words:
        yield f"It scores sliding windows of about {counts.window_words:,} words."
    if metrics["char_recall"].value is not None:
        yield f"It marks {with_interval(metrics['char_recall'])} of the characters that a machine wrote."
    if metrics["char_precision"].value is not None:
        yield f"Of what it marks, {with_interval(metrics['char_precision'])} is a machine's."
    if metrics["boundary_error"].value is not None:
        yield f"It misses a change of author by {in_words(metrics['boundary_error'].value)} words on average."
    if counts and counts.n_human:
        marked = counted(counts.n_human_marked, counts.n_human, "human texts", metrics["false_mark_rate"])
        yield f"It puts a false mark into {marked}."
    yield from refusals(result)
    yield from under_worst_attack(result, run, _KEY, "F1 by character", decimal)


def tables(run: Evaluation) -> list[Table]:
    """The overlap of marks and truth, and then the errors of each text."""

    def overlap(result: Result) -> Row:
        units = {"Characters": "char", "Sentences": "sentence"}
        measures = ("F1", "precision", "recall")
        return metric_cells(result, {f"{u}: {m}": f"{key}_{m.lower()}" for u, key in units.items() for m in measures})

    def errors(result: Result) -> Row:
        columns = {"Boundary error in words": "boundary_error", "Error of the share": "share_error"}
        row = metric_cells(result, columns | {"Human texts with a false mark": "false_mark_rate"})
        if (counts := result.spans) is None:
            return row | dict.fromkeys(
                ("Human / with machine text", "Marks come from"), Absent(str(result.metrics[_KEY].reason))
            )
        row["Human / with machine text"] = f"{counts.n_human:,} / {counts.n_with_machine:,}"
        origin = Cell("windows", f"of {counts.window_words:,} words") if counts.window_words else "the detector"
        return row | {"Marks come from": origin}

    return [
        result_table(
            "Marks against the truth",
            "Precision is the share of what is marked that a machine wrote, and recall the share of what a machine "
            "wrote that is marked. Whitespace does not count. The intervals come from resampling whole texts.",
            run.results,
            overlap,
        ),
        result_table(
            "Errors in each text",
            "The boundary error is the mean distance between a true change of author and a marked one. The error of "
            "the share is the mean gap between the marked share and the true one, in texts with machine text.",
            run.results,
            errors,
        ),
    ]


@dataclass(frozen=True)
class Strip:
    """The parts of one text that a machine wrote, or that one detector marked."""

    name: str
    parts: list[tuple[float, float]]
    """Where each begins and how long it is, in per cent of the text."""
    runs: list[tuple[str, bool, bool]]
    """With texts: each piece of the text, whether a machine wrote it, and whether this detector marked it."""

    @property
    def share(self) -> float:
        return sum(length for _, length in self.parts) / 100


def strips(marked: Sequence[MarkedText]) -> list[tuple[MarkedText, list[Strip]]]:
    """Each text, with a strip for its truth and then one for each detector. The human texts come last."""
    by_id: dict[str, list[MarkedText]] = {}
    for each in sorted(marked, key=lambda each: not each.truth):
        by_id.setdefault(each.id, []).append(each)

    def parts(bounds: Bounds, total: int) -> list[tuple[float, float]]:
        return [(round(100 * start / total, 2), round(100 * (end - start) / total, 2)) for start, end in bounds]

    def strip(each: MarkedText) -> Strip:
        return Strip(short_name(each.detector, each.defended), parts(each.marks, each.characters), _runs(each))

    return [
        (own[0], [Strip("Truth", parts(own[0].truth, own[0].characters), []), *map(strip, own)])
        for own in by_id.values()
    ]


def _runs(marked: MarkedText) -> list[tuple[str, bool, bool]]:
    text = marked.text or ""
    cuts = {0, len(text), *(edge for bounds in (*marked.truth, *marked.marks) for edge in bounds if edge < len(text))}

    def holds(spans: Bounds, place: int) -> bool:
        return any(start <= place < end for start, end in spans)

    return [(text[a:b], holds(marked.truth, a), holds(marked.marks, a)) for a, b in pairwise(sorted(cuts))]
