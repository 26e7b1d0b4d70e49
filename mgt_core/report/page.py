"""HTML: the report as one file that opens offline, and the pieces of it that the app shows too."""

import functools
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from mgt_core.contracts import Monitor
from mgt_core.contracts.records import free_id
from mgt_core.report import wording
from mgt_core.report.cells import Table, as_typed, number, percent, short_name
from mgt_core.report.exports import write_exports
from mgt_core.report.own_analyses import own_sections
from mgt_core.report.robustness_tables import damage_table
from mgt_core.report.sections import Block, Prose, Section, across, sections
from mgt_core.report.style import Figure
from mgt_core.report.tables import length_table
from mgt_core.store.evaluations import REPORT, Evaluation
from mgt_core.store.files import write_atomically

Chapters = Mapping[str, Sequence[Section]]
"""The sections of each data set, by its name."""
_ALL = "All data sets"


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
    helpers = (damage_table, length_table, short_name, as_typed, number, percent)
    templates.globals |= {each.__name__: each for each in helpers}
    templates.globals |= {"wording": wording, "rank_bucket": functools.partial(bisect_left, (10, 100, 1000))}
    return templates


def fragment(name: str, *arguments: Any) -> str:
    """Render a macro of parts.html. Every argument is escaped."""
    return str(getattr(_templates().get_template("parts.html").module, name)(*arguments))


def chapters_of(run: Evaluation, monitor: Monitor) -> Chapters:
    parts = run.by_dataset()
    chapters = {name: [*sections(part), *own_sections(part, monitor)] for name, part in parts.items()}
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
    shown = {
        name: [(each.title, found) for each in own if (found := [p for block in each.blocks if (p := _piece(block))])]
        for name, own in chapters.items()
    }
    for chapter, (name, own) in enumerate(shown.items()):
        links = [(f"mgt-{chapter}-{place}", title) for place, (title, _) in enumerate(own)]
        others = [(f"mgt-{place}", title) for place, title in enumerate(shown) if title != name]
        yield Piece(fragment("chapter", f"mgt-{chapter}", name, [*links[1:], *others]))
        for link, (_, found) in zip(links, own, strict=True):
            yield from (Piece(fragment("heading", *link)), *found)
    yield Piece(fragment("provenance", run.summary))


def write_views(run: Evaluation, folder: Path, monitor: Monitor) -> None:
    """The report and the exported tables."""
    chapters = chapters_of(run, monitor)
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
    body = [piece.figure.to_html(**options) if piece.name else piece.html for piece in pieces(run, chapters)]
    with write_atomically(folder / REPORT) as file:
        file.write(_templates().get_template("report.html").render(body=body, plotly=get_plotlyjs()))
    write_exports(run, chapters, folder)
