"""Plotly figures of a training and of a data set."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mgt_core.contracts import Loss
from mgt_core.report.style import CLASS_COLOURS, COLOURS, DASHES, Figure, label, styled
from mgt_core.store.audits import Audit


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
        figure.add_bar(x=middles, y=heights, name=name, marker_color=CLASS_COLOURS[name])
    return styled(figure, title, 360, xaxis_title=axis, yaxis_title="Texts", showlegend=True)


def score_histogram(human: Sequence[float], machine: Sequence[float], threshold: float) -> Figure:
    edges = np.histogram_bin_edges([*human, *machine], bins=20)
    counts = {name: np.histogram(each, edges)[0].tolist() for name, each in (("human", human), ("machine", machine))}
    figure = _histogram(counts, edges.tolist(), "Scores of the calibration texts", "Score")
    return figure.add_vline(threshold, line_dash="dash", annotation_text="threshold")


def length_histogram(audit: Audit) -> Figure:
    counts = {name: lengths.histogram for name, lengths in audit.lengths.items()}
    return _histogram(counts, audit.bin_edges, "Lengths", "Words (the last bin holds the longest 1%)")
