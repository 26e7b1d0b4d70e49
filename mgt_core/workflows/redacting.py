"""Leaving users' texts out of an evaluation that is to be shared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import Monitor
from mgt_core.store.evaluations import EvaluationSummary
from mgt_core.store.predictions import Outcomes, Subject, Subjects

_LONGEST_LABEL = 60
_NAMING = ("source", "lang", "model", "group")


def _is_long(value: Any) -> bool:
    return len(str(value)) > _LONGEST_LABEL


def without_texts(outcomes: Sequence[Outcomes], summary: EvaluationSummary, monitor: Monitor) -> list[Outcomes]:
    """Any column may hold a prompt, a question or a copy of the text. `summary` and the warnings are changed in place.

    A further column with one long value is dropped, unless the user slices by it. Other long values get a number.
    """
    conditions = list(dict.fromkeys(own.subjects for own in outcomes))
    everyone = [subject for subjects in conditions for subject in subjects.items]
    wordy = {key for each in everyone for key, value in each.meta.items() if _is_long(value)} - {*summary.columns}
    long = dict.fromkeys(value for each in everyone for name in _NAMING if _is_long(value := getattr(each, name)))
    aliases = {value: f"(long value {number})" for number, value in enumerate(long, 1)}

    def bare(subject: Subject) -> Subject:
        names: dict[str, Any] = {name: aliases.get(value := getattr(subject, name), value) for name in _NAMING}
        return replace(subject, **names, meta={key: value for key, value in subject.meta.items() if key not in wordy})

    summary.mistakes = [mistake.model_copy(update={"text": None}) for mistake in summary.mistakes]
    for result in summary.results:
        if Path(result.detector_folder or "").is_absolute():
            result.detector_folder = None
    if aliases:
        renamed = EvaluationSummary.model_validate(_renamed(summary.model_dump(mode="json"), aliases))
        summary.results, summary.transfers, summary.audits = renamed.results, renamed.transfers, renamed.audits
        monitor.warnings[:] = _renamed(monitor.warnings, aliases)
    cleared = {each: Subjects(list(map(bare, each.items))) for each in conditions}
    return [replace(own, subjects=cleared[own.subjects]) for own in outcomes]


def _renamed(item: Any, aliases: Mapping[str, str]) -> Any:
    if isinstance(item, dict):
        return {key: _renamed(value, aliases) for key, value in item.items()}
    if isinstance(item, list):
        return [_renamed(value, aliases) for value in item]
    for value, alias in aliases.items() if isinstance(item, str) and _is_long(item) else ():
        item = item.replace(value.strip(), alias)
    return item
