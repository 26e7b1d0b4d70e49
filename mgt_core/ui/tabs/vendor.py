"""The part of the Evaluate tab that audits a vendor's scores, step by step."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError
from mgt_core.data.formats.files import TABLE_SUFFIXES
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.widgets.forms import Fields
from mgt_core.ui.widgets.panel import QUIET, JobPanel
from mgt_core.ui.widgets.pickers import DataPicker
from mgt_core.ui.widgets.report import ReportView
from mgt_core.workflows.calls import listed
from mgt_core.workflows.config import EvaluateConfig
from mgt_core.workflows.vendor import VendorScores, vendor_columns

_ABOUT = (
    "Find out how often another company's detector flags honest work. You need texts whose authors you know, such as "
    "essays from before 2023, and the vendor's score for each. Every text is tested, at the vendor's own threshold."
)
_ALL_HUMAN, _LABELLED = "People wrote all of them", "A label says who wrote each"
_THRESHOLD = (
    "Write it like the scores, such as 20%. A text counts as flagged only if it scores above this. So if the vendor "
    "flags 20% and more, write 19.99%."
)


def _column(label: str, info: str, name: str, **more: Any) -> gr.Dropdown:
    shared: dict[str, Any] = {"allow_custom_value": True, "interactive": True, "min_width": 220}
    return gr.Dropdown([], value=None, label=label, info=info, elem_id=f"vendor-{name}", **shared | more)


class VendorAudit:
    """Asks for the texts, the scores and the threshold, and shows the report."""

    def __init__(self, host: Host) -> None:
        self._host = host
        gr.Markdown(_ABOUT, elem_classes="mgt-introduction")
        gr.Markdown("### 1. The texts")
        self.data = DataPicker(host, "Texts", "vendor-data", start=None, without=("id_column", "assume"))
        self._authors = gr.Radio([_ALL_HUMAN, _LABELLED], label="Who wrote them?", elem_id="vendor-authors")

        gr.Markdown("### 2. The vendor's scores")
        with gr.Row(elem_classes="mgt-data", visible=not host.public):
            info = (
                "Upload the table that the vendor gave you. Leave this empty if the scores are a column of the texts."
            )
            self._file = gr.Textbox(
                label="File of scores", info=info, max_lines=1, scale=5, min_width=280, elem_id="vendor-file"
            )
            upload = gr.UploadButton("Upload", file_types=list(TABLE_SUFFIXES), size="md", elem_id="vendor-file-upload")
        self._note = gr.HTML(padding=False, elem_id="vendor-note")
        with gr.Row():
            info = "On this server, it must be a column of the texts' own table." if host.public else "Such as AI %."
            self._score = _column("Score column", info, "score")
            info, joins = "It matches each score to its text.", not host.public
            self._score_id = _column("ID column of the scores", info, "score-id", visible=joins)
            info = "It holds the same IDs. A document's ID is its file name."
            self._text_id = _column("ID column of the texts", info, "text-id", visible=joins)

        gr.Markdown("### 3. The vendor's threshold")
        with gr.Row():
            self._threshold = gr.Textbox(
                label="Threshold", info=_THRESHOLD, max_lines=1, min_width=220, elem_id="vendor-threshold"
            )
            info = "Optional. A column of the texts, such as first language. Each group gets its own rate."
            self._by = _column("Rates by column", info, "by", multiselect=True)
            info = "Tick this if the score says how human a text is. Texts below the threshold are then flagged."
            self._low = gr.Checkbox(label="Low scores are flagged", info=info, elem_classes="mgt-box")
        with gr.Accordion("More settings", open=False):
            self._more = Fields(host, EvaluateConfig, ("with_texts", "base_rate", "out", "overwrite"), "vendor")
        hint = "The report appears here. It gives the false-positive rate: the share of human texts that are flagged."
        panel, view = JobPanel(host, "vendor", "Audit the vendor", hint, main=True), ReportView("vendor")

        self._listed_for = gr.State((None, ""))
        """The texts and the file for which the columns were chosen."""
        self._columns = [self._score, self._score_id, self._text_id, self._by]
        own = [self._authors, self._file, self._threshold, self._low, self._listed_for, *self._columns]
        inputs = [*self.data.inputs, *own, *self._more.inputs]
        outputs = [self._note, self._listed_for, *self._columns]
        listing: tuple[Any, ...] = (self._list_columns, set(inputs), outputs)
        upload.upload(host.receive, upload, self._file, **QUIET).success(*listing, **QUIET)
        gr.on([self._file.blur, *self.data.changes], *listing, trigger_mode="always_last", **QUIET)
        panel.connect(
            "evaluate", self._read, lambda run, *_: view.show(run), inputs, view.column, view.outputs, fill=self._fill
        )

    def _sources(self, values: Values) -> tuple[str | None, str]:
        return values[self.data.dropdown], "" if self._host.public else str(values[self._file] or "").strip()

    def _list_columns(self, values: Values) -> Values:
        """Offer the columns of both tables. A choice stays until its table is replaced."""
        (data, file), texts = self._sources(values), None
        with suppress(InputError):  # the preview of the texts says what is wrong with them
            texts = self._host.preview(self.data.read(values))
        try:
            found = vendor_columns(texts, Path(file).expanduser() if file else None)
        except InputError as error:
            return {self._note: self._host.message("", [error])}
        old_data, old_file = values[self._listed_for]
        new_scores = file != old_file or (not file and data != old_data)
        offers: dict[Any, tuple[list[str], Any, bool]] = {
            self._score: (found.of_scores, found.score, new_scores),
            self._score_id: (found.of_scores if file else [], found.score_id if file else None, new_scores),
            self._text_id: (found.of_texts, found.text_id if file else None, data != old_data),
            self._by: (found.of_texts, [], data != old_data),
        }
        shown: Values = {self._note: "", self._listed_for: (data, file)}
        for control, (choices, suggested, is_new) in offers.items():
            shown[control] = gr.update(choices=choices, value=(not is_new and values[control]) or suggested)
        return shown

    def _read(self, values: Values) -> dict[str, Any]:
        data, file = self._sources(values)
        if not data:
            raise InputError("Upload the texts, or choose them from the list.")
        if not values[self._authors]:
            raise InputError("Answer “Who wrote them?” first.")
        threshold = str(values[self._threshold] or "").strip()
        scores = VendorScores(file or None, values[self._score], values[self._score_id], threshold, values[self._low])
        options = {"id_column": (file and values[self._text_id]) or None, "by": listed(values[self._by])}
        options |= {"assume": "human" if values[self._authors] == _ALL_HUMAN else None}
        return self.data.read(values) | self._more.read(values) | options | scores.keywords()

    def _fill(self, keywords: Mapping[str, Any]) -> Values:
        scores = VendorScores.of(keywords)
        shown = self.data.show(keywords) | self._more.show(keywords)
        return shown | {
            self._authors: _ALL_HUMAN if keywords.get("assume") else _LABELLED,
            self._file: scores.file or "",
            self._listed_for: (keywords["data"], scores.file or ""),
            self._score: scores.column,
            self._score_id: scores.id_column if scores.file else None,
            self._text_id: keywords.get("id_column"),
            self._by: listed(keywords.get("by")),
            self._threshold: scores.threshold,
            self._low: scores.low_is_machine,
        }
