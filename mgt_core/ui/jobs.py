"""Runs a workflow on a thread and streams its log, progress and result to the page.

Gradio's own cancelling never interrupts a function, so Stop asks the workflow's monitor instead.
"""

import html
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Final

import gradio as gr

from mgt_core.contracts import Cancelled, Event, InputError, Message, Monitor, Progress
from mgt_core.models.service import typed_keys
from mgt_core.report.page import fragment

Values = dict[Any, Any]
"""Components with their values, or with updates to them."""
Work = Callable[[Values, Monitor], Values]

QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
"""For every listener: it is no part of a public API, and draws no spinner over its outputs."""

_REFRESH_SECONDS = 0.25
_LOG_LINES = 500
_PASSWORD: Final = "password"
# One model job at a time: two would share cores and tokenizers, and spoil each other's timings.
_MODEL_LOCK = threading.Lock()


class Job:
    """One click on a Run button."""

    def __init__(self, work: Callable[[Monitor], Values]) -> None:
        self.monitor = Monitor(self._note)
        self.result: Values | None = None
        self.error: str | None = None
        self.progress: Progress | None = None
        self.lines: deque[str] = deque(maxlen=_LOG_LINES)
        self._began = time.monotonic()
        self.thread = threading.Thread(target=self._run, args=(work,), daemon=True)

    @property
    def seconds(self) -> int:
        return int(time.monotonic() - self._began)

    def _note(self, event: Event) -> None:
        if isinstance(event, Message):
            self._write("Warning: " * (event.level == "warning") + event.text)
        elif isinstance(event, Progress):
            if 0 < event.done == event.total and event != self.progress:
                self._write(f"{event.task}: all {event.total:,} done.")
            self.progress = event

    def _write(self, text: str) -> None:
        self.lines.append(f"{self.seconds // 60}:{self.seconds % 60:02}  {text}")

    def _wait_for_turn(self) -> None:
        if not _MODEL_LOCK.acquire(blocking=False):
            self._write("Waiting for another job to finish.")
            while not _MODEL_LOCK.acquire(timeout=_REFRESH_SECONDS):
                self.monitor.check()

    def _run(self, work: Callable[[Monitor], Values]) -> None:
        try:
            self._wait_for_turn()
            try:
                self.result = work(self.monitor)
            finally:
                _MODEL_LOCK.release()
        except Cancelled:
            self._write("Stopped.")
        except (InputError, OSError) as error:
            self.error = str(error)
        except Exception as error:  # on a thread, nobody else could tell the user
            logging.getLogger("mgt_core").exception("A job failed.")
            self.error = f"An unexpected {type(error).__name__} ended the job. The app's terminal has the details."
        if self.error:
            self._write(f"Error: {self.error}")

    def status(self) -> str:
        if not self.thread.is_alive():
            ending = "Finished" if self.result is not None else "Failed" if self.error else "Stopped"
            return fragment("outcome", f"{ending} after {self.seconds} s.", [self.error] if self.error else [])
        step = self.progress
        if step is None or step.done >= step.total:
            return fragment("progress", f"Working, {self.seconds} s so far.", 0, 0)
        return fragment("progress", f"{step.task}: {step.done:,} of {step.total:,}.", step.done, step.total)


class JobPanel:
    """A tab's Run and Stop buttons, status line and log."""

    def __init__(self, name: str, label: str, log_open: bool = True, variant: Any = "primary") -> None:
        with gr.Row():
            self.run = gr.Button(label, variant=variant, scale=3, elem_id=f"{name}-run")
            self.stop = gr.Button("Stop", interactive=False, elem_id=f"{name}-stop")
        self.status = gr.HTML(elem_id=f"{name}-status")
        with gr.Accordion("Log", open=log_open):
            self.log = gr.Textbox(
                label="Log", container=False, lines=4, max_lines=10, interactive=False, elem_id=f"{name}-log"
            )
        self._jobs: dict[str | None, Job] = {}  # by browser session; a gr.State cannot hold a thread

    def connect(
        self,
        work: Work,
        inputs: Iterable[Any],
        results: gr.Column,
        outputs: Iterable[Any],
        live: Callable[[Monitor], Values] = lambda monitor: {},
    ) -> None:
        """Run `work` on a click, and show what it returns.

        `results` is hidden until then, so that an old result never stands beside a new input or an error.
        `live` gives the updates to make while the work goes on.
        """

        def start(values: Values, request: gr.Request) -> Iterator[Values]:
            def run(monitor: Monitor) -> Values:
                with typed_keys({c.label: key for c, key in values.items() if getattr(c, "type", "") == _PASSWORD}):
                    return work(values, monitor)

            self._jobs[request.session_hash] = job = Job(run)
            job.thread.start()
            try:
                yield self._buttons(running=True) | {results: gr.update(visible=False)}
                while job.thread.is_alive():
                    yield self._view(job) | live(job.monitor)
                    job.thread.join(_REFRESH_SECONDS)
                shown = {} if job.result is None else job.result | {results: gr.update(visible=True)}
                yield self._view(job) | live(job.monitor) | self._buttons(running=False) | shown
                if job.error:
                    gr.Warning(html.escape(job.error), title="That did not work")
            finally:
                job.monitor.cancel()  # reached early when the page is closed
                self._jobs.pop(request.session_hash, None)

        def stop(request: gr.Request) -> None:
            if job := self._jobs.get(request.session_hash):
                job.monitor.log("Stopping at the end of this batch.")
                job.monitor.cancel()

        own = [self.run, self.stop, self.status, self.log, results]
        # Jobs wait for the model lock, where the log can say so and Stop works, rather than in Gradio's queue.
        self.run.click(start, set(inputs), [*own, *outputs], concurrency_limit=8, **QUIET)
        self.stop.click(stop, concurrency_limit=None, **QUIET)

    def _buttons(self, running: bool) -> Values:
        return {self.run: gr.update(interactive=not running), self.stop: gr.update(interactive=running)}

    def _view(self, job: Job) -> Values:
        return {self.status: job.status(), self.log: "\n".join(job.lines.copy())}


def key_field(variable: str, elem_id: str) -> gr.Textbox:
    """Among a job's inputs, it stands in for that environment variable while the job runs."""
    info = "It is neither logged nor saved. Left empty, the environment variable is read."
    return gr.Textbox(type=_PASSWORD, label=variable, info=info, interactive=True, elem_id=elem_id)


def download(button: gr.DownloadButton, path: Path) -> Values:
    """Offer a file that a workflow wrote. Only this copy is served, never the workspace."""
    return {button: button.move_resource_to_block_cache(path)}
