"""Figures of stored metrics and costs."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from mgt_core.contracts import Metric
from mgt_core.report.cells import short_name, title_of
from mgt_core.report.curve_figures import condition_name, first_of
from mgt_core.report.style import SHARE_CELLS, Figure, bars_of, beside, grid, label, marker_of, styled
from mgt_core.store.analyses import Transfer
from mgt_core.store.evaluations import Evaluation, Result

_MOST_MATRICES = 32
_BARS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_LOG = {"type": "log", "dtick": 1, "exponentformat": "none"}


def _errors(metrics: Sequence[Metric]) -> dict[str, Any]:
    above, below = ([abs((getattr(m, end) or 0) - (m.value or 0)) for m in metrics] for end in ("high", "low"))
    return {"array": above, "arrayminus": below, "thickness": 1, "width": 3, "color": "#555"}


def metric_bars(run: Evaluation) -> Figure | None:
    if not (drawn := [result for result, _ in run.main if result.confusion and result.n_human and result.n_machine]):
        return None
    figure, height = beside(list(_BARS.values()), list(map(title_of, drawn)))
    look = {"orientation": "h", "marker": bars_of([run.detectors.index(result.detector) for result in drawn])}
    for column, key in enumerate(_BARS, 1):
        found = [result.metrics[key] for result in drawn]
        values = {"x": [m.value for m in found], "y": list(range(len(drawn))), "error_x": _errors(found)}
        figure.add_bar(hovertemplate="%{x:.1%}<extra></extra>", row=1, col=column, **values, **look)
    figure.update_xaxes(range=[0, 1.03], tickformat=".0%", dtick=0.5)
    return styled(figure, "At the threshold, with 95% intervals", height, showlegend=False)


def _panel(cells: Sequence[Sequence[float | None]], texts: Sequence[Sequence[str]], **more: Any) -> Figure:
    more = {"hovertemplate": "%{text}<extra></extra>", "hoverongaps": False} | more
    return go.Heatmap(z=cells, text=texts, texttemplate="%{text}", **SHARE_CELLS | more)


def _matrices(
    titles: Sequence[str], columns: int, row_height: int, extra: int
) -> tuple[Figure, list[dict[str, int]], dict[str, int]]:
    gap = extra + 16 * max(title.count("<br>") for title in titles)
    figure, places, height = grid(titles, columns, row_height, gap)
    return figure, places, {"height": height + gap - 60, "margin_t": gap - extra + 90}


def confusion_matrices(results: Sequence[Result]) -> Figure | None:
    """A matrix for each result that has a threshold, shaded by each cell's share of its true class."""
    attacks = list(dict.fromkeys(result.attack for result in results))
    every = [(r, r.confusion) for r in sorted(results, key=lambda result: attacks.index(result.attack)) if r.confusion]
    if not (drawn := every[:_MOST_MATRICES]):
        return None
    titles = [f"{label(short_name(r.detector), 26, 2)}<br>{label(condition_name(r), 26, 2)}" for r, _ in drawn]
    figure, places, size = _matrices(titles, 5, 90, 60)
    for (_, cells), place in zip(drawn, places, strict=True):
        counts = [[cells.false_human, cells.true_machine], [cells.true_human, cells.false_machine]]
        shares = [[count / max(sum(row), 1) for count in row] for row in counts]
        hover = "%{text} %{y} texts %{x} (%{z:.1%})<extra></extra>"
        axes = {"x": ["passed", "flagged"], "y": ["machine", "human"], "textfont": {"size": 13}}
        figure.add_trace(
            _panel(shares, [[f"{n:,}" for n in row] for row in counts], hovertemplate=hover, **axes), **place
        )
    if len(drawn) < 3:
        figure.update_xaxes(constrain="domain", constraintoward="center").update_yaxes(scaleratio=0.4)
        for number in range(1, len(drawn) + 1):
            figure.update_yaxes(scaleanchor=f"x{number}".removesuffix("1"), row=1, col=number)
    return styled(figure, first_of("Confusion matrices", len(drawn), len(every)), 100).update_layout(**size)


def balanced_accuracy(cell: Transfer) -> float | None:
    caught, accused = cell.metrics["recall"].value, cell.metrics["fpr"].value
    return None if caught is None or accused is None else (caught + 1 - accused) / 2


