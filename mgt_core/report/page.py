"""What a report holds, in order, and its HTML: one file that opens offline, or pieces for the app and notebooks.

The page, the app, the exports and the command line all show the same `sections`.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import jinja2
from plotly.basedatatypes import BaseFigure
from plotly.offline import get_plotlyjs

from mgt_core.contracts import Analysis, Monitor, registry
from mgt_core.contracts.events import silent
from mgt_core.contracts.records import free_id
from mgt_core.contracts.settings import ATTRIBUTION, DETECTION, EDITING, SPANS
from mgt_core.detection.verdict import Detection
from mgt_core.report import leave_out, tables, wording
from mgt_core.report.advice import advice
from mgt_core.report.attack_tables import robustness_tables
from mgt_core.report.exports import flat, write_exports
from mgt_core.report.figures import distributions, evasion, metrics
from mgt_core.report.figures.style import Figure
from mgt_core.report.findings import Findings, base_rates, findings, leaderboard, paired_table, ranked
from mgt_core.report.tables import Cell, Table
from mgt_core.report.tasks import attribution, editing, spans
from mgt_core.report.wording import as_typed, leak_sentence, number, short_name, title_of
from mgt_core.store.calibration import percent
from mgt_core.store.evaluations import REPORT, Evaluation
from mgt_core.store.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

Chapters = Mapping[str, Sequence["Section"]]
"""The sections of each data set, by its name."""
Piece = str | tuple[str, Figure]
"""Safe HTML, or a figure with its name."""
_ALL = "All data sets"
_IN_SHORT, _LEFT_OUT = "In short", "Fitted without one kind of text, and tested on it"
_OF_TASK = {SPANS: "Which parts", EDITING: "How much editing", ATTRIBUTION: "Which generator"}
_IN_EVERY_TASK = (
    "Where it fails",
    "Fitted on one kind of text, tested on another",
    "Attacks and preprocessing",
    "Cost",
)
_SHOWN_SECTIONS = (_IN_SHORT, "Which detector", *_OF_TASK.values())
_DETAILS = ("At the threshold", "At any threshold", "Probabilities", "Cost")
_SHOWN_FIGURES = ("roc", "heat-map", "editing", "generators")
_LOADER = jinja2.PackageLoader("mgt_core", "report")
_TEMPLATES = jinja2.Environment(loader=_LOADER, autoescape=True, undefined=jinja2.StrictUndefined)
_TEMPLATES.globals |= {f.__name__: f for f in (tables.length_table, advice, short_name, as_typed, percent)}
_TEMPLATES.globals |= {"wording": wording, "rank_bucket": partial(bisect_left, (10, 100, 1000))}


@dataclass(frozen=True)
class Drawing:
    """A figure that is drawn only where it is shown. `draw(subject)` gives None if there is nothing to draw."""

    name: str
    draw: Callable[[Any], Figure | None]
    subject: Any


Block = Table | Drawing | str
"""A string is safe HTML."""


@dataclass(frozen=True)
class Section:
    """What stands under one heading of a report."""

    title: str
    blocks: list[Block]

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table) and block.rows]


def findings_of(run: Evaluation) -> Findings:
    """One data set's results in words, as its task asks."""
    by_task = {DETECTION: findings, SPANS: spans.findings, EDITING: editing.findings, ATTRIBUTION: attribution.findings}
    return by_task[run.summary.task](run)


def _task_blocks(run: Evaluation) -> list[Block]:
    if run.summary.task == SPANS:
        return [*spans.tables(run), fragment("strips", spans.strips(run.summary.marked))]
    if run.summary.task == EDITING:
        return [Drawing("editing", editing.flag_curves, run), *editing.tables(run)]
    first, *others = attribution.tables(run)
    return [first, Drawing("generators", attribution.confusion_matrices, run), *others]


def _for_task(run: Evaluation, of_detection: Mapping[str, list[Block]]) -> dict[str, list[Block]]:
    """The task's own section comes first. Of detection there remains what tells how whole texts are flagged."""
    contents = {_IN_SHORT: of_detection[_IN_SHORT], _OF_TASK[run.summary.task]: _task_blocks(run)}
    contents[_LEFT_OUT] = of_detection[_LEFT_OUT]
    if not any(table.scored.any() for table in run.outcomes):  # attribution among generators alone
        return contents | {"Cost": of_detection["Cost"]}
    note = fragment(
        "hint", "From here on, each text counts as a whole: as machine text if a machine had any part in it."
    )
    contents["Whole texts"] = [note, leaderboard(run), tables.threshold_table(run)]
    return contents | {title: of_detection[title] for title in _IN_EVERY_TASK}


