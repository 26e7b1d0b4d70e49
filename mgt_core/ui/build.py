"""The Build tab."""

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, Monitor
from mgt_core.report.figures import length_histogram
from mgt_core.report.page import fragment
from mgt_core.store.builds import DATA
from mgt_core.ui.data_picker import DataPicker
from mgt_core.ui.forms import Fields
from mgt_core.ui.jobs import JobPanel, Values, download
from mgt_core.workflows.build import build
from mgt_core.workflows.config import BuildConfig

_PREVIEW_PAIRS = 5
# Small enough for a first click on a CPU, and large enough to train and test on.
_START = {"limit": 20, "split": "6:2:2"}
_SECTIONS = {
    "Sampling and lengths (several values with commas between them are a sweep)": (
        *("temperature", "top_p", "top_k", "repetition_penalty"),
        *("min_words", "max_words", "seed", "generation_seed"),
    ),
    "Your own prompt, and unfair pairs": ("template", "prefix_words", "keep_prefix", "untrimmed"),
    "Servers and hardware (a key is read from OPENAI_API_KEY or MGT_API_KEY)": (
        *("concurrency", "timeout", "retries", "extra_body"),
        *("device", "dtype", "quantization", "batch_size"),
    ),
}


class BuildTab:
    def __init__(self) -> None:
        gr.Markdown(
            "Give each human text a machine partner that is as long and is laid out alike. "
            "A build that was stopped resumes when you run it again."
        )
        self.data = DataPicker("Human texts", "build-data")
        self._fields = [Fields(BuildConfig, ("generator", "mode", "limit", "split"), "build", _START)]
        for title, names in _SECTIONS.items():
            with gr.Accordion(title, open=False):
                self._fields.append(Fields(BuildConfig, names, "build"))
        panel = JobPanel("build", "Build")
        with gr.Column(visible=False) as results:
            self._outcome = gr.HTML(elem_id="build-outcome")
            self._lengths = gr.Plot(show_label=False, elem_id="build-lengths")
            self._pairs = gr.HTML(elem_id="build-pairs")
            self._download = gr.DownloadButton("Download the data set", elem_id="build-download")
        self.output = gr.State()
        inputs = [*self.data.inputs, *(control for fields in self._fields for control in fields.inputs)]
        outputs = [self._outcome, self._lengths, self._pairs, self._download, self.output]
        panel.connect(self._run, inputs, results, outputs)

    def _run(self, values: Values, monitor: Monitor) -> Values:
        options = {name: value for fields in self._fields for name, value in fields.read(values).items()}
        result = build(**self.data.read(values), monitor=monitor, **options)
        summary, records = result.summary, result.dataset.records
        humans = {record.group: record.text for record in reversed(records) if record.label == HUMAN}
        machines = [record for record in records if record.label == MACHINE][:_PREVIEW_PAIRS]
        pairs = [([(humans[record.group], False)], [(record.text, False)]) for record in machines]
        sentence = f"Built {summary.pairs:,} pairs as {result.path.name}, now chosen in Attack, Train and Evaluate."
        return download(self._download, result.path / DATA) | {
            self._outcome: fragment("outcome", sentence, summary.warnings) + fragment("audit", summary.audit),
            self._lengths: summary.audit and length_histogram(summary.audit),
            self._pairs: fragment("pairs", "Human", "Machine", pairs),
            self.output: str(result.path),
        }