def transfer_matrices(transfers: Sequence[Transfer]) -> Figure | None:
    """A matrix for each detector, shaded by the mean of its two rates of being right."""
    every = list(dict.fromkeys((cell.column, title_of(cell)) for cell in transfers))
    if not (drawn := every[:_MOST_MATRICES]):
        return None
    sides = {
        column: [
            sorted({getattr(c, side) for c in transfers if c.column == column}) for side in ("fitted_on", "tested_on")
        ]
        for column, _ in drawn
    }
    tall, wide = (max(len(each[side]) for each in sides.values()) for side in (0, 1))
    figure, places, size = _matrices([label(name, 50, 2) for _, name in drawn], 2 if wide <= 4 else 1, 44 * tall, 100)
    found = {(cell.column, title_of(cell), cell.fitted_on, cell.tested_on): cell for cell in transfers}

    def text(cell: Transfer | None) -> str:
        rates = (cell.metrics[key].value if cell else None for key in ("recall", "fpr"))
        return "<br>".join(f"{name} {v:.0%}" for name, v in zip(("TPR", "FPR"), rates, strict=True) if v is not None)

    for (column, name), place in zip(drawn, places, strict=True):
        fitted, tested = sides[column]
        cells = [[found.get((column, name, row, across)) for across in tested] for row in fitted]
        shades = [[balanced_accuracy(cell) if cell else None for cell in row] for row in cells]
        figure.add_trace(_panel(shades, [list(map(text, row)) for row in cells], zmin=0.5, hoverongaps=True), **place)
        for update, values in ((figure.update_xaxes, tested), (figure.update_yaxes, fitted)):
            update(tickvals=list(range(len(values))), ticktext=[label(value, 16, 2) for value in values], **place)
    figure.update_xaxes(showgrid=False, zeroline=False, title="Tested on")
    figure.update_yaxes(showgrid=False, zeroline=False, autorange="reversed", automargin=True).update_yaxes(
        title="Fitted on", col=1
    )
    return styled(figure, first_of("Transfer", len(drawn), len(every)), 100).update_layout(**size)


def quality_against_cost(run: Evaluation) -> Figure | None:
    figure = go.Figure()
    for result, _ in run.main:
        if result.cost and (auroc := result.metrics["auroc"]).value is not None:
            figure.add_scatter(
                x=[result.cost.latency_ms],
                y=[auroc.value],
                error_y=_errors([auroc]) | {"color": "#ccc"},
                mode="markers",
                marker=marker_of(run.detectors.index(result.detector), result.defended) | {"size": 11},
                name=label(title_of(result), 32, 2),
                showlegend=True,
                hovertemplate="AUROC %{y:.3f} at %{x:,.2f} ms",
            )
    figure.update_xaxes(title="Milliseconds a text", **_LOG).update_yaxes(title="AUROC")
    return styled(figure, "Quality against cost", 420, showlegend=True) if figure.data else None


def running_times(run: Evaluation) -> Figure | None:
    """For one data set or several: what scoring its test texts would take each detector alone."""
    parts = run.by_dataset()
    timed = {name: [(r, own) for r, own in part.main if r.cost and not r.defended] for name, part in parts.items()}
    rows = [(name, result, own) for name, pairs in timed.items() for result, own in pairs]
    if not rows:
        return None
    rows.sort(key=lambda row: run.detectors.index(row[1].detector))
    names = [short_name(result.detector) + f" on {name}" * (len(parts) > 1) for name, result, _ in rows]
    figure, height = beside(["Seconds for the test texts", "Milliseconds a word"], names)
    seconds = [(r.cost.latency_ms if r.cost else 0) * (r.n_human + r.n_machine) / 1000 for _, r, _ in rows]
    words = [max(int(own.subjects.words[~own.was_refused].sum()), 1) for *_, own in rows]
    look = {"orientation": "h", "marker": bars_of([run.detectors.index(result.detector) for _, result, _ in rows])}
    for column, values in enumerate((seconds, [1000 * s / n for s, n in zip(seconds, words, strict=True)]), 1):
        texts = {"texttemplate": "%{x:,.3~r}", "textposition": "outside", "cliponaxis": False, "hoverinfo": "skip"}
        figure.add_bar(x=values, y=list(range(len(rows))), row=1, col=column, **texts, **look)
        figure.update_xaxes(range=[0, 1.2 * max(values) or 1], row=1, col=column)
    return styled(figure, "Running time", height, showlegend=False)
