"""A saved evaluation's report, drawn in the app from the same pieces as its page."""

from itertools import groupby
from pathlib import Path

import gradio as gr

from mgt_core.contracts.events import silent
from mgt_core.report.page import chapters_of, pieces
from mgt_core.store.evaluations import REPORT, TABLES, Evaluation
from mgt_core.store.predictions import PREDICTIONS
from mgt_core.store.runs import SUMMARY
from mgt_core.ui.jobs import Values
from mgt_core.ui.panel import download

_FILES = (REPORT, PREDICTIONS, SUMMARY, *(f"{TABLES}/{name}" for name in ("results.csv", "tables.md", "tables.tex")))


class ReportView:
    def __init__(self, elem_id: str) -> None:
        self._folder = gr.State()
        with gr.Column(visible=False, elem_id=f"{elem_id}-report") as self.column:
            with gr.Row(elem_classes="mgt-presets"):
                gr.Markdown("Download", elem_classes="mgt-caption")
                self._downloads = {
                    name: gr.DownloadButton(Path(name).name, size="sm", scale=0, min_width=0) for name in _FILES
                }

            def draw(folder: str | None) -> None:
                if not folder:
                    return
                run = Evaluation.read(Path(folder))
                for name, group in groupby(pieces(run, chapters_of(run, silent())), lambda piece: piece.name):
                    own = list(group)
                    if not name:
                        gr.HTML(f'<div class="mgt">{"".join(piece.html for piece in own)}</div>', padding=False)
                    for piece in own if name else ():
                        gr.Plot(piece.figure, show_label=False, elem_classes=f"{elem_id}-{name}")

            gr.render(self._folder, [self._folder.change], show_progress="hidden")(draw)
        self.outputs = [self._folder, *self._downloads.values()]

    def show(self, run: Evaluation) -> Values:
        shown: Values = {self._folder: str(run.path)}
        for name, button in self._downloads.items():
            shown |= download(button, run.path / name)
        return shown
