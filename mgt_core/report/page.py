"""HTML: the report as one file that opens offline, and the pieces of it that the app shows too."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from mgt_core.report import figures, wording
from mgt_core.report.cells import short_name
from mgt_core.report.robustness_figures import heat_map, strength_curves
from mgt_core.report.robustness_tables import damage_table
from mgt_core.report.style import Figure
from mgt_core.report.tables import length_table, result_tables
from mgt_core.store.evaluations import REPORT, Evaluation, EvaluationSummary, Prediction
from mgt_core.store.files import write_atomically


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("mgt_core", "report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.globals |= {each.__name__: each for each in (result_tables, damage_table, length_table, short_name)}
    templates.globals["wording"] = wording
    return templates


def fragment(name: str, *arguments: Any) -> str:
    """Render a macro of parts.html. Every argument is escaped."""
    return str(getattr(_templates().get_template("parts.html").module, name)(*arguments))


def result_figures(summary: EvaluationSummary, predictions: Sequence[Prediction]) -> dict[str, Figure | None]:
    """Those of one data set, by name. One that has nothing to show is None."""
    return {
        "heat-map": heat_map(summary.results),
        "strength": strength_curves(summary),
        "roc": figures.roc_curves(summary.results, predictions),
        "confusion": figures.confusion_matrices(summary.results),
    }


def write_report(evaluation: Evaluation, folder: Path) -> Path:
    sections = []
    for name, own in evaluation.summary.by_dataset().items():
        options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
        audits = [(audit, figures.length_histogram(audit).to_html(**options)) for audit in own.audits]
        drawn = result_figures(own, evaluation.predictions)
        sections.append((name, own, {key: f.to_html(**options) if f else "" for key, f in drawn.items()}, audits))
    page = _templates().get_template("report.html")
    with write_atomically(folder / REPORT) as file:
        file.write(page.render(summary=evaluation.summary, sections=sections, plotly=get_plotlyjs()))
    return folder / REPORT
