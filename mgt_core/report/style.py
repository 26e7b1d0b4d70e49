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
DASHES = ("solid", "dash", "dot", "dashdot")
SHARE_CELLS = {"colorscale": "Blues", "zmin": 0, "zmax": 1, "showscale": False, "xgap": 2, "ygap": 2}
"""For a heat map of shares."""


def label(text: str, width: int = 40) -> str:
    return "<br>".join(html.escape(line, quote=False) for line in textwrap.wrap(text, width, max_lines=3))


def styled(figure: Figure, title: str, height: int, **layout: Any) -> Figure:
    margin = {"l": 60, "r": 20, "t": 90, "b": 50}
    figure.update_layout(template="plotly_white", title=title, height=height, margin=margin, **layout)
    return figure.update_annotations(font_size=12)


def grid(
    titles: Sequence[str], most_columns: int, row_height: int, gap: int
) -> tuple[Figure, list[dict[str, int]], int]:
    """A figure of panels, the place of each, and its height in pixels."""
    columns = min(most_columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    height = rows * (row_height + gap) - gap
    figure = make_subplots(rows, columns, subplot_titles=titles, vertical_spacing=gap / height, horizontal_spacing=0.08)
    places = [{"row": index // columns + 1, "col": index % columns + 1} for index in range(len(titles))]
    return figure, places, height + 140


def line_of(index: int) -> dict[str, Any]:
    """The line that the detector of this number has in every figure."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "dash": DASHES[lap % len(DASHES)], "width": 2}
