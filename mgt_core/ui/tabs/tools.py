"""The smaller verbs, folded away at the foot of the tabs, and a saved report as the app draws it."""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import Monitor
from mgt_core.contracts.events import silent
from mgt_core.report.page import chapters_of, fragment, pieces
from mgt_core.store.evaluations import REPORT, TABLES, Evaluation
from mgt_core.store.predictions import PREDICTIONS
from mgt_core.store.runs import SUMMARY
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import name_of, run_choices
from mgt_core.ui.widgets.data_picker import DataPicker, describe_reading
from mgt_core.ui.widgets.forms import Fields
from mgt_core.ui.widgets.panel import QUIET, JobPanel, download
from mgt_core.workflows.cache import clear_cache, describe_cache
from mgt_core.workflows.calls import Call, Saved
from mgt_core.workflows.compare import open_run
from mgt_core.workflows.config import CompareConfig, DataConfig, ScoreConfig

_FILES = (REPORT, PREDICTIONS, SUMMARY, *(f"{TABLES}/{name}" for name in ("results.csv", "tables.md", "tables.tex")))
_WITHHELD = (
    "The summary.json and predictions.csv of this run still hold texts, so they are not offered here. Under Past runs, "
    "tick With texts to get them as they are, or No texts to get a copy for sharing."
)


class ReportView:
    def __init__(self, elem_id: str) -> None:
        self._shown = gr.State()
        """The run's folder, and whether its texts were asked for."""
        with gr.Column(visible=False, elem_id=f"{elem_id}-report") as self.column:
            with gr.Row(elem_classes="mgt-presets"):
                gr.Markdown("Download", elem_classes="mgt-caption")
                self._downloads = {
                    name: gr.DownloadButton(Path(name).name, size="sm", scale=0, min_width=0) for name in _FILES
                }

            def draw(shown: tuple[str, bool] | None) -> None:
                if not shown:
                    return
                run, withheld = open_run(Path(shown[0]), silent(), with_texts=shown[1])
                if withheld:
                    gr.HTML(fragment("outcome", "", [_WITHHELD]), padding=False)
                for name, group in groupby(pieces(run, chapters_of(run, silent())), lambda piece: piece.name):
                    own = list(group)
                    if not name:
                        gr.HTML(f'<div class="mgt">{"".join(piece.html for piece in own)}</div>', padding=False)
                    for piece in own if name else ():
                        gr.Plot(piece.figure, show_label=False, elem_classes=f"{elem_id}-{name}")

            gr.render(self._shown, [self._shown.change], show_progress="hidden")(draw)
        self.outputs = [self._shown, *self._downloads.values()]

    def show(self, run: Evaluation) -> Values:
        """A stored file that holds texts is offered only if they were asked for."""
        with_texts = bool(run.summary.config.get("with_texts"))
        withheld = not with_texts and open_run(run.path, silent())[1]
        shown: Values = {self._shown: (str(run.path), with_texts)}
        for name, button in self._downloads.items():
            offered = not (withheld and name in (PREDICTIONS, SUMMARY))
            file = download(button, run.path / name)[button] if offered else None
            shown[button] = gr.update(value=file, visible=offered)
        return shown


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
