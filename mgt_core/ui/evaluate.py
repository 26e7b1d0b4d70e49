"""The Evaluate tab."""

import gradio as gr

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.report.figures import length_histogram
from mgt_core.report.page import fragment, result_figures
from mgt_core.store.evaluations import PREDICTIONS, REPORT
from mgt_core.store.runs import SUMMARY
from mgt_core.ui.attack_picker import AttackPicker
from mgt_core.ui.data_picker import DataPicker
from mgt_core.ui.forms import FITTING_OPTIONS, Fields, PluginPicker
from mgt_core.ui.jobs import JobPanel, Values, download
from mgt_core.ui.sources import shelf
from mgt_core.workflows.config import DEFAULT_DETECTORS, EvaluateConfig
from mgt_core.workflows.evaluate import evaluate


def _plots(*names: str) -> dict[str, gr.Plot]:
    return {name: gr.Plot(show_label=False, elem_id=f"evaluate-{name}") for name in names}


class EvaluateTab:
    def __init__(self) -> None:
        gr.Markdown(
            "Compare detectors on the test split, clean and attacked. Each threshold is fixed first, on the "
            "training split. Attacked texts that the data already holds are tested too."
        )
        self.data = DataPicker("Data", "evaluate-data")
        detectors = registry.available("detectors")
        self.detectors = PluginPicker(detectors, "Detectors", DEFAULT_DETECTORS, "evaluate-detectors", more=shelf())
        self.attacks = AttackPicker("evaluate-attacks")
        self._robustness = Fields(EvaluateConfig, ("defend", "sensitivity", "damage"), "evaluate")
        with gr.Accordion("More about attacks and the defence", open=False):
            names = ("variants", "attack_humans", "similarity_floor", "defend_also")
            self._details = Fields(EvaluateConfig, names, "evaluate")
        with gr.Accordion("Threshold, split and hardware", open=False):
            self._options = Fields(EvaluateConfig, FITTING_OPTIONS, "evaluate")
        panel = JobPanel("evaluate", "Evaluate")
        with gr.Column(visible=False) as results:
            self._warnings = gr.HTML(elem_id="evaluate-warnings")
            self._figures = _plots("heat-map", "strength")
            self._tables = gr.HTML(elem_id="evaluate-tables")
            self._figures |= _plots("roc", "confusion")
            self._audit = gr.HTML(elem_id="evaluate-audit")
            self._lengths = gr.Plot(show_label=False)
            with gr.Row():
                self._downloads = {
                    name: gr.DownloadButton(f"Download {name}") for name in (REPORT, PREDICTIONS, SUMMARY)
                }
        self.output = gr.State()
        forms = (self.data, self.detectors, self.attacks, self._robustness, self._details, self._options)
        inputs = [control for form in forms for control in form.inputs]
        views = [self._warnings, self._tables, *self._figures.values(), self._audit, self._lengths]
        outputs = [*views, *self._downloads.values(), self.output]
        panel.connect(self._run, inputs, results, outputs)

    def _run(self, values: Values, monitor: Monitor) -> Values:
        if not (detectors := self.detectors.specs(values)):
            raise InputError("No detector is chosen: choose at least one.")
        attacks = self.attacks.specs(values)
        options = self._options.read(values) | self._robustness.read(values) | self._details.read(values)
        run = evaluate(**self.data.read(values), detectors=detectors, attacks=attacks, monitor=monitor, **options)
        shown: Values = {
            self._warnings: fragment("outcome", "", run.summary.warnings),
            self._tables: fragment("evaluation", run.summary),
            self._audit: fragment("audit", run.summary.audits[0]),
            self._lengths: length_histogram(run.summary.audits[0]),
            self.output: [str(run.path / r.detector_folder) for r in run.results if r.detector_folder],
        }
        for name, figure in result_figures(run.summary, run.predictions).items():
            shown[self._figures[name]] = gr.update(value=figure, visible=figure is not None)
        for name, button in self._downloads.items():
            shown |= download(button, run.path / name)
        return shown
