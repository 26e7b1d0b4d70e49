"""The Evaluate tab."""

from collections.abc import Mapping, Sequence, Set
from functools import partial
from typing import Any

import gradio as gr

from mgt_core.contracts import Monitor
from mgt_core.contracts.settings import DETECTION
from mgt_core.store.evaluations import Evaluation
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.sources import EXAMPLE_CHOICE, operator_detectors, run_choices
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.tabs.train import FITTING_SECTIONS
from mgt_core.ui.tabs.vendor import VendorAudit
from mgt_core.ui.widgets.forms import Fields
from mgt_core.ui.widgets.panel import QUIET, JobPanel, ResultBox
from mgt_core.ui.widgets.pickers import AttackPicker, DataPicker, PluginPicker, TaskPicker, groups_of
from mgt_core.ui.widgets.report import ReportView
from mgt_core.workflows.cache import clear_cache, describe_cache
from mgt_core.workflows.calls import Call, Saved, listed
from mgt_core.workflows.config import (
    DEFAULT_ATTACK,
    DEFAULT_DETECTOR,
    DEFAULT_DETECTORS,
    TASK_DETECTORS,
    CompareConfig,
    ScoreConfig,
)

_SECTIONS = {
    "Attacks and the defence": ("defend", "sensitivity", "attack_humans", "variants", "defend_also"),
    "The worst attack, and how much an attack damages the text": (
        "worst_case",
        "damage_budget",
        "damage",
        "similarity_floor",
        "embedder",
        "perplexity_model",
    ),
    "Groups, transfer and the report": ("by", "leave_out", "transfer", "base_rate", "with_texts", "no_texts"),
    **FITTING_SECTIONS,
}


class _MoreData:
    """A form for further data sets to test on, and for another one to fit on."""

    names: Sequence[str] = ("further", "train")

    def __init__(self) -> None:
        shared: dict[str, Any] = {"value": [], "multiselect": True, "allow_custom_value": True, "min_width": 280}
        dropdown = partial(gr.Dropdown, [EXAMPLE_CHOICE], **shared)
        gr.Markdown("**Further data sets**")
        with gr.Row():
            self._further = dropdown(
                label="Also test on", info="Each gets its own results.", elem_id="evaluate-further"
            )
            info = "By default, each data set's own training split."
            self._train = dropdown(label="Train on", info=info, max_choices=1, elem_id="evaluate-train")
        self.inputs: list[Any] = [self._further, self._train]

    def read(self, values: Values) -> dict[str, Any]:
        return {"further": listed(values[self._further]), "train": next(iter(listed(values[self._train])), None)}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {self._further: listed(keywords["data"])[1:], self._train: listed(keywords.get("train"))}


class EvaluateTab(Tab):
    """Compares detectors and shows the report. Below it are the past runs, plain scoring and the cache."""

    title, verb = "Evaluate", "evaluate"
    about = (
        "Measure how many machine texts each detector catches, and how many human texts it flags by mistake. Each "
        "threshold is set on the training texts, and then tested on other texts."
    )
    hint = "Press Evaluate. The report appears here, with its tables and figures to download."
    kept = "The scores so far are cached. Press Evaluate to go on from there."
    presets = {
        "Eight quick detectors": {"attacks": [DEFAULT_ATTACK]},
        "Every fast detector": {"detectors": ["@fast"]},
        "Attacked and defended": {"attacks": ["typo", "homoglyph", "synonym", DEFAULT_ATTACK], "defend": True},
        "The Demo's detector, on every text": {"detectors": [DEFAULT_DETECTOR], "split": "none"},
    }

    def lay_out(self) -> None:
        with gr.Tabs(elem_classes="mgt-paths"):
            with gr.Tab("Compare detectors", id="compare"):
                self._lay_out_comparison()
            with gr.Tab("Audit a vendor", id="vendor"):
                self.vendor = VendorAudit(self.host)

    def _lay_out_comparison(self) -> None:
        host = self.host
        self.introduce()
        self.data = self.add(DataPicker(host, "Data", "evaluate-data"))
        self.offer_presets()
        task = self.add(TaskPicker(host, self.data, "evaluate-task"))
        plugins, usual = host.methods("detectors"), DEFAULT_DETECTORS
        more = [DEFAULT_DETECTOR, *operator_detectors(), *groups_of(plugins, "detectors")]
        info = "Pick from the list. You can also type a name with parameters, such as log-rank:max_tokens=256."
        self.detectors = self.add(PluginPicker(host, "detectors", plugins, usual, "evaluate-detectors", info, more))
        task.suggest(self.detectors, {name: list(detectors) for name, detectors in TASK_DETECTORS.items()})
        info = "Each disguises the machine texts, to see whether they are still caught."
        self.attacks = self.add(AttackPicker(host, [DEFAULT_ATTACK], "evaluate-attacks", info))
        self.more_settings(_SECTIONS, first=self._add_more_data)
        self.actions()
        self._view = ReportView(self.name)
        self.connect(self._view.column, *self._view.outputs)
        _add_past_runs(host, self._view, self.panel.made.change)
        _add_scorer(self)
        if not host.public:
            _add_cache_box()

    def _add_more_data(self) -> None:
        self.more_data = self.add(_MoreData())

    def fill(self, keywords: Mapping[str, Any], kept: Set[str] = frozenset()) -> Values:
        return super().fill({"detectors": TASK_DETECTORS[keywords.get("task", DETECTION)], **keywords}, kept)

    def keywords(self, values: Values) -> dict[str, Any]:
        keywords = super().keywords(values)
        return keywords | {"data": [keywords["data"], *further]} if (further := keywords.pop("further")) else keywords

    def show(self, run: Evaluation, call: Call, monitor: Monitor) -> Values:
        return self._view.show(run)


