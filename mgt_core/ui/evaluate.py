"""The Evaluate tab."""

import gradio as gr

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.report.figures import confusion_matrices, length_histogram, roc_curves
from mgt_core.report.page import fragment
from mgt_core.store.evaluations import PREDICTIONS, REPORT
from mgt_core.store.runs import SUMMARY
from mgt_core.ui.data_picker import DataPicker
from mgt_core.ui.forms import FITTING_OPTIONS, Fields, PluginPicker
from mgt_core.ui.jobs import JobPanel, Values, download
from mgt_core.workflows.config import DEFAULT_ATTACK, DEFAULT_DETECTORS, EvaluateConfig
from mgt_core.workflows.evaluate import evaluate


class EvaluateTab:
    def __init__(self) -> None:
        gr.Markdown(
            "Compare detectors on the test split, clean and attacked. Each threshold is fixed first, on the "
            "training split. Attacked texts that the data already holds are tested too."
        )
        self.data = DataPicker("Data", "evaluate-data")
        detectors, attacks = registry.available("detectors"), registry.available("attacks")
        self.detectors = PluginPicker(detectors, "Detectors", DEFAULT_DETECTORS, "evaluate-detectors")
        self.attacks = PluginPicker(attacks, "Attacks", [DEFAULT_ATTACK], "evaluate-attacks")
        with gr.Accordion("Threshold, split and hardware", open=False):
            self._options = Fields(EvaluateConfig, FITTING_OPTIONS, "evaluate")
        panel = JobPanel("evaluate", "Evaluate")
        with gr.Column(visible=False) as results:
            self._tables = gr.HTML(elem_id="evaluate-tables")
            self._roc = gr.Plot(show_label=False, elem_id="evaluate-roc")
            self._confusion = gr.Plot(show_label=False, elem_id="evaluate-confusion")
            self._audit = gr.HTML(elem_id="evaluate-audit")
            self._lengths = gr.Plot(show_label=False)
            with gr.Row():
                self._downloads = {
                    name: gr.DownloadButton(f"Download {name}") for name in (REPORT, PREDICTIONS, SUMMARY)
                }
        self.output = gr.State()
        inputs = [*self.data.inputs, *self.detectors.inputs, *self.attacks.inputs, *self._options.inputs]
        views = [self._tables, self._roc, self._confusion, self._audit, self._lengths]
        outputs = [*views, *self._downloads.values(), self.output]
        panel.connect(self._run, inputs, results, outputs)

    def _run(self, values: Values, monitor: Monitor) -> Values:
        if not (detectors := self.detectors.specs(values)):
            raise InputError("No detector is chosen: choose at least one.")
        attacks, options = self.attacks.specs(values), self._options.read(values)
        run = evaluate(**self.data.read(values), detectors=detectors, attacks=attacks, monitor=monitor, **options)
        roc, confusion = roc_curves(run.results, run.predictions), confusion_matrices(run.results)
        shown: Values = {
            self._tables: fragment("evaluation", run.summary, run.results),
            self._roc: gr.update(value=roc, visible=roc is not None),
            self._confusion: gr.update(value=confusion, visible=confusion is not None),
            self._audit: fragment("audit", run.summary.audits[0]),
            self._lengths: length_histogram(run.summary.audits[0]),
            self.output: [str(run.path / r.detector_folder) for r in run.results if r.detector_folder],
        }
        for name, button in self._downloads.items():
            shown |= download(button, run.path / name)
        return shown
