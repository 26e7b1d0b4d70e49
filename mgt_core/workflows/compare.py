"""Compare: saved evaluations, redrawn or merged into one. No model is needed.

Its command is `mgt report`. The function cannot share that name, as `mgt_core.report` is a package.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.records import free_id
from mgt_core.data.names import normal
from mgt_core.evaluation.analyses import find_columns, paired_tests, slices_of
from mgt_core.evaluation.metrics import recount, untested
from mgt_core.evaluation.redacting import without_texts
from mgt_core.report.page import ShownEvaluation, write_views
from mgt_core.store.evaluations import ABOUT_DETECTORS, ABOUT_TEXTS, Evaluation, EvaluationSummary
from mgt_core.store.files import expand, new_workspace_path
from mgt_core.store.predictions import Outcomes, Subject, Subjects, write_predictions
from mgt_core.store.run_folder import RunFolder
from mgt_core.workflows.common import run_folder, start
from mgt_core.workflows.config import DEFAULT_SIMILARITY_FLOOR, CompareConfig
from mgt_core.workflows.options import ReportOptions

Run = str | os.PathLike[str]
_DESCRIBING = ("source", "lang", "model")


def compare(runs: Run | Sequence[Run], *, monitor: Monitor | None = None, **options: Any) -> ShownEvaluation:
    """Merge evaluations into a new one. The keywords are `CompareConfig`'s fields.

    One run without `out`, `by` or `no_texts` has its own report and tables redrawn instead.
    """
    config = CompareConfig.create("compare", **options)
    monitor = start(config, monitor)
    given = [runs] if isinstance(runs, str | os.PathLike) else runs
    folders = list(dict.fromkeys(expand(run).resolve() for run in given))
    if not folders:
        raise InputError("No run is chosen: give the folder of a saved evaluation.")
    opened = [open_run(folder, monitor, config.with_texts, config.by) for folder in folders]
    saved = [run for run, _ in opened]
    for warning in (warning for run in saved for warning in run.summary.warnings):
        monitor.warn(warning)
    if len(saved) == 1 and not (config.out or config.by or config.no_texts):
        write_views(saved[0], saved[0].path, monitor)
        _tell_of_texts(opened, config, monitor, copied=False)
        return saved[0]
    if config.out and any(folder.is_relative_to(config.out.resolve()) for folder in folders):
        raise InputError(f"{config.out} holds one of the runs, which would be replaced: choose another --out.")

    summary, outcomes = _merged(saved, monitor)
    everyone = [subject for subjects in {table.subjects for table in outcomes} for subject in subjects.items]
    absent = {*map(normal, summary.long_columns)} - {normal(key) for subject in everyone for key in subject.meta}
    if lost := [name for name in config.by if normal(name) in absent]:
        raise InputError(
            f"The column {lost[0]} was not saved, as it has long values. Evaluate again with --by {lost[0]}."
        )
    summary.columns = list(dict.fromkeys([*summary.columns, *find_columns(config.by, everyone)]))
    path = config.out or new_workspace_path("comparison")
    with run_folder(path, summary, "report", config, monitor, runs=folders) as folder:
        evaluation = conclude(folder, outcomes, config, monitor)
    _tell_of_texts(opened, config, monitor, copied=True)
    monitor.log(f"Saved the summary, predictions and report in {folder.path}.")
    return evaluation


def open_run(
    folder: Path, monitor: Monitor, with_texts: bool = False, by: Sequence[str] = ()
) -> tuple[ShownEvaluation, bool]:
    """A saved evaluation as a report shows it, and whether its files hold texts that this leaves out.

    The files themselves stay as they are.
    """
    run = ShownEvaluation.read(folder)
    summary = run.summary
    if recount(summary.results, run.outcomes, summary.config.get("similarity_floor", DEFAULT_SIMILARITY_FLOOR)):
        analyse(summary, run.outcomes, monitor)
        summary.warnings.append(
            f"The summary.json of {folder.name} counts attacked texts without a score as escapes. This report leaves "
            "them out."
        )
    summary.warnings += _misread_thresholds(run)
    summary.config["with_texts"] = with_texts
    if with_texts:
        return run, False
    bare, outcomes = without_texts(summary, run.outcomes, by)
    pairs = {(old.subjects, new.subjects) for old, new in zip(run.outcomes, outcomes, strict=True)}
    withheld = bare != summary or any(old.items != new.items for old, new in pairs)
    return ShownEvaluation(folder, bare, outcomes), withheld


def _misread_thresholds(run: Evaluation) -> list[str]:
    """A run of format 1 could set a threshold of 50 against scores such as 85%, which it had stored as 0.85."""
    return [
        f"Do not use the rates of {result.detector} at its threshold. That is {result.threshold:g}, but its scores lie "
        f"between 0 and 1, so no text could be flagged. Evaluate again with --threshold {result.threshold:g}%."
        for result, table in zip(run.results, run.outcomes, strict=True)
        if result.detector.partition(":")[0] == "scores" and result.attack is None and table.scored.any()
        if 0 <= table.score[table.scored].min() <= table.score[table.scored].max() <= 1 < (result.threshold or 0)
    ]


def _tell_of_texts(
    opened: Sequence[tuple[Evaluation, bool]], config: CompareConfig, monitor: Monitor, *, copied: bool
) -> None:
    """For whoever asked for the report, once it is saved. Its readers need none of this."""
    for run, withheld in opened:
        if withheld:
            monitor.warn(
                f"This report holds no texts, but the summary.json or predictions.csv of {run.path.name} still does. "
                + ("Share the new folder, not that one." if copied else "To share those, make a copy with --out.")
            )
        elif config.with_texts and any(mistake.text is None for mistake in run.summary.mistakes):
            monitor.warn(f"{run.path.name} was saved without texts. To see them, evaluate again with --with-texts.")


def _merged(runs: Sequence[Evaluation], monitor: Monitor) -> tuple[EvaluationSummary, list[Outcomes]]:
    """Runs share a section, and paired tests, only where they tested the same texts of the same data."""
    first, configs = runs[0].summary, [run.summary.config for run in runs]
    agreed = {key: value for key, value in first.config.items() if all(each.get(key) == value for each in configs)}
    if others := [run for run in runs if run.summary.task != first.task]:
        raise InputError(
            f"{runs[0].path.name} is of the task {first.task}, and {others[0].path.name} of {others[0].summary.task}. "
            "Their results cannot be compared: give runs of one task."
        )
    merged = EvaluationSummary(task=first.task, seed=first.seed, config=agreed)
    merged.config["runs"] = [run.path.name for run in runs]
    if len({config.get("base_rate") for config in configs}) > 1:
        monitor.warn("The runs assume different base rates, so the report takes the default one.")
    sections: list[_Section] = []
    placed: list[tuple[_Section, Outcomes]] = []
    for run in runs:
        for name, part in run.by_dataset().items():
            data = [each for each in part.summary.data if each.name == name]
            digests, conditions = [each.sha256 for each in data], {each.attack: each.subjects for each in part.outcomes}
            section = next((each for each in sections if each.digests == digests and each.takes(conditions)), None)
            if section is None:
                names = {each.name for each in sections}
                if name in names:
                    monitor.warn(
                        f"{run.path.name} tested other texts of {name} than an earlier run, or gives them other "
                        "values in a column, so it stands apart."
                    )
                title = free_id(f"{name} ({run.path.name})" if name in names else name, names)
                sections.append(section := _Section(title, digests, conditions))
                merged.data += [each.model_copy(update={"name": title}) for each in data]
            taken = {result.detector for result in merged.results if result.dataset == section.name}
            endings = {r.detector: f" ({run.path.name})" if r.detector in taken else "" for r in part.results}
            labels = {label: free_id(label + ending, taken) for label, ending in endings.items()}
            _add(merged, part.summary, section.name, labels, run.path)
            placed += [(section, replace(each, detector=labels[each.detector])) for each in part.outcomes]
        merged.models += [model for model in run.summary.models if model not in merged.models]
        merged.failures |= run.summary.failures
        merged.columns += run.summary.columns
        merged.long_columns += [name for name in run.summary.long_columns if name not in merged.long_columns]
    outcomes = [replace(table, dataset=at.name, subjects=at.conditions[table.attack]) for at, table in placed]
    return merged, outcomes


@dataclass
class _Section:
    """The results of several runs on the same test texts."""

    name: str
    digests: list[str]
    conditions: dict[str | None, Subjects]

    def takes(self, conditions: Mapping[str | None, Subjects]) -> bool:
        """Add these conditions and their columns, unless they are of other texts or contradict a value."""
        shared = conditions.keys() & self.conditions.keys()
        united = {key: _united(self.conditions[key].items, conditions[key].items) for key in shared}
        if not shared or None in united.values():
            return False
        self.conditions = {**conditions, **self.conditions, **{key: texts for key, texts in united.items() if texts}}
        return True


def _united(first: Sequence[Subject], second: Sequence[Subject]) -> Subjects | None:
    """An attacked text's seed and damage are among its columns, so another draw of an attack contradicts them."""
    if [each.id for each in first] != [each.id for each in second]:
        return None
    items = []
    for one, other in zip(first, second, strict=True):
        mine, theirs = ({name: v for name in _DESCRIBING if (v := getattr(each, name))} for each in (one, other))
        if mine | theirs != theirs | mine or {**one.meta, **other.meta} != {**other.meta, **one.meta}:
            return None
        items.append(replace(one, **theirs, meta={**one.meta, **other.meta}))
    return Subjects(items)


