"""HTML: the report as one file that opens offline, and the pieces of it that the app and notebooks show."""

import functools
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import jinja2
from plotly.offline import get_plotlyjs

from mgt_core.contracts import Monitor
from mgt_core.contracts.events import silent
from mgt_core.contracts.records import free_id
from mgt_core.report import wording
from mgt_core.report.attack_tables import damage_table
from mgt_core.report.cells import Table, as_typed, short_name
from mgt_core.report.exports import flat, write_exports
from mgt_core.report.figures.style import Figure
from mgt_core.report.sections import Block, Drawing, Prose, Section, across, analysis_sections, sections
from mgt_core.report.tables import length_table
from mgt_core.store.calibration import percent
from mgt_core.store.detections import Detection
from mgt_core.store.evaluations import REPORT, Evaluation
from mgt_core.store.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

Chapters = Mapping[str, Sequence[Section]]
"""The sections of each data set, by its name."""
_ALL = "All data sets"
_SHOWN_SECTIONS, _SHOWN_FIGURES = ("In short", "Which detector"), ("roc", "heat-map")


@dataclass(frozen=True)
class Piece:
    """Safe HTML, or a figure with its name."""

    html: str = ""
    figure: Figure = None
    name: str = ""


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("mgt_core", "report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    helpers = (damage_table, length_table, short_name, as_typed, percent)
    templates.globals |= {helper.__name__: helper for helper in helpers}
    templates.globals |= {"wording": wording, "rank_bucket": functools.partial(bisect_left, (10, 100, 1000))}
    return templates


def fragment(name: str, *arguments: Any) -> str:
    """Render a macro of parts.html. Every argument is escaped."""
    return str(getattr(_templates().get_template("parts.html").module, name)(*arguments))


def chapters_of(run: Evaluation, monitor: Monitor) -> Chapters:
    """A chapter for each data set, and a last one that compares them if there is anything to compare."""
    parts = run.by_dataset()
    chapters = {name: [*sections(part), *analysis_sections(part, monitor)] for name, part in parts.items()}
    overall = across(run)
    return chapters | ({free_id(_ALL, set(parts)): [overall]} if overall.tables else {})


def _piece(block: Block) -> Piece | None:
    if isinstance(block, Table):
        return Piece(fragment("grid", block)) if block.rows else None
    if isinstance(block, Prose):
        return Piece(fragment(block.macro, *block.arguments))
    return None if (figure := block.draw()) is None else Piece(figure=figure, name=block.name)


def pieces(run: Evaluation, chapters: Chapters) -> Iterator[Piece]:
    """The whole report, for the page and for the app."""
    for chapter, (name, parts) in enumerate(chapters.items()):
        drawn = [(section.title, list(filter(None, map(_piece, section.blocks)))) for section in parts]
        filled = [(title, content) for title, content in drawn if content]
        links = [(f"mgt-{chapter}-{place}", title) for place, (title, _) in enumerate(filled)]
        others = [(f"mgt-{place}", title) for place, title in enumerate(chapters) if title != name]
        yield Piece(fragment("chapter", f"mgt-{chapter}", name, [*links[1:], *others]))
        for link, (_, content) in zip(links, filled, strict=True):
            yield from (Piece(fragment("heading", *link)), *content)
    yield Piece(fragment("provenance", run.summary))


def write_views(run: Evaluation, folder: Path, monitor: Monitor) -> None:
    """Write report.html and the exported tables into a run's folder."""
    chapters = chapters_of(run, monitor)
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
    body = [piece.figure.to_html(**options) if piece.name else piece.html for piece in pieces(run, chapters)]
    with write_atomically(folder / REPORT) as file:
        file.write(_templates().get_template("report.html").render(body=body, plotly=get_plotlyjs()))
    write_exports(run, chapters, folder)


def frame_of(items: Iterable[Mapping[str, Any]]) -> "pd.DataFrame":
    """A DataFrame of stored results or scores, in which a metric has three columns."""
    import pandas as pd

    return pd.DataFrame(list(map(flat, items)))


def page(*fragments: str) -> str:
    """HTML for a notebook. Its classes keep Jupyter from reading text between dollar signs as a formula."""
    return f'{fragment("style")}<div class="mgt tex2jax_ignore mathjax_ignore">{"".join(fragments)}</div>'


class _Item(Protocol):
    def to_json(self) -> dict[str, Any]: ...


T = TypeVar("T", bound=_Item)


class Items(list[T]):
    """A list of scores or detections, which a notebook shows as a table."""

    failures: Mapping[str, str] = {}
    """The detectors that gave no answers, each with the reason."""

    def frame(self) -> "pd.DataFrame":
        """The items as a DataFrame."""
        return frame_of(item.to_json() for item in self)

    def _repr_html_(self) -> str:
        return page(fragment("failures", self.failures), self.frame().to_html(max_rows=20))


class Detections(Items[Detection]):
    """What `detect` returns. A notebook shows it as the Demo does."""

    def _repr_html_(self) -> str:
        return page(fragment("failures", self.failures), fragment("answers", self, {}))


@dataclass(frozen=True)
class ShownEvaluation(Evaluation):
    """What `evaluate` returns: an evaluation with its tables and figures, which a notebook can show."""

    def results_frame(self) -> "pd.DataFrame":
        """A row for each result, with the columns of results.csv."""
        return frame_of(result.model_dump(mode="json") for result in self.results)

    def figures(self, dataset: str | None = None) -> dict[str, Figure]:
        """The report's Plotly figures by name, for this data set or else the first."""
        parts = self.by_dataset()
        blocks = (block for section in sections(parts[dataset or next(iter(parts))]) for block in section.blocks)
        return {b.name: figure for b in blocks if isinstance(b, Drawing) and (figure := b.draw()) is not None}

    def _repr_html_(self) -> str:
        chapters = chapters_of(self, silent()).items()
        shown = {name: [part for part in parts if part.title in _SHOWN_SECTIONS] or parts for name, parts in chapters}
        return page(*(piece.html for piece in pieces(self, shown)))

    def _ipython_display_(self) -> None:
        shell = import_module("IPython.display")  # whoever calls this has it
        figures = (figure for name, figure in self.figures().items() if name in _SHOWN_FIGURES)
        shell.display(shell.HTML(self._repr_html_()), *figures)
