"""The Build tab."""

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, Monitor
from mgt_core.data.text import count_words
from mgt_core.report.figures import class_histogram
from mgt_core.report.page import fragment
from mgt_core.store.builds import DATA
from mgt_core.ui.forms import Fields
from mgt_core.ui.jobs import JobPanel, Values, download
from mgt_core.ui.sources import data_picker
from mgt_core.workflows.build import build
from mgt_core.workflows.config import BuildConfig

_PREVIEW_PAIRS = 5
# Small enough for a first click on a CPU, and large enough to train and test on.
_START = {"limit": 20, "split": "6:2:2"}


class BuildTab:
    def __init__(self) -> None:
        gr.Markdown("Pair each human text with a machine text that follows the same opening and is as long.")
        self.data = data_picker("Human texts", "build-data")
        self._main = Fields(BuildConfig, ("generator", "limit", "split"), "build", _START)
        with gr.Accordion("Sampling, lengths and hardware", open=False):
            names = (
                "temperature",
                "top_p",
                "top_k",
                "min_words",
                "max_words",
                "seed",
                "device",
                "dtype",
                "batch_size",
            )
            self._more = Fields(BuildConfig, names, "build")
        panel = JobPanel("build", "Build")
        with gr.Column(visible=False) as results:
            self._outcome = gr.HTML(elem_id="build-outcome")
            self._lengths = gr.Plot(show_label=False, elem_id="build-lengths")
            self._pairs = gr.HTML(elem_id="build-pairs")
            self._download = gr.DownloadButton("Download the data set", elem_id="build-download")
        self.output = gr.State()
        inputs = [self.data, *self._main.inputs, *self._more.inputs]
        outputs = [self._outcome, self._lengths, self._pairs, self._download, self.output]
        panel.connect(self._run, inputs, results, outputs)

    def _run(self, values: Values, monitor: Monitor) -> Values:
        result = build(values[self.data] or "", monitor=monitor, **self._main.read(values), **self._more.read(values))
        humans, machines = ([r.text for r in result.dataset if r.label == label] for label in (HUMAN, MACHINE))
        words = ([count_words(text) for text in texts] for texts in (humans, machines))
        sentence = f"Built {len(humans):,} pairs as {result.path.name}, now chosen in Attack, Train and Evaluate."
        pairs = list(zip(humans, machines, strict=True))[:_PREVIEW_PAIRS]
        return download(self._download, result.path / DATA) | {
            self._outcome: fragment("outcome", sentence, result.summary.warnings),
            self._lengths: class_histogram(next(words), next(words), "Lengths", "Words"),
            self._pairs: fragment("pairs", "Human", "Machine", [([(h, False)], [(m, False)]) for h, m in pairs]),
            self.output: str(result.path),
        }
