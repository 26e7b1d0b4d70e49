"""What a report says of --leave-out: each value's results when it was in training, and when it was not."""

from collections.abc import Iterator, Mapping

from mgt_core.contracts import Metric
from mgt_core.contracts.settings import ATTRIBUTION, DETECTION, EDITING, SPANS, TaskName
from mgt_core.report.figures.style import Figure, grid, label, share_map, styled, ticks
from mgt_core.report.tables import Row, Table, metric_cell, style_of, tabulate
from mgt_core.report.wording import title_of
from mgt_core.store.evaluations import Evaluation, LeftOut

_RATES = {"TPR": "recall", "FPR": "fpr"}
_SHOWN: Mapping[TaskName, Mapping[str, str]] = {
    DETECTION: _RATES | {"AUROC": "auroc"},
    SPANS: {"F1": "char_f1", "False-mark rate": "false_mark_rate"},
    EDITING: _RATES | {"Correlation": "distance_correlation"},
    ATTRIBUTION: {"Accuracy": "generator_accuracy", "FPR": "human_named_rate"},
}
"""The first is better when it is higher, and the second when it is lower. A matrix shows those two."""
_MOST_MATRICES, _OPEN_ROWS = 12, 40
_NOTHING = "nothing"


def _metric(cell: LeftOut, key: str) -> Metric:
    return cell.metrics.get(key) or Metric(reason="that run did not measure it")


def _pairs(run: Evaluation) -> Iterator[tuple[LeftOut, LeftOut]]:
    """For each detector and value: the fit on everything, and the fit without that value, both tested on it."""
    cells = run.summary.left_out
    usual = {(title_of(cell), cell.column, cell.tested_on): cell for cell in cells if cell.left_out is None}
    for cell in cells:
        if cell.left_out == cell.tested_on and (inside := usual.get((title_of(cell), cell.column, cell.tested_on))):
            yield inside, cell


def table(run: Evaluation) -> Table:
    """The two fits side by side. It is empty for a run without --leave-out."""

    def row(inside: LeftOut, outside: LeftOut) -> Row:
        cells: Row = {"Detector": title_of(inside), "Tested on": f"{inside.column} {inside.tested_on}"}
        cells["Human / machine"] = f"{inside.n_human:,} / {inside.n_machine:,}"
        for name, key in _SHOWN[run.summary.task].items():
            for fit, cell in {"in training": inside, "left out": outside}.items():
                cells[f"{name}, {fit}"] = metric_cell(_metric(cell, key), style_of(key))
        return cells

    caption = "The same test texts, for the fit on all training texts and for the fit without that value."
    if run.summary.task == ATTRIBUTION:
        caption += " Accuracy counts the machine texts. For a generator that was left out, unknown is right."
    elif run.summary.task != SPANS:
        caption += " Where fitting sets only a threshold, the AUROC cannot change."
    rows = [row(*pair) for pair in _pairs(run)]
    return tabulate("In training, and left out", caption, rows, folded=len(rows) > _OPEN_ROWS)


def worst_cases(run: Evaluation) -> list[tuple[str, str]]:
    """For each detector, a sentence on the value whose absence from training moves each rate furthest for the worse."""
    said: dict[str, list[str]] = {}
    for (name, key), sign in zip(_SHOWN[run.summary.task].items(), (1, -1), strict=False):
        losses: dict[str, list[tuple[float, str]]] = {}
        for inside, outside in _pairs(run):
            before, after, style = _metric(inside, key).value, _metric(outside, key).value, style_of(key)
            if before is not None and after is not None and (loss := sign * (before - after)) > 0:
                change = f"goes from {style(before)} to {style(after)} when that is left out of training"
                sentence = f"{name} on the {outside.column.replace('_', ' ')} {outside.left_out} {change}."
                losses.setdefault(title_of(inside), []).append((loss, sentence))
        for detector, own in losses.items():
            said.setdefault(detector, []).append(max(own)[1])
    return [(detector, " ".join(sentences)) for detector, sentences in said.items()]


def matrices(run: Evaluation) -> Figure | None:
    """A matrix for each detector. Its first row is the fit on everything, and a frame marks each left-out value."""
    every = list(dict.fromkeys((cell.column, title_of(cell)) for cell in run.summary.left_out))
    if not (drawn := every[:_MOST_MATRICES]):
        return None
    cells = {(cell.column, title_of(cell), cell.left_out, cell.tested_on): cell for cell in run.summary.left_out}
    left = {column: sorted({c[2] for c in cells if c[0] == column and c[2] is not None}) for column, _ in drawn}
    tested = {column: sorted({c[3] for c in cells if c[0] == column}) for column, _ in drawn}
    tall, wide = 1 + max(map(len, left.values())), max(map(len, tested.values()))
    figure, places = grid([label(name, 50, 2) for _, name in drawn], 2 if wide <= 4 else 1, 46 * tall, 130)
    shown = dict(list(_SHOWN[run.summary.task].items())[:2])

    def values(cell: LeftOut | None) -> list[float | None]:
        return [_metric(cell, key).value if cell else None for key in shown.values()]

    def shade(good: float | None, bad: float | None) -> float | None:
        return None if good is None else max(good - (bad or 0), 0)

    def text(cell: LeftOut | None) -> str:
        named = zip(shown.items(), values(cell), strict=True)
        return "<br>".join(f"{name} {style_of(key)(value)}" for (name, key), value in named if value is not None)

    for (column, name), place in zip(drawn, places, strict=True):
        rows = [[cells.get((column, name, out, value)) for value in tested[column]] for out in (None, *left[column])]
        shades, texts = [[shade(*values(c)) for c in row] for row in rows], [list(map(text, row)) for row in rows]
        figure.add_trace(share_map(shades, texts, hoverongaps=True), **place)
        figure.update_xaxes(title=f"Tested on the {label(column)}", **place)
        figure.update_xaxes(**ticks([label(value, 16, 2) for value in tested[column]]), **place)
        figure.update_yaxes(**ticks([f"<b>{_NOTHING}</b>", *(label(v, 16, 2) for v in left[column])]), **place)
        for y, value in enumerate(left[column], 1):
            if value in tested[column]:
                x, line = tested[column].index(value), {"color": "#D55E00", "width": 3}
                figure.add_shape(type="rect", x0=x - 0.5, x1=x + 0.5, y0=y - 0.5, y1=y + 0.5, line=line, **place)
    figure.update_yaxes(title="Left out of training", col=1).update_yaxes(autorange="reversed", automargin=True)
    return styled(figure, "The first row is in distribution, and the framed cells are left out", showlegend=None)
