"""Serves the tabs and the API, with each request to a public app confined to its visitor."""

import html
import json
import os
import re
import threading
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.events import api
from gradio.processing_utils import save_file_to_cache
from gradio.utils import get_upload_folder
from gradio_client import utils as client_utils
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mgt_core.contracts import InputError, Monitor, registry
from mgt_core.contracts.events import silent
from mgt_core.data.formats.decoding import MAX_STREAMED_BYTES
from mgt_core.report.advice import REWORD
from mgt_core.report.page import fragment
from mgt_core.store.files import VISITOR_LIMITS
from mgt_core.ui import sources
from mgt_core.ui.hand_over import HandOver
from mgt_core.ui.host import Host
from mgt_core.ui.job_list import JobList
from mgt_core.ui.labels import with_field_names
from mgt_core.ui.queues import VISITOR_ADDRESS, visitor_address
from mgt_core.ui.sources import Limits
from mgt_core.ui.tabs.attack import AttackTab
from mgt_core.ui.tabs.build import BuildTab
from mgt_core.ui.tabs.demo import DemoTab
from mgt_core.ui.tabs.evaluate import EvaluateTab
from mgt_core.ui.tabs.train import TrainTab
from mgt_core.ui.zero_gpu import is_zero_gpu

Json = dict[str, Any]
_WAITING_EVENTS = 1024
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")
_SPARE_THREADS, _SESSIONS = 40, 500
_FORM_BYTES = 1_000_000
# Gradio's other routes can fetch an address, or write a session's texts to disk.
_USED_ROUTES = re.compile(
    r"(info|openapi\.json|startup-events|app_id|cancel|reset|upload|upload_progress)/?$|(queue|heartbeat|call)/|file=(?!\w\w+:)"
)
# Gradio serves this font itself, but its default weight has no Latin letters.
_FONT: Any = [gr.themes.LocalFont("Source Sans Pro", weights=(400, 700)), "ui-sans-serif", "system-ui", "sans-serif"]
_THEME = gr.themes.Default(primary_hue="blue", font=_FONT).set(
    block_info_text_color="*neutral_500",
    block_info_text_color_dark="*neutral_400",
    block_title_text_color="*body_text_color",
    block_title_text_color_dark="*body_text_color",
    block_title_text_weight="600",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_hover="*primary_700",
    checkbox_border_color="*neutral_400",
    checkbox_border_color_dark="*neutral_500",
    layout_gap="*spacing_xl",
)


