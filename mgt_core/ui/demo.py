"""The Demo tab."""

from pathlib import Path

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, Detector, InputError, Monitor, registry
from mgt_core.contracts.plugins import Plugin, RecordDetector
from mgt_core.data.example import load_example
from mgt_core.data.formats.documents import READERS
from mgt_core.report.changes import mark_changes
from mgt_core.report.page import fragment
from mgt_core.store.shipped import shipped_folders
from mgt_core.ui.forms import Fields, PluginPicker
from mgt_core.ui.jobs import QUIET, JobPanel, Values
from mgt_core.ui.sources import shelf
from mgt_core.workflows.config import DEFAULT_DETECTOR, DetectConfig
from mgt_core.workflows.detect import detect

PUBLIC_CHARACTERS, PUBLIC_DETECTORS = 50_000, 4
MOST_FILES = 20
_NONE = "none"
_TOO_SHORT = "Thanks so much for today 🎉 see you all again next week, friends 😊"
# A classifier and a stack's settings take effect only in training.
_HIDDEN = ("classifier", "members", "phrases", "sample")


def _offered(plugin: type[Plugin], public: bool) -> bool:
    """A method with weights of its own is offered once Train has saved it. No stranger spends the host's key."""
    reads_texts = issubclass(plugin, Detector) and not issubclass(plugin, RecordDetector)
    asks_much = plugin.slow or plugin.key_variable or any(parameter.required for parameter in plugin.parameters())
    return plugin.name in shipped_folders() or (reads_texts and not (public and asks_much))


class DemoTab:
    def __init__(self, public: bool) -> None:
        self._public = public
        examples = {record.label: record.text for record in load_example() if record.split == "test"}
        gr.Markdown(
            f"Paste a text of 50 words or more{'' if public else ', or give files'}. "
            "The answer is one signal, and never proof of who wrote it."
        )
        with gr.Row():
            self._text = gr.Textbox(
                examples[MACHINE], label="Text", lines=7, max_lines=14, scale=3, elem_id="demo-text"
            )
            self._files = gr.File(
                label="Or files: txt, md, docx, pdf",
                file_count="multiple",
                file_types=list(READERS),
                visible=not public,
                height=200,
                elem_id="demo-files",
            )
        with gr.Row():
            for label, text in (
                ("Example: machine-written", examples[MACHINE]),
                ("Example: from a State of the Union address", examples[HUMAN]),
                ("Example: too short to judge", _TOO_SHORT),
            ):
                button = gr.Button(label, size="sm")
                button.click(lambda text=text: (text, None), outputs=[self._text, self._files], **QUIET)
        # The page then shows only what will be judged.
        self._files.upload(lambda: "", outputs=self._text, **QUIET)
        detectors = {name: each for name, each in registry.available("detectors").items() if _offered(each, public)}
        attacks = {n: p for n, p in registry.available("attacks").items() if not (public and p.slow)}
        with gr.Row():
            with gr.Column():
                self.detector = PluginPicker(
                    detectors, "Detectors", [DEFAULT_DETECTOR], "demo-detector", public, hidden=_HIDDEN, more=shelf()
                )
            with gr.Column():
                self._attack = PluginPicker(attacks, "Attack", _NONE, "demo-attack", public, nothing=_NONE)
        with gr.Accordion("More settings", open=False):
            names = ("min_words", "any_text", "seed", *(() if public else ("device", "dtype", "quantization")))
            self._options = Fields(DetectConfig, names, "demo")
        panel = JobPanel("demo", "Detect", log_open=False)
        with gr.Column(visible=False) as results:
            self._answers, self._changes = gr.HTML(elem_id="demo-answers"), gr.HTML(elem_id="demo-changes")
        inputs = [self._text, *self.detector.inputs, *self._attack.inputs, *self._options.inputs]
        panel.connect(self._run, inputs if public else [*inputs, self._files], results, [self._answers, self._changes])

    def _run(self, values: Values, monitor: Monitor) -> Values:
        text, detectors = str(values[self._text] or ""), self.detector.specs(values)
        files = {str(path): path.name for path in map(Path, values.get(self._files) or ())}
        if not detectors:
            raise InputError("No detector is chosen: choose at least one.")
        if len(files) > MOST_FILES:
            raise InputError(f"The Demo takes up to {MOST_FILES} files. For more, use mgt detect or the Evaluate tab.")
        if self._public and len(text) > PUBLIC_CHARACTERS:
            raise InputError(f"A public demo reads up to {PUBLIC_CHARACTERS:,} characters: paste a shorter text.")
        if self._public and len(detectors) > PUBLIC_DETECTORS:
            raise InputError(f"A public demo compares up to {PUBLIC_DETECTORS} detectors: choose fewer.")
        # A stranger's text leaves nothing behind, not even a digest in the cache.
        options = self._options.read(values) | {"no_cache": self._public, "explain": True}
        given: list[str | Path] = [*([text] if text.strip() or not files else []), *map(Path, files)]
        found = detect(given, detectors=detectors, attacks=self._attack.specs(values), monitor=monitor, **options)
        clean = {each.name: each.text for each in found if each.attack is None}
        changes = [
            fragment("pairs", files.get(name, "Clean"), attack, [mark_changes(clean[name], changed)])
            for (name, attack), changed in {(e.name, e.attack): e.text for e in found if e.attack}.items()
        ]
        return {
            self._answers: fragment("answers", found, files),
            self._changes: fragment("outcome", "", monitor.warnings) + "".join(changes),
        }
