"""Puts the tabs and the API together, and serves them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError, registry
from mgt_core.models.costs import tune_allocator
from mgt_core.report.page import fragment
from mgt_core.ui.app.api import Api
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

_WAITING_EVENTS = 1024


def create_app(*, public: bool = False, plugins: Sequence[str | Path] = ()) -> gr.Blocks:
    """The app, with no model loaded yet. `plugins` are Python files that register your own methods.

    A local app reads any file and runs any model that its user names. A `public` one is for strangers, and the app of
    a Hugging Face Space always is.
    """
    files = list(map(Path, plugins))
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
        _pass_results_on(app, bar, *tabs)
        if not host.public:
            _restore_jobs(app, bar, tabs)
        Api(host).register()
    # Jobs wait in the host's lanes, where the page can say so and Stop works, rather than in Gradio's queue.
    app.queue(api_open=False, max_size=_WAITING_EVENTS, default_concurrency_limit=None)
    return app


def _restore_jobs(app: gr.Blocks, bar: gr.Tabs, tabs: Sequence[Tab]) -> None:
    """When a page loads, have it follow the jobs whose end no page has shown yet."""
    waiting = {panel: tab.restore_job(panel, bar) for tab in tabs for panel in tab.panels}
    app.load(lambda: [bool(panel.unseen()) for panel in waiting], None, list(waiting.values()), **QUIET)


def _pass_results_on(
    app: gr.Blocks,
    bar: gr.Tabs,
    demo: DemoTab,
    build: BuildTab,
    attack: AttackTab,
    train: TrainTab,
    evaluate: EvaluateTab,
) -> None:
    """Select what one tab has made in the tabs that can use it."""
    data = [tab.data.dropdown for tab in (build, attack, train, evaluate)]
    detectors = {picker.dropdown: picker.choices for picker in (evaluate.detectors, demo.detectors, train.detector)}
    compared = evaluate.detectors.dropdown

    def offer(chosen: Values) -> Values:
        """List all that the workspace holds, and select these values."""
        choices: dict[Any, Any] = dict.fromkeys([*data, *evaluate.more_data.inputs], data_choices())
        choices |= {dropdown: detector_choices(methods) for dropdown, methods in detectors.items()}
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

    outputs = [*data, *evaluate.more_data.inputs, *detectors, evaluate.attacks.dropdown, demo.choices]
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
    tune_allocator(serving=True)
    try:
        app = create_app(public=public or share, plugins=plugins)
        app.launch(server_port=port, share=share, auth=(user, password) if user and password else None)
    except OSError as error:
        if "empty port" not in str(error):
            raise
        raise InputError(f"Port {port or 7860} is in use: choose another with --port.") from error
