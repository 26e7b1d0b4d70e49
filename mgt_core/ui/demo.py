"""The Demo tab."""

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, Detector, InputError, Monitor, registry
from mgt_core.contracts.plugins import Plugin, RecordDetector
from mgt_core.data.example import load_example
from mgt_core.report.changes import mark_changes
from mgt_core.report.page import fragment
from mgt_core.ui.forms import Fields, PluginPicker
from mgt_core.ui.jobs import QUIET, JobPanel, Values
from mgt_core.ui.sources import shelf
from mgt_core.workflows.config import DEFAULT_ATTACK, DEFAULT_DETECTOR, DetectConfig
from mgt_core.workflows.detect import detect

PUBLIC_CHARACTERS = 50_000


def _offered(plugin: type[Plugin], public: bool) -> bool:
    """A method with weights of its own is offered once Train has saved it. No stranger spends the host's key."""
    reads_texts = issubclass(plugin, Detector) and not issubclass(plugin, RecordDetector)
    asks_much = plugin.slow or plugin.key_variable or any(parameter.required for parameter in plugin.parameters())
    return reads_texts and not (public and asks_much)


class DemoTab:
    def __init__(self, public: bool) -> None:
        self._public = public
        examples = {record.label: record.text for record in load_example() if record.split == "test"}
        gr.Markdown("Paste a text to see how a detector scores it, as it is and after an attack.")
        self._text = gr.Textbox(examples[MACHINE], label="Text", lines=6, max_lines=14, elem_id="demo-text")
        with gr.Row():
            for label, text in (
                ("Example: machine-written", examples[MACHINE]),
                ("Example: from a State of the Union address", examples[HUMAN]),
            ):
                gr.Button(label, size="sm").click(lambda text=text: text, outputs=self._text, **QUIET)
        detectors = {name: each for name, each in registry.available("detectors").items() if _offered(each, public)}
        with gr.Row():
            with gr.Column():
                self.detector = PluginPicker(
                    detectors,
                    "Detector",
                    DEFAULT_DETECTOR,
                    "demo-detector",
                    public,
                    hidden=["classifier"],
                    more=shelf(),
                )
            with gr.Column():
                attacks = {n: p for n, p in registry.available("attacks").items() if not (public and p.slow)}
                self._attack = PluginPicker(attacks, "Attack", DEFAULT_ATTACK, "demo-attack", public, nothing="none")
        with gr.Accordion("More settings", open=False):
            names = ("min_words", "seed", *(() if public else ("device", "dtype", "quantization")))
            self._options = Fields(DetectConfig, names, "demo")
        panel = JobPanel("demo", "Detect", log_open=False)
        with gr.Column(visible=False) as results:
            with gr.Row():
                self._clean = gr.HTML(min_width=300, elem_id="demo-clean")
                self._attacked = gr.HTML(min_width=300, elem_id="demo-attacked")
            self._changes = gr.HTML(elem_id="demo-changes")
        inputs = [self._text, *self.detector.inputs, *self._attack.inputs, *self._options.inputs]
        panel.connect(self._run, inputs, results, [self._clean, self._attacked, self._changes])

    def _run(self, values: Values, monitor: Monitor) -> Values:
        text, detectors = str(values[self._text] or ""), self.detector.specs(values)
        if not detectors:
            raise InputError("No detector is chosen: choose one.")
        if self._public and len(text) > PUBLIC_CHARACTERS:
            raise InputError(f"A public demo reads up to {PUBLIC_CHARACTERS:,} characters: paste a shorter text.")
        attacks = self._attack.specs(values)
        # A stranger's text leaves nothing behind, not even a digest in the cache.
        options = self._options.read(values) | {"no_cache": self._public}
        detections = detect(text, detectors=detectors, attacks=attacks, monitor=monitor, **options)
        clean = [each for each in detections if each.attack is None]
        attacked = [each for each in detections if each.attack is not None]
        changes = [
            fragment("pairs", "Clean", name, [mark_changes(text, changed)])
            for name, changed in {each.attack: each.text for each in attacked}.items()
        ]
        return {
            self._clean: fragment("answers", clean),
            self._attacked: gr.update(value=fragment("answers", attacked), visible=bool(attacked)),
            self._changes: fragment("outcome", "", monitor.warnings) + "".join(changes),
        }
