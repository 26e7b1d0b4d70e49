"""Compare: saved evaluations, redrawn or merged into one. No model is needed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.records import free_id
from mgt_core.report.page import write_views
from mgt_core.store.evaluations import Evaluation, EvaluationSummary
from mgt_core.store.files import expand, new_workspace_path
from mgt_core.store.predictions import Outcomes, Subjects
from mgt_core.store.runs import RunFolder
from mgt_core.workflows.concluding import conclude
from mgt_core.workflows.config import CompareConfig
from mgt_core.workflows.setup import start
from mgt_core.workflows.slices import find_columns

Run = str | os.PathLike[str]


def compare(runs: Run | Sequence[Run], *, monitor: Monitor | None = None, **options: Any) -> Evaluation:
    """Merge evaluations into a new one. The keywords are `CompareConfig`'s fields.

    One run without any of them has its own report and tables redrawn instead.
    """
    config = CompareConfig.create("compare", **options)
    monitor = start(config, monitor)
    folders = list(
        dict.fromkeys(expand(run).resolve() for run in ([runs] if isinstance(runs, str | os.PathLike) else runs))
    )
    if not folders:
        raise InputError("No run is chosen: give the folder of a saved evaluation.")
    saved = [Evaluation.read(folder) for folder in folders]
    for warning in (warning for run in saved for warning in run.summary.warnings):
        monitor.warn(warning)
    if len(saved) == 1 and not (config.out or config.by or config.no_texts):
        write_views(saved[0], saved[0].path, monitor)
        return saved[0]
    if config.out and any(folder.is_relative_to(config.out.resolve()) for folder in folders):
        raise InputError(f"{config.out} holds one of the runs, which would be replaced: choose another --out.")

    summary, outcomes = _merged(saved, monitor)
    everyone = [subject for subjects in {own.subjects for own in outcomes} for subject in subjects.items]
    summary.columns = list(dict.fromkeys([*summary.columns, *find_columns(config.by, everyone)]))
    with RunFolder(config.out or new_workspace_path("comparison"), summary, monitor) as folder:
        evaluation = conclude(folder, outcomes, config.no_texts, monitor)
    monitor.log(f"Saved the summary, predictions and report in {folder.path}.")
    return evaluation


def _merged(runs: Sequence[Evaluation], monitor: Monitor) -> tuple[EvaluationSummary, list[Outcomes]]:
    """Runs share a section, and paired tests, only where they tested the same texts of the same data."""
    first = runs[0].summary
    agreed = {
        key: value for key, value in first.config.items() if all(r.summary.config.get(key) == value for r in runs)
    }
    merged = EvaluationSummary(seed=first.seed, config=agreed | {"runs": [run.path.name for run in runs]})
    sections: dict[tuple[str, tuple[str, ...]], str] = {}
    shared: dict[tuple[str, str | None, tuple[str, ...]], Subjects] = {}
    outcomes: list[Outcomes] = []
    for run in runs:
        for name, own in run.by_dataset().items():
            digests = [data.sha256 for data in own.summary.data if data.name == name]
            if (key := (str(digests), _ids(own.outcomes[0]))) not in sections:
                if name in sections.values():
                    monitor.warn(
                        f"{run.path.name} tested other texts of {name} than an earlier run, so it stands apart."
                    )
                wanted = f"{name} ({run.path.name})" if name in sections.values() else name
                sections[key] = free_id(wanted, set(sections.values()))
                merged.data += [
                    data.model_copy(update={"name": sections[key]}) for data in own.summary.data if data.name == name
                ]
            taken = {result.detector for result in merged.results if result.dataset == sections[key]}
            labels = {
                r.detector: f"{r.detector} ({run.path.name})" if r.detector in taken else r.detector
                for r in own.results
            }
            labels = {old: free_id(new, taken) for old, new in labels.items()}
            _add(merged, own.summary, sections[key], labels, run.path)
            for each in own.outcomes:
                subjects = shared.setdefault((sections[key], each.attack, _ids(each)), each.subjects)
                outcomes.append(replace(each, dataset=sections[key], detector=labels[each.detector], subjects=subjects))
        merged.models += [model for model in run.summary.models if model not in merged.models]
        merged.columns += run.summary.columns
    return merged, outcomes


def _ids(own: Outcomes) -> tuple[str, ...]:
    return tuple(subject.id for subject in own.subjects.items)


def _add(merged: EvaluationSummary, own: EvaluationSummary, dataset: str, labels: dict[str, str], run: Path) -> None:
    for name in ("results", "sensitivities", "transfers", "mistakes"):
        for item in getattr(own, name):
            changes = {"dataset": dataset, "detector": labels[item.detector]}
            changes |= (
                {"detector_folder": str(run / folder)} if (folder := getattr(item, "detector_folder", None)) else {}
            )
            getattr(merged, name).append(item.model_copy(update=changes))
    # These describe the texts, and are kept once.
    for name in ("audits", "attacks", "defences"):
        known = {(item.dataset, getattr(item, "attack", None)) for item in getattr(merged, name)}
        fresh = (item for item in getattr(own, name) if (dataset, getattr(item, "attack", None)) not in known)
        getattr(merged, name).extend(item.model_copy(update={"dataset": dataset}) for item in fresh)
