"""Puts the tabs together, names the API's endpoints, and serves the page. docs/api.md has examples."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.events import api
from gradio.processing_utils import save_file_to_cache
from gradio.utils import get_upload_folder

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.contracts.events import silent
from mgt_core.models.heap import share_one_heap
from mgt_core.report.page import fragment
from mgt_core.ui import sources
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Values
from mgt_core.ui.server import App, in_space
from mgt_core.ui.sources import Limits, data_choices, detector_choices
from mgt_core.ui.tabs.attack import AttackTab
from mgt_core.ui.tabs.base import Tab
from mgt_core.ui.tabs.build import BuildTab
from mgt_core.ui.tabs.demo import DemoTab
from mgt_core.ui.tabs.evaluate import EvaluateTab
from mgt_core.ui.tabs.train import TrainTab
from mgt_core.ui.widgets.panel import QUIET
from mgt_core.workflows.calls import listed

Json = dict[str, Any]
_WAITING_EVENTS = 1024


class Api:
    def __init__(self, host: Host) -> None:
        self._host = host

    def register(self) -> None:
        verbs = (self.detect, self.build, self.attack, self.train, self.score, self.evaluate, self.compare)
        for function in (*verbs, self.upload, self.download, self.workspace, self.methods):
            api(function, api_name=function.__name__)

    def _run(self, verb: str, inputs: Json, options: Json | None) -> tuple[Any, Monitor]:
        if not isinstance(options, dict | None):
            raise InputError("options must be a JSON object, whose keys are those of the Python function.")
        monitor = silent()
        return self._host.run(self._host.plan(verb, (options or {}) | inputs), monitor), monitor

    def _reply(self, content: Json, monitor: Monitor) -> Json:
        return dict(json.loads(self._host.shown(json.dumps(content | {"warnings": monitor.warnings}))))

    def _save(self, verb: str, inputs: Json, options: Json | None) -> Json:
        result, monitor = self._run(verb, inputs, options)
        summary = {"summary": result.summary.model_dump(mode="json")} if hasattr(result, "summary") else {}
        return self._reply({"name": sources.name_of(result.path)} | summary, monitor)

    def detect(self, text: str, options: Json | None = None) -> Json:
        """Judge a text. Gives the detections, the detectors that failed, and warnings."""
        found, monitor = self._run("detect", {"texts": [text]}, options)
        return self._reply({"detections": [each.to_json() for each in found], "failures": found.failures}, monitor)

    def build(self, data: str = "example", options: Json | None = None) -> Json:
        """Pair human texts with machine texts. Gives the new data set's name, warnings and its summary."""
        return self._save("build", {"data": data}, options)

    def attack(self, data: str = "example", options: Json | None = None) -> Json:
        """Add attacked copies, by the options' attacks. Gives the new data set's name, and warnings."""
        return self._save("attack", {"data": data}, options)

    def train(self, data: str = "example", options: Json | None = None) -> Json:
        """Calibrate or train the options' detector. Gives the trained detector's name, warnings and its summary."""
        return self._save("train", {"data": data}, options)

    def score(self, data: str = "example", options: Json | None = None) -> Json:
        """Score every record with the options' detectors. Gives the name of the file of scores, and warnings."""
        return self._save("score", {"data": data}, options)

    def evaluate(self, data: str = "example", options: Json | None = None) -> Json:
        """Compare detectors. Gives the run's name, warnings and its summary, which holds the results."""
        return self._save("evaluate", {"data": data}, options)

    def compare(self, runs: list[str], options: Json | None = None) -> Json:
        """Report on several evaluations together. Gives the new run's name, warnings and its summary."""
        return self._save("report", {"runs": runs}, options)

    def upload(self, file: gr.FileData) -> str:
        """Take a data file, and give the name to use for it."""
        given: Any = file
        return self._host.receive(str(given.get("path") if isinstance(given, dict) else given))

    def download(self, name: str) -> gr.FileData:
        """Fetch a file from the workspace, or a folder as a zip archive."""
        if (path := sources.own_path(str(name), saved=True)) is None:
            raise InputError("There is no such result in your workspace: give a name that /workspace lists.")
        copy = str(sources.packed(path)) if path.is_dir() else save_file_to_cache(path, get_upload_folder())
        return gr.FileData(path=copy, orig_name=path.name + ".zip" * path.is_dir())

    def workspace(self) -> Json:
        """The names of the data sets, trained detectors and runs that you can use."""
        found = (sources.data_choices(), sources.detector_choices(sources.shelf()), sources.run_choices())
        return {k: [name for _, name in each] for k, each in zip(("data", "detectors", "runs"), found, strict=True)}

    def methods(self) -> Json:
        """The detectors and attacks on offer, and the limits of a public app."""
        limits = self._host.limits and self._host.limits.model_dump(mode="json")
        return {kind: list(self._host.methods(kind)) for kind in ("detectors", "attacks")} | {"limits": limits}