def _add(merged: EvaluationSummary, added: EvaluationSummary, dataset: str, labels: dict[str, str], run: Path) -> None:
    for name in ABOUT_DETECTORS:
        for item in getattr(added, name):
            changes = {"dataset": dataset, "detector": labels[item.detector]}
            if folder := getattr(item, "detector_folder", None):
                changes["detector_folder"] = str(run / folder)
            getattr(merged, name).append(item.model_copy(update=changes))
    for name in ABOUT_TEXTS:  # these are kept once
        known = {(item.dataset, getattr(item, "attack", None)) for item in getattr(merged, name)}
        fresh = (item for item in getattr(added, name) if (dataset, getattr(item, "attack", None)) not in known)
        getattr(merged, name).extend(item.model_copy(update={"dataset": dataset}) for item in fresh)


def conclude(
    folder: RunFolder[EvaluationSummary], outcomes: Sequence[Outcomes], config: ReportOptions, monitor: Monitor
) -> ShownEvaluation:
    """Add the analyses to a run, and write its predictions and report. `outcomes` has those of each result in turn."""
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
    for done, (result, table) in enumerate(zip(summary.results, outcomes, strict=True), 1):
        monitor.check()
        summary.slices += slices_of(result, table, summary.columns)
        monitor.progress("Slicing", done, len(outcomes))
    summary.comparisons = paired_tests([table for table in outcomes if not untested(table)], monitor)
