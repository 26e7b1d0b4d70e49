"""Jobs: work on a thread, and the buttons, status line and log that stream it to the page.

Gradio's own cancelling never interrupts a function, so Stop asks the workflow's monitor instead.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from mgt_core.contracts import Cancelled, Event, Message, Monitor, Progress
from mgt_core.contracts.events import duration
from mgt_core.models.costs import memory_in_use
from mgt_core.models.runtime import typed_keys
from mgt_core.report.page import fragment
from mgt_core.ui.host import Host
from mgt_core.ui.sources import packed
from mgt_core.workflows.study import Call

Values = dict[Any, Any]
"""Components with their values, or with updates to them."""

_LOG_LINES = 500
_MEASURED_SECONDS = 2
QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
"""For every listener: it is no part of the API, and draws no spinner over its outputs."""
Show = Callable[[Any, Call, Monitor], Values]
PANELS: ContextVar[list["JobPanel"]] = ContextVar("panels")
"""The panels of the tab that is being laid out."""
_REFRESH_SECONDS = 0.25
_SCROLL = "() => document.querySelector('#%s textarea:not(:hover, :focus)')?.scrollTo(0, 1e9)"


class _Job:
    """One click on a Run button: its thread, and its log, progress and result for whichever page asks."""

    def __init__(self, host: Host, plan: Callable[[Values], Call], show: Show, values: Values) -> None:
        self.monitor = Monitor(self._note)
        self.call: Call | None = None
        self.result: Values | None = None
        self.error: str | None = None
        self.lines: deque[str] = deque(maxlen=_LOG_LINES)
        self._host, self._ahead = host, 0
        self._began, self._ended = time.monotonic(), 0.0
        self._progress: Progress | None = None
        self._first_step = (0.0, 0)
        self.thread = threading.Thread(target=copy_context().run, args=(self._run, plan, show, values), daemon=True)
        self.thread.start()

    @property
    def seconds(self) -> int:
        return int((self._ended or time.monotonic()) - self._began)

    def _wait_behind(self, ahead: int) -> None:
        self._ahead = ahead

    def _note(self, event: Event) -> None:
        if isinstance(event, Message):
            self._write(f"Warning: {event.text}" if event.level == "warning" else event.text)
        elif isinstance(event, Progress):
            if 0 < event.done == event.total and event != self._progress:
                self._write(f"{event.task}: all {event.total:,} done.")
            last = self._progress
            # The first steps are left out of the pace, as they hold the loading of models and all that was cached.
            if not last or (last.task, last.total) != (event.task, event.total) or not 0 < last.done <= event.done:
                self._first_step = (time.monotonic(), event.done)
            self._progress = event

    def _write(self, text: str) -> None:
        self.lines.append(f"{self.seconds // 60}:{self.seconds % 60:02}  {self._host.shown(text)}")

    def _run(self, plan: Callable[[Values], Call], show: Show, values: Values) -> None:
        # A password box stands in for the environment variable that its label names.
        keys = {box.label: key for box, key in values.items() if getattr(box, "type", "") == "password"}
        try:
            with typed_keys(keys):
                self.call = plan(values)
                self.result = show(self._host.run(self.call, self.monitor, self._wait_behind), self.call, self.monitor)
        except Cancelled:
            self._write("Stopped.")
        except Exception as error:  # noqa: BLE001 - on a thread, nobody else could tell the user
            self.error = self._host.explain(error)
            self._write(f"Error: {self.error}")
        self._ended = time.monotonic()

    def outcome(self, kept: str) -> str:
        """HTML that says how the job ended. `kept` says what a stopped job leaves."""
        if self.error:
            return fragment("outcome", f"Failed after {self.seconds} s.", [self.error])
        if self.result is None:
            return fragment("outcome", f"Stopped after {self.seconds} s. {kept}", [])
        return fragment("outcome", f"Finished after {self.seconds} s.", [])

    def status(self) -> str:
        """HTML for a running job: its progress, the time left, and the memory in use."""
        held = (f"{name}: {used / 1e9:.1f} of {total / 1e9:.0f} GB" for name, (used, total) in memory_in_use().items())
        sentence, done, total = "Working.", 0, 0
        if self._ahead:
            sentence = f"Waiting for {self._ahead} other {'jobs' if self._ahead > 1 else 'job'}."
        elif (step := self._progress) and step.done < step.total:
            (began, first), done, total = self._first_step, step.done, step.total
            spent, left = time.monotonic() - began, ""
            if done > first and spent > _MEASURED_SECONDS:
                left = f", {duration(spent / (done - first) * (total - done))} left"
            sentence = f"{step.task}: {done:,} of {total:,}{left}."
        return fragment("progress", sentence, done, total, f"{self.seconds} s · memory on {', '.join(held)}")


class JobPanel:
    """Run and Stop buttons, a status line and a log. `hint` is the first status; `kept` says what Stop leaves."""

    def __init__(self, host: Host, name: str, label: str, hint: str = "", kept: str = "", main: bool = False) -> None:
        PANELS.get().append(self)
        with gr.Row(elem_classes="mgt-actions") as row:
            variant: Any = "primary" if main else "secondary"
            self.run = gr.Button(label, variant=variant, scale=3, min_width=140, elem_id=f"{name}-run")
            self.stop = gr.Button("Stop", interactive=False, min_width=80, elem_id=f"{name}-stop")
        self.problem = gr.HTML(padding=False, elem_id=f"{name}-problem")
        self.status = gr.HTML(fragment("hint", hint), padding=False, elem_id=f"{name}-status")
        with gr.Accordion("Log", open=main and name != "demo", visible=False) as self._log_box:
            self.log = gr.Textbox(
                label="Log", container=False, lines=6, max_lines=6, interactive=False, elem_id=f"{name}-log"
            )
        self.folds = [row.parent] if isinstance(row.parent, gr.Accordion) else []
        self._host, self._kept = host, kept
        self._jobs: dict[str | None, _Job] = {}  # by browser session; a gr.State cannot hold a thread
        self._unseen: list[_Job] = []

    def connect(
        self,
        verb: str,
        read: Callable[[Values], dict[str, Any]],
        show: Show,
        inputs: Iterable[Any],
        results: gr.Column,
        outputs: Iterable[Any] = (),
        live: Callable[[Monitor], Values] | None = None,
    ) -> None:
        """On a click, run the verb with the keywords that `read` finds in the `inputs`, and `show` its result.

        `results` is hidden until then, so that an old result never stands beside an error. `show` may update the
        components directly inside it, and the further `outputs`. `live` gives updates while it runs.
        """
        self._results, self._live = results, live or (lambda monitor: {})
        outputs = [*(child for child in results.children if isinstance(child, Component)), *outputs]
        self._outputs = [self.run, self.stop, self.problem, self.status, self._log_box, self.log, results, *outputs]

        def start(values: Values, request: gr.Request) -> Iterator[Values]:
            job = _Job(self._host, lambda values: self._host.plan(verb, read(values)), show, values)
            self._unseen = [] if self._host.public else [*self._unseen[-7:], job]
            yield from self._follow(job, request.session_hash)

        def stop(request: gr.Request) -> None:
            if job := self._jobs.get(request.session_hash):
                job.monitor.log("Stopping at the end of this batch.")
                job.monitor.cancel()

        self.stop.click(stop, **QUIET)
        self.log.change(None, js=_SCROLL % self.log.elem_id, **QUIET)
        self._then_mark_seen(self.run.click(start, set(inputs), self._outputs, **QUIET))

    def unseen(self) -> _Job | None:
        """On a local app, the last job whose end no page has shown."""
        return self._unseen[-1] if self._unseen else None

    def follow_unseen(self, after: Any) -> None:
        """Once the event `after` has happened, show the progress and result of the `unseen` job."""

        def follow(request: gr.Request) -> Iterator[Values]:
            yield from self._follow(job, request.session_hash) if (job := self.unseen()) else [gr.skip()]

        self._then_mark_seen(after.then(follow, outputs=self._outputs, **QUIET))

    def _then_mark_seen(self, following: Any) -> None:
        """Forget a job once a page has shown its end. Only a page that is still open sends this event."""

        def seen(request: gr.Request) -> None:
            if (job := self._jobs.get(request.session_hash)) and not job.thread.is_alive():
                self._unseen = [other for other in self._unseen if other is not job]
                del self._jobs[request.session_hash]

        if not self._host.public:
            following.then(seen, **QUIET)

    def _follow(self, job: _Job, session: str | None) -> Iterator[Values]:
        self._jobs[session] = job
        try:
            yield self._state(job, running=True) | {self._results: gr.update(visible=False), self.problem: ""}
            while job.thread.is_alive():
                yield self._state(job, running=True)
                job.thread.join(_REFRESH_SECONDS)
            shown = {self._results: gr.update(visible=job.result is not None), self.problem: ""}
            yield self._state(job, running=False) | shown | (job.result or {})
        finally:
            if self._host.public:  # reached early when the page is closed, and then nobody could fetch the result
                job.monitor.cancel()
                self._jobs.pop(session, None)

    def _state(self, job: _Job, running: bool) -> Values:
        """The whole state of the panel, and not only what changed, as a busy page can skip an update."""
        lines = job.lines.copy()
        return self._live(job.monitor) | {
            self.run: gr.update(interactive=not running),
            self.stop: gr.update(interactive=running),
            self.status: job.status() if running else job.outcome(self._kept),
            self.log: "\n".join(lines),
            self._log_box: gr.update(visible=bool(lines)),
        }


def downloadable(button: gr.DownloadButton, path: Path) -> str | None:
    """A copy of what a workflow wrote, as the button's value. Only this copy is served, never the workspace."""
    return button.move_resource_to_block_cache(packed(path))


class ResultBox:
    """A hidden column with a job's message, and a button to download what it `saves`. More can be added to it."""

    def __init__(self, name: str, saves: str = "") -> None:
        with gr.Column(visible=False) as self.column:
            self.message = gr.HTML(padding=False, elem_id=f"{name}-outcome")
            if saves:
                self._button = gr.DownloadButton(f"Download the {saves}", elem_id=f"{name}-download")

    def offer(self, path: Path, message: str) -> Values:
        """Offer the file or folder for download, below the HTML of `message`."""
        return {self.message: message, self._button: downloadable(self._button, path)}
