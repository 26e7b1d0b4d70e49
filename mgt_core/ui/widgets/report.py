"""A saved evaluation's report, drawn in the page."""

from itertools import groupby
from pathlib import Path

import gradio as gr

from mgt_core.contracts.events import silent
from mgt_core.report.page import chapters_of, fragment, pieces
from mgt_core.store.evaluations import REPORT, TABLES, Evaluation
from mgt_core.store.predictions import PREDICTIONS
from mgt_core.store.runs import SUMMARY
from mgt_core.ui.jobs import Values
from mgt_core.ui.widgets.panel import downloadable
from mgt_core.workflows.compare import open_run

_FILES = (REPORT, PREDICTIONS, SUMMARY, *(f"{TABLES}/{name}" for name in ("results.csv", "tables.md", "tables.tex")))
_WITHHELD = (
    "The summary.json and predictions.csv of this run still hold texts, so they are not offered here. Under “Past "
    "runs”, tick “With texts” to get them as they are, or “No texts” to get a copy for sharing."
)


class ReportView:
    """The report, with buttons to download its files."""

    def __init__(self, name: str) -> None:
        self._shown = gr.State()
        """The run's folder, whether its texts were asked for, and when it was made, as a folder can be used again."""
        with gr.Column(visible=False, elem_id=f"{name}-report") as self.column:
            with gr.Row(elem_classes="mgt-presets"):
                gr.Markdown("Download", elem_classes="mgt-caption")
                self._downloads = {
                    file: gr.DownloadButton(Path(file).name, size="sm", scale=0, min_width=0) for file in _FILES
                }

            def draw(shown: tuple[str, bool, str] | None) -> None:
                if not shown:
                    return
                run, withheld = open_run(Path(shown[0]), silent(), with_texts=shown[1])
                if withheld:
                    gr.HTML(fragment("outcome", "", [_WITHHELD]), padding=False)
                for kind, group in groupby(pieces(run, chapters_of(run, silent())), type):
                    if kind is str:
                        gr.HTML(f'<div class="mgt">{"".join(map(str, group))}</div>', padding=False)
                    else:
                        for piece in group:
                            gr.Plot(piece[1], show_label=False, elem_classes=["mgt-wide", f"evaluate-{piece[0]}"])

            gr.render(self._shown, [self._shown.change], show_progress="hidden")(draw)
        self.outputs = [self._shown, *self._downloads.values()]

    def show(self, run: Evaluation) -> Values:
        """The updates that show this run. A stored file that holds texts is offered only if they were asked for."""
        with_texts = bool(run.summary.config.get("with_texts"))
        withheld = not with_texts and open_run(run.path, silent())[1]
        shown: Values = {self._shown: (str(run.path), with_texts, run.summary.started)}
        for file, button in self._downloads.items():
            offered = not (withheld and file in (PREDICTIONS, SUMMARY))
            copy = downloadable(button, run.path / file, f"{run.path.name}-{Path(file).name}") if offered else None
            shown[button] = gr.update(value=copy, visible=offered)
        return shown
