"""The Build tab."""

from collections.abc import Sequence

import gradio as gr

from mgt_core.contracts import HUMAN, MACHINE, Monitor, Record
from mgt_core.report.attack_tables import mark_changes
from mgt_core.report.figures.distributions import length_histogram
from mgt_core.report.page import fragment
from mgt_core.store.builds import DATA
from mgt_core.ui.jobs import Values
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.widgets.forms import Fields, Together
from mgt_core.ui.widgets.panel import JobPanel, ResultBox
from mgt_core.ui.widgets.pickers import DataPicker, describe_reading
from mgt_core.workflows.build import BuildResult
from mgt_core.workflows.calls import Call, Saved
from mgt_core.workflows.config import DataConfig

_PREVIEW_PAIRS = 3
# Small enough for a first click on a CPU, and large enough to train and test on.
_START = {"limit": 20, "split": "6:2:2"}
_SECTIONS = {
    "Splits, and mixed or edited texts": ("split", "share", "degree"),
    "Sampling and lengths. To try several values, put commas between them.": (
        *("temperature", "top_p", "top_k", "repetition_penalty"),
        *("min_words", "max_words", "generation_seed"),
    ),
    "Escaping detection, and watermarks": ("evasion", "style", "watermark"),
    "Your own prompt, and how texts are cut": ("template", "prefix_words", "keep_prefix", "untrimmed"),
    "Servers. A key is read from OPENAI_API_KEY or MGT_API_KEY.": ("concurrency", "timeout", "retries", "extra_body"),
}


class BuildTab(Tab):
    """Pairs human texts with machine texts, or converts a data set."""

    title, verb = "Build", "build"
    about = (
        "Make a data set to train and test detectors on. For each human text, a language model writes one of the same "
        "length and layout."
    )
    hint = "Press Build. The pairs and their audit appear here, and are offered in Attack, Train and Evaluate."
    kept = "The finished pairs are kept. Press Build to go on from there."
    presets = {
        "Continue 20 texts": _START,
        "Rewrite and polish": _START | {"mode": ["rewrite", "polish"]},
        "Three temperatures": _START | {"temperature": [0.5, 0.8, 1.2]},
        "Mixed texts": _START | {"mode": ["ending", "sentences"]},
        "Four degrees of editing": _START | {"mode": ["edit"]},
        "Every text": {},
    }

    def lay_out(self) -> None:
        host = self.host
        self.introduce()
        self.data = self.add(DataPicker(host, "Human texts", "build-data"))
        self.offer_presets()
        self.fields("generator", "mode", "limit", start=_START)
        self.more_settings(_SECTIONS, _START)
        self.actions()
        self._saved = ResultBox(self.name, "data set")
        with self._saved.column:
            self._pairs = gr.HTML(padding=False, elem_id="build-pairs")
            self._audit = gr.HTML(padding=False, elem_id="build-audit")
            self._lengths = gr.Plot(show_label=False, elem_id="build-lengths")
        self.connect(self._saved.column)
        self._add_converter()

    def show(self, result: BuildResult, call: Call, monitor: Monitor) -> Values:
        summary, records = result.summary, result.dataset.records
        humans = {record.group: record.text for record in reversed(records) if record.label == HUMAN}
        machines = [record for record in records if record.label == MACHINE][:_PREVIEW_PAIRS]
        pairs = [_marked(humans[record.group], record) for record in machines]
        sentence = f"Built {summary.pairs:,} pairs as {result.path.name}, now chosen in Attack, Train and Evaluate."
        message = self.host.message(sentence, monitor.warnings)
        return self._saved.offer(result.path / DATA, message, f"{result.path.name}.jsonl") | {
            self._audit: fragment("audit", summary.audit),
            self._lengths: summary.audit and length_histogram(summary.audit),
            self._pairs: fragment("pairs", "Human", (machines[0].author_class or "machine").capitalize(), pairs),
        }

    def _add_converter(self) -> None:
        """Add a tool that saves the chosen data as JSON Lines, as `mgt data --out` does."""
        with gr.Accordion("Convert, sample or clean the data instead", open=False):
            fields = Fields(self.host, DataConfig, ("limit", "seed", "defend", "defend_also", "out"), "convert")
            hint = "Saves the data above as JSON Lines, with the columns and the cleaning that are chosen there."
            panel, box = JobPanel(self.host, "convert", "Save as a data set", hint), ResultBox("convert", "data set")

        def show(saved: Saved, call: Call, monitor: Monitor) -> Values:
            defence = f"{saved.result.defence.sentence} " if saved.result.defence else ""
            sentence = f"{defence}Saved as {saved.path.name}, now chosen in Attack, Train and Evaluate."
            message = describe_reading(saved.result, self.host) + self.host.message(sentence)
            return box.offer(saved.path, message)

        form = Together(self.data, fields)
        panel.connect("data", form.read, show, form.inputs, box, fill=form.show)


def _marked(human: str, partner: Record) -> Sequence[Sequence[tuple[str, object]]]:
    """The two texts as runs, with a mark on the machine's passages or on the edits."""
    if partner.author_class == "edited":
        return mark_changes(human, partner.text)
    runs = [(partner.text[span.start : span.end], span.label == "machine" and "machine") for span in partner.spans]
    return [(human, False)], runs or [(partner.text, False)]
