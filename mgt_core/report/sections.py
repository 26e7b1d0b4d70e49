"""What a report holds, in order. The page, the app, the exports and the command line all show these sections."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from plotly.basedatatypes import BaseFigure

from mgt_core.contracts import Analysis, Monitor, registry
from mgt_core.report import tables
from mgt_core.report.attack_tables import robustness_tables
from mgt_core.report.cells import Cell, Table, leak_sentence, number, title_of
from mgt_core.report.figures import distributions, metrics, robustness
from mgt_core.report.figures.style import Figure
from mgt_core.report.findings import findings
from mgt_core.report.leaderboard import base_rates, leaderboard, paired_table, ranked
from mgt_core.store.evaluations import Evaluation


@dataclass(frozen=True)
class Drawing:
    """A figure that is drawn only where it is shown. It gives None if there is nothing to draw."""

    name: str
    draw: Callable[[], Figure | None]


class Prose:
    """A macro of parts.html, with its arguments."""

    def __init__(self, macro: str, *arguments: Any) -> None:
        self.macro, self.arguments = macro, arguments


Block = Table | Drawing | Prose


@dataclass(frozen=True)
class Section:
    """What stands under one heading of a report."""

    title: str
    blocks: list[Block]

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table) and block.rows]


def sections(run: Evaluation) -> Iterator[Section]:
    """The built-in sections for one data set. Whoever shows them leaves out the empty tables and sections."""
    summary, results = run.summary, run.results
    of_both_classes = results if any(result.metrics["auroc"].value is not None for result in results) else []

    def drawn(name: str, draw: Callable[[Any], Figure | None], subject: Any = run) -> Drawing:
        return Drawing(name, partial(draw, subject))

    said = (*summary.failures.values(), *(leak_sentence(result.n_leaked) for result in results))
    others = [text for text in summary.warnings if not text.endswith(said)]
    contents: dict[str, list[Block]] = {
        "In short": [Prose("failures", summary.failures), Prose("findings", findings(run)), Prose("cautions", others)],
        "Which detector": [leaderboard(run), base_rates(run), paired_table(run)],
        "Where it fails": [*tables.slice_tables(run), drawn("lengths", metrics.f1_by_length)],
        "Fitted on one kind of text, tested on another": [
            drawn("transfer", metrics.transfer_matrices, summary.transfers),
            tables.transfer_table(run),
        ],
        "Attacks and preprocessing": [
            drawn("heat-map", robustness.heat_map, results),
            drawn("strength", robustness.strength_curves),
            *robustness_tables(summary),
        ],
        "At the threshold": [
            tables.threshold_table(run),
            tables.quality_table(of_both_classes),
            drawn("bars", metrics.metric_bars),
            drawn("confusion", metrics.confusion_matrices, results),
            drawn("scores", distributions.score_distributions),
        ],
        "At any threshold": [
            tables.low_rate_table(of_both_classes),
            tables.raid_table(of_both_classes),
            drawn("roc", metrics.roc_curves),
            drawn("low-rates", metrics.low_rate_curves),
        ],
        "Probabilities": [
            tables.probability_table(run),
            drawn("trust", metrics.trust_curves),
            drawn("probabilities", distributions.probability_histograms),
            drawn("bands", distributions.probability_bands),
        ],
        "Cost": [
            tables.cost_table(run),
            drawn("cost", metrics.quality_against_cost),
            drawn("time", metrics.running_times),
        ],
        "The worst mistakes": _mistakes(run),
    }
    yield from (Section(title, blocks) for title, blocks in contents.items())
    scope = "It covers the texts that were used, and not the test texts that were left out."
    notes = [Prose("hint", scope)] if any(result.n_leaked for result in results) else []
    for audit in summary.audits:
        lengths = drawn("audit", distributions.length_histogram, audit)
        yield Section("Audit of the data", [*notes, Prose("audited", audit), lengths])


def _mistakes(run: Evaluation) -> list[Block]:
    mistakes = run.summary.mistakes
    by_detector = [
        (title_of(result), result, made)
        for result in ranked(run)
        if (made := [m for m in mistakes if (m.detector, m.defended) == (result.detector, result.defended)])
    ]
    return [Prose("mistakes", by_detector, any(mistake.text for mistake in mistakes))] if by_detector else []


def across(run: Evaluation) -> Section:
    """The section that compares data sets and seeds. It is empty for one data set and one seed."""
    blocks: list[Block] = [tables.seeds_table(run)]
    if len({result.dataset for result in run.results}) > 1:
        blocks += [tables.across_table(run), Drawing("times", partial(metrics.running_times, run))]
    return Section("Across data sets", blocks)


def analysis_sections(run: Evaluation, monitor: Monitor) -> Iterator[Section]:
    """A section for each analysis plug-in. One that fails gets a warning in place of its output."""
    for name, plugin in registry.available("analyses").items():
        try:
            output = cast(Analysis, plugin()).run(run.frame())
            blocks = [_block(name, item) for item in (output if isinstance(output, list | tuple) else [output])]
        except Exception as error:  # noqa: BLE001 - a fault in the user's code must not cost them the run
            monitor.warn(problem := f"The analysis {name} failed: {type(error).__name__}: {error}")
            blocks = [Prose("warnings", [problem])]
        yield Section(name, [Prose("paragraph", plugin.description()), *blocks])


def _block(name: str, item: Any) -> Block:
    import pandas as pd

    if isinstance(item, str):
        return Prose("paragraph", item)
    if isinstance(item, BaseFigure):
        return Drawing(name, lambda: item)
    if not isinstance(item, pd.DataFrame | pd.Series):
        raise TypeError(f"it gave a {type(item).__name__}, and may give strings, DataFrames and Plotly figures")
    frame = pd.DataFrame(item)
    frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    rows = [[Cell(number(v) if isinstance(v, float) else str(v)) for v in row] for row in frame.itertuples(index=False)]
    return Table(name, "", list(map(str, frame.columns)), rows, left=1)
