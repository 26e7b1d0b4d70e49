"""The Evaluate tab."""

import gradio as gr

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.store.shipped import PREFIX
from mgt_core.ui.attack_picker import AttackPicker
from mgt_core.ui.data_picker import DataPicker
from mgt_core.ui.forms import CERTIFYING_OPTIONS, FITTING_OPTIONS, Fields, PluginPicker
from mgt_core.ui.jobs import QUIET, JobPanel, Values
from mgt_core.ui.report import ReportView
from mgt_core.ui.sources import run_choices, shelf
from mgt_core.workflows.compare import compare
from mgt_core.workflows.config import DEFAULT_DETECTOR, DEFAULT_DETECTORS, CompareConfig, EvaluateConfig
from mgt_core.workflows.evaluate import evaluate


class EvaluateTab:
    def __init__(self) -> None:
        gr.Markdown(
            "Compare detectors on the test split, clean and attacked. Each threshold is fixed first, on the "
            "training split. Attacked texts that the data already holds are tested too."
        )
        self.data = DataPicker("Data", "evaluate-data")
        detectors = registry.available("detectors")
        more = [PREFIX + DEFAULT_DETECTOR, *shelf()]
        self.detectors = PluginPicker(detectors, "Detectors", DEFAULT_DETECTORS, "evaluate-detectors", more=more)
        self.attacks = AttackPicker("evaluate-attacks")
        self._robustness = Fields(EvaluateConfig, ("defend", "sensitivity", "damage"), "evaluate")
        with gr.Accordion("More about attacks and the defence", open=False):
            names = ("variants", "attack_humans", "similarity_floor", "defend_also")
            self._details = Fields(EvaluateConfig, names, "evaluate")
        with gr.Accordion("Groups, transfer and the report", open=False):
            self._report = Fields(EvaluateConfig, ("by", "transfer", "base_rate", "no_texts"), "evaluate")
        with gr.Accordion("Threshold, split and hardware", open=False):
            self._options = Fields(EvaluateConfig, (*CERTIFYING_OPTIONS, *FITTING_OPTIONS), "evaluate")
        panel = JobPanel("evaluate", "Evaluate")
        with gr.Accordion("Past runs", open=False) as past:
            info = "Open one, or compare several in a report of their own."
            self._runs = gr.Dropdown(
                [], label="Runs", info=info, multiselect=True, allow_custom_value=True, elem_id="compare-runs"
            )
            self._merging = Fields(CompareConfig, ("by", "no_texts"), "compare")
            comparing = JobPanel("compare", "Open or compare", log_open=False, variant="secondary")
        self._view, self.output = ReportView("evaluate"), gr.State()
        forms = (self.data, self.detectors, self.attacks, self._robustness, self._details, self._report, self._options)
        inputs = [control for form in forms for control in form.inputs]
        panel.connect(self._run, inputs, self._view.column, [*self._view.outputs, self._runs, self.output])
        comparing.connect(self._compare, [self._runs, *self._merging.inputs], self._view.column, self._view.outputs)
        past.expand(lambda: gr.update(choices=run_choices()), outputs=self._runs, **QUIET)

    def _run(self, values: Values, monitor: Monitor) -> Values:
        if not (detectors := self.detectors.specs(values)):
            raise InputError("No detector is chosen: choose at least one.")
        forms = (self.data, self._options, self._robustness, self._details, self._report)
        options = {key: value for form in forms for key, value in form.read(values).items()}
        run = evaluate(detectors=detectors, attacks=self.attacks.specs(values), monitor=monitor, **options)
        folders = [str(run.path / result.detector_folder) for result in run.results if result.detector_folder]
        return self._view.show(run) | {self.output: folders, self._runs: gr.update(choices=run_choices())}

    def _compare(self, values: Values, monitor: Monitor) -> Values:
        return self._view.show(compare(values[self._runs] or [], monitor=monitor, **self._merging.read(values)))
