"""A saved evaluation's report, drawn in the app from the same pieces as its page."""

from itertools import groupby
from pathlib import Path

import gradio as gr

from mgt_core.contracts.events import silent
from mgt_core.report.page import chapters_of, fragment, pieces
from mgt_core.store.evaluations import REPORT, TABLES, Evaluation
from mgt_core.store.predictions import PREDICTIONS
from mgt_core.store.runs import SUMMARY
from mgt_core.ui.jobs import Values
from mgt_core.ui.panel import download
from mgt_core.workflows.compare import open_run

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
