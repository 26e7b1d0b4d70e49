"""Choosing data: a saved set, a path or an upload, with a preview of its table to pick the columns from."""

from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.data.example import EXAMPLE
from mgt_core.data.formats.files import SUFFIXES
from mgt_core.data.options import ReadOptions
from mgt_core.report.figures import length_histogram
from mgt_core.report.page import fragment
from mgt_core.ui.forms import REPEAT, Fields
from mgt_core.ui.jobs import QUIET, JobPanel, Values
from mgt_core.ui.sources import EXAMPLE_CHOICE, data_choices
from mgt_core.workflows.data import inspect_data, preview_data

_COLUMNS = ("text_column", "label_column", "human_label", "human_column", "machine_column")
_REMEDIES = ("normalise_whitespace", "match_lengths", "drop_duplicates")
_SKIPPED_SHOWN = 20


class DataPicker:
    def __init__(self, label: str, elem_id: str) -> None:
        with gr.Row(equal_height=True):
            self.dropdown = gr.Dropdown(
                [EXAMPLE_CHOICE],
                value=EXAMPLE,
                label=label,
                info="Pick one, upload one, or type the path of a file or folder, or hf:owner/name.",
                allow_custom_value=True,
                scale=5,
                elem_id=elem_id,
            )
            upload = gr.UploadButton("Upload a file", file_types=[*SUFFIXES, ".gz"], elem_id=f"{elem_id}-upload")
        with gr.Accordion("Preview, columns and audit", open=False, elem_id=f"{elem_id}-more") as self._more:
            self._preview = gr.HTML(elem_id=f"{elem_id}-preview")
            parameters = {parameter.name: parameter for parameter in ReadOptions.parameters()}
            with gr.Row():
                self._columns = {
                    name: gr.Dropdown(
                        [],
                        value=None,
                        multiselect=True,
                        max_choices=None if parameters[name].many else 1,
                        allow_custom_value=True,
                        label=name.replace("_", " ").capitalize(),
                        info=parameters[name].help.removesuffix(REPEAT),
                        elem_id=f"{elem_id}-{name}",
                    )
                    for name in _COLUMNS
                }
            others = ("assume", "encoding", *["reader"] * bool(registry.available("readers")), *_REMEDIES)
            self._fields = Fields(ReadOptions, others, elem_id)
            panel = JobPanel(f"{elem_id}-audit", "Read and audit", log_open=False, variant="secondary")
            with gr.Column(visible=False) as results:
                self._findings = gr.HTML(elem_id=f"{elem_id}-findings")
                self._lengths = gr.Plot(show_label=False)
        self.inputs = [self.dropdown, *self._columns.values(), *self._fields.inputs]

        def use(path: str) -> object:
            return gr.update(choices=data_choices(path), value=path)

        def other_data(values: Values) -> Values:
            """Choices that were made for one table must not be applied to the next."""
            cleared: Values = {control: [] for control in self._columns.values()} | self._fields.defaults()
            shown = self._look(values | cleared)
            reset = {control: shown.get(control, gr.update()) | {"value": v} for control, v in cleared.items()}
            return shown | reset | {results: gr.update(visible=False)}

        outputs = [self._more, self._preview, results, *self.inputs[1:]]
        upload.upload(use, upload, self.dropdown, **QUIET)
        self.dropdown.change(other_data, set(self.inputs), outputs, **QUIET)
        looks = [self._more.expand, *(control.input for control in self._columns.values())]
        gr.on(looks, self._look, set(self.inputs), outputs, trigger_mode="always_last", **QUIET)
        panel.connect(self._audit, self.inputs, results, [self._findings, self._lengths])

    def read(self, values: Values) -> dict[str, Any]:
        """The keywords that a workflow takes for this data."""
        chosen = {name: values[control] for name, control in self._columns.items() if values[control]}
        single = {name: chosen[name][0] for name in ("text_column", "label_column") if name in chosen}
        return {"data": values[self.dropdown] or ""} | chosen | single | self._fields.read(values)

    def _look(self, values: Values) -> Values:
        try:
            found = preview_data(**self.read(values))
        except InputError as error:
            return {self._preview: fragment("outcome", "", [str(error)])}
        verdict = fragment("outcome", found.reading, [found.problem] if found.problem else [])
        shown: Values = {self._preview: fragment("preview", Path(found.file).name, found.columns, found.rows) + verdict}
        for name, control in self._columns.items():
            shown[control] = gr.update(choices=found.labels if name == "human_label" else found.columns)
        return shown | ({self._more: gr.update(open=True)} if found.problem else {})

    def _audit(self, values: Values, monitor: Monitor) -> Values:
        result = inspect_data(**self.read(values), audit=True, monitor=monitor)
        skipped = [f"Skipped {item}." for item in result.skipped[1:_SKIPPED_SHOWN]]
        outcome = fragment("outcome", f"Read {result.describe()}.", [*result.warnings, *skipped])
        return {
            self._findings: outcome + fragment("audit", result.audit),
            self._lengths: result.audit and length_histogram(result.audit),
        }
