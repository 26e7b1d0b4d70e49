"""How Plotly figures look. Plotly reads some HTML in labels, so every name that comes from a user is escaped."""

import html
import math
import re
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mgt_core.contracts import Metric
from mgt_core.report.wording import short_name
from mgt_core.store.evaluations import Evaluation, Result

Figure = Any  # plotly has no type information

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow for white paper.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
CLASS_COLOURS = {"human": COLOURS[0], "machine": COLOURS[1], "unlabelled": "#888888"}
# Beyond eight detectors, each further round of colours has its own dash, symbol and hatching.
DASHES = ("solid", "dash", "dot", "dashdot")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up")
_HATCHES = ("", "/", ".", "x")
_WORD = re.compile(r"[^ :,=/\\+_-]*[ :,=/\\+_-]+|.+")
"""A word of a name, a spec or a path, with the signs after which a line may end."""
_SHADES = ("#F7FBFF", "#6BAED6")
"""Light enough for dark text in every cell."""
_LEGEND_LINE = 20
_MARGIN = {"l": 60, "r": 20, "t": 90, "b": 50}
_LAYOUT = {"showlegend": True, "legend_tracegroupgap": 0, "legend_itemwidth": 40, "margin": _MARGIN}
Place = dict[str, int]
"""A panel's row and column, as Plotly's keywords."""


def label(text: str, width: int = 40, lines: int = 3) -> str:
    """A name made safe, and wrapped between its words. What does not fit is left out, and an ellipsis shows where.

    That is in the middle, as specs and folders differ most at the ends.
    """
    words = [_shortened(word, width) for word in _WORD.findall(" ".join(text.split()))]
    wrapped = _wrapped(words, width)
    for kept in range(min(len(words) - 1, width * lines), 0, -1):
        if len(wrapped) <= lines:
            break
        wrapped = _wrapped([*words[: (kept + 1) // 2], "…", *words[len(words) - kept // 2 :]], width)
    wrapped = wrapped if len(wrapped) <= lines else [_shortened("".join(words), width)]
    # Braces after a per cent sign would be read as a field in a hover label.
    return "<br>".join(html.escape(line, quote=False).replace("%{", "%&#123;") for line in wrapped)


def _shortened(word: str, width: int) -> str:
    return word if len(word.rstrip()) <= width else f"{word[: width // 2]}…{word[len(word) + 1 - width // 2 :]}"


def _wrapped(words: Sequence[str], width: int) -> list[str]:
    lines = [""]
    for word in words:
        if lines[-1] and len((lines[-1] + word).rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines]


def styled(figure: Figure, title: str, **layout: Any) -> Figure:
    """Give a figure its title and the common look. It has a legend unless `layout` says not, and grows to fit it."""
    listed = set()
    for trace in figure.select_traces(lambda trace: trace.legendgroup is not None):  # one entry hides a whole group
        trace.showlegend = trace.legendgroup not in listed
        listed.add(trace.legendgroup)
    figure.update_layout(template="plotly_white", title=title, **_LAYOUT | layout)
    names = [trace.name for trace in figure.data if trace.showlegend]
    legend_height = 150 + sum(_LEGEND_LINE + 14 * name.count("<br>") for name in names)
    return figure.update_layout(height=max(figure.layout.height, legend_height)).update_annotations(font_size=12)


def ticks(names: Sequence[str]) -> dict[str, Any]:
    """An axis with a place for each name. The places go by number, as two long names may be cut to the same text."""
    return {"tickvals": list(range(len(names))), "ticktext": names, "showgrid": False, "zeroline": False}


def error_bars(metrics: Sequence[Metric]) -> dict[str, Any]:
    """The intervals of these metrics, for a trace's `error_x` or `error_y`."""
    above, below = ([abs((getattr(m, end) or 0) - (m.value or 0)) for m in metrics] for end in ("high", "low"))
    return {"array": above, "arrayminus": below, "thickness": 1, "width": 3, "color": "#555"}


def share_map(shares: Sequence[Sequence[float | None]], texts: Sequence[Sequence[str]], **more: Any) -> Figure:
    """A heat map whose cells are shaded by a share and hold a text."""
    look = {"colorscale": _SHADES, "zmin": 0, "zmax": 1, "showscale": False, "xgap": 2, "ygap": 2}
    look |= {"texttemplate": "%{text}", "hovertemplate": "%{text}<extra></extra>"}
    return go.Heatmap(z=shares, text=texts, **look | more).update(textfont_color="black")


def grid(titles: Sequence[str], most_columns: int, row_height: int, gap: int = 0) -> tuple[Figure, list[Place]]:
    """A figure of panels, and the place of each. Heights and gaps are in pixels."""
    columns = min(most_columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    height = rows * (row_height + gap) - gap
    spacing = gap / height if rows > 1 else 0.0
    figure = make_subplots(rows, columns, subplot_titles=titles, vertical_spacing=spacing, horizontal_spacing=0.09)
    places = [{"row": index // columns + 1, "col": index % columns + 1} for index in range(len(titles))]
    return figure.update_layout(height=height + 140), places


def beside(titles: Sequence[str], names: Sequence[str], row_height: int = 26) -> Figure:
    """A figure of panels side by side that share a row for each name."""
    figure = make_subplots(1, len(titles), shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.04)
    figure.update_yaxes(range=[len(names) - 0.5, -0.5], automargin=True, **ticks([label(n, 44, 1) for n in names]))
    return figure.update_layout(height=160 + row_height * len(names))


def line_of(index: int) -> dict[str, Any]:
    """The line that the detector of this number has in every figure."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "dash": DASHES[lap % len(DASHES)], "width": 2}


def marker_of(index: int, defended: bool = False) -> dict[str, Any]:
    """The marker of the detector of this number. It is hollow for a defended result."""
    lap, colour = divmod(index, len(COLOURS))
    symbol = _SYMBOLS[lap % len(_SYMBOLS)]
    return {"color": COLOURS[colour], "symbol": f"{symbol}-open" if defended else symbol, "size": 8}


def bars_of(run: Evaluation, results: Sequence[Result]) -> dict[str, Any]:
    """The keywords for a row's bar for each result, in its detector's colour and hatching."""
    indices = [run.detectors.index(result.detector) for result in results]
    hatches = [_HATCHES[index // len(COLOURS) % len(_HATCHES)] for index in indices]
    pattern = {"shape": hatches, "fillmode": "overlay", "fgcolor": "white"}
    marker = {"color": [line_of(index)["color"] for index in indices], "pattern": pattern}
    return {"y": list(range(len(results))), "orientation": "h", "marker": marker}


def add_curve(figure: Figure, run: Evaluation, result: Result, apart: bool = True, /, **trace: Any) -> None:
    """Add a result's curve. With `apart`, a defended result gets a fainter look and its own name in the legend."""
    defended = apart and result.defended
    index, name = run.detectors.index(result.detector), short_name(result.detector, defended)
    look = {"line": line_of(index), "opacity": 0.5 if defended else 1, "marker": marker_of(index, defended)}
    figure.add_scatter(**look | {"mode": "lines", "name": label(name, 32, 2), "legendgroup": name} | trace)
