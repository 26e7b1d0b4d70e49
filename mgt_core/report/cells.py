"""Tables of plain text, which the command line, the app and the report all show, and how numbers look in them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mgt_core.contracts import Metric
from mgt_core.store.calibration import percent
from mgt_core.store.evaluations import Result, Slice, Transfer
from mgt_core.store.files import workspace

CLEAN, DEFENDED = "clean", "defended"
_OPEN_ROWS = 60
_DECIMAL_METRICS = ("f1", "auroc", "aupr", "ece", "brier")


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
        names: Row = {"Detector": detector_cell(result.detector, result.defended)}
        if attacked:
            names["Attack"] = result.attack or CLEAN
        return names | cells(result)

    return tabulate(title, caption, map(row, results), left=2 if attacked else 1, folded=len(results) > _OPEN_ROWS)


def detector_cell(detector: str, defended: bool) -> Cell:
    """A detector's name, and below it whether it was defended."""
    return Cell(short_name(detector), DEFENDED if defended else "")


def metric_cell(metric: Metric, style: Callable[[float], str] = percent, to: str = "–") -> Cell | Absent:
    """A metric above its interval, or the reason why it has no value."""
    if metric.value is None or metric.low is None or metric.high is None:
        return Absent(str(metric.reason))
    return Cell(style(metric.value), f"{style(metric.low).removesuffix('%')}{to}{style(metric.high)}")


def metric_cells(item: Result | Slice | Transfer, columns: Mapping[str, str]) -> Row:
    """A cell for each of the `columns`, which map a header to the key of a metric."""
    return {header: metric_cell(item.metrics[key], style_of(key)) for header, key in columns.items()}


def style_of(key: str) -> Callable[[float], str]:
    """How the metric with this key is written: as a decimal or as a percentage."""
    return decimal if key in _DECIMAL_METRICS else percent


def decimal(value: float) -> str:
    """A number with three decimals, which is never rounded up to 1."""
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def number(value: float) -> str:
    """A score of any size, in about four digits."""
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def in_full(threshold: float) -> str:
    """A threshold that someone may copy. Rounded, it would flag other texts."""
    return repr(float(threshold)).removesuffix(".0")


def as_typed(value: float, result: Result, style: Callable[[float], str] = number) -> str:
    """A score or threshold of this result. One that was imported is shown on the scale of the user's file."""
    return result.typed_scale.show(value, style) if result.typed_scale else style(value)


def with_interval(metric: Metric) -> str:
    """A rate for a sentence, as in "5.0% (3.1-7.6%)"."""
    low, high = percent(metric.low or 0).removesuffix("%"), percent(metric.high or 0)
    return f"{percent(metric.value or 0)} ({low}–{high})"


def counted(count: int, total: int, what: str, metric: Metric) -> str:
    """A count and its rate, as in "20 of 400 human texts, or 5.0% (3.1-7.6%)"."""
    return f"{count:,} of {total:,} {what}, or {with_interval(metric)}"


def leak_sentence(count: int) -> str:
    """What every front end says of the test texts that were left out for overlapping with the training texts."""
    texts = "1 test text is" if count == 1 else f"{count:,} test texts are"
    return (
        f"{texts} left out of the figures for having a copy, near copy or group member among the texts that a "
        "detector was fitted on."
    )


def short_name(detector: str, defended: bool = False) -> str:
    """A detector's name without the workspace's path in front of it, and with a note if it was `defended`."""
    name = detector.removeprefix(f"{workspace()}{os.sep}")
    return f"{name} ({DEFENDED})" if defended else name


def title_of(item: Result | Slice | Transfer) -> str:
    """The `short_name` of the detector that was tested."""
    return short_name(item.detector, item.defended)


def policy_name(policy: str) -> str:
    """How a threshold was chosen, in a word or two."""
    return {"probability": "probability 0.5", "fixed": "fixed", "certified": "certified"}.get(policy, f"best {policy}")
