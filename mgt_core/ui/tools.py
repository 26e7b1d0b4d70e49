"""The smaller verbs, each folded away at the foot of the tab whose forms it uses."""

from collections.abc import Callable
from typing import Any

import gradio as gr

from mgt_core.contracts import Monitor
from mgt_core.report.page import fragment
from mgt_core.ui.data_picker import DataPicker, describe_reading
from mgt_core.ui.forms import Fields
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.panel import QUIET, JobPanel, download
from mgt_core.ui.report import ReportView
from mgt_core.ui.sources import name_of, run_choices
from mgt_core.workflows.caching import clear_cache, describe_cache
from mgt_core.workflows.calls import Call, Saved
from mgt_core.workflows.config import CompareConfig, DataConfig, ScoreConfig


class Converter:
    def __init__(self, host: Host, data: DataPicker) -> None:
        self._host, self.output = host, gr.State()
        with gr.Accordion("Convert, sample or clean the data instead", open=False, elem_classes="mgt-tool"):
            fields = Fields(host, DataConfig, ("limit", "seed", "defend", "defend_also", "out"), "convert")
            hint = "Saves the data above as JSON Lines, with the columns and remedies that are chosen there."
            panel = JobPanel(host, "convert", "Save as a data set", hint)
            with gr.Column(visible=False) as results:
                self._outcome = gr.HTML(padding=False, elem_id="convert-outcome")
                self._download = gr.DownloadButton("Download the data set", elem_id="convert-download")
        panel.connect(
            lambda values: host.plan("data", data.read(values) | fields.read(values)),
            self._show,
            [*data.inputs, *fields.inputs],
            results,
            [self._outcome, self._download, self.output],
        )

    def _show(self, saved: Saved, call: Call, monitor: Monitor) -> Values:
        defence = f"{saved.result.defence.sentence} " if saved.result.defence else ""
        sentence = f"{defence}Saved as {saved.path.name}, now chosen in Attack, Train and Evaluate."
        outcome = describe_reading(saved.result, self._host) + fragment("outcome", sentence, [])
        return download(self._download, saved.path) | {self._outcome: outcome, self.output: name_of(saved.path)}


class Scorer:
    def __init__(self, host: Host, inputs: list[Any], keywords: Callable[[Values], dict[str, Any]]) -> None:
        self._host = host
        with gr.Accordion("Scores alone, for data with or without labels", open=False):
            fields = Fields(host, ScoreConfig, ("raid", "contact"), "score")
            panel = JobPanel(
                host, "score", "Score", "Gives each record a score from each detector above. Nothing is fitted."
            )
            with gr.Column(visible=False) as results:
                self._outcome = gr.HTML(padding=False, elem_id="score-outcome")
                self._download = gr.DownloadButton("Download the scores", elem_id="score-download")

        def plan(values: Values) -> Call:
            wanted = {"data", *ScoreConfig.model_fields} - {"out"}
            return host.plan("score", {k: v for k, v in keywords(values).items() if k in wanted} | fields.read(values))

        panel.connect(plan, self._show, [*inputs, *fields.inputs], results, [self._outcome, self._download])

    def _show(self, saved: Saved, call: Call, monitor: Monitor) -> Values:
        sentence = f"Saved {len(saved.result):,} scores in {saved.path.name}."
        outcome = fragment("outcome", sentence, list(map(self._host.shown, monitor.warnings)))
        return download(self._download, saved.path) | {self._outcome: outcome}


class PastRuns:
    def __init__(self, host: Host, view: ReportView) -> None:
        with gr.Accordion("Past runs", open=False, elem_classes="mgt-tool") as box:
            info = "Open one, or compare several in a report of their own. It appears above."
            self.runs = gr.Dropdown(
                [], label="Runs", info=info, multiselect=True, allow_custom_value=True, elem_id="compare-runs"
            )
            fields = Fields(host, CompareConfig, ("by", "with_texts", "no_texts", "seed", "out"), "compare")
            panel = JobPanel(host, "compare", "Open or compare", "Each finished evaluation is listed here.")
        panel.connect(
            lambda values: host.plan("report", {"runs": values[self.runs]} | fields.read(values)),
            lambda run, call, monitor: view.show(run),
            [self.runs, *fields.inputs],
            view.column,
            view.outputs,
        )
        box.expand(lambda: gr.update(choices=run_choices()), outputs=self.runs, **QUIET)


def cache_box() -> None:
    with gr.Accordion("The cache", open=False) as box:
        contents = gr.Textbox(
            label="What it holds", interactive=False, elem_classes="mgt-code", elem_id="cache-contents"
        )
        button = gr.Button(
            "Clear the scores and checkpoints. Saved runs, paid replies and models stay.", elem_id="cache-clear"
        )
    box.expand(describe_cache, outputs=contents, **QUIET)
    button.click(clear_cache, **QUIET).then(describe_cache, outputs=contents, **QUIET)
