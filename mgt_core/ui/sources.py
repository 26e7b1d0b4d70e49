"""The data sets and trained detectors that the tabs offer: the example, and what is in the workspace."""

from pathlib import Path

import gradio as gr

from mgt_core.data.example import EXAMPLE
from mgt_core.data.rows import READERS
from mgt_core.store.builds import BuildSummary
from mgt_core.store.detectors import DetectorSummary
from mgt_core.store.evaluations import DETECTORS, EvaluationSummary
from mgt_core.store.files import workspace
from mgt_core.store.runs import SUMMARY, saved_runs
from mgt_core.ui.jobs import QUIET

Choices = list[tuple[str, str]]
_EXAMPLE_CHOICE = ("example (State of the Union; a smoke test)", EXAMPLE)
_RECENT_EVALUATIONS = 3


def data_choices() -> Choices:
    saved = [*saved_runs(BuildSummary), *sorted(workspace().glob("*.jsonl"), reverse=True)]
    return [_EXAMPLE_CHOICE, *((path.name, str(path)) for path in saved)]


def detector_choices(names: list[str]) -> Choices:
    """The untrained detectors, those that Train saved, and those that the latest evaluations fitted."""
    fitted = [
        (f"{summary.parent.name}, fitted in {run.name}", str(summary.parent))
        for run in saved_runs(EvaluationSummary)[:_RECENT_EVALUATIONS]
        for summary in sorted((run / DETECTORS).glob(f"*/{SUMMARY}"))
    ]
    trained = [(f"{path.name} (trained)", str(path)) for path in saved_runs(DetectorSummary)]
    return [*((name, name) for name in names), *trained, *fitted]


def data_picker(label: str, elem_id: str) -> gr.Dropdown:
    """Choose a saved data set, type a path, or upload a file."""
    with gr.Row(equal_height=True):
        dropdown = gr.Dropdown(
            [_EXAMPLE_CHOICE],
            value=EXAMPLE,
            label=label,
            info="Pick one, or type the path of a file or folder. Files need a text column, and label 0 or 1.",
            allow_custom_value=True,
            scale=5,
            elem_id=elem_id,
        )
        upload = gr.UploadButton("Upload a file", file_types=list(READERS), scale=1, elem_id=f"{elem_id}-upload")

    def use(path: str) -> object:
        return gr.update(choices=[*data_choices(), (Path(path).name, path)], value=path)

    upload.upload(use, upload, dropdown, **QUIET)
    return dropdown
