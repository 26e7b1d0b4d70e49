"""Figures with a curve or a bar for each detector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from mgt_core.contracts import Metric
from mgt_core.report.cells import CLEAN, DEFENDED, short_name, title_of
from mgt_core.report.figures.style import (
    GUIDE,
    SHARE_CELLS,
    Figure,
    bars_of,
    beside,
    grid,
    label,
    line_of,
    marker_of,
    styled,
)
from mgt_core.stats import metrics
from mgt_core.stats.intervals import Floats
from mgt_core.stats.metrics import reliability
from mgt_core.store.analyses import LENGTH, Transfer
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.predictions import UNDECIDED, Outcomes

# A browser takes seconds for each dozen panels. The tables always hold every result.
_MOST_PANELS = 12
_POINTS = 150
_SHARES = {"range": [-0.02, 1.02], "tickformat": ".0%"}
_MOST_MATRICES = 32
_BARS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_LOG = {"type": "log", "dtick": 1, "exponentformat": "none"}


def condition_name(result: Result) -> str:
    return (result.attack or CLEAN) + f", {DEFENDED}" * result.defended


def first_of(name: str, shown: int, total: int) -> str:
    return name + f" (the first {shown} of {total})" * (shown < total)


def _thinned(x: Floats, y: Floats) -> dict[str, Floats]:
    """Points of the curve itself, spread evenly along it, and densely at its start for a logarithmic axis."""
    if len(x) > 2 * _POINTS:
        way = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y))))
        even = way.searchsorted(np.linspace(0, way[-1], _POINTS))
        early = x.searchsorted(np.geomspace(x[x > 0][0], x[-1], _POINTS), "right") - 1
        kept = np.unique(np.r_[0, even, early, len(x) - 1].clip(0, len(x) - 1))
        x, y = x[kept].astype(np.float32), y[kept].astype(np.float32)
    return {"x": x, "y": y}


class _Lines:
    """Adds curves so that one click in the legend hides a detector in every panel."""

    def __init__(self, run: Evaluation, figure: Figure) -> None:
        self._detectors, self._figure, self._listed = run.detectors, figure, set[str]()

    def add(self, result: Result, place: dict[str, int], apart: bool = True, /, **trace: Any) -> None:
        """`apart` says that defended results share the panel with others, and so need a look of their own."""
        index, name = self._detectors.index(result.detector), title_of(result) if apart else short_name(result.detector)
        faint = apart and result.defended
        look: dict[str, Any] = {
            "line": line_of(index) | {"shape": trace.pop("shape", "linear")},
            "opacity": 0.5 if faint else 1,
        }
        look |= {"marker": marker_of(index, faint), "mode": "lines"}
        listing = {"name": label(name, 32, 2), "legendgroup": name, "showlegend": name not in self._listed}
        self._figure.add_trace(go.Scatter(**look | listing | trace), **place)
        self._listed.add(name)


def _curve(own: Outcomes, draw: Callable[..., tuple[Floats, Floats]]) -> dict[str, Floats]:
    return _thinned(*draw(own.subjects.labels[own.scored], own.score[own.scored]))


def roc_curves(run: Evaluation) -> Figure | None:
    """A panel for each condition of one data set. None if no result has both classes."""
    drawn = [(r, own) for r, own in zip(run.results, run.outcomes, strict=True) if r.metrics["auroc"].value is not None]
    if not drawn:
        return None
    attacks = list(dict.fromkeys(result.attack for result in run.results))
    conditions = list(
        dict.fromkeys(condition_name(r) for r, _ in sorted(drawn, key=lambda p: attacks.index(p[0].attack)))
    )
    shown = conditions[:_MOST_PANELS]
    figure, places, height = grid(list(map(label, shown)), 2, 360, 100)
    lines = _Lines(run, figure)
    for result, own in drawn:
        if (condition := condition_name(result)) in shown:
            hover = f"FPR %{{x:.1%}}, TPR %{{y:.1%}}<br>AUROC {result.metrics['auroc'].value:.3f}"
            lines.add(result, places[shown.index(condition)], False, hovertemplate=hover, **_curve(own, metrics.roc))
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line=GUIDE, row="all", col="all")
    figure.update_xaxes(title="False-positive rate", **_SHARES).update_yaxes(**_SHARES)
    figure.update_yaxes(title="True-positive rate", col=1)
    return styled(figure, first_of("ROC curves", len(shown), len(conditions)), height, showlegend=True)


def low_rate_curves(run: Evaluation) -> Figure | None:
    """The logarithmic axis starts at one human text, below which the sample says nothing."""
    if not (drawn := [(r, own) for r, own in run.main if r.metrics["auroc"].value is not None]):
        return None
    figure, (left, right), height = grid(["ROC, with a logarithmic axis", "Precision and recall"], 2, 360, 0)
    lines = _Lines(run, figure)
    for result, own in drawn:
        x, y = metrics.roc(own.subjects.labels[own.scored], own.score[own.scored])
        if x[x > 0][0] > 1 / result.n_human:  # a line from a rate of 0 cannot be drawn, so it gets a point on its way
            at = int((x == 0).sum())
            x, y = np.insert(x, at, 1 / result.n_human), np.insert(y, at, y[at - 1])
        lines.add(result, left, hovertemplate="FPR %{x:.2%}, TPR %{y:.1%}", shape="hv", **_thinned(x[x > 0], y[x > 0]))
        lines.add(
            result, right, hovertemplate="recall %{x:.1%}, precision %{y:.1%}", **_curve(own, metrics.precision_recall)
        )
    least = np.log10(1 / max(2, *(result.n_human for result, _ in drawn)))
    ticks = [10.0**-power for power in range(8)]
    axis = {"tickvals": ticks, "ticktext": [np.format_float_positional(100 * t, 6, trim="-") + "%" for t in ticks]}
    figure.update_xaxes(title="False-positive rate", type="log", range=[least - 0.03, 0.03], **axis, **left)
    figure.update_xaxes(title="Recall", **_SHARES, **right).update_yaxes(title="Precision", **_SHARES, **right)
    figure.update_yaxes(title="True-positive rate", **_SHARES, **left)
    return styled(figure, "At low false-positive rates", height, showlegend=True)


def trust_curves(run: Evaluation) -> Figure | None:
    """Whether a probability means what it says, and whether errors lie near the threshold."""
    if not (drawn := [(r, own) for r, own in run.main if r.confusion]):
        return None
    figure, (left, right), height = grid(["Reliability", "Risk and coverage"], 2, 360, 0)
    lines = _Lines(run, figure)
    for result, own in drawn:
        labels, decided = own.subjects.labels, own.prediction != UNDECIDED
        if result.metric("ece").value is not None:
            stated, true, counts = reliability(labels[own.scored], own.probability[own.scored])
            hover = "%{customdata:,} texts at %{x:.0%}: %{y:.0%} are machine"
            lines.add(result, left, x=stated, y=true, customdata=counts, mode="lines+markers", hovertemplate=hover)
        distance = np.abs(own.score - np.nan_to_num(own.threshold, nan=result.threshold or 0))
        points = _thinned(*metrics.risk_coverage((own.prediction != labels)[decided], distance[decided]))
        lines.add(result, right, hovertemplate="deciding %{x:.0%} of the texts: %{y:.1%} wrong", **points)
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", line=GUIDE, showlegend=False, hoverinfo="skip", **left)
    figure.update_xaxes(title="Stated probability", **_SHARES, **left)
    figure.update_yaxes(title="Share that is machine text", **_SHARES, **left)
    figure.update_xaxes(title="Texts decided, the clearest first", **_SHARES, **right)
    figure.update_yaxes(title="Errors among them", rangemode="nonnegative", tickformat=".0%", **right)
    return styled(figure, "How far the scores can be trusted", height, showlegend=True)


def f1_by_length(run: Evaluation) -> Figure | None:
    figure, [place], height = grid([""], 1, 280, 0)
    lines = _Lines(run, figure)
    order = list(dict.fromkeys(each.value for each in run.summary.slices if each.column == LENGTH))
    for result, _ in run.main:
        own = [each for each in run.slices_of(result) if each.column == LENGTH and each.metrics["f1"].value is not None]
        if own:
            x, found = [each.value for each in own], [each.metrics["f1"] for each in own]
            hover = "F1 %{y:.3f} (%{customdata[0]:.3f} to %{customdata[1]:.3f})"
            points = {"y": [m.value for m in found], "customdata": [(m.low, m.high) for m in found]}
            lines.add(result, place, x=x, mode="lines+markers", hovertemplate=hover, **points)
    figure.update_xaxes(categoryarray=order).update_yaxes(title="F1", range=[-0.02, 1.02])
    return styled(figure, "F1 by length", height, showlegend=True) if figure.data else None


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
