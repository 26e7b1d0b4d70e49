"""Choosing data: a saved set, a path or an upload, with a preview of its table to pick the columns from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, Monitor
from mgt_core.contracts.settings import Parameter
from mgt_core.data.dataset import EXAMPLE
from mgt_core.data.options import ReadOptions
from mgt_core.report.figures.distributions import length_histogram
from mgt_core.report.page import fragment
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import EXAMPLE_CHOICE, data_choices, upload_types
from mgt_core.ui.widgets.forms import Fields, captions
from mgt_core.ui.widgets.panel import QUIET, JobPanel
from mgt_core.workflows.calls import Call, listed
from mgt_core.workflows.data import DataResult

_COLUMNS = ("text_column", "label_column", "human_label", "human_column", "machine_column")
_SKIPPED_SHOWN = 20


class DataPicker:
    """A form for a data set and the options for reading it, with a preview and an audit."""

    def __init__(self, host: Host, label: str, elem_id: str) -> None:
        self._host = host
        self.names: Sequence[str] = ["data", *ReadOptions.model_fields]
        typed = "" if host.public else " You can also type the path of a file or folder, or hf:owner/name."
        with gr.Row(elem_classes="mgt-data"):
            self.dropdown = gr.Dropdown(
                [EXAMPLE_CHOICE],
                value=EXAMPLE,
                label=label,
                info=f"Pick one, or upload tables or documents.{typed}",
                allow_custom_value=True,
                scale=5,
                min_width=280,
                elem_id=elem_id,
            )
            upload = gr.UploadButton(
                "Upload",
                file_types=upload_types(host.public),
                file_count="multiple",
                size="md",
                elem_id=f"{elem_id}-upload",
            )
        with gr.Accordion("Preview, columns and audit", open=False, elem_id=f"{elem_id}-more") as self._more:
            self._preview = gr.HTML(padding=False, elem_id=f"{elem_id}-preview")
            options = {option.name: option for option in ReadOptions.parameters()}
            with gr.Row():
                self._columns = {name: _column_picker(options[name], f"{elem_id}-{name}") for name in _COLUMNS}
            self._fields = Fields(host, ReadOptions, [name for name in options if name not in _COLUMNS], elem_id)
            panel = JobPanel(host, f"{elem_id}-audit", "Read and audit")
            with gr.Column(visible=False) as self._results:
                self._findings = gr.HTML(padding=False, elem_id=f"{elem_id}-findings")
                self._lengths = gr.Plot(show_label=False)
        self._chosen_for = gr.State(EXAMPLE)
        """The data that the other controls were set for."""
        self.inputs = [self.dropdown, self._chosen_for, *self._columns.values(), *self._fields.inputs]

        outputs = [self._more, self._preview, self._results, *self.inputs]
        upload.upload(self._use_uploads, upload, outputs, **QUIET)
        self.dropdown.change(self._switch_data, set(self.inputs), outputs, **QUIET)
        triggers = [self._more.expand, *(control.input for control in self._columns.values())]
        gr.on(triggers, self._show_preview, set(self.inputs), outputs, trigger_mode="always_last", **QUIET)
        panel.connect(
            lambda values: host.plan("audit", self.read(values)), self._show_audit, self.inputs, self._results
        )

    def read(self, values: Values) -> dict[str, Any]:
        chosen = {name: values[control] for name, control in self._columns.items() if values[control]}
        single = {name: chosen[name][0] for name in ("text_column", "label_column") if name in chosen}
        return {"data": values[self.dropdown] or ""} | chosen | single | self._fields.read(values)

    def show(self, keywords: Mapping[str, Any]) -> Values:
        data = listed(keywords["data"])[0]
        columns = {control: listed(keywords.get(name)) for name, control in self._columns.items()}
        return {self.dropdown: data, self._chosen_for: data} | columns | self._fields.show(keywords)

    def _use_uploads(self, uploads: list[str]) -> Values:
        try:
            name = self._host.receive(*uploads)
        except InputError as error:
            return self._show_problem(error)
        return {self.dropdown: gr.update(choices=data_choices(), value=name)}

    def _switch_data(self, values: Values) -> Values:
        """Preview newly chosen data, and clear the columns that were picked for the table before it."""
        cleared = {}
        if values[self._chosen_for] != values[self.dropdown]:
            cleared = self.show({"data": values[self.dropdown] or ""})
            del cleared[self.dropdown]
        shown = self._show_preview(values | cleared) | {self._results: gr.update(visible=False)}
        return cleared | shown | {c: shown[c] | {"value": value} for c, value in cleared.items() if c in shown}

    def _show_problem(self, error: InputError) -> Values:
        return {self._preview: self._host.message("", [error]), self._more: gr.update(open=True)}

    def _show_preview(self, values: Values) -> Values:
        try:
            table = self._host.preview(self.read(values))
        except InputError as error:
            return self._show_problem(error)
        message = self._host.message(table.reading, listed(table.problem or None))
        shown: Values = {self._preview: fragment("preview", Path(table.file).name, table.columns, table.rows) + message}
        for name, control in self._columns.items():
            shown[control] = gr.update(choices=table.labels if name == "human_label" else table.columns)
        return shown | ({self._more: gr.update(open=True)} if table.problem else {})

    def _show_audit(self, result: DataResult, call: Call, monitor: Monitor) -> Values:
        return {
            self._findings: describe_reading(result, self._host) + fragment("audit", result.audit),
            self._lengths: result.audit and length_histogram(result.audit),
        }


def describe_reading(result: DataResult, host: Host) -> str:
    """HTML that says what was read, with the warnings and the first rows that were skipped."""
    skipped = [f"Skipped {item}." for item in result.skipped[1:_SKIPPED_SHOWN]]
    return host.message(f"Read {result.describe()}.", [*result.warnings, *skipped])


def _column_picker(option: Parameter, elem_id: str) -> gr.Dropdown:
    shared = {"value": None, "multiselect": True, "allow_custom_value": True, **captions(option)}
    return gr.Dropdown([], max_choices=None if option.many else 1, elem_id=elem_id, **shared)
