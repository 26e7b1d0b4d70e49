"""Gradio's app with safe defaults for serving, and with each request of a public one confined to its visitor."""

import html
import os
import re
from importlib.resources import files
from typing import Any

import gradio as gr
from gradio_client import utils as client_utils
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mgt_core.contracts import InputError
from mgt_core.data.formats.decoding import MAX_STREAMED_BYTES
from mgt_core.store.files import VISITOR_LIMITS
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import explain

_LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")
_SPARE_THREADS, _SESSIONS = 40, 500
_FORM_BYTES = 1_000_000
# Gradio's other routes can fetch an address, or write a session's texts to disk.
_USED_ROUTES = re.compile(
    r"(info|openapi\.json|startup-events|app_id|cancel|reset|upload|upload_progress)/?$|(queue|heartbeat|call)/|file=(?!\w\w+:)"
)


def in_space() -> bool:
    """Whether this process runs in a Hugging Face Space."""
    return os.environ.get("SYSTEM") == "spaces" and "SPACE_ID" in os.environ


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


def _theme() -> Any:
    """The app's colours and font. Gradio serves this font itself, but its default weight has no Latin letters."""
    font: Any = [gr.themes.LocalFont("Source Sans Pro", weights=(400, 700)), "ui-sans-serif", "system-ui", "sans-serif"]
    return gr.themes.Default(primary_hue="blue", font=font).set(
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
            "theme": _theme(),
            "css": (files(__package__) / "app.css").read_text(encoding="utf-8"),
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
            self.host.visitors.keep_sweeping()
        return super().launch(**options)

    async def process_api(self, block_fn: Any, inputs: list[Any], *rest: Any, **options: Any) -> dict[str, Any]:
        """Every event passes here, and so does each step of one that streams."""
        visitors = self.host.visitors
        token = VISITOR_LIMITS.set(visitors.visitor_limits(options.get("session_hash")) if visitors else None)
        try:
            if visitors:
                client_utils.traverse(inputs, _refuse_address, client_utils.is_file_obj)
            return await super().process_api(block_fn, inputs, *rest, **options)
        except gr.Error as error:
            error.print_exception = not visitors  # Gradio's own quote what was sent
            raise
        except Exception as error:  # noqa: BLE001 - Gradio would log its message, and show none
            # A page shows the message as HTML.
            raise gr.Error(html.escape(explain(error, self.host), quote=False), print_exception=False) from None
        finally:
            VISITOR_LIMITS.reset(token)