def _left_out(run: Evaluation) -> list[Block]:
    worst = [fragment("worst_cases", said)] if (said := leave_out.worst_cases(run)) else []
    return [*worst, Drawing("leave-out", leave_out.matrices, run), leave_out.table(run)]


def sections(run: Evaluation) -> Iterator[Section]:
    """The built-in sections for one data set. Whoever shows them leaves out the empty tables and sections."""
    summary, results = run.summary, run.results
    of_both_classes = results if any(result.metrics["auroc"].value is not None for result in results) else []
    said = (*summary.failures.values(), *(leak_sentence(result.n_leaked) for result in results))
    warnings = fragment("cautions", [text for text in summary.warnings if not text.endswith(said)])
    contents: dict[str, list[Block]] = {
        _IN_SHORT: [fragment("failures", summary.failures), fragment("findings", findings_of(run)), warnings],
        "Which detector": [leaderboard(run), base_rates(run), paired_table(run)],
        "Where it fails": [*tables.slice_tables(run, ranked(run)), Drawing("lengths", metrics.f1_by_length, run)],
        _LEFT_OUT: _left_out(run),
        "Fitted on one kind of text, tested on another": [
            Drawing("transfer", metrics.transfer_matrices, summary.transfers),
            tables.transfer_table(run),
        ],
        "Attacks and preprocessing": [
            Drawing("heat-map", metrics.heat_map, results),
            Drawing("strength", metrics.strength_curves, run),
            Drawing("evasion", evasion.evasion_against_damage, run),
            *robustness_tables(summary),
        ],
        "At the threshold": [
            tables.threshold_table(run),
            tables.quality_table(of_both_classes),
            Drawing("bars", metrics.metric_bars, run),
            Drawing("confusion", metrics.confusion_matrices, results),
            Drawing("scores", distributions.score_distributions, run),
        ],
        "At any threshold": [
            tables.low_rate_table(of_both_classes),
            tables.raid_table(of_both_classes),
            Drawing("roc", metrics.roc_curves, run),
            Drawing("low-rates", metrics.low_rate_curves, run),
        ],
        "Probabilities": [
            tables.probability_table(run),
            Drawing("trust", metrics.trust_curves, run),
            Drawing("probabilities", distributions.probability_histograms, run),
            Drawing("bands", distributions.probability_bands, run),
        ],
        "Cost": [
            tables.cost_table(run),
            Drawing("cost", metrics.quality_against_cost, run),
            Drawing("time", metrics.running_times, run),
        ],
        "The worst mistakes": _mistakes(run),
    }
    contents = contents if summary.task == DETECTION else _for_task(run, contents)
    yield from (Section(title, blocks) for title, blocks in contents.items())
    scope = "It covers the texts that were used, and not the test texts that were left out."
    notes = [fragment("hint", scope)] if any(result.n_leaked for result in results) else []
    for audit in summary.audits:
        lengths = Drawing("audit", distributions.length_histogram, audit)
        yield Section("Audit of the data", [*notes, fragment("audited", audit), lengths])


def open_tables(run: Evaluation, *, in_full: bool) -> list[Table]:
    """The tables that a page does not fold away. Unless `in_full`, only the main ones and those that were asked for."""
    unasked = {tables.slice_title(part.column) for part in run.summary.slices if part.column not in run.summary.columns}
    return [
        table
        for section in sections(run)
        for table in section.tables
        if not table.folded and (in_full or (section.title not in _DETAILS and table.title not in unasked))
    ]


def _mistakes(run: Evaluation) -> list[Block]:
    mistakes = run.summary.mistakes
    by_detector = [
        (title_of(result), result, made)
        for result in ranked(run)
        if (made := [m for m in mistakes if (m.detector, m.defended) == (result.detector, result.defended)])
    ]
    return [fragment("mistakes", by_detector, any(mistake.text for mistake in mistakes))] if by_detector else []


def across(run: Evaluation) -> Section:
    """The section that compares data sets and seeds. It is empty for one data set and one seed."""
    blocks: list[Block] = [tables.seeds_table(run)]
    if len({result.dataset for result in run.results}) > 1:
        blocks += [tables.across_table(run), Drawing("times", metrics.running_times, run)]
    return Section("Across data sets", blocks)


