"""Puts the tabs together, passes each one's output on to the next, and serves the page."""

import os
from typing import Any

import gradio as gr

from mgt_core.contracts import InputError
from mgt_core.data.formats.decoding import MAX_STREAMED_BYTES
from mgt_core.report.page import fragment
from mgt_core.ui.attack import AttackTab
from mgt_core.ui.build import BuildTab
from mgt_core.ui.demo import DemoTab
from mgt_core.ui.evaluate import EvaluateTab
from mgt_core.ui.jobs import QUIET, Values
from mgt_core.ui.sources import data_choices, detector_choices
from mgt_core.ui.train import TrainTab

_HOUR = 3600
_QUEUE_LENGTH = 64
_CSS = ".gradio-container { max-width: 76rem !important; width: 100% !important; margin: auto; }"


def create_app(*, public: bool = False) -> gr.Blocks:
    """The app, with no model loaded yet.

    A local app reads any file and runs any model that its user names. A `public` one is for strangers: it has
    the Demo alone, with a fixed choice of models.
    """
    app = gr.Blocks(title="MGT Lab", analytics_enabled=False, delete_cache=(_HOUR, 24 * _HOUR))
    with app:
        gr.HTML(fragment("style") + fragment("masthead"))
        with gr.Tab("Demo"):
            demo = DemoTab(public)
        if not public:
            _add_workbench(app, demo)
    app.queue(api_open=False, max_size=_QUEUE_LENGTH)
    return app


def _add_workbench(app: gr.Blocks, demo: DemoTab) -> None:
    with gr.Tab("Build"):
        build = BuildTab()
    with gr.Tab("Attack"):
        attack = AttackTab()
    with gr.Tab("Train"):
        train = TrainTab()
    with gr.Tab("Evaluate"):
        evaluate = EvaluateTab()
    data = [tab.data.dropdown for tab in (build, attack, train, evaluate)]
    pickers = [evaluate.detectors, demo.detector, train.detector]

    def offer(now: Values, chosen: Values) -> Values:
        """List all that the workspace holds, and select these values."""
        choices: dict[Any, Any] = {dropdown: data_choices(now[dropdown]) for dropdown in data}
        choices |= {picker.dropdown: detector_choices(picker.names) for picker in pickers}
        updates = {dropdown: gr.update(choices=listed) for dropdown, listed in choices.items()}
        return updates | {key: updates.get(key, gr.update()) | {"value": value} for key, value in chosen.items()}

    def after_build(now: Values) -> Values:
        return offer(now, dict.fromkeys(data[1:], now[build.output]))

    def after_attack(now: Values) -> Values:
        # The file holds the attacked texts, so Evaluate need not make any.
        return offer(now, dict.fromkeys(data[2:], now[attack.output]) | {evaluate.attacks.dropdown: []})

    def after_train(now: Values) -> Values:
        path, compared = now[train.output], evaluate.detectors.dropdown
        return offer(now, {compared: [path, *now[compared]], demo.detector.dropdown: [path]})

    def after_evaluate(now: Values) -> Values:
        folders = now[evaluate.output]
        return offer(now, {demo.detector.dropdown: folders[:1]} if folders else {})

    outputs = [*data, *(picker.dropdown for picker in pickers), evaluate.attacks.dropdown]
    inputs: set[Any] = {*data, evaluate.detectors.dropdown}
    app.load(lambda now: offer(now, {}), inputs, outputs, **QUIET)
    for output, hand_on in (
        (build.output, after_build),
        (attack.output, after_attack),
        (train.output, after_train),
        (evaluate.output, after_evaluate),
    ):
        output.change(hand_on, {*inputs, output}, outputs, **QUIET)


def launch(*, port: int | None = None, share: bool = False, public: bool = False) -> None:
    """Serve until interrupted. An app that others can reach, by a share link or as a Space, is always public."""
    space = os.environ.get("SYSTEM") == "spaces" and "SPACE_ID" in os.environ
    public = public or share or space
    try:
        create_app(public=public).launch(
            # Only a public app may follow GRADIO_SERVER_NAME to another address.
            server_name=None if public else "127.0.0.1",
            server_port=port,
            share=share,
            theme=gr.themes.Default(primary_hue="blue").set(block_info_text_color="*neutral_500"),
            css=_CSS,
            footer_links=[],
            max_file_size=1 if public else MAX_STREAMED_BYTES,
            run_history=False,
            enable_monitoring=False,
            mcp_server=False,
            ssr_mode=False,
        )
    except OSError as error:
        if "empty port" not in str(error):
            raise
        raise InputError(f"Port {port or 7860} is in use: choose another with --port.") from error
