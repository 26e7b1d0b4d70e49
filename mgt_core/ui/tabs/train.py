"""The Train tab."""

import gradio as gr

from mgt_core.contracts import Monitor
from mgt_core.contracts.settings import ATTRIBUTION, DETECTION, EDITING, SPANS, TaskName
from mgt_core.report.figures.distributions import loss_curve, score_histogram
from mgt_core.report.page import fragment
from mgt_core.report.tables import held_out_table
from mgt_core.report.wording import describe_fit
from mgt_core.ui.jobs import Values
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.widgets.panel import JobPanel, ResultBox
from mgt_core.ui.widgets.pickers import DataPicker, PluginPicker, TaskPicker
from mgt_core.workflows.calls import Call
from mgt_core.workflows.config import DEFAULT_CALIBRATED, DEFAULT_DETECTOR
from mgt_core.workflows.train import TrainResult

FITTING_SECTIONS = {
    "Certify a false-positive rate": ("fpr", "confidence", "bands", "worst_group"),
    "Threshold and texts": ("threshold", "split", "limit", "min_words"),
    "For the tasks spans and attribution": ("window", "unknown"),
}
_HARDENING = {
    "Harden it against attacks and false alarms": ("attacks", "mine", "mine_rounds", "mine_size"),
    "Labels and cleaning": ("assume", "defend", "defend_also"),
}
_USUAL: dict[TaskName, str] = {
    DETECTION: DEFAULT_CALIBRATED,
    SPANS: "ngrams",
    EDITING: DEFAULT_CALIBRATED,
    ATTRIBUTION: "attribution-features",
}


class TrainTab(Tab):
    """Calibrates or trains one detector, and estimates how long that takes."""

    title, verb = "Train", "train"
    about = (
        "Teach a detector what your human and machine texts look like. Most detectors only need calibrating, which "
        "sets the threshold: the score above which a text is flagged. Others learn weights, which takes longer."
    )
    hint = "Press Train. The detector's results appear here, and it is offered in Evaluate and Demo."
    kept = "The scores and the last checkpoint are kept. Press Train to go on from there."
    presets = {
        "Calibrate Fast-DetectGPT": {"detector": DEFAULT_CALIBRATED},
        "No model, in seconds": {"detector": "stylometric"},
        "Fine-tune on a CPU": {"detector": "finetuned:preset=cpu"},
        "Certify a 1% false-positive rate on your human texts": {
            "detector": DEFAULT_DETECTOR,
            "fpr": 0.01,
            "split": "none",
            "assume": "human",
        },
    }

    def lay_out(self) -> None:
        host = self.host
        self.introduce()
        self.data = self.add(DataPicker(host, "Data", "train-data", without=("assume",)))
        self.offer_presets()
        task = self.add(TaskPicker(host, self.data, "train-task"))
        detectors, shipped = host.methods("detectors"), [DEFAULT_DETECTOR]
        info = "If you have no GPU, choose the preset cpu under “Its parameters and presets”, where there is one."
        picker = PluginPicker(host, "detector", detectors, [DEFAULT_CALIBRATED], "train-detector", info, shipped)
        self.detector = self.add(picker)
        task.suggest(picker, _USUAL)
        self.more_settings(FITTING_SECTIONS | _HARDENING)
        with gr.Accordion("How long will it take?", open=False):
            timing = JobPanel(host, "train-estimate", "Estimate the time")
            self._estimate = ResultBox("train-estimate")
        self.actions()
        self._loss = gr.Plot(show_label=False, visible=False, elem_classes="mgt-wide", elem_id="train-loss")
        self._saved = ResultBox(self.name, "detector")
        with self._saved.column:
            self._scores = gr.Plot(show_label=False, elem_id="train-scores")
        timing.connect("estimate", self.keywords, self._show_estimate, self.inputs, self._estimate.column)
        self.connect(self._saved.column, self._loss, live=self._live)

    def _show_estimate(self, sentence: str, call: Call, monitor: Monitor) -> Values:
        return {self._estimate.message: self.host.message(sentence)}

    def _live(self, monitor: Monitor) -> Values:
        losses = list(monitor.losses)
        return {self._loss: gr.update(value=loss_curve(losses) if losses else None, visible=bool(losses))}

    def show(self, result: TrainResult, call: Call, monitor: Monitor) -> Values:
        sentence = f"{describe_fit(result.fit)} Saved as {result.path.name}, now chosen in Evaluate and Demo."
        table = fragment("table", held_out_table(result.summary.results)) if result.summary.results else ""
        threshold, scores = result.fit.threshold, None
        if threshold is not None and (result.human_scores or result.machine_scores):
            scores = score_histogram(result.human_scores, result.machine_scores, threshold)
        return self._saved.offer(result.path, self.host.message(sentence, monitor.warnings) + table) | {
            self._scores: gr.update(value=scores, visible=scores is not None),
        }
