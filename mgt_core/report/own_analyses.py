"""The sections that users' own analyses add to a report."""

from collections.abc import Iterator
from typing import Any, cast

from plotly.basedatatypes import BaseFigure

from mgt_core.contracts import Analysis, Monitor, registry
from mgt_core.report.cells import Cell, Table, number
from mgt_core.report.sections import Block, Drawing, Prose, Section
from mgt_core.store.evaluations import Evaluation


def own_sections(run: Evaluation, monitor: Monitor) -> Iterator[Section]:
    for name, plugin in registry.available("analyses").items():
        try:
            found = cast(Analysis, plugin()).run(run.frame())
            blocks = [_block(name, each) for each in (found if isinstance(found, list | tuple) else [found])]
        except Exception as error:  # noqa: BLE001 - a fault in the user's code must not cost them the run
            monitor.warn(problem := f"The analysis {name} failed: {type(error).__name__}: {error}")
            blocks = [Prose("warnings", ([problem],))]
        yield Section(name, [Prose("paragraph", (plugin.description(),)), *blocks])


def _block(name: str, item: Any) -> Block:
    import pandas as pd

    if isinstance(item, str):
        return Prose("paragraph", (item,))
    if isinstance(item, BaseFigure):
        return Drawing(name, lambda: item)
    if not isinstance(item, pd.DataFrame | pd.Series):
        raise TypeError(f"it gave a {type(item).__name__}, and may give strings, DataFrames and Plotly figures")
    frame = pd.DataFrame(item)
    frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    rows = [[Cell(number(v) if isinstance(v, float) else str(v)) for v in row] for row in frame.itertuples(index=False)]
    return Table(name, "", list(map(str, frame.columns)), rows, left=1)
