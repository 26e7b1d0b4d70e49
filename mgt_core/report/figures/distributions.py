"""Figures of how scores, probabilities and text lengths are spread, and a training's loss curve."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle, pairwise

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mgt_core.contracts import Loss
from mgt_core.report.figures.style import CLASS_COLOURS, COLOURS, DASHES, Figure, beside, label, styled
from mgt_core.report.wording import as_typed, number, title_of
from mgt_core.stats.intervals import Floats
from mgt_core.stats.metrics import bin_of
from mgt_core.store.evaluations import Audit, Evaluation
from mgt_core.store.predictions import Outcomes

_SCORE_BINS, _PROBABILITY_BINS = 40, 20
_BANDS = {
    "human": ("true negative", "partly true negative", "unclear", "partly false positive", "false positive"),
    "machine": ("false negative", "partly false negative", "unclear", "partly true positive", "true positive"),
}
_BAND_COLOURS = ("#0072B2", "#8FC3E3", "#DDDDDD", "#F0B48A", "#D55E00")


def _by_class(outcomes: Outcomes, values: Floats) -> dict[str, Floats]:
    is_machine = outcomes.subjects.labels
    classes = {"human": outcomes.scored & ~is_machine, "machine": outcomes.scored & is_machine}
    return {name: values[used] for name, used in classes.items() if used.any()}


def _ridge(
    figure: Figure, row: int, column: int, classes: Mapping[str, Floats], edges: Floats, show: Callable[[float], str]
) -> None:
    """Each class's histogram, on an axis from 0 to 1. The heights are shares of the class, on one scale for the row."""
    shares = {name: np.histogram(x.clip(edges[0], edges[-1]), edges)[0] / len(x) for name, x in classes.items()}
    tallest, width = max(heights.max() for heights in shares.values()), 1 / (len(edges) - 1)
    ranges = [" to ".join(map(show, ends)) for ends in pairwise(edges.tolist())]
    for name, heights in shares.items():
        filled = np.flatnonzero(heights)
        figure.add_bar(
            x=(filled + 0.5) * width,
            y=(-0.85 * heights[filled] / tallest).round(4),
            base=row + 0.45,
            width=width,
            name=name,
            legendgroup=name,
            marker={"color": CLASS_COLOURS[name], "opacity": 0.65, "line_width": 0},
            hovertext=[f"{heights[index]:.1%} of the {name} texts: {ranges[index]}" for index in filled],
            hoverinfo="text",
            row=1,
            col=column,
        )


def score_distributions(run: Evaluation) -> Figure | None:
    """For each detector, the histograms of both classes' scores, with its thresholds."""
    if not (drawn := [(result, outcomes) for result, outcomes in run.main if outcomes.scored.any()]):
        return None
    figure = beside([""], [title_of(result) for result, _ in drawn], 46)
    line = {"mode": "lines", "name": "threshold", "legendgroup": "threshold", "line_color": "black"}
    for row, (result, outcomes) in enumerate(drawn):
        per_text = outcomes.threshold[~np.isnan(outcomes.threshold)]
        thresholds = np.unique(per_text).tolist() or [*filter(None, [result.threshold])]
        ends = [*np.quantile(outcomes.score[outcomes.scored], [0.002, 0.998]), *thresholds]
        edges = np.histogram_bin_edges(ends, _SCORE_BINS)
        _ridge(figure, row, 1, _by_class(outcomes, outcomes.score), edges, partial(as_typed, result=result))
        for threshold in thresholds:
            place = (threshold - edges[0]) / (edges[-1] - edges[0])
            figure.add_scatter(x=[place, place], y=[row + 0.45, row - 0.45], hoverinfo="skip", **line)
    ends_named = {"tickvals": [0, 1], "ticktext": ["low", "high"]}
    figure.update_xaxes(title="Each detector's own scale", range=[-0.02, 1.02], **ends_named)
    return styled(figure, "Score distributions", barmode="overlay")


def _with_probabilities(run: Evaluation) -> list[tuple[str, Outcomes]]:
    return [(title_of(r), outcomes) for r, outcomes in run.main if not np.isnan(outcomes.probability).all()]


def probability_histograms(run: Evaluation) -> Figure | None:
    """For each calibrated detector, the histograms of its probabilities and of their errors."""
    if not (drawn := _with_probabilities(run)):
        return None
    figure = beside(["Probability of machine text", "Its distance from the label"], [name for name, _ in drawn], 38)
    edges = np.linspace(0, 1, _PROBABILITY_BINS + 1)
    for row, (_, outcomes) in enumerate(drawn):
        errors = np.abs(outcomes.probability - outcomes.subjects.labels)
        _ridge(figure, row, 1, _by_class(outcomes, outcomes.probability), edges, number)
        _ridge(figure, row, 2, _by_class(outcomes, errors), edges, number)
    figure.update_xaxes(range=[-0.02, 1.02], tickformat=".0%")
    return styled(figure, "Probabilities and errors", barmode="overlay")


