"""The Demo tab."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, Detector, InputError, Monitor
from mgt_core.contracts.plugins import Plugin
from mgt_core.data.dataset import load_example
from mgt_core.data.formats.documents import READERS
from mgt_core.report.attack_tables import mark_changes
from mgt_core.report.page import Detections, fragment
from mgt_core.store.detectors import shipped_folders
from mgt_core.text.segment import count_words
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import MOST_FILES, shelf
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.widgets.method_pickers import AttackPicker, PluginPicker
from mgt_core.ui.widgets.panel import QUIET
from mgt_core.workflows.calls import Call, listed
from mgt_core.workflows.config import DEFAULT_DETECTOR

_TOO_SHORT = "Thanks so much for today 🎉 see you all again next week, friends 😊"
# A classifier and a stack's settings take effect only in training.
_HIDDEN = ("classifier", "members", "phrases", "sample")


def _judges_texts(plugin: type[Plugin]) -> bool:
    """A method with weights of its own is offered once Train has saved it."""
    return plugin.name in shipped_folders() or (issubclass(plugin, Detector) and not plugin.imports_scores)


class Texts:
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
    title, verb = "Demo", "detect"

    def __init__(self, host: Host) -> None:
        super().__init__(
            host, "Paste a text, or give files. The answer is one signal, and never proof of who wrote it."
        )
        self.add(Texts())
        detectors = {name: each for name, each in host.methods("detectors", quick=True).items() if _judges_texts(each)}
        with gr.Accordion("Other detectors, attacks and settings", open=False, elem_id="demo-choices") as self.choices:
            info, usual = "Several stand side by side.", [DEFAULT_DETECTOR]
            self.detectors = self.add(
                PluginPicker(
                    host,
                    "detectors",
                    detectors,
                    usual,
                    "demo-detector",
                    info=info,
                    default=usual,
                    hidden=_HIDDEN,
                    more=shelf(),
                )
            )
            self.add(AttackPicker(host, [], "demo-attack", "Also judge the text under each of these.", quick=True))
            self.more_settings({"Answers": ("explain", "any_text", "min_words")}, {"explain": True})
        self.actions("Detect", "Press Detect for a verdict. The first use downloads and loads the models.", "")
        with gr.Column(visible=False) as results:
            self._answers = gr.HTML(padding=False, elem_id="demo-answers")
            self._changes = gr.HTML(padding=False, elem_id="demo-changes")
        self.connect(results, [self._answers, self._changes])

    def show(self, found: Detections, call: Call, monitor: Monitor) -> Values:
        files = {path: Path(path).name for path in self.host.admit(call).inputs.get("files", ())}
        clean = {each.name: each.text for each in found if each.attack is None}
        changes = [
            fragment("pairs", files.get(name, "Clean"), attack, [mark_changes(clean[name], changed)])
            for (name, attack), changed in {(e.name, e.attack): e.text for e in found if e.attack}.items()
        ]
        failures = {name: self.host.shown(reason) for name, reason in found.failures.items()}
        others = [self.host.shown(each) for each in monitor.warnings if each.partition(" failed, ")[0] not in failures]
        return {
            self._answers: fragment("failures", failures) + fragment("answers", found, files),
            self._changes: fragment("outcome", "", others) + "".join(changes),
        }
