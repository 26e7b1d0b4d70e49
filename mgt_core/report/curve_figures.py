"""Figures with a curve for each detector."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go

from mgt_core.report.cells import CLEAN, DEFENDED, short_name, title_of
from mgt_core.report.style import GUIDE, Figure, grid, label, line_of, marker_of, styled
from mgt_core.stats import curves
from mgt_core.stats.intervals import Floats
from mgt_core.stats.probabilities import reliability
from mgt_core.store.analyses import LENGTH
from mgt_core.store.evaluations import Evaluation, Result
from mgt_core.store.predictions import UNDECIDED, Outcomes

# A browser takes seconds for each dozen panels. The tables always hold every result.
_MOST_PANELS = 12
_POINTS = 150
_SHARES = {"range": [-0.02, 1.02], "tickformat": ".0%"}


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
            lines.add(result, places[shown.index(condition)], False, hovertemplate=hover, **_curve(own, curves.roc))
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
        x, y = curves.roc(own.subjects.labels[own.scored], own.score[own.scored])
        if x[x > 0][0] > 1 / result.n_human:  # a line from a rate of 0 cannot be drawn, so it gets a point on its way
            at = int((x == 0).sum())
            x, y = np.insert(x, at, 1 / result.n_human), np.insert(y, at, y[at - 1])
        lines.add(result, left, hovertemplate="FPR %{x:.2%}, TPR %{y:.1%}", shape="hv", **_thinned(x[x > 0], y[x > 0]))
        lines.add(
            result, right, hovertemplate="recall %{x:.1%}, precision %{y:.1%}", **_curve(own, curves.precision_recall)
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
        points = _thinned(*curves.risk_coverage((own.prediction != labels)[decided], distance[decided]))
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