def probability_bands(run: Evaluation) -> Figure | None:
    """The share of each class in five bands of probability, as in IMGTB's analyses of errors."""
    if not (drawn := _with_probabilities(run)):
        return None
    classes = [_by_class(outcomes, outcomes.probability) for _, outcomes in drawn]
    present = [name for name in _BANDS if any(name in row for row in classes)]
    figure = beside([f"{name.capitalize()} texts" for name in present], [name for name, _ in drawn])
    for column, name in enumerate(present, 1):
        counts = np.array([np.bincount(bin_of(row.get(name, np.zeros(0)), 5), minlength=5) for row in classes])
        for band, (meaning, colour) in enumerate(zip(_BANDS[name], _BAND_COLOURS, strict=True)):
            figure.add_bar(
                x=counts[:, band] / np.maximum(counts.sum(axis=1), 1),
                y=list(range(len(drawn))),
                customdata=counts[:, band],
                orientation="h",
                name=f"{20 * band} to {20 * band + 20}%",
                legendgroup=str(band),
                marker_color=colour,
                hovertemplate=f"{meaning}: %{{customdata:,}} texts (%{{x:.1%}})",
                row=1,
                col=column,
            )
    figure.update_xaxes(range=[0, 1], tickformat=".0%")
    layout = {"barmode": "stack", "legend_title": "Probability", "legend_traceorder": "normal"}
    return styled(figure, "False positives and false negatives, in five bands", **layout)


def loss_curve(losses: Sequence[Loss]) -> Figure:
    """Losses on the left and validation accuracy on the right. Each network of a detector has a dash of its own."""
    figure = make_subplots(1, 2, column_widths=[0.6, 0.4], subplot_titles=["Loss", "Validation accuracy"])
    for part, dash in zip(sorted({loss.part for loss in losses}), cycle(DASHES), strict=False):
        for series, mode, colour in (("training", "lines", COLOURS[0]), ("validation", "lines+markers", COLOURS[1])):
            points = [loss for loss in losses if (loss.series, loss.part) == (series, part)]
            name = label(f"{series} ({part})" if part else series)
            line = {"x": [point.step for point in points], "mode": mode, "line": {"color": colour, "dash": dash}}
            figure.add_scatter(y=[point.value for point in points], name=name, **line)
            if series == "validation":
                shares = [point.accuracy for point in points]
                figure.add_scatter(y=shares, name=name, showlegend=False, row=1, col=2, **line)
    figure.update_xaxes(title="Step", rangemode="tozero").update_yaxes(tickformat=".0%", range=[0, 1.05], col=2)
    return styled(figure, "Training", height=380)


def _histogram(counts: Mapping[str, Sequence[int]], edges: Sequence[float], title: str, axis: str) -> Figure:
    """The classes side by side, in shared bins."""
    figure, middles = go.Figure(), [(low + high) / 2 for low, high in pairwise(edges)]
    for name, heights in counts.items():
        figure.add_bar(x=middles, y=heights, name=name, marker_color=CLASS_COLOURS[name])
    return styled(figure, title, height=360, xaxis_title=axis, yaxis_title="Texts")


def score_histogram(human: Sequence[float], machine: Sequence[float], threshold: float) -> Figure:
    """The scores of the texts that a detector was calibrated on, with its threshold."""
    edges = np.histogram_bin_edges([*human, *machine], bins=20)
    # The threshold lies between two bins, so that each bar stands on its true side.
    step = edges[1] - edges[0]
    edges = np.append(edges, edges[-1] + step) - (edges[0] - threshold) % step
    counts = {name: np.histogram(x, edges)[0].tolist() for name, x in (("human", human), ("machine", machine))}
    figure = _histogram(counts, edges.tolist(), "Scores of the calibration texts", "Score")
    figure.update_layout(barmode="overlay", bargap=0.05).update_traces(opacity=0.65)
    return figure.add_vline(threshold, line_dash="dash", annotation_text="threshold")


def length_histogram(audit: Audit) -> Figure:
    """The lengths of each class's texts."""
    counts = {name: lengths.histogram for name, lengths in audit.lengths.items()}
    return _histogram(counts, audit.bin_edges, "Lengths", "Words (the last bin holds the longest 1%)")