def _analysis_sections(run: Evaluation, monitor: Monitor) -> Iterator[Section]:
    """A section for each analysis plug-in. One that fails gets a warning in place of its output."""
    for name, plugin in registry.available("analyses").items():
        try:
            output = cast(Analysis, plugin()).run(run.frame())
            blocks = [_block(name, item) for item in (output if isinstance(output, list | tuple) else [output])]
        except Exception as error:  # noqa: BLE001 - a fault in the user's code must not cost them the run
            monitor.warn(problem := f"The analysis {name} failed: {type(error).__name__}: {error}")
            blocks = [fragment("warnings", [problem])]
        yield Section(name, [fragment("paragraph", plugin.description()), *blocks])


def _block(name: str, item: Any) -> Block:
    import pandas as pd

    if isinstance(item, str):
        return fragment("paragraph", item)
    if isinstance(item, BaseFigure):
        return Drawing(name, lambda figure: figure, item)
    if not isinstance(item, pd.DataFrame | pd.Series):
        raise TypeError(f"it gave a {type(item).__name__}, and may give strings, DataFrames and Plotly figures")
    frame = pd.DataFrame(item)
    frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    rows = [[Cell(number(v) if isinstance(v, float) else str(v)) for v in row] for row in frame.itertuples(index=False)]
    return Table(name, "", list(map(str, frame.columns)), rows, left=1)


def fragment(name: str, *arguments: Any, template: str = "parts.html") -> str:
    """Render a macro of a template. Every argument is escaped."""
    return str(getattr(_TEMPLATES.get_template(template).module, name)(*arguments))


def render(template: str, **values: Any) -> str:
    """A whole page."""
    return _TEMPLATES.get_template(template).render(values)


def chapters_of(run: Evaluation, monitor: Monitor) -> Chapters:
    """A chapter for each data set, and a last one that compares them if there is anything to compare."""
    parts = run.by_dataset()
    chapters = {name: [*sections(part), *_analysis_sections(part, monitor)] for name, part in parts.items()}
    overall = across(run)
    return chapters | ({free_id(_ALL, set(parts)): [overall]} if overall.tables else {})


def _drawn(blocks: Iterable[Block]) -> Iterator[Piece]:
    """The blocks that have anything to show."""
    for block in blocks:
        if isinstance(block, str):
            yield block
        elif isinstance(block, Table) and block.rows:
            yield fragment("grid", block)
        elif isinstance(block, Drawing) and (figure := block.draw(block.subject)) is not None:
            yield block.name, figure


def pieces(run: Evaluation, chapters: Chapters) -> Iterator[Piece]:
    """The whole report, for the page and for the app."""
    for chapter, (name, parts) in enumerate(chapters.items()):
        filled = [(section.title, content) for section in parts if (content := list(_drawn(section.blocks)))]
        links = [(f"mgt-{chapter}-{place}", title) for place, (title, _) in enumerate(filled)]
        others = [(f"mgt-{place}", title) for place, title in enumerate(chapters) if title != name]
        yield fragment("chapter", f"mgt-{chapter}", name, [*links[1:], *others])
        for link, (_, content) in zip(links, filled, strict=True):
            yield from (fragment("heading", *link), *content)
    yield fragment("provenance", run.summary)


def write_views(run: Evaluation, folder: Path, monitor: Monitor) -> None:
    """Write report.html and the exported tables into a run's folder."""
    chapters = chapters_of(run, monitor)
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
    body = [piece if isinstance(piece, str) else piece[1].to_html(**options) for piece in pieces(run, chapters)]
    with write_atomically(folder / REPORT) as file:
        file.write(render("report.html", body=body, plotly=get_plotlyjs()))
    shown = {name: [table for part in parts for table in part.tables] for name, parts in chapters.items()}
    write_exports(run, shown, {name: findings_of(part) for name, part in run.by_dataset().items()}, folder)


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

    path: Path | None = None
    """The folder that holds the table and the reports, if one was asked for."""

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
        return dict(piece for piece in _drawn(blocks) if not isinstance(piece, str))

    def _repr_html_(self) -> str:
        chapters = chapters_of(self, silent()).items()
        shown = {name: [part for part in parts if part.title in _SHOWN_SECTIONS] or parts for name, parts in chapters}
        return page(*(piece for piece in pieces(self, shown) if isinstance(piece, str)))

    def _ipython_display_(self) -> None:
        shell = import_module("IPython.display")  # whoever calls this has it
        figures = (figure for name, figure in self.figures().items() if name in _SHOWN_FIGURES)
        shell.display(shell.HTML(self._repr_html_()), *figures)
