"""The last step of an evaluation or a comparison: all that follows from the predictions alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mgt_core.contracts import Monitor
from mgt_core.report.page import write_views
from mgt_core.store.evaluations import Evaluation, EvaluationSummary
from mgt_core.store.predictions import Outcomes, Subjects, write_predictions
from mgt_core.store.runs import RunFolder
from mgt_core.workflows.paired_tests import paired_tests
from mgt_core.workflows.slices import slices_of

_LONGEST_LABEL = 60


def conclude(
    folder: RunFolder[EvaluationSummary], outcomes: Sequence[Outcomes], no_texts: bool, monitor: Monitor
) -> Evaluation:
    """`outcomes` has the predictions behind each of the summary's results, in their order."""
    summary = folder.summary
    if no_texts:
        outcomes = _without_texts(outcomes, summary.columns)
        summary.mistakes = [mistake.model_copy(update={"text": None}) for mistake in summary.mistakes]
    for done, (result, own) in enumerate(zip(summary.results, outcomes, strict=True), 1):
        monitor.check()
        summary.slices += slices_of(result, own, summary.columns)
        monitor.progress("Slicing", done, len(outcomes))
    summary.comparisons = paired_tests(outcomes, monitor)
    folder.stamp("success")
    evaluation = Evaluation(folder.path, summary, outcomes)
    write_predictions(folder.draft, outcomes)
    write_views(evaluation, folder.draft, monitor)
    return evaluation


def _without_texts(outcomes: Sequence[Outcomes], spared: Sequence[str]) -> list[Outcomes]:
    """A further column may hold a prompt, a question or a copy of the text. One long value rules it out."""

    def is_long(value: Any) -> bool:
        return len(str(value)) > _LONGEST_LABEL

    conditions = {own.subjects for own in outcomes}
    metas = (subject.meta for subjects in conditions for subject in subjects.items)
    wordy = {key for meta in metas for key, value in meta.items() if is_long(value)} - {*spared}

    def cleared(meta: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in meta.items() if key not in wordy}

    bare = {each: Subjects([replace(item, meta=cleared(item.meta)) for item in each.items]) for each in conditions}
    return [replace(own, subjects=bare[own.subjects]) for own in outcomes]
