"""The last step of an evaluation or a comparison: all that follows from the predictions alone."""

from collections.abc import Sequence

from mgt_core.contracts import Monitor
from mgt_core.report.notebook import ShownEvaluation
from mgt_core.report.page import write_views
from mgt_core.store.evaluations import EvaluationSummary
from mgt_core.store.predictions import Outcomes, write_predictions
from mgt_core.store.run_folder import RunFolder
from mgt_core.workflows.config import Reports
from mgt_core.workflows.paired_tests import paired_tests
from mgt_core.workflows.redacting import without_texts
from mgt_core.workflows.robustness import untested
from mgt_core.workflows.slices import slices_of


def conclude(
    folder: RunFolder[EvaluationSummary], outcomes: Sequence[Outcomes], config: Reports, monitor: Monitor
) -> ShownEvaluation:
    """`outcomes` has the predictions behind each of the summary's results, in their order."""
    if not config.with_texts:
        folder.summary.warnings = list(monitor.warnings)
        folder.summary, outcomes = without_texts(folder.summary, outcomes, strict=config.no_texts)
        monitor.warnings[:] = folder.summary.warnings
        if dropped := folder.summary.long_columns:
            monitor.log(f"These columns have long values, and are saved only with --with-texts: {', '.join(dropped)}.")
    analyse(folder.summary, outcomes, monitor)
    folder.stamp("success")
    evaluation = ShownEvaluation(folder.path, folder.summary, outcomes)
    write_predictions(folder.draft, outcomes)
    write_views(evaluation, folder.draft, monitor)
    return evaluation


def analyse(summary: EvaluationSummary, outcomes: Sequence[Outcomes], monitor: Monitor) -> None:
    """Give the summary its slices and paired tests."""
    summary.slices = []
    for done, (result, own) in enumerate(zip(summary.results, outcomes, strict=True), 1):
        monitor.check()
        summary.slices += slices_of(result, own, summary.columns)
        monitor.progress("Slicing", done, len(outcomes))
    summary.comparisons = paired_tests([own for own in outcomes if not untested(own)], monitor)