class Api:
    """A method for each endpoint. Its signature and docstring are shown to callers."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def register(self) -> None:
        """Add the endpoints to the app that is being built."""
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
        answers, monitor = self._run("detect", {"texts": [text]}, options)
        return self._reply({"detections": [one.to_json() for one in answers], "failures": answers.failures}, monitor)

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
        if (path := sources.workspace_path(str(name), saved=True)) is None:
            raise InputError("There is no such result in your workspace: give a name that /workspace lists.")
        copy = str(sources.packed(path)) if path.is_dir() else save_file_to_cache(path, get_upload_folder())
        return gr.FileData(path=copy, orig_name=f"{path.name}.zip" if path.is_dir() else path.name)

    def workspace(self) -> Json:
        """The names of the data sets, trained detectors and runs that you can use."""
        detectors = sources.detector_choices(sources.operator_detectors())
        offered = {"data": sources.data_choices(), "detectors": detectors, "runs": sources.run_choices()}
        return {kind: [name for _, name in choices] for kind, choices in offered.items()}

    def methods(self) -> Json:
        """The detectors and attacks on offer, and the limits of a public app."""
        limits = self._host.limits and self._host.limits.model_dump(mode="json")
        return {kind: list(self._host.methods(kind)) for kind in ("detectors", "attacks")} | {"limits": limits}


def create_app(*, public: bool = False, plugins: Sequence[str | Path] = ()) -> gr.Blocks:
    """The app, with no model loaded yet. `plugins` are Python files that register your own methods.

    A local app reads any file and runs any model that its user names. A `public` one is for strangers, and the app of
    a Hugging Face Space always is.
    """
    paths = list(map(Path, plugins))
    registry.load_files(paths)
    in_space = (os.environ.get("SYSTEM") == "spaces" and "SPACE_ID" in os.environ) or is_zero_gpu()
    host = Host(Limits.from_environment() if public or in_space else None, paths)
    app = App(host)
    with app:
        gr.HTML(fragment("style") + fragment("masthead", host.limits and host.limits.describe()), padding=False)
        tabs: list[Any] = []
        with gr.Tabs() as bar:
            for kind in (DemoTab, BuildTab, AttackTab, TrainTab, EvaluateTab):
                with gr.Tab(kind.title, id=kind.verb):
                    tabs.append(kind(host))
        hand_over = HandOver(tabs, refresh_on=[app.load, bar.change])
        if not host.public:
            JobList(host, [panel for tab in tabs for panel in tab.panels], hand_over, app)
        Api(host).register()
    # Jobs wait in the host's queues, where the page can say so and Stop works, rather than in Gradio's queue.
    app.queue(api_open=False, max_size=_WAITING_EVENTS, default_concurrency_limit=None)
    return app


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
    try:
        app = create_app(public=public or share, plugins=plugins)
        app.launch(server_port=port, share=share, auth=(user, password) if user and password else None)
    except OSError as error:
        if "empty port" not in str(error):
            raise
        raise InputError(f"Port {port or 7860} is in use: choose another with --port.") from error


class _RouteFilter:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        _, is_api, route = scope.get("path", "").partition("/gradio_api/")
        refused = is_api and not _USED_ROUTES.match(route)
        await (PlainTextResponse("Not found.", 404) if refused else self._app)(scope, receive, send)


def _refuse_address(file: dict[str, Any]) -> dict[str, Any]:
    """Refuse a file that is given as a URL, which Gradio would download."""
    if client_utils.is_http_url_like(file["path"]):
        raise InputError("This server fetches no address: upload the file itself.")
    return file


class App(gr.Blocks):
    """The page, with safe defaults for `launch`, and with errors that give no text away."""

    def __init__(self, host: Host) -> None:
        self.host = host
        expiry = max(1, int(60 * host.limits.expiry_minutes)) if host.limits else 24 * 3600
        super().__init__(title="MGT Lab", analytics_enabled=False, delete_cache=(min(600, expiry), expiry))

    def launch(self, **options: Any) -> Any:  # type: ignore[override]
        """Takes the keywords of `gradio.Blocks.launch`. Only a public app may be reached from elsewhere."""
        limits = self.host.limits
        defaults: dict[str, Any] = {
            "server_name": None if limits else "127.0.0.1",
            "share": False,
            "height": 900,
            "theme": _THEME,
            "css": (files("mgt_core.ui") / "app.css").read_text(encoding="utf-8"),
            "footer_links": ["api", "settings"],
            "max_file_size": limits.upload_bytes if limits else MAX_STREAMED_BYTES,
            "max_threads": _SPARE_THREADS + 3 * (limits.queue if limits else _SPARE_THREADS),
            "state_session_capacity": _SESSIONS,
            **dict.fromkeys(("run_history", "enable_monitoring", "mcp_server", "ssr_mode"), False),
        }
        if limits:
            largest = max(limits.upload_bytes, 12 * limits.characters) + _FORM_BYTES
            guards = [Middleware(_RouteFilter), Middleware(RequestBodyLimitMiddleware, max_body_size=largest)]
            defaults["app_kwargs"] = {"middleware": guards}
        options = defaults | {name: value for name, value in options.items() if value is not None}
        if not limits and (options["share"] or options["server_name"] not in _LOOPBACK):
            raise InputError("A local app reads any file of yours: to serve others, use create_app(public=True).")
        if self.host.visitors:
            threading.Thread(target=self.host.visitors.sweep_forever, daemon=True).start()
        return super().launch(**options)

    async def process_api(self, block_fn: Any, inputs: list[Any], *rest: Any, **options: Any) -> dict[str, Any]:
        """Every event passes here, and so does each step of one that streams."""
        visitors = self.host.visitors
        token = VISITOR_LIMITS.set(visitors.visitor_limits(options.get("session_hash")) if visitors else None)
        is_api = (self.fns[block_fn] if isinstance(block_fn, int) else block_fn).api_visibility == "public"
        words = REWORD.set(str if is_api else with_field_names)
        try:
            if visitors:
                if (request := options.get("request")) and request.client:
                    forwarded = ",".join(request.headers.getlist("x-forwarded-for"))
                    VISITOR_ADDRESS.set(visitor_address(request.client.host, forwarded))
                client_utils.traverse(inputs, _refuse_address, client_utils.is_file_obj)
            return await super().process_api(block_fn, inputs, *rest, **options)
        except gr.Error as error:
            error.print_exception = not visitors  # Gradio's own quote what was sent
            raise
        except Exception as error:  # noqa: BLE001 - Gradio would log its message, and show none
            # A page shows the message as HTML.
            raise gr.Error(html.escape(self.host.explain(error), quote=False), print_exception=False) from None
        finally:
            REWORD.reset(words)
            VISITOR_LIMITS.reset(token)
