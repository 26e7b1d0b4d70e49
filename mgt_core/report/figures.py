"""Plotly figures. Plotly reads some HTML in labels, so every name that comes from a user is escaped."""

import html
import itertools
import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mgt_core.contracts import MACHINE, Loss
from mgt_core.report.tables import CLEAN, short_name
from mgt_core.stats.ranking import roc
from mgt_core.store.audits import Audit
from mgt_core.store.evaluations import Prediction, Result

Figure = Any  # plotly has no type information

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow for white paper.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
_DASHES = ("solid", "dash", "dot", "dashdot")
_CLASS_COLOURS = {"human": _COLOURS[0], "machine": _COLOURS[1], "unlabelled": "#888888"}


def _label(text: str, width: int = 40) -> str:
    return "<br>".join(html.escape(line, quote=False) for line in textwrap.wrap(text, width, max_lines=3))


def _styled(figure: Figure, title: str, height: int, **layout: Any) -> Figure:
    margin = {"l": 60, "r": 20, "t": 90, "b": 50}
    figure.update_layout(template="plotly_white", title=title, height=height, margin=margin, **layout)
    return figure.update_annotations(font_size=12)


def _grid(
    titles: Sequence[str], most_columns: int, row_height: int, gap: int
) -> tuple[Figure, list[dict[str, int]], int]:
    """A figure of panels, the place of each, and its height in pixels."""
    columns = min(most_columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    height = rows * (row_height + gap) - gap
    figure = make_subplots(rows, columns, subplot_titles=titles, vertical_spacing=gap / height, horizontal_spacing=0.08)
    places = [{"row": index // columns + 1, "col": index % columns + 1} for index in range(len(titles))]
    return figure, places, height + 140


def roc_curves(results: Sequence[Result], predictions: Sequence[Prediction]) -> Figure | None:
    """A panel for each condition of one data set. None if no result has both classes."""
    drawn = [result for result in results if result.metrics["auroc"].value is not None]
    if not drawn:
        return None
    rows = defaultdict(list)
    for row in predictions:
        if row.score is not None:
            rows[row.dataset, row.detector, row.attack].append(row)
    attacks = list(dict.fromkeys(result.attack for result in drawn))
    detectors = list(dict.fromkeys(result.detector for result in results))
    figure, places, height = _grid([_label(attack or CLEAN) for attack in attacks], 2, 340, 100)
    in_legend = set()
    for result in drawn:
        texts, index = rows[result.dataset, result.detector, result.attack], detectors.index(result.detector)
        x, y = roc(np.array([row.label == MACHINE for row in texts]), np.array([row.score for row in texts]))
        lap, colour = divmod(index, len(_COLOURS))
        curve = go.Scatter(
            x=x,
            y=y,
            mode="lines",
            name=_label(short_name(result.detector)),
            legendgroup=str(index),
            showlegend=index not in in_legend,
            line={"color": _COLOURS[colour], "dash": _DASHES[lap % len(_DASHES)], "width": 2},
            hovertemplate=f"FPR %{{x:.1%}}, TPR %{{y:.1%}}<br>AUROC {result.metrics['auroc'].value:.3f}",
        )
        figure.add_trace(curve, **places[attacks.index(result.attack)])
        in_legend.add(index)
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"color": "#bbb", "dash": "dot"}, row="all", col="all")
    figure.update_xaxes(title="False-positive rate", range=[-0.02, 1.02], tickformat=".0%")
    figure.update_yaxes(range=[-0.02, 1.02], tickformat=".0%")
    figure.update_yaxes(title="True-positive rate", col=1)
    return _styled(figure, "ROC curves", height, showlegend=True)


def confusion_matrices(results: Sequence[Result]) -> Figure | None:
    """A matrix for each result that has a threshold, shaded by each cell's share of its true class."""
    drawn = [(result, result.confusion) for result in results if result.confusion]
    if not drawn:
        return None
    titles = [
        f"{_label(short_name(result.detector), 32)}<br>{_label(result.attack or CLEAN, 32)}" for result, _ in drawn
    ]
    gap = 60 + 16 * max(title.count("<br>") for title in titles)
    figure, places, height = _grid(titles, 4, 130, gap)
    for (_, cells), place in zip(drawn, places, strict=True):
        counts = [[cells.false_human, cells.true_machine], [cells.true_human, cells.false_machine]]
        matrix = go.Heatmap(
            x=["passed", "flagged"],
            y=["machine", "human"],
            z=[[count / max(sum(row), 1) for count in row] for row in counts],
            text=[[f"{count:,}" for count in row] for row in counts],
            texttemplate="%{text}",
            textfont={"size": 14},
            hovertemplate="%{text} %{y} texts %{x} (%{z:.1%})<extra></extra>",
            colorscale="Blues",
            zmin=0,
            zmax=1,
            showscale=False,
            xgap=2,
            ygap=2,
        )
        figure.add_trace(matrix, **place)
    return _styled(figure, "Confusion matrices", height + gap - 60).update_layout(margin_t=gap + 30)


def loss_curve(losses: Sequence[Loss]) -> Figure:
    figure = go.Figure()
    for series, mode, colour in (
        ("training", "lines", _COLOURS[0]),
        ("validation", "lines+markers", _COLOURS[1]),
    ):
        points = [loss for loss in losses if loss.series == series]
        steps, values = [point.step for point in points], [point.value for point in points]
        figure.add_scatter(x=steps, y=values, name=series, mode=mode, line_color=colour)
    return _styled(figure, "Loss", 360, xaxis_title="Step", yaxis_title="Cross-entropy", showlegend=True)


def _histogram(counts: Mapping[str, Sequence[int]], edges: Sequence[float], title: str, axis: str) -> Figure:
    """The classes side by side, in shared bins."""
    figure, middles = go.Figure(), [(low + high) / 2 for low, high in itertools.pairwise(edges)]
    for name, heights in counts.items():
        figure.add_bar(x=middles, y=heights, name=name, marker_color=_CLASS_COLOURS[name])
    return _styled(figure, title, 360, xaxis_title=axis, yaxis_title="Texts", showlegend=True)


def score_histogram(human: Sequence[float], machine: Sequence[float], threshold: float) -> Figure:
    edges = np.histogram_bin_edges([*human, *machine], bins=20)
    counts = {name: np.histogram(each, edges)[0].tolist() for name, each in (("human", human), ("machine", machine))}
    figure = _histogram(counts, edges.tolist(), "Scores of the calibration texts", "Score")
    return figure.add_vline(threshold, line_dash="dash", annotation_text="threshold")


def length_histogram(audit: Audit) -> Figure:
    counts = {name: lengths.histogram for name, lengths in audit.lengths.items()}
    return _histogram(counts, audit.bin_edges, "Lengths", "Words (the last bin holds the longest 1%)")
