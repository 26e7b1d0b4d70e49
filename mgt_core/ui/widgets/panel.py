"""The buttons, status line and log that start a job and stream it to the page, and the box for its result."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from mgt_core.contracts import InputError, Monitor
from mgt_core.report.page import fragment
from mgt_core.ui.history import JobRecord, stored_jobs
from mgt_core.ui.host import Host
from mgt_core.ui.jobs import Job, Show, Values
from mgt_core.ui.sources import name_of, packed
from mgt_core.workflows.reopen import reopen

QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "show_progress_on": []}
"""For every listener: it is no part of the API, and draws no spinner over its outputs.

Even a hidden spinner would cost time. At each step of each event, Gradio visits every component that has ever had one.
"""
PANELS: ContextVar[list["JobPanel"]] = ContextVar("panels")
"""The panels of the tab that is being laid out."""
Fill = Callable[[Mapping[str, Any]], Values]
_REFRESH_SECONDS = 0.5
_JOBS_IN_MEMORY = 8
_SCROLL_LOG = "() => document.querySelector('#%s textarea:not(:hover, :focus)')?.scrollTo(0, 1e9)"
# A button loses the keyboard's focus while it is disabled. A user who has moved on is left alone.
_SHOW_RESULT = """() => setTimeout(() => {
    const button = document.getElementById('%s'), top = button?.getBoundingClientRect().top;
    const isInView = button?.offsetParent && top >= 0 && top < innerHeight;
    if (!isInView || ![document.body, button].includes(document.activeElement)) return;
    button.focus({preventScroll: true});
    if (top > innerHeight / 2) scrollBy(0, top - 16);
}, 300)"""


class JobPanel:
    """Run and Stop buttons, a status line and a log. `hint` is the first status; `kept` says what Stop leaves."""

    def __init__(self, host: Host, name: str, label: str, hint: str = "", kept: str = "", main: bool = False) -> None:
        PANELS.get().append(self)
        with gr.Row(elem_classes="mgt-actions"):
            variant: Any = "primary" if main else "secondary"
            self.run = gr.Button(label, variant=variant, scale=3, min_width=140, elem_id=f"{name}-run")
            self.stop = gr.Button("Stop", interactive=False, min_width=80, elem_id=f"{name}-stop")
        self.problem = gr.HTML(padding=False, elem_id=f"{name}-problem")
        self.status = gr.HTML(fragment("hint", hint), padding=False, elem_id=f"{name}-status")
        with gr.Accordion("Log", open=False, visible=False, elem_id=f"{name}-log-fold") as self._log_box:
            self.log = gr.Textbox(
                label="Log", container=False, lines=6, max_lines=6, interactive=False, elem_id=f"{name}-log"
            )
        self.name, self.label = name, label
        self.made = gr.State()
        """Changes when a job has saved something. It then holds the name of that, and the job's id."""
        self.wanted = gr.Textbox("", container=False, visible="hidden")
        """Set it to a job's id, a space and any new word, and the panel shows that job."""
        self.jobs: dict[str, Job] = {}
        """On a local app, the latest jobs by their ids, oldest first."""
        self._host, self._kept, self._opens_log = host, kept, main and name != "demo"
        self._followed: dict[str | None, Job] = {}  # by browser session; a gr.State cannot hold a thread

    def connect(
        self,
        verb: str,
        read: Callable[[Values], dict[str, Any]],
        show: Show,
        inputs: Iterable[Any],
        results: "gr.Column | ResultBox",
        outputs: Iterable[Any] = (),
        *,
        live: Callable[[Monitor], Values] | None = None,
        fill: Fill | None = None,
    ) -> None:
        """On a click, run the verb with the keywords that `read` finds in the `inputs`, and `show` its result.

        `results` is hidden until then, so that an old result never stands beside an error. `show` may update the
        components directly inside it, and the further `outputs`. `live` gives updates while it runs. `fill` undoes
        `read`, for a job that is opened again. If `results` is a box, such a job shows only its download there.
        """
        self.verb, self.inputs, self.fill = verb, list(inputs), fill
        self._box = results if isinstance(results, ResultBox) else None
        self.results: gr.Column = results.column if isinstance(results, ResultBox) else results
        self._show, self._live = show, live or (lambda monitor: {})
        outputs = [*(child for child in self.results.children if isinstance(child, Component)), *outputs]
        outputs += [self.run, self.stop, self.problem, self.status, self._log_box, self.log, self.results, self.made]

        def start(values: Values, request: gr.Request) -> Iterator[Values]:
            # A password box stands in for the environment variable that its label names.
            keys = {box.label: key for box, key in values.items() if getattr(box, "type", "") == "password"}
            job = Job(self._host, JobRecord(panel=self.name, verb=verb))
            job.start(partial(read, values), show, keys)
            self._remember(job)
            yield from self._follow(job, request.session_hash, hands_on=True)

        def stop(request: gr.Request) -> None:
            if job := self._followed.get(request.session_hash):
                job.monitor.log("Stopping at the end of this batch.")
                job.monitor.cancel()

        def follow(wanted: str, request: gr.Request) -> Iterator[Values]:
            job = self.jobs.get(id := wanted.partition(" ")[0]) or self._from_disk(id)
            yield from self._follow(job, request.session_hash, hands_on=job.running) if job else [gr.skip()]

        self.stop.click(stop, **QUIET)
        self.log.change(None, js=_SCROLL_LOG % self.log.elem_id, **QUIET)
        self.run.click(start, set(self.inputs), outputs, **QUIET).then(
            None, js=_SHOW_RESULT % self.run.elem_id, **QUIET
        )
        if not self._host.public:
            self.wanted.change(follow, self.wanted, outputs, trigger_mode="multiple", **QUIET)

    def _remember(self, job: Job) -> None:
        if not self._host.public:  # where each page is another visitor's
            older = [*self.jobs.values()][:-_JOBS_IN_MEMORY]
            kept = {id: each for id, each in self.jobs.items() if each.running or each not in older}
            self.jobs = kept | {job.record.id: job}

    def _from_disk(self, id: str) -> Job | None:
        """A job that only its record remembers, with its result read from where it was saved."""
        if (record := next((record for record in stored_jobs() if record.id == id), None)) is None:
            return None
        job = Job(self._host, record)
        if record.status == "finished" and (path := record.saved):
            try:
                if not path.exists():
                    raise InputError(f"Its result is no longer in {path}. Put it back there, or run the job again.")
                if self._box:
                    job.result = self._box.offer(path, self._host.message(f"Saved in {path}."))
                else:
                    call = self._host.plan(record.verb, record.keywords)
                    job.result = self._show(reopen(call, path, job.monitor), call, job.monitor)
            except InputError as error:
                job.error = self._host.explain(error)
        return job

    def _follow(self, job: Job, session: str | None, hands_on: bool) -> Iterator[Values]:
        """Stream the job until it ends, or until the page opens another in its place."""
        self._followed[session] = job
        try:
            if job.running:
                start: Values = {self.results: gr.update(visible=False), self.problem: ""}
                yield self._state(job, running=True, log_open=self._opens_log) | start
            while not job.ended.wait(_REFRESH_SECONDS) and self._followed.get(session) is job:
                yield self._state(job, running=True)
            if self._followed.get(session) is not job:
                return
            shown: Values = {self.results: gr.update(visible=job.result is not None), self.problem: ""}
            if hands_on and job.result is not None and job.record.saved:
                shown[self.made] = (name_of(job.record.saved), job.record.id)
            log_open = self._opens_log and job.result is None  # a result goes before its log
            # Gradio takes the value out of each update that it sends, and the job may be shown again.
            shown |= {
                part: dict(value) if isinstance(value, dict) else value for part, value in (job.result or {}).items()
            }
            yield self._state(job, running=False, log_open=log_open) | shown
        finally:
            if self._followed.get(session) is job:
                del self._followed[session]
            if self._host.public:  # reached early when the page is closed, and then nobody could fetch the result
                job.monitor.cancel()

    def _state(self, job: Job, running: bool, log_open: bool | None = None) -> Values:
        """The whole state of the panel, and not only what changed, as a busy page can skip an update."""
        lines = job.lines.copy()
        fold = gr.update(visible=bool(lines) or running) | ({} if log_open is None else {"open": log_open})
        return self._live(job.monitor) | {
            self.run: gr.update(interactive=not running),
            self.stop: gr.update(interactive=running),
            self.status: job.status() if running else job.outcome(self._kept),
            self.log: "\n".join(lines),
            self._log_box: fold,
        }


def downloadable(button: gr.DownloadButton, path: Path, name: str | None = None) -> Any:
    """A copy of what a workflow wrote, as the button's value. Only this copy is served, never the workspace."""
    return button.move_resource_to_block_cache(packed(path, name))


class ResultBox:
    """A hidden column with a job's message, and a button to download what it `saves`. More can be added to it."""

    def __init__(self, name: str, saves: str = "") -> None:
        with gr.Column(visible=False) as self.column:
            self.message = gr.HTML(padding=False, elem_id=f"{name}-outcome")
            if saves:
                label = f"Download the {saves}"
                self._button = gr.DownloadButton(label, elem_classes="mgt-download", elem_id=f"{name}-download")

    def offer(self, path: Path, message: str, name: str | None = None) -> Values:
        """Offer the file or folder for download, below the HTML of `message`. A `name` replaces its own."""
        return {self.message: message, self._button: downloadable(self._button, path, name)}
