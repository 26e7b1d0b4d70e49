"""The Attack tab."""

from collections.abc import Mapping, Sequence

import gradio as gr

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.records import attack_facts, has_failed
from mgt_core.report.changes import mark_changes
from mgt_core.report.page import fragment
from mgt_core.ui.attack_picker import AttackPicker
from mgt_core.ui.data_picker import DataPicker
from mgt_core.ui.forms import HARDWARE_OPTIONS, Fields
from mgt_core.ui.jobs import JobPanel, Values, download
from mgt_core.workflows.attack import attack, try_attacks
from mgt_core.workflows.config import AttackConfig
from mgt_core.workflows.examples import SAMPLE_TEXT

_PREVIEW_PER_ATTACK = 2
_PREVIEWED_ATTACKS = 30


class AttackTab:
    def __init__(self) -> None:
        gr.Markdown(
            "**Attacks are for testing detectors,** not for passing machine text off as a person's. This adds "
            "disguised copies of the machine texts, and keeps every original."
        )
        self.data = DataPicker("Data", "attack-data")
        self._attacks = AttackPicker("attack-attacks", opened=True)
        with gr.Accordion("Variants, damage and hardware", open=False):
            names = ("variants", "damage", "attack_humans", "all_splits", "limit", *HARDWARE_OPTIONS)
            self._options = Fields(AttackConfig, names, "attack")
        settings = [*self._attacks.inputs, *self._options.inputs]
        with gr.Accordion("Try them on one text", open=False):
            self._text = gr.Textbox(SAMPLE_TEXT, label="Text", lines=3, max_lines=10, elem_id="try-text")
            trial = JobPanel("try", "Try", log_open=False, variant="secondary")
            with gr.Column(visible=False) as tried:
                self._example = gr.HTML(elem_id="try-example")
        trial.connect(self._try, [self._text, *settings], tried, [self._example])
        panel = JobPanel("attack", "Attack")
        with gr.Column(visible=False) as results:
            self._outcome = gr.HTML(elem_id="attack-outcome")
            self._preview = gr.HTML(elem_id="attack-preview")
            self._download = gr.DownloadButton("Download the data set", elem_id="attack-download")
        self.output = gr.State()
        outputs = [self._outcome, self._preview, self._download, self.output]
        panel.connect(self._run, [*self.data.inputs, *settings], results, outputs)

    def _settings(self, values: Values) -> Values:
        if not (attacks := self._attacks.specs(values)):
            raise InputError("No attack is chosen: choose at least one.")
        return {"attacks": attacks} | self._options.read(values)

    def _try(self, values: Values, monitor: Monitor) -> Values:
        copies = try_attacks(text := str(values[self._text] or ""), monitor=monitor, **self._settings(values))
        previews = _previews(copies, {copy.base_id: text for copy in copies})
        return {self._example: fragment("outcome", "", monitor.warnings) + previews}

    def _run(self, values: Values, monitor: Monitor) -> Values:
        result = attack(**self.data.read(values), monitor=monitor, **self._settings(values))
        made = sum(not has_failed(copy) for copy in result.attacked)
        sentence = f"Saved {made:,} attacked texts in {result.path.name}. It is now chosen in Train and Evaluate."
        return download(self._download, result.path) | {
            self._outcome: fragment("outcome", sentence, monitor.warnings) + fragment("damage", result.summaries),
            self._preview: _previews(result.attacked, {record.id: record.text for record in result.dataset}),
            self.output: str(result.path),
        }


def _previews(copies: Sequence[Record], originals: Mapping[str | None, str]) -> str:
    """Each attack's first copies beside their clean forms, the changed ones first."""
    previews, shown = [], [copy for copy in copies if not has_failed(copy)]
    for name in list(dict.fromkeys(copy.attack for copy in shown))[:_PREVIEWED_ATTACKS]:
        own = sorted((c for c in shown if c.attack == name), key=lambda c: attack_facts(c)["status"] != "changed")
        rows = [mark_changes(originals[copy.base_id], copy.text) for copy in own[:_PREVIEW_PER_ATTACK]]
        previews.append(fragment("pairs", "Clean", name, rows))
    return "".join(previews)