def _add_scorer(tab: Tab) -> None:
    """Add a tool that saves the scores of the tab's detectors on its data, as `mgt score` does."""
    with gr.Accordion("Scores alone, for data with or without labels", open=False):
        fields = Fields(tab.host, ScoreConfig, ("raid", "contact"), "score")
        hint = "Gives each text a score from each detector above, without a threshold or a verdict."
        panel, result = JobPanel(tab.host, "score", "Score", hint), ResultBox("score", "scores")

    def read(values: Values) -> dict[str, Any]:
        wanted = {"data", *ScoreConfig.model_fields} - {"out"}
        return {name: value for name, value in tab.keywords(values).items() if name in wanted} | fields.read(values)

    def show(saved: Saved, call: Call, monitor: Monitor) -> Values:
        sentence = f"Saved {len(saved.result):,} scores in {saved.path.name}."
        return result.offer(saved.path, tab.host.message(sentence, monitor.warnings))

    def fill(keywords: Mapping[str, Any]) -> Values:
        return tab.fill(keywords) | fields.show(keywords)

    panel.connect("score", read, show, [*tab.inputs, *fields.inputs], result, fill=fill)


def _add_past_runs(host: Host, view: ReportView, finished: Any) -> None:
    """Add a tool that opens or merges saved evaluations, as `mgt report` does. The event `finished` adds a run."""
    with gr.Accordion("Past runs", open=False) as box:
        info = "Open one, or compare several in a report of their own. It appears above."
        runs = gr.Dropdown(
            [], label="Runs", info=info, multiselect=True, allow_custom_value=True, elem_id="compare-runs"
        )
        fields = Fields(host, CompareConfig, ("by", "with_texts", "no_texts", "seed", "out"), "compare")
        panel = JobPanel(host, "compare", "Open or compare", "Each finished evaluation is listed here.")

    def read(values: Values) -> dict[str, Any]:
        return {"runs": values[runs]} | fields.read(values)

    def fill(keywords: Mapping[str, Any]) -> Values:
        return {runs: gr.update(choices=run_choices(), value=keywords["runs"])} | fields.show(keywords)

    inputs = [runs, *fields.inputs]
    panel.connect("report", read, lambda run, *_: view.show(run), inputs, view.column, view.outputs, fill=fill)
    gr.on([box.expand, finished, panel.made.change], lambda: gr.update(choices=run_choices()), None, runs, **QUIET)


def _add_cache_box() -> None:
    with gr.Accordion("The cache", open=False) as box:
        held = gr.Textbox(label="What it holds", interactive=False, elem_classes="mgt-code", elem_id="cache-contents")
        gr.Markdown("Clearing it deletes the scores and checkpoints. Saved runs, paid replies and models stay.")
        button = gr.Button("Clear the cache", elem_classes="mgt-download", elem_id="cache-clear")
    box.expand(describe_cache, outputs=held, **QUIET)
    button.click(clear_cache, **QUIET).then(describe_cache, outputs=held, **QUIET)
