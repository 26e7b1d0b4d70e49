"""The Evaluate tab."""

from collections.abc import Mapping, Sequence, Set
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import Monitor
from mgt_core.contracts.events import silent
from mgt_core.contracts.settings import DETECTION
from mgt_core.report.page import chapters_of, fragment, pieces
from mgt_core.store.evaluations import REPORT, TABLES, Evaluation
from mgt_core.store.predictions import PREDICTIONS
from mgt_core.store.runs import SUMMARY
from mgt_core.ui.host import Host
from mgt_core.ui.sources import EXAMPLE_CHOICE, operator_detectors, run_choices
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.tabs.train import FITTING_SECTIONS
from mgt_core.ui.widgets.forms import Fields
from mgt_core.ui.widgets.panel import QUIET, JobPanel, ResultBox, Values, downloadable
from mgt_core.ui.widgets.pickers import AttackPicker, DataPicker, PluginPicker, TaskPicker, groups_of
from mgt_core.workflows.cache import clear_cache, describe_cache
from mgt_core.workflows.compare import open_run
from mgt_core.workflows.config import (
    DEFAULT_ATTACK,
    DEFAULT_DETECTOR,
    DEFAULT_DETECTORS,
    TASK_DETECTORS,
    CompareConfig,
    ScoreConfig,
)
from mgt_core.workflows.study import Call, Saved, listed

