"""The data sets and trained detectors that the tabs offer: the example, and what is in the workspace."""

import os
from pathlib import Path

from gradio.utils import get_upload_folder

from mgt_core.data.example import EXAMPLE
from mgt_core.report.cells import short_name
from mgt_core.store.builds import BuildSummary
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.evaluations import DETECTORS, EvaluationSummary
from mgt_core.store.files import workspace
from mgt_core.store.runs import SUMMARY, read_header, saved_runs

Choices = list[tuple[str, str]]
EXAMPLE_CHOICE = ("example (State of the Union; a smoke test)", EXAMPLE)
_RECENT_EVALUATIONS = 3


def data_choices(current: str | None) -> Choices:
    """An upload is listed while it is chosen, so that it shows its name and not the path where it is kept."""
    saved = [*saved_runs(BuildSummary), *sorted(workspace().glob("*.jsonl"), reverse=True)]
    uploads = [Path(current)] if current and Path(current).is_relative_to(get_upload_folder()) else []
    return [EXAMPLE_CHOICE, *((path.name, str(path)) for path in (*uploads, *saved))]


def shelf() -> list[str]:
    """The trained detectors that the operator offers to everyone: folders or hf: ids, with commas between."""
    return [spec for each in os.environ.get("MGT_DETECTORS", "").split(",") if (spec := each.strip())]


def detector_choices(names: list[str]) -> Choices:
    """The untrained detectors, those that Train saved, and those that the latest evaluations fitted."""
    fitted = [
        (f"{summary.parent.name}, fitted in {run.name}", str(summary.parent))
        for run in saved_runs(EvaluationSummary)[:_RECENT_EVALUATIONS]
        for summary in sorted((run / DETECTORS).glob(f"*/{SUMMARY}"))
    ]
    trained = [(f"{path.name} (trained)", str(path)) for path in saved_runs(DetectorSummary)]
    return [*((name, name) for name in names), *trained, *fitted]


def run_choices() -> Choices:
    """The workspace's evaluations, newest first, each with what it tested."""
    choices = []
    for run in saved_runs(EvaluationSummary):
        results = read_header(run)["results"]
        data, detectors = (list(dict.fromkeys(result[key] for result in results)) for key in ("dataset", "detector"))
        tested = short_name(detectors[0]) + f" and {len(detectors) - 1} more" * (len(detectors) > 1)
        choices.append((f"{run.name}: {tested} on {', '.join(data)}", str(run)))
    return choices
