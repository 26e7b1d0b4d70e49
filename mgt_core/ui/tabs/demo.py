"""The Demo tab."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, InputError, Monitor, registry
from mgt_core.data.dataset import load_example
from mgt_core.data.formats.files import READERS
from mgt_core.report.attack_tables import mark_changes
from mgt_core.report.page import Detections, fragment
from mgt_core.store.detectors import shipped_folders
from mgt_core.text.segment import count_words
from mgt_core.ui.host import Host
from mgt_core.ui.sources import MOST_FILES, operator_detectors
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.widgets.panel import QUIET, Values
from mgt_core.ui.widgets.pickers import AttackPicker, PluginPicker
from mgt_core.workflows.config import DEFAULT_DETECTOR
from mgt_core.workflows.study import Call, listed

_TOO_SHORT = "Thanks so much for today 🎉 see you all again next week, friends 😊"
# A classifier and a stack's settings take effect only in training.
_HIDDEN = ("classifier", "members", "phrases", "sample")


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
            self._files = gr.File(
                label="Or txt, md, docx or pdf files",
                file_count="multiple",
                file_types=list(READERS),
                min_width=240,
                elem_id="demo-files",
            )
        with gr.Row(elem_classes="mgt-presets"):
            gr.Markdown("Examples", elem_classes="mgt-caption")
            for label, text in (
                ("Machine-written", examples[MACHINE]),
                ("Half and half", f"{examples[HUMAN]}\n\n{examples[MACHINE]}"),
                ("A State of the Union address", examples[HUMAN]),
                ("Too short to judge", _TOO_SHORT),
            ):
                button = gr.Button(label, size="sm", scale=0, min_width=0)
                button.click(lambda text=text: (text, None), outputs=[self._text, self._files], **QUIET)
        # The page then shows only what will be judged.
        self._files.upload(lambda: "", outputs=self._text, **QUIET)
        self.inputs: list[Any] = [self._text, self._files]

    def read(self, values: Values) -> dict[str, Any]:
        text, files = str(values[self._text] or ""), list(map(str, values[self._files] or ()))
        if len(files) > MOST_FILES:
            raise InputError(f"The Demo takes up to {MOST_FILES} files. For more, use mgt detect or the Evaluate tab.")
        if not (text.strip() or files):
            raise InputError("There is nothing to judge: paste a text, or give a file.")
        return {"texts": [text] if text.strip() else [], "files": files}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {self._text: "".join(listed(keywords.get("texts"))), self._files: None}


class DemoTab(Tab):
    """Judges single texts, and shows why."""

    title, verb = "Demo", "detect"
    about = "Paste a text, or give files. The answer is one signal, and never proof of who wrote it."
    hint = "Press Detect for a verdict."

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.add(_Texts())
        quick = host.methods("detectors", quick=True)
        plugins = {name: plugin for name, plugin in quick.items() if _judges_texts(name)}
        with gr.Accordion("Other detectors, attacks and settings", open=False, elem_id="demo-choices") as self.choices:
            info, more = "Several stand side by side.", [DEFAULT_DETECTOR, *operator_detectors()]
            picker = PluginPicker(host, "detectors", plugins, [DEFAULT_DETECTOR], "demo-detector", info, more, _HIDDEN)
            self.detectors = self.add(picker)
            self.add(AttackPicker(host, [], "demo-attack", "Also judge the text under each of these.", quick=True))
            self.more_settings({"Answers": ("fpr", "explain", "any_text", "min_words")}, {"explain": True})
        self.actions()
        with gr.Column(visible=False) as results:
            self._answers = gr.HTML(padding=False, elem_id="demo-answers")
            self._changes = gr.HTML(padding=False, elem_id="demo-changes")
        self.connect(results)

    def show(self, answers: Detections, call: Call, monitor: Monitor) -> Values:
        files = {path: Path(path).name for path in self.host.admit(call).inputs.get("files", ())}
        clean = {answer.name: answer.text for answer in answers if answer.attack is None}
        changes = [
            fragment("pairs", files.get(name, "Clean"), attack, [mark_changes(clean[name], changed)])
            for (name, attack), changed in {(a.name, a.attack): a.text for a in answers if a.attack}.items()
        ]
        failures = {name: self.host.shown(reason) for name, reason in answers.failures.items()}
        others = [warning for warning in monitor.warnings if warning.partition(" failed, ")[0] not in failures]
        return {
            self._answers: fragment("failures", failures) + fragment("answers", answers, files),
            self._changes: self.host.message("", others) + "".join(changes),
        }
