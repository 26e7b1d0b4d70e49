"""The answers for a pile of documents: one table with its summary, and a report on each document."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from mgt_core.detection.verdict import Detection
from mgt_core.report import wording
from mgt_core.report.page import fragment, render
from mgt_core.report.tables import Cell, Table
from mgt_core.store.calibration import percent, rate
from mgt_core.store.files import write_atomically
from mgt_core.store.piles import INDEX, RESULTS, report_of
from mgt_core.store.predictions import to_line
from mgt_core.text.left_out import describe_left_out

NO_VERDICT = "no verdict"
_NOTABLE = 0.2
"""A row says what was left out if it is more than this share of the text."""
_ORDER = ("machine", "mixed", "inconclusive", "human", None)
_COLUMNS = ("name", "words", "verdict", "machine_share", "reason", "detector", "attack", "score", "threshold", "sha256")
Row = tuple[str, int, str, float | None, str]


def short_names(answers: Sequence[Detection]) -> dict[str, str]:
    """Each document's name without the folders that all the names share."""
    names = list(dict.fromkeys(answer.name for answer in answers))
    shared = os.path.commonprefix(names)  # noqa: RUF071 - a name may be a table's row
    cut = max(shared.rfind(os.sep), shared.rfind("/"), shared.rfind(": ") + 1 if ": " in shared else -1) + 1
    return {name: name[cut:] or name for name in names}


def by_document(answers: Sequence[Detection]) -> dict[str, list[Detection]]:
    """The answers for each document. It has several if there are several detectors, or attacks."""
    grouped = defaultdict(list)
    for answer in answers:
        grouped[answer.name].append(answer)
    return grouped


def reason(answer: Detection) -> str:
    """Why it has this verdict, in a sentence or two, with all that the reader should be warned of."""
    if answer.verdict in ("machine", "mixed"):
        why = wording.describe_marks(answer) or "Its score is above the threshold."
    else:
        why = wording.lead(answer)[0] if answer.refused else answer.undecided or "It scores as low as human texts do."
    is_much = sum(part.end - part.start for part in answer.left_out) > _NOTABLE * len(answer.text)
    return " ".join([why, *answer.cautions, *([describe_left_out(answer.text, answer.left_out)] if is_much else [])])


def in_order(answers: Sequence[Detection]) -> list[Detection]:
    """The flagged documents first, and among them those of which most is marked."""
    return sorted(answers, key=lambda answer: (_ORDER.index(answer.verdict), -(answer.machine_share or 0)))


def rows(answers: Sequence[Detection], names: dict[str, str]) -> list[Row]:
    """Name, words, verdict, machine share and reason. Where there are several conditions, the name says which."""
    conditions = {(answer.detector, answer.attack) for answer in answers}
    return [
        (
            names[answer.name] + (f" ({_condition(answer)})" if len(conditions) > 1 else ""),
            *(answer.words, answer.verdict or NO_VERDICT, answer.machine_share, reason(answer)),
        )
        for answer in answers
    ]


def _condition(answer: Detection) -> str:
    return wording.short_name(answer.detector) + (f" under {answer.attack}" if answer.attack else "")


def table(answers: Sequence[Detection]) -> Table:
    """For the terminal."""
    cells = [
        [Cell(name), Cell(f"{words:,}"), Cell(verdict), Cell("" if share is None else f"{share:.0%}"), Cell(why)]
        for name, words, verdict, share, why in rows(in_order(answers), short_names(answers))
    ]
    return Table(
        "Documents", "The flagged ones come first.", ["Name", "Words", "Verdict", "Machine share", "Reason"], cells
    )


def summary(answers: Sequence[Detection]) -> list[str]:
    """For each detector: how many documents got each verdict, and how many flags to expect from chance alone."""
    conditions, sentences = defaultdict(list), []
    for answer in answers:
        conditions[_condition(answer)].append(answer)
    for name, own in conditions.items():
        counts = Counter[str | None](answer.verdict for answer in own)
        parts = ", ".join(
            f"{counts[verdict]:,} {verdict or 'without a verdict'}" for verdict in _ORDER if counts[verdict]
        )
        by = f" By {name}:" if len(conditions) > 1 else ""
        sentences.append(f"{len(own):,} documents.{by} {parts}. {_false_flags(own)}".strip())
    return sentences


def _false_flags(answers: Sequence[Detection]) -> str:
    if not (rates := [answer.fpr for answer in answers if answer.fpr]):
        judged = any(answer.threshold is not None for answer in answers)
        return "No false-positive rate is certified for them, so nobody knows how many flags are false." * judged
    fpr, count = max(rates), len(rates)
    expected = float(f"{fpr * count:.2g}")
    average = f" On average, up to {expected:,g} of them would be flagged." if expected >= 1 else ""
    return (
        f"The threshold is set to flag up to {rate(fpr)} of human texts. Suppose that people wrote all {count:,} that "
        f"were judged. The chance of at least one false flag is then up to {percent(1 - (1 - fpr) ** count)}.{average} "
        "A flag is a reason to talk to the writer, and not proof."
    )


def report(answers: Sequence[Detection], name: str) -> str:
    """What a report says about one document, as a part of a page."""
    return fragment("document", answers, name, date.today().isoformat(), template="documents.html")


def write_pile(answers: Sequence[Detection], folder: Path) -> None:
    """Write the reports, and last the tables that list them. Each page opens offline and runs nothing of a text's."""
    names, ordered = short_names(answers), in_order(answers)
    for name, own in by_document(answers).items():
        with write_atomically(folder / report_of(name)) as file:
            file.write(render("printable.html", title=names[name], body=report(own, names[name]), sorts=False))
    links = [report_of(answer.name) for answer in ordered]
    listed = fragment(
        "index", summary(answers), list(zip(rows(ordered, names), links, strict=True)), template="documents.html"
    )
    with write_atomically(folder / INDEX) as file:
        file.write(render("printable.html", title="Documents", body=listed, sorts=True))
    with write_atomically(folder / RESULTS) as file:
        file.write("\ufeff" + to_line([*_COLUMNS, "report"]) + "\r\n")  # by that mark, Excel knows UTF-8
        for answer, link in zip(ordered, links, strict=True):
            share = answer.machine_share and round(answer.machine_share, 3)
            cells = (names[answer.name], answer.words, answer.verdict or NO_VERDICT, share, reason(answer))
            file.write(to_line([*cells, *(getattr(answer, key) for key in _COLUMNS[len(cells) :]), link]) + "\r\n")
