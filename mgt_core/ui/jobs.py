"""Runs work on a thread, and keeps its log, progress and result for whichever page asks.

Gradio's own cancelling never interrupts a function, so Stop asks the workflow's monitor instead.
"""

import logging
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from mgt_core.contracts import Cancelled, Event, Message, Monitor, Progress
from mgt_core.contracts.events import duration
from mgt_core.detection.fitted import cause_and_fix, details
from mgt_core.models.costs import memory_in_use
from mgt_core.report.page import fragment
from mgt_core.ui.host import Host
from mgt_core.workflows.calls import Call

Values = dict[Any, Any]
"""Components with their values, or with updates to them."""

_LOG_LINES = 500
_MEASURED_SECONDS = 2


def explain(error: Exception, host: Host) -> str:
    """What to tell the user. An unexpected error's message may hold a text, so a public app logs only its place."""
    if (known := cause_and_fix(error)) is not None:
        return host.shown(known)
    logger = logging.getLogger("mgt_core")
    if host.public:
        logger.error("%s at:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return f"An unexpected {type(error).__name__} ended it. The server's log shows its operator where."
    logger.error("A job failed.", exc_info=error)
    return f"An unexpected {details(error)}. The app's terminal has the traceback."


class Job:
    """One click on a Run button."""

    def __init__(self, work: Callable[["Job"], Values], host: Host) -> None:
        self.monitor = Monitor(self._note)
        self.call: Call | None = None
        self.result: Values | None = None
        self.error: str | None = None
        self.lines: deque[str] = deque(maxlen=_LOG_LINES)
        self._host, self._ahead = host, 0
        self._began, self._ended = time.monotonic(), 0.0
        self._progress: Progress | None = None
        self._first_step = (0.0, 0)
        self.thread = threading.Thread(target=copy_context().run, args=(self._run, work), daemon=True)

    @property
    def seconds(self) -> int:
        return int((self._ended or time.monotonic()) - self._began)

    def waits(self, ahead: int) -> None:
        """Note how many jobs are ahead of this one."""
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

    def _run(self, work: Callable[["Job"], Values]) -> None:
        try:
            self.result = work(self)
        except Cancelled:
            self._write("Stopped.")
        except Exception as error:  # noqa: BLE001 - on a thread, nobody else could tell the user
            self.error = explain(error, self._host)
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