_SECTIONS = {
    "Attacks and the defence": ("defend", "sensitivity", "attack_humans", "variants", "defend_also"),
    "Damage and the worst case": (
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
_FILES = (REPORT, PREDICTIONS, SUMMARY, *(f"{TABLES}/{name}" for name in ("results.csv", "tables.md", "tables.tex")))
_WITHHELD = (
    "The summary.json and predictions.csv of this run still hold texts, so they are not offered here. Under Past runs, "
    "tick With texts to get them as they are, or No texts to get a copy for sharing."
)


class _MoreData:
    """A form for further data sets to test on, and for another one to fit on."""

    names: Sequence[str] = ("further", "train")

    def __init__(self) -> None:
        shared: dict[str, Any] = {"value": [], "multiselect": True, "allow_custom_value": True, "min_width": 280}
        dropdown = partial(gr.Dropdown, [EXAMPLE_CHOICE], **shared)
        with gr.Accordion("Further data sets", open=False), gr.Row():
            self._further = dropdown(label="Also test on", info="Each is reported apart.", elem_id="evaluate-further")
            info = "By default, each data set's own training split."
            self._train = dropdown(label="Fit on", info=info, max_choices=1, elem_id="evaluate-train")
        self.inputs: list[Any] = [self._further, self._train]

    def read(self, values: Values) -> dict[str, Any]:
        return {"further": listed(values[self._further]), "train": next(iter(listed(values[self._train])), None)}

    def show(self, keywords: Mapping[str, Any]) -> Values:
        return {self._further: listed(keywords["data"])[1:], self._train: listed(keywords.get("train"))}


class EvaluateTab(Tab):
    """Compares detectors and shows the report. Below it are the past runs, plain scoring and the cache."""

    title, verb = "Evaluate", "evaluate"
    about = "Compare detectors on the test split, clean and attacked. Thresholds are fixed on the training split."
    hint = "Press Evaluate. The report appears here, with its tables and figures to download."
    kept = "The scores so far are cached. Press Evaluate to go on from there."
    presets = {
        "Eight quick detectors": {"attacks": [DEFAULT_ATTACK]},
        "Every one-pass detector": {"detectors": ["@fast"]},
        "Attacked and defended": {"attacks": ["typo", "homoglyph", "synonym", DEFAULT_ATTACK], "defend": True},
        "The Demo's detector, as shipped": {"detectors": [DEFAULT_DETECTOR], "split": "none"},
    }

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.data, self.more_data = self.add(DataPicker(host, "Data", "evaluate-data")), self.add(_MoreData())
        self.offer_presets()
        task = self.add(TaskPicker(host, self.data, "evaluate-task"))
        plugins, usual = host.methods("detectors"), DEFAULT_DETECTORS
        more = [DEFAULT_DETECTOR, *operator_detectors(), *groups_of(plugins, "detectors")]
        info = "Pick methods or trained detectors. You can also type a spec, such as log-rank:max_tokens=256."
        self.detectors = self.add(PluginPicker(host, "detectors", plugins, usual, "evaluate-detectors", info, more))
        task.suggest(self.detectors, {name: list(detectors) for name, detectors in TASK_DETECTORS.items()})
        info = "Attacked texts that the data already holds are tested too."
        self.attacks = self.add(AttackPicker(host, [DEFAULT_ATTACK], "evaluate-attacks", info))
        self.more_settings(_SECTIONS)
        self.actions()
        self._view = _ReportView()
        self._runs = _add_past_runs(host, self._view)
        _add_scorer(self)
        if not host.public:
            _add_cache_box()
        self.connect(self._view.column, *self._view.outputs, self._runs)

    def fill(self, keywords: Mapping[str, Any], kept: Set[str] = frozenset()) -> Values:
        return super().fill({"detectors": TASK_DETECTORS[keywords.get("task", DETECTION)], **keywords}, kept)

    def keywords(self, values: Values) -> dict[str, Any]:
        keywords = super().keywords(values)
        return keywords | {"data": [keywords["data"], *further]} if (further := keywords.pop("further")) else keywords

    def show(self, run: Evaluation, call: Call, monitor: Monitor) -> Values:
        return self._view.show(run) | {self._runs: gr.update(choices=run_choices())}


class _ReportView:
    """A saved evaluation's report, drawn in the page, with buttons to download its files."""

    def __init__(self) -> None:
        self._shown = gr.State()
        """The run's folder, and whether its texts were asked for."""
        with gr.Column(visible=False, elem_id="evaluate-report") as self.column:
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
                for kind, group in groupby(pieces(run, chapters_of(run, silent())), type):
                    if kind is str:
                        gr.HTML(f'<div class="mgt">{"".join(map(str, group))}</div>', padding=False)
                    else:
                        for piece in group:
                            gr.Plot(piece[1], show_label=False, elem_classes=f"evaluate-{piece[0]}")

            gr.render(self._shown, [self._shown.change], show_progress="hidden")(draw)
        self.outputs = [self._shown, *self._downloads.values()]

    def show(self, run: Evaluation) -> Values:
        """The updates that show this run. A stored file that holds texts is offered only if they were asked for."""
        with_texts = bool(run.summary.config.get("with_texts"))
        withheld = not with_texts and open_run(run.path, silent())[1]
        shown: Values = {self._shown: (str(run.path), with_texts)}
        for name, button in self._downloads.items():
            offered = not (withheld and name in (PREDICTIONS, SUMMARY))
            shown[button] = gr.update(value=downloadable(button, run.path / name) if offered else None, visible=offered)
        return shown


def _add_scorer(tab: Tab) -> None:
    """Add a tool that saves the scores of the tab's detectors on its data, as `mgt score` does."""
    with gr.Accordion("Scores alone, for data with or without labels", open=False):
        fields = Fields(tab.host, ScoreConfig, ("raid", "contact"), "score")
        hint = "Gives each record a score from each detector above. Nothing is fitted."
        panel, result = JobPanel(tab.host, "score", "Score", hint), ResultBox("score", "scores")

    def read(values: Values) -> dict[str, Any]:
        wanted = {"data", *ScoreConfig.model_fields} - {"out"}
        return {name: value for name, value in tab.keywords(values).items() if name in wanted} | fields.read(values)

    def show(saved: Saved, call: Call, monitor: Monitor) -> Values:
        sentence = f"Saved {len(saved.result):,} scores in {saved.path.name}."
        return result.offer(saved.path, tab.host.message(sentence, monitor.warnings))

    panel.connect("score", read, show, [*tab.inputs, *fields.inputs], result.column)


def _add_past_runs(host: Host, view: _ReportView) -> gr.Dropdown:
    """Add a tool that opens or merges saved evaluations, as `mgt report` does. It gives the dropdown of runs."""
    with gr.Accordion("Past runs", open=False, elem_classes="mgt-tool") as box:
        info = "Open one, or compare several in a report of their own. It appears above."
        runs = gr.Dropdown(
            [], label="Runs", info=info, multiselect=True, allow_custom_value=True, elem_id="compare-runs"
        )
        fields = Fields(host, CompareConfig, ("by", "with_texts", "no_texts", "seed", "out"), "compare")
        panel = JobPanel(host, "compare", "Open or compare", "Each finished evaluation is listed here.")

    def read(values: Values) -> dict[str, Any]:
        return {"runs": values[runs]} | fields.read(values)

    panel.connect("report", read, lambda run, *_: view.show(run), [runs, *fields.inputs], view.column, view.outputs)
    box.expand(lambda: gr.update(choices=run_choices()), outputs=runs, **QUIET)
    return runs


def _add_cache_box() -> None:
    with gr.Accordion("The cache", open=False) as box:
        held = gr.Textbox(label="What it holds", interactive=False, elem_classes="mgt-code", elem_id="cache-contents")
        label = "Clear the scores and checkpoints. Saved runs, paid replies and models stay."
        button = gr.Button(label, elem_id="cache-clear")
    box.expand(describe_cache, outputs=held, **QUIET)
    button.click(clear_cache, **QUIET).then(describe_cache, outputs=held, **QUIET)
