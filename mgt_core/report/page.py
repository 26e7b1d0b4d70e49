"""HTML: the report as one file that opens offline, and the pieces of it that the app shows too."""

import functools
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from mgt_core.report import figures, wording
from mgt_core.report.tables import by_dataset, length_table, result_tables, short_name
from mgt_core.store.evaluations import REPORT, Evaluation
from mgt_core.store.files import write_atomically


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("mgt_core", "report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.globals |= {each.__name__: each for each in (result_tables, length_table, short_name)}
    templates.globals["wording"] = wording
    return templates


def fragment(name: str, *arguments: Any) -> str:
    """Render a macro of parts.html. Every argument is escaped."""
    return str(getattr(_templates().get_template("parts.html").module, name)(*arguments))


def write_report(evaluation: Evaluation, folder: Path) -> Path:
    sections = []
    for name, results in by_dataset(evaluation.results).items():
        drawn = (figures.roc_curves(results, evaluation.predictions), figures.confusion_matrices(results))
        options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
        found = [audit for audit in evaluation.summary.audits if audit.dataset == name]
        audits = [(audit, figures.length_histogram(audit).to_html(**options)) for audit in found]
        sections.append((name, results, [figure.to_html(**options) for figure in drawn if figure], audits))
    page = _templates().get_template("report.html")
    with write_atomically(folder / REPORT) as file:
        file.write(page.render(summary=evaluation.summary, sections=sections, plotly=get_plotlyjs()))
    return folder / REPORT
