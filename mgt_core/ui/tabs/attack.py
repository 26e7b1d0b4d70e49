"""The Attack tab."""

from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, Monitor, Record
from mgt_core.contracts.records import attack_facts, has_failed
from mgt_core.report.attack_tables import damage_table, mark_changes
from mgt_core.report.page import fragment
from mgt_core.ui.jobs import Values
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.widgets.panel import JobPanel, ResultBox
from mgt_core.ui.widgets.pickers import AttackPicker, DataPicker
from mgt_core.workflows.attack import SAMPLE_TEXT, AttackResult
from mgt_core.workflows.calls import Call
from mgt_core.workflows.config import DEFAULT_ATTACK

_PREVIEW_PER_ATTACK = 2
_PREVIEWED_ATTACKS = 30
_SECTIONS = {
    "Which texts": ("variants", "limit", "attack_humans", "all_splits", "min_words"),
    "How much an attack damages the text": ("damage", "embedder", "perplexity_model"),
}


class AttackTab(Tab):
    """Adds attacked copies to a data set, or tries the attacks on one text."""

    title, verb = "Attack", "attack"
    about = (
        "**Attacks are for testing detectors,** not for passing machine text off as a person's. This adds "
        "disguised copies of the machine texts in the test split, and keeps every original."
    )
    hint = "Press Attack. The changed texts appear here, and are offered in Train and Evaluate."
    kept = "What a model has rewritten is cached. Press Attack to go on from there."
    presets = {
        "Invisible characters": {"attacks": [DEFAULT_ATTACK]},
        "Four quick edits": {"attacks": ["typo", "homoglyph", "synonym", DEFAULT_ATTACK]},
        "Typos at three strengths": {"attacks": ["typo:rate=[0.02,0.1,0.3]"]},
        "Paraphrase 10 texts": {"attacks": ["paraphrase-llm"], "damage": ["similarity"], "limit": 10},
        "The RAID benchmark's attacks, on 10 texts": {"attacks": ["@raid"], "limit": 10},
    }

    def lay_out(self) -> None:
        host = self.host
        self.introduce()
        self.data = self.add(DataPicker(host, "Data", "attack-data"))
        self.offer_presets()
        info = "Each attack makes its own copies. A name that starts with @ stands for a set of attacks."
        self.add(AttackPicker(host, [DEFAULT_ATTACK], "attack-attacks", info))
        with gr.Accordion("Try them on one text", open=False):
            self._text = gr.Textbox(SAMPLE_TEXT, label="Text", lines=3, max_lines=10, elem_id="try-text")
            trial = JobPanel(host, "try", "Try")
            self._tried = ResultBox("try")
        self.more_settings(_SECTIONS)
        self.actions()
        self._saved = ResultBox(self.name, "data set")
        with self._saved.column:
            self._preview = gr.HTML(padding=False, elem_id="attack-preview")
        trial.connect("try", self._read_trial, self._show_trial, [self._text, *self.inputs], self._tried.column)
        self.connect(self._saved.column)

    def keywords(self, values: Values) -> dict[str, Any]:
        if not (keywords := super().keywords(values))["attacks"]:
            raise InputError("No attack is chosen: choose one from the list.")
        return keywords

    def _read_trial(self, values: Values) -> dict[str, Any]:
        options = {key: value for key, value in self.keywords(values).items() if key not in (*self.data.names, "out")}
        return options | {"text": str(values[self._text] or "")}

    def _show_trial(self, copies: Sequence[Record], call: Call, monitor: Monitor) -> Values:
        previews = _previews(copies, {copy.base_id: call.inputs["text"] for copy in copies})
        return {self._tried.message: self.host.message("", monitor.warnings) + previews}

    def show(self, result: AttackResult, call: Call, monitor: Monitor) -> Values:
        sentence = f"{result.describe()} The file is now chosen in Train and Evaluate."
        message = self.host.message(sentence, monitor.warnings) + fragment("table", damage_table(result.summaries))
        return self._saved.offer(result.path, message) | {
            self._preview: _previews(result.attacked, {record.id: record.text for record in result.dataset}),
        }


def _previews(copies: Sequence[Record], originals: Mapping[str | None, str]) -> str:
    """Each attack's first copies beside their clean forms, the changed ones first."""
    previews, shown = [], [copy for copy in copies if not has_failed(copy)]
    for name in list(dict.fromkeys(copy.attack for copy in shown))[:_PREVIEWED_ATTACKS]:
        made = sorted((c for c in shown if c.attack == name), key=lambda c: attack_facts(c)["status"] != "changed")
        rows = [mark_changes(originals[copy.base_id], copy.text) for copy in made[:_PREVIEW_PER_ATTACK]]
        previews.append(fragment("pairs", "Original", name, rows))
    return "".join(previews)
