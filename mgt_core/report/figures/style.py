"""How Plotly figures look. Plotly reads some HTML in labels, so every name that comes from a user is escaped."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from plotly.subplots import make_subplots

Figure = Any  # plotly has no type information

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a darker yellow for white paper.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
CLASS_COLOURS = {"human": COLOURS[0], "machine": COLOURS[1], "unlabelled": "#888888"}
# Beyond eight detectors, each further round of colours has its own dash, symbol and hatching.
DASHES = ("solid", "dash", "dot", "dashdot")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up")
_HATCHES = ("", "/", ".", "x")
SHARE_CELLS = {"colorscale": "Blues", "zmin": 0, "zmax": 1, "showscale": False, "xgap": 2, "ygap": 2}
"""For a heat map of shares."""
GUIDE = {"color": "#bbb", "dash": "dot"}
_LEGEND_LINE = 20


def label(text: str, width: int = 40, lines: int = 3) -> str:
    """Wrapped, and if it is too long, cut in the middle, as specs and folders differ most at their ends."""
    room = width * lines
    text = " ".join(text.split())
    text = text if len(text) <= room else f"{text[: room // 2]}…{text[1 - room // 2 :]}"
    wrapped = textwrap.wrap(text, width)
    if len(wrapped) > lines:
        wrapped = [text[start : start + width] for start in range(0, len(text), width)]
    # Braces after a per cent sign would be read as a field in a hover label.
    return "<br>".join(html.escape(line, quote=False).replace("%{", "%&#123;") for line in wrapped)


def styled(figure: Figure, title: str, height: int, **layout: Any) -> Figure:
    """A figure grows until its legend fits."""
    names = [trace.name for trace in figure.data if trace.showlegend] if layout.get("showlegend") else []
    height = max(height, 150 + sum(_LEGEND_LINE + 14 * name.count("<br>") for name in names))
    margin = {"l": 60, "r": 20, "t": 90, "b": 50}
    layout = {"legend_tracegroupgap": 0, "legend_itemwidth": 40} | layout
    figure.update_layout(template="plotly_white", title=title, height=height, margin=margin, **layout)
    return figure.update_annotations(font_size=12)


def grid(
    titles: Sequence[str], most_columns: int, row_height: int, gap: int
) -> tuple[Figure, list[dict[str, int]], int]:
    """A figure of panels, the place of each, and its height in pixels."""
    columns = min(most_columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    height = rows * (row_height + gap) - gap
    figure = make_subplots(
        rows, columns, subplot_titles=titles, vertical_spacing=(rows > 1) * gap / height, horizontal_spacing=0.09
    )
    places = [{"row": index // columns + 1, "col": index % columns + 1} for index in range(len(titles))]
    return figure, places, height + 140


def beside(titles: Sequence[str], names: Sequence[str]) -> tuple[Figure, int]:
    """Panels that share a row for each name, and their height. Rows go by number, as two names may be cut alike."""
    figure = make_subplots(1, len(titles), shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.04)
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name, 44, 1) for name in names]}
    figure.update_yaxes(range=[len(names) - 0.5, -0.5], automargin=True, zeroline=False, showgrid=False, **ticks)
    return figure, 160 + 26 * len(names)


def line_of(index: int) -> dict[str, Any]:
    """The line that the detector of this number has in every figure."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "dash": DASHES[lap % len(DASHES)], "width": 2}


def marker_of(index: int, defended: bool = False) -> dict[str, Any]:
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "symbol": _SYMBOLS[lap % len(_SYMBOLS)] + "-open" * defended, "size": 8}


def bars_of(indices: Sequence[int]) -> dict[str, Any]:
    hatches = [_HATCHES[index // len(COLOURS) % len(_HATCHES)] for index in indices]
    pattern = {"shape": hatches, "fillmode": "overlay", "fgcolor": "white"}
    return {"color": [line_of(index)["color"] for index in indices], "pattern": pattern}
