"""Tables of plain text, which the command line, the app and the report all show, and how numbers look in them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from mgt_core.contracts import Metric
from mgt_core.store.evaluations import Result, TypedScale
from mgt_core.store.files import workspace

CLEAN, DEFENDED = "clean", "defended"
_OPEN_ROWS = 60


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    """Shown smaller, under the text."""


@dataclass(frozen=True)
class Table:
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


def percent(share: float) -> str:
    """A share that is never rounded to 0% or 100% unless it is exactly that."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def decimal(value: float) -> str:
    """Like `percent`, it is never rounded up to perfection."""
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def number(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def in_full(threshold: float) -> str:
    """A threshold that someone may copy. Rounded, it would flag other texts."""
    return repr(float(threshold)).removesuffix(".0")


def as_typed(value: float, scale: TypedScale | None, style: Callable[[float], str] = in_full) -> str:
    """A stored score or threshold, as the user's own file of scores would have it."""
    value = 0.0 - value if scale and scale.negated else value
    return f"{style(float(Decimal(str(value)) * 100))}%" if scale and scale.percent else style(value)


def with_interval(metric: Metric) -> str:
    low, high = percent(metric.low or 0).removesuffix("%"), percent(metric.high or 0)
    return f"{percent(metric.value or 0)} ({low}–{high})"


def counted(count: int, total: int, what: str, metric: Metric) -> str:
    return f"{count:,} of {total:,} {what}, or {with_interval(metric)}"


def leak_sentence(count: int) -> str:
    """What every front end says of the test texts that were left out for overlapping with the training texts."""
    texts = "1 test text is" if count == 1 else f"{count:,} test texts are"
    return (
        f"{texts} left out of the figures for having a copy, near copy or group member among the texts that a "
        "detector was fitted on."
    )


def short_name(detector: str) -> str:
    """A detector's label, without the workspace's own path in front of it."""
    return detector.removeprefix(f"{workspace()}{os.sep}")


def title_of(item: object, side: str = "") -> str:
    """The detector of a result or the like, or one `side` of a comparison, and whether it was defended."""
    detector, defended = (
        getattr(item, name) for name in ((side, f"{side}_defended") if side else ("detector", "defended"))
    )
    return short_name(detector) + f" ({DEFENDED})" * bool(defended)


def policy_name(policy: str) -> str:
    return {"probability": "probability 0.5", "fixed": "fixed", "certified": "certified"}.get(policy, f"best {policy}")


class Cells:
    """Formats the cells of one table, and numbers the reasons for its n/a."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def absent(self, reason: str) -> Cell:
        if reason not in self.notes:
            self.notes.append(reason)
        return Cell(f"n/a ({self.notes.index(reason) + 1})")

    def metric(self, metric: Metric, style: Callable[[float], str] = percent, to: str = "–") -> Cell:
        if metric.value is None or metric.low is None or metric.high is None:
            return self.absent(str(metric.reason))
        return Cell(style(metric.value), f"{style(metric.low).removesuffix('%')}{to}{style(metric.high)}")


def result_table(
    title: str,
    caption: str,
    headers: list[str],
    results: Sequence[Result],
    row: Callable[[Result, Cells], list[Cell]],
) -> Table:
    cells = Cells()
    attacked = any(result.attack for result in results)
    rows = [
        [Cell(short_name(r.detector), DEFENDED * r.defended), *[Cell(r.attack or CLEAN)] * attacked, *row(r, cells)]
        for r in results
    ]
    headers = ["Detector", *["Attack"] * attacked, *headers]
    return Table(title, caption, headers, rows, cells.notes, left=1 + attacked, folded=len(rows) > _OPEN_ROWS)
