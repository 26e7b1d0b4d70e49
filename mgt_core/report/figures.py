"""Plotly figures of results, training and data."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mgt_core.contracts import MACHINE, Loss
from mgt_core.report.cells import CLEAN, DEFENDED, short_name
from mgt_core.report.style import COLOURS, DASHES, SHARE_CELLS, Figure, grid, label, line_of, styled
from mgt_core.stats.ranking import roc
from mgt_core.store.audits import Audit
from mgt_core.store.evaluations import Prediction, Result

_CLASS_COLOURS = {"human": COLOURS[0], "machine": COLOURS[1], "unlabelled": "#888888"}
# A browser takes seconds for each dozen panels. The tables always hold every result.
_MOST_CURVES, _MOST_MATRICES = 12, 32


def _condition(result: Result) -> str:
    return (result.attack or CLEAN) + f", {DEFENDED}" * result.defended


def _clean_first(results: Sequence[Result]) -> list[Result]:
    order = list(dict.fromkeys(result.attack for result in results))
    return sorted(results, key=lambda result: order.index(result.attack))


def _title(name: str, shown: int, total: int) -> str:
    return name + f" (the first {shown} of {total})" * (shown < total)


def roc_curves(results: Sequence[Result], predictions: Sequence[Prediction]) -> Figure | None:
    """A panel for each condition of one data set. None if no result has both classes."""
    drawn = [result for result in results if result.metrics["auroc"].value is not None]
    if not drawn:
        return None
    rows = defaultdict(list)
    for row in predictions:
        if row.score is not None:
            rows[row.dataset, row.detector, row.attack, row.defended].append(row)
    conditions = list(dict.fromkeys(map(_condition, _clean_first(drawn))))
    shown = conditions[:_MOST_CURVES]
    detectors = list(dict.fromkeys(result.detector for result in results))
    figure, places, height = grid(list(map(label, shown)), 2, 340, 100)
    in_legend = set()
    for result in (each for each in drawn if _condition(each) in shown):
        texts = rows[result.dataset, result.detector, result.attack, result.defended]
        index = detectors.index(result.detector)
        x, y = roc(np.array([row.label == MACHINE for row in texts]), np.array([row.score for row in texts]))
        curve = go.Scatter(
            x=x,
            y=y,
            mode="lines",
            name=label(short_name(result.detector)),
            legendgroup=str(index),
            showlegend=index not in in_legend,
            line=line_of(index),
            hovertemplate=f"FPR %{{x:.1%}}, TPR %{{y:.1%}}<br>AUROC {result.metrics['auroc'].value:.3f}",
        )
        figure.add_trace(curve, **places[shown.index(_condition(result))])
        in_legend.add(index)
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"color": "#bbb", "dash": "dot"}, row="all", col="all")
    figure.update_xaxes(title="False-positive rate", range=[-0.02, 1.02], tickformat=".0%")
    figure.update_yaxes(range=[-0.02, 1.02], tickformat=".0%")
    figure.update_yaxes(title="True-positive rate", col=1)
    return styled(figure, _title("ROC curves", len(shown), len(conditions)), height, showlegend=True)


def confusion_matrices(results: Sequence[Result]) -> Figure | None:
    """A matrix for each result that has a threshold, shaded by each cell's share of its true class."""
    every = [(result, result.confusion) for result in _clean_first(results) if result.confusion]
    if not (drawn := every[:_MOST_MATRICES]):
        return None
    titles = [f"{label(short_name(result.detector), 32)}<br>{label(_condition(result), 32)}" for result, _ in drawn]
    gap = 60 + 16 * max(title.count("<br>") for title in titles)
    figure, places, height = grid(titles, 4, 130, gap)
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
            **SHARE_CELLS,
        )
        figure.add_trace(matrix, **place)
    return styled(figure, _title("Confusion matrices", len(drawn), len(every)), height + gap - 60).update_layout(
        margin_t=gap + 30
    )


def loss_curve(losses: Sequence[Loss]) -> Figure:
    """Losses on the left and validation accuracy on the right. Each network of a detector has a dash of its own."""
    figure = make_subplots(1, 2, column_widths=[0.6, 0.4], subplot_titles=["Loss", "Validation accuracy"])
    for part, dash in zip(sorted({loss.part for loss in losses}), itertools.cycle(DASHES), strict=False):
        for series, mode, colour in (("training", "lines", COLOURS[0]), ("validation", "lines+markers", COLOURS[1])):
            points = [loss for loss in losses if (loss.series, loss.part) == (series, part)]
            name = label(f"{series} ({part})" if part else series)
            line = {"x": [point.step for point in points], "mode": mode, "line": {"color": colour, "dash": dash}}
            figure.add_scatter(y=[point.value for point in points], name=name, **line)
            if series == "validation":
                shares = [point.accuracy for point in points]
                figure.add_scatter(y=shares, name=name, showlegend=False, row=1, col=2, **line)
    figure.update_xaxes(title="Step", rangemode="tozero").update_yaxes(tickformat=".0%", range=[0, 1.05], col=2)
    return styled(figure, "Training", 380, showlegend=True)


def _histogram(counts: Mapping[str, Sequence[int]], edges: Sequence[float], title: str, axis: str) -> Figure:
    """The classes side by side, in shared bins."""
    figure, middles = go.Figure(), [(low + high) / 2 for low, high in itertools.pairwise(edges)]
    for name, heights in counts.items():
        figure.add_bar(x=middles, y=heights, name=name, marker_color=_CLASS_COLOURS[name])
    return styled(figure, title, 360, xaxis_title=axis, yaxis_title="Texts", showlegend=True)


def score_histogram(human: Sequence[float], machine: Sequence[float], threshold: float) -> Figure:
    edges = np.histogram_bin_edges([*human, *machine], bins=20)
    counts = {name: np.histogram(each, edges)[0].tolist() for name, each in (("human", human), ("machine", machine))}
    figure = _histogram(counts, edges.tolist(), "Scores of the calibration texts", "Score")
    return figure.add_vline(threshold, line_dash="dash", annotation_text="threshold")


def length_histogram(audit: Audit) -> Figure:
    counts = {name: lengths.histogram for name, lengths in audit.lengths.items()}
    return _histogram(counts, audit.bin_edges, "Lengths", "Words (the last bin holds the longest 1%)")
