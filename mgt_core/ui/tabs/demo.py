"""The Demo tab."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, registry
from mgt_core.contracts.records import free_id
from mgt_core.data.dataset import load_example
from mgt_core.detection.verdict import Detection
from mgt_core.report import pile
from mgt_core.report.advice import advice
from mgt_core.report.attack_tables import mark_changes
from mgt_core.report.page import Detections, fragment
from mgt_core.store.detectors import shipped_folders
from mgt_core.text.left_out import Document
from mgt_core.text.segment import count_words
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import operator_detectors
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.widgets.forms import Fields, Together, Uploads
from mgt_core.ui.widgets.panel import QUIET, JobPanel, ResultBox, downloadable
from mgt_core.ui.widgets.pickers import AttackPicker, PluginPicker
from mgt_core.workflows.calls import Call, listed
from mgt_core.workflows.certify import CertifyResult
from mgt_core.workflows.config import DEFAULT_DETECTOR, CertifyConfig

_TOO_SHORT = "Thanks so much for today 🎉 see you all again next week, friends 😊"
# A classifier and a stack's settings take effect only in training.
_HIDDEN = ("classifier", "members", "phrases", "sample")
_CERTIFYING = (
    "A text is flagged if its score is above the threshold. Ours may flag your writers more often than it flags "
    "others. Upload work that people are known to have written, such as essays from before 2023, to get a threshold "
    "with a guaranteed false-positive rate: the share of honest work that is flagged."
)
_TABLE: dict[str, Any] = {
    "headers": ["No.", "Name", "Words", "Verdict", "Marked %", "Reason"],
    "datatype": ["number", "str", "number", "str", "number", "str"],
    "column_widths": ["7%", "27%", "9%", "13%", "12%", "32%"],
}


def _judges_texts(name: str) -> bool:
    """Whether a detector can score a text as it is. One that learns weights is offered once Train has saved it."""
    method = registry.find_detector(name)
    return name in shipped_folders() or not (method.has_weights or method.imports_scores)


class _Texts:
    """A form for what is to be judged: a pasted text, or files."""

    names: Sequence[str] = ("texts", "files")

    def __init__(self) -> None:
        longest_last = sorted(load_example(), key=lambda record: count_words(record.text))
        examples = {record.label: record.text for record in longest_last if record.split == "test"}
        with gr.Row(equal_height=True):
            self._text = gr.Textbox(
                examples[MACHINE],
                label="Text",
                placeholder="Paste 50 words or more.",
                lines=7,
                max_lines=14,
                scale=3,
                min_width=280,
                autoscroll=False,
                elem_id="demo-text",
            )
            label = "Or documents, a zip, or a table"
            self._files = Uploads("files", label=label, min_width=240, elem_id="demo-files")
        with gr.Row(elem_classes="mgt-presets"):
            gr.Markdown("Examples", elem_classes="mgt-caption")
            for label, text in (
                ("Machine-written", examples[MACHINE]),
                ("Half and half", f"{examples[HUMAN]}\n\n{examples[MACHINE]}"),
                ("A State of the Union address", examples[HUMAN]),
                ("Too short to judge", _TOO_SHORT),
            ):
                button = gr.Button(label, size="sm", scale=0, min_width=0)
                button.click(lambda text=text: (text, None), outputs=[self._text, self._files.box], **QUIET)
        # The page then shows only what will be judged.
        self._files.box.upload(lambda: "", outputs=self._text, **QUIET)
        self.inputs: list[Any] = [self._text, self._files.box]

    def read(self, values: Values) -> dict[str, Any]:
        text, files = str(values[self._text] or ""), self._files.read(values)["files"]
        if not (text.strip() or files):
            raise InputError("There is nothing to judge: paste a text, or give a file.")
        return {"texts": [text] if text.strip() else [], "files": files}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {self._text: "".join(listed(keywords.get("texts")))} | self._files.show(keywords)


class DemoTab(Tab):
    """Judges a text and shows why, or a pile of documents in a table."""

    title, verb = "Demo", "detect"
    about = (
        "Paste a text or upload documents, to see whether they read like machine writing. The answer is never proof."
    )
    hint = "Press Detect for a verdict."

    def lay_out(self) -> None:
        host = self.host
        self.introduce()
        self.add(_Texts())
        quick = host.methods("detectors", quick=True)
        plugins = {name: plugin for name, plugin in quick.items() if _judges_texts(name)}
        if not host.public:
            with gr.Accordion("Leave out the assignment's own wording", open=False, elem_id="demo-assignment"):
                self.add(Uploads("exclude", label="The assignment", height=160, elem_id="demo-exclude"))
        with gr.Accordion("Other detectors, attacks and settings", open=False, elem_id="demo-choices") as self.choices:
            info, more = "Choose several to compare their answers.", [DEFAULT_DETECTOR, *operator_detectors()]
            picker = PluginPicker(host, "detectors", plugins, [DEFAULT_DETECTOR], "demo-detector", info, more, _HIDDEN)
            self.detectors = self.add(picker)
            self.add(
                AttackPicker(
                    host, [], "demo-attack", "Also judge the text after each of these has disguised it.", quick=True
                )
            )
            self.more_settings({"Answers": ("fpr", "explain", "any_text", "min_words")}, {"explain": True})
        self.actions()
        with gr.Column(visible=False) as results:
            self._answers = gr.HTML(padding=False, elem_id="demo-answers")
            self._changes = gr.HTML(padding=False, elem_id="demo-changes")
            self._table = gr.Dataframe(**_TABLE, interactive=False, wrap=True, max_height=420, elem_id="demo-table")
            self._download = gr.DownloadButton(
                "Download the reports", elem_classes="mgt-download", elem_id="demo-download"
            )
            self._report = gr.HTML(padding=False, elem_id="demo-report")
        self._pile = gr.State([])
        self._table.select(_report_of_row, self._pile, self._report, **QUIET)
        self.connect(results, self._pile)
        if not host.public:
            self._add_certifier()

    def _add_certifier(self) -> None:
        """Add a tool that does what `mgt certify` does."""
        with gr.Accordion("Set a threshold for your own writers", open=False, elem_id="certify"):
            gr.Markdown(_CERTIFYING)
            files = Uploads("files", label="Documents, a zip, or a table", height=200, elem_id="certify-files")
            fields = Fields(
                self.host, CertifyConfig, ("name", "fpr", "groups", "overwrite"), "certify", {"name": "my-school"}
            )
            hint = "A rate of 1% takes 299 documents, and as many for each group of writers."
            panel, box = JobPanel(self.host, "certify", "Certify", hint), ResultBox("certify", "detector")

        def show(result: CertifyResult, call: Call, monitor: Monitor) -> Values:
            message = self.host.message(f"{result.describe()} It is now chosen above.", monitor.warnings)
            return box.offer(result.path, message)

        form = Together(files, fields)
        panel.connect("certify", form.read, show, form.inputs, box, fill=form.show)

    def show(self, answers: Detections, call: Call, monitor: Monitor) -> Values:
        # An upload lies in a folder of Gradio's, which is no part of its name.
        folders = {f"{Path(path).parent}{os.sep}" for path in self.host.admit(call).inputs.get("files", ())}
        names, taken = dict[str, str](), set[str]()
        for name in pile.by_document(answers):
            names[name] = free_id(next((name.removeprefix(f) for f in folders if name.startswith(f)), name), taken)
        files = {name: shown for name, shown in names.items() if name != shown}
        failures = {name: self.host.shown(reason) for name, reason in answers.failures.items()}
        others = [warning for warning in monitor.warnings if warning.partition(" failed, ")[0] not in failures]
        renamed = [replace(answer, name=names[answer.name]) for answer in answers]
        shown = {
            self._report: "",
            self._changes: self.host.message("", others),
            self._download: self._packed(renamed, bool(files)),
        }
        if len(names) > 1:
            return shown | self._listed(pile.in_order(renamed), fragment("failures", failures))
        copies = {(each.name, each.attack): each.text for each in answers if each.attack}
        changes = [
            fragment("pairs", files.get(name, "Original"), attack, [mark_changes(_prose(answers[0]), changed)])
            for (name, attack), changed in copies.items()
        ]
        return shown | {
            self._answers: fragment("failures", failures) + fragment("answers", answers, files),
            self._changes: shown[self._changes] + "".join(changes),
            self._table: gr.update(visible=False),
            self._pile: [],
        }

    def _listed(self, answers: Sequence[Detection], failures: str) -> Values:
        summary = "".join(fragment("outcome", sentence, []) for sentence in pile.summary(answers))
        rows = [
            [number, name, words, verdict, share and round(100 * share), advice(reason)]
            for number, (name, words, verdict, share, reason) in enumerate(
                pile.rows(answers, pile.short_names(answers)), 1
            )
        ]
        hint = fragment("hint", "Click a row for its report.")
        return {
            self._answers: failures + summary + hint,
            self._table: gr.update(value=rows, visible=True),
            self._pile: answers,
        }

    def _packed(self, answers: Sequence[Detection], has_files: bool) -> Any:
        """A pasted text gets no download, so that it is never written to the disk."""
        if not has_files:
            return gr.update(visible=False, value=None)
        with TemporaryDirectory() as scratch:
            pile.write_pile(answers, folder := Path(scratch, "results"))
            label = (
                "Download the table and all reports" if len(pile.by_document(answers)) > 1 else "Download the report"
            )
            name = f"results-{datetime.now():%Y%m%d-%H%M%S}.zip"
            return gr.update(visible=True, label=label, value=downloadable(self._download, folder, name))


def _prose(answer: Detection) -> str:
    return Document(answer.text, answer.left_out).prose


def _report_of_row(answers: Sequence[Detection], event: gr.SelectData) -> str:
    """The table may have been sorted, so a row is known by its number."""
    answer = answers[int(event.row_value[0]) - 1]
    return pile.report([answer], pile.short_names(answers)[answer.name])