def create_app(*, public: bool = False, plugins: Sequence[str | Path] = ()) -> gr.Blocks:
    """The app, with no model loaded yet. `plugins` are Python files that register your own methods.

    A local app reads any file and runs any model that its user names. A `public` one is for strangers, and the app of
    a Hugging Face Space always is.
    """
    files = [Path(each) for each in plugins]
    registry.load_files(files)
    host = Host(Limits.from_environment() if public or in_space() else None, files)
    app = App(host)
    with app:
        gr.HTML(fragment("style") + fragment("masthead", host.limits and host.limits.describe()), padding=False)
        tabs: list[Any] = []
        with gr.Tabs() as bar:
            for kind in (DemoTab, BuildTab, AttackTab, TrainTab, EvaluateTab):
                with gr.Tab(kind.title, id=kind.verb):
                    tabs.append(kind(host))
        _hand_on(app, bar, *tabs)
        if not host.public:
            _find_jobs_again(app, bar, tabs)
        Api(host).register()
    # Jobs wait in the host's lanes, where the page can say so and Stop works, rather than in Gradio's queue.
    app.queue(api_open=False, max_size=_WAITING_EVENTS, default_concurrency_limit=None)
    return app


def _find_jobs_again(app: gr.Blocks, bar: gr.Tabs, tabs: Sequence[Tab]) -> None:
    found = {panel: (gr.State(False), tab) for tab in tabs for panel in tab.panels}
    app.load(lambda: [bool(panel.unseen()) for panel in found], None, [state for state, _ in found.values()], **QUIET)
    for panel, (state, tab) in found.items():
        tab.find_again(panel, state, bar)


def _hand_on(
    app: gr.Blocks,
    bar: gr.Tabs,
    demo: DemoTab,
    build: BuildTab,
    attack: AttackTab,
    train: TrainTab,
    evaluate: EvaluateTab,
) -> None:
    data = [tab.data.dropdown for tab in (build, attack, train, evaluate)]
    pickers = [evaluate.detectors, demo.detectors, train.detector]
    compared = evaluate.detectors.dropdown

    def offer(chosen: Values) -> Values:
        """List all that the workspace holds, and select these values."""
        choices: dict[Any, Any] = dict.fromkeys([*data, *evaluate.more_data.inputs], data_choices())
        choices |= {picker.dropdown: detector_choices(picker.choices) for picker in pickers}
        updates = {dropdown: gr.update(choices=offered) for dropdown, offered in choices.items()}
        return updates | {key: updates.get(key, gr.update()) | {"value": value} for key, value in chosen.items()}

    def after_data(now: Values, name: str) -> Values:
        return offer(dict.fromkeys(data[1:], name))

    def after_attack(now: Values, name: str) -> Values:
        # The file holds the attacked texts, so Evaluate need not make any.
        return offer(dict.fromkeys(data[2:], name) | {evaluate.attacks.dropdown: []})

    def after_train(now: Values, name: str) -> Values:
        chosen = {compared: list(dict.fromkeys([name, *listed(now[compared])])), demo.detectors.dropdown: [name]}
        return offer(chosen) | {demo.choices: gr.update(open=True)}

    outputs = [
        *data,
        *evaluate.more_data.inputs,
        *(p.dropdown for p in pickers),
        evaluate.attacks.dropdown,
        demo.choices,
    ]
    gr.on([app.load, bar.change], lambda: offer({}), None, outputs, **QUIET)
    for made, then in (
        (build.output, after_data),
        (build.converter.output, after_data),
        (attack.output, after_attack),
        (train.output, after_train),
    ):
        made.change(lambda now, made=made, then=then: then(now, now[made]), {compared, made}, outputs, **QUIET)


def launch(
    *,
    port: int | None = None,
    share: bool = False,
    public: bool = False,
    user: str | None = None,
    password: str | None = None,
    plugins: Sequence[Path] = (),
) -> None:
    """Serve until interrupted. An app with a share link is always public."""
    user, password = user or os.environ.get("MGT_APP_USER"), password or os.environ.get("MGT_APP_PASSWORD")
    if bool(user) != bool(password):
        raise InputError("A login needs both a user name and a password: pass --user, and set MGT_APP_PASSWORD.")
    share_one_heap()
    try:
        app = create_app(public=public or share, plugins=plugins)
        app.launch(server_port=port, share=share, auth=(user, password) if user and password else None)
    except OSError as error:
        if "empty port" not in str(error):
            raise
        raise InputError(f"Port {port or 7860} is in use: choose another with --port.") from error
