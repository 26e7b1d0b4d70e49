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
from mgt_core.report.tables import across_table, seeds_table, slice_tables, transfer_table
from mgt_core.store.evaluations import Evaluation


@dataclass(frozen=True)
class Drawing:
    """A figure that is drawn only where it is shown. It gives None if there is nothing to draw."""

    name: str
    draw: Callable[[], Figure | None]


@dataclass(frozen=True)
class Prose:
    """A macro of parts.html, with its arguments."""

    macro: str
    arguments: tuple[Any, ...]


Block = Table | Drawing | Prose


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table) and block.rows]


def sections(run: Evaluation) -> Iterator[Section]:
    """Of one data set. A section in which nothing has anything to show is left out by whoever shows it."""
    summary, results = run.summary, run.results
    both = any(result.metrics["auroc"].value is not None for result in results)

    def drawn(name: str, draw: Callable[[Any], Figure | None], subject: Any = run) -> Drawing:
        return Drawing(name, partial(draw, subject))

    failures = Prose("failures", (summary.failures,))
    said = (*summary.failures.values(), *(leak_sentence(result.n_leaked) for result in results))
    others = [text for text in summary.warnings if not text.endswith(said)]
    yield Section("In short", [failures, Prose("findings", (findings(run),)), Prose("cautions", (others,))])
    yield Section("Which detector", [leaderboard(run), base_rates(run), paired_table(run)])
    yield Section("Where it fails", [*slice_tables(run), drawn("lengths", metrics.f1_by_length)])
    matrices = drawn("transfer", metrics.transfer_matrices, summary.transfers)
    yield Section("Fitted on one kind of text, tested on another", [matrices, transfer_table(run)])
    yield Section(
        "Attacks and preprocessing",
        [
            drawn("heat-map", robustness.heat_map, results),
            drawn("strength", robustness.strength_curves),
            *robustness_tables(summary),
        ],
    )
    yield Section(
        "At the threshold",
        [
            tables.threshold_table(run),
            *[tables.quality_table(results)] * both,
            drawn("bars", metrics.metric_bars),
            drawn("confusion", metrics.confusion_matrices, results),
            drawn("scores", distributions.score_distributions),
        ],
    )
    yield Section(
        "At any threshold",
        [
            *[tables.low_rate_table(results), tables.raid_table(results)] * both,
            drawn("roc", metrics.roc_curves),
            drawn("low-rates", metrics.low_rate_curves),
        ],
    )
    yield Section(
        "Probabilities",
        [
            tables.probability_table(run),
            drawn("trust", metrics.trust_curves),
            drawn("probabilities", distributions.probability_histograms),
            drawn("bands", distributions.probability_bands),
        ],
    )
    costs = [drawn("cost", metrics.quality_against_cost), drawn("time", metrics.running_times)]
    yield Section("Cost", [tables.cost_table(run), *costs])
    mistakes = [
        (title_of(result), result, own)
        for result in ranked(run)
        if (own := [m for m in summary.mistakes if (m.detector, m.defended) == (result.detector, result.defended)])
    ]
    with_texts = any(mistake.text for mistake in summary.mistakes)
    yield Section("The worst mistakes", [Prose("mistakes", (mistakes, with_texts))] if mistakes else [])
    scope = "It covers the texts that were used, and not the test texts that were left out."
    notes: list[Block] = [Prose("hint", (scope,))] if any(result.n_leaked for result in results) else []
    for audit in summary.audits:
        yield Section(
            "Audit of the data",
            [*notes, Prose("audited", (audit,)), drawn("audit", distributions.length_histogram, audit)],
        )


def across(run: Evaluation) -> Section:
    """It is empty for one data set and one seed."""
    sets: list[Block] = [across_table(run), Drawing("times", partial(metrics.running_times, run))]
    return Section("Across data sets", [seeds_table(run), *sets * (len({r.dataset for r in run.results}) > 1)])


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
