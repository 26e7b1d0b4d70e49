"""The Train tab."""

from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.report.figures import loss_curve, score_histogram
from mgt_core.report.page import fragment
from mgt_core.report.tables import held_out_table
from mgt_core.report.wording import describe_fit
from mgt_core.ui.data_picker import DataPicker
from mgt_core.ui.forms import CERTIFYING_OPTIONS, FITTING_OPTIONS, Fields, PluginPicker
from mgt_core.ui.jobs import JobPanel, Values
from mgt_core.workflows.config import DEFAULT_CALIBRATED, TrainConfig
from mgt_core.workflows.train import estimate, train


class TrainTab:
    def __init__(self) -> None:
        gr.Markdown(
            "Calibrate a detector so that it gives probabilities and verdicts, or train one with weights of its own: "
            f"{', '.join(registry.group('detectors', 'trained'))}. Without a GPU, fill in their preset **cpu**, which "
            "finishes the example within about 5 minutes. A stopped training resumes when you start it again."
        )
        self.data = DataPicker("Data", "train-data")
        self.detector = PluginPicker(registry.available("detectors"), "Detector", DEFAULT_CALIBRATED, "train-detector")
        with gr.Accordion("Certify a false-positive rate", open=False):
            self._certifying = Fields(TrainConfig, CERTIFYING_OPTIONS, "train")
        with gr.Accordion("Threshold, split and hardware", open=False):
            self._options = Fields(TrainConfig, (*FITTING_OPTIONS, "defend"), "train")
        timing = JobPanel("train-estimate", "Estimate the time", log_open=False, variant="secondary")
        with gr.Column(visible=False) as estimated:
            self._time = gr.HTML(elem_id="train-time")
        panel = JobPanel("train", "Train")
        self._loss = gr.Plot(show_label=False, visible=False, elem_id="train-loss")
        with gr.Column(visible=False) as results:
            self._outcome = gr.HTML(elem_id="train-outcome")
            self._scores = gr.Plot(show_label=False, elem_id="train-scores")
        self.output = gr.State()
        inputs = [*self.data.inputs, *self.detector.inputs, *self._certifying.inputs, *self._options.inputs]
        timing.connect(self._estimate, inputs, estimated, [self._time])
        panel.connect(self._run, inputs, results, [self._loss, self._outcome, self._scores, self.output], self._live)

    def _live(self, monitor: Monitor) -> Values:
        losses = list(monitor.losses)
        return {self._loss: gr.update(value=loss_curve(losses) if losses else None, visible=bool(losses))}

    def _given(self, values: Values) -> dict[str, Any]:
        if not (specs := self.detector.specs(values)):
            raise InputError("No detector is chosen: choose one.")
        return (
            self.data.read(values) | {"detector": specs[0]} | self._certifying.read(values) | self._options.read(values)
        )

    def _estimate(self, values: Values, monitor: Monitor) -> Values:
        return {self._time: fragment("outcome", estimate(monitor=monitor, **self._given(values)), [])}

    def _run(self, values: Values, monitor: Monitor) -> Values:
        result = train(monitor=monitor, **self._given(values))
        sentence = f"{describe_fit(result.fit)} Saved as {result.path.name}, now chosen in Evaluate and Demo."
        table = fragment("table", held_out_table(result.summary.results)) if result.summary.results else ""
        return {
            self._outcome: fragment("outcome", sentence, monitor.warnings) + table,
            self._scores: score_histogram(result.human_scores, result.machine_scores, result.fit.threshold),
            self.output: str(result.path),
        }
