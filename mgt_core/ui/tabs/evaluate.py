"""The Evaluate tab."""

from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from mgt_core.contracts import Monitor
from mgt_core.store.detectors import SHIPPED_PREFIX
from mgt_core.store.evaluations import Evaluation
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import EXAMPLE_CHOICE, run_choices, shelf
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.tabs.tools import PastRuns, ReportView, Scorer, cache_box
from mgt_core.ui.tabs.train import FITTING_SECTIONS
from mgt_core.ui.widgets.data_picker import DataPicker
from mgt_core.ui.widgets.method_pickers import AttackPicker, PluginPicker, groups_of
from mgt_core.workflows.calls import Call, listed
from mgt_core.workflows.config import DEFAULT_ATTACK, DEFAULT_DETECTOR, DEFAULT_DETECTORS

_SECTIONS = {
    "Attacks and the defence": ("defend", "sensitivity", "attack_humans", "variants", "defend_also"),
    "Damage": ("damage", "similarity_floor", "embedder", "perplexity_model"),
    "Groups, transfer and the report": ("by", "transfer", "base_rate", "with_texts", "no_texts"),
    **FITTING_SECTIONS,
}


class MoreData:
    names: Sequence[str] = ("further", "train")

    def __init__(self) -> None:
        shared: dict[str, Any] = {"value": [], "multiselect": True, "allow_custom_value": True, "min_width": 280}
        with gr.Accordion("Further data sets", open=False), gr.Row():
            self._further = gr.Dropdown(
                [EXAMPLE_CHOICE],
                label="Also test on",
                info="Each is reported apart.",
                elem_id="evaluate-further",
                **shared,
            )
            info = "By default, each data set's own training split."
            self._train = gr.Dropdown(
                [EXAMPLE_CHOICE], label="Fit on", info=info, max_choices=1, elem_id="evaluate-train", **shared
            )
        self.inputs: list[Any] = [self._further, self._train]

    def read(self, values: Values) -> dict[str, Any]:
        return {"further": listed(values[self._further]), "train": next(iter(listed(values[self._train])), None)}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {self._further: listed(keywords["data"])[1:], self._train: listed(keywords.get("train"))}


class EvaluateTab(Tab):
    title, verb = "Evaluate", "evaluate"
    presets = {
        "Eight quick detectors": {"attacks": [DEFAULT_ATTACK]},
        "Every one-pass detector": {"detectors": ["@fast"]},
        "Attacked and defended": {"attacks": ["typo", "homoglyph", "synonym", DEFAULT_ATTACK], "defend": True},
        "The Demo's detector, as shipped": {"detectors": [SHIPPED_PREFIX + DEFAULT_DETECTOR], "split": "none"},
    }

    def __init__(self, host: Host) -> None:
        super().__init__(
            host,
            "Compare detectors on the test split, clean and attacked. Thresholds are fixed on the training split.",
        )
        self.data, self.more_data = self.add(DataPicker(host, "Data", "evaluate-data")), self.add(MoreData())
        self.offer_presets()
        plugins, usual = host.methods("detectors"), DEFAULT_DETECTORS
        more = [SHIPPED_PREFIX + DEFAULT_DETECTOR, *shelf(), *groups_of(plugins, "detectors")]
        info = "Pick methods or trained detectors. You can also type a spec, such as log-rank:max_tokens=256."
        self.detectors = self.add(
            PluginPicker(host, "detectors", plugins, usual, "evaluate-detectors", info=info, default=usual, more=more)
        )
        info = "Attacked texts that the data already holds are tested too."
        self.attacks = self.add(AttackPicker(host, [DEFAULT_ATTACK], "evaluate-attacks", info))
        self.more_settings(_SECTIONS)
        self.actions(
            "Evaluate",
            "Press Evaluate. The report appears here, with its tables and figures to download.",
            "The scores so far are cached. Press Evaluate to go on from there.",
        )
        self._view = ReportView("evaluate")
        self._past = PastRuns(host, self._view)
        Scorer(host, self.inputs, self.keywords)
        if not host.public:
            cache_box()
        self.connect(self._view.column, [*self._view.outputs, self._past.runs])

    def keywords(self, values: Values) -> dict[str, Any]:
        keywords = super().keywords(values)
        return keywords | {"data": [keywords["data"], *further]} if (further := keywords.pop("further")) else keywords

    def show(self, run: Evaluation, call: Call, monitor: Monitor) -> Values:
        return self._view.show(run) | {self._past.runs: gr.update(choices=run_choices())}
