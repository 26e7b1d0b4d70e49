"""A job is one click on a Run button: its work on a thread, and its log, progress and result for any page that asks.

Gradio's own cancelling never interrupts a function, so Stop asks the workflow's monitor instead.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextvars import copy_context
from datetime import datetime
from typing import Any

from mgt_core.contracts import Cancelled, Event, InputError, Message, Monitor, Progress
from mgt_core.contracts.events import duration
from mgt_core.models.costs import memory_in_use
from mgt_core.models.runtime import typed_keys
from mgt_core.report.page import fragment
from mgt_core.ui.history import JobRecord
from mgt_core.ui.host import Host
from mgt_core.workflows.calls import Call

Values = dict[Any, Any]
"""Components with their values, or with updates to them."""
Show = Callable[[Any, Call, Monitor], Values]

UNSAVED_VERBS = ("detect", "try", "audit", "estimate")
"""These save no result, and may hold a pasted text. So their records stay in memory."""
_LOG_LINES = 500
_MEASURED_SECONDS = 2


class Job:
    """Until it is started, it only stands for its record, which may be that of an earlier run of the app."""

    def __init__(self, host: Host, record: JobRecord) -> None:
        self.record, self.monitor = record, Monitor(self._note)
        self.result: Values | None = None
        self.error = record.error
        self.lines: deque[str] = deque(maxlen=_LOG_LINES)
        self.ended = threading.Event()
        self.ended.set()
        self._host, self._ahead, self._began = host, 0, time.monotonic()
        self._progress: Progress | None = None
        self._first_step = (0.0, 0)

    @property
    def running(self) -> bool:
        return not self.ended.is_set()

    @property
    def seconds(self) -> int:
        return int(time.monotonic() - self._began) if self.running else self.record.seconds

    def start(self, read: Callable[[], Mapping[str, Any]], show: Show, keys: Mapping[str, str]) -> None:
        """Run the verb with the keywords that `read` gives. The `keys` stand in for environment variables."""
        self.ended.clear()
        threading.Thread(target=copy_context().run, args=(self._run, read, show, keys), daemon=True).start()

    def _run(self, read: Callable[[], Mapping[str, Any]], show: Show, keys: Mapping[str, str]) -> None:
        record = self.record
        try:
            with typed_keys(keys):
                call = self._host.plan(record.verb, read())
                record.keywords = {name: value for name, value in call.keywords.items() if name != "plugins"}
                self._store()
                result = self._host.run(call, self.monitor, self._wait_behind)
                record.saved = path.absolute() if (path := getattr(result, "path", None)) else None
                self.result, record.status = show(result, call, self.monitor), "finished"
        except Cancelled:
            record.status = "stopped"
            self._write("Stopped.")
        except Exception as error:  # noqa: BLE001 - on a thread, nobody else could tell the user
            record.status, self.error = "failed", self._host.explain(error)
            # Only our own messages are known to hold no secret.
            record.error = self.error if isinstance(error, InputError) else f"It raised {type(error).__name__}."
            self._write(f"Error: {self.error}")
        finally:
            record.seconds, record.ended = max(self.seconds, 1), datetime.now().astimezone()
            self._store()
            self.ended.set()

    def _store(self) -> None:
        if self.record.keywords and not self._host.public and self.record.verb not in UNSAVED_VERBS:
            try:
                self.record.write()
            except (OSError, InputError) as error:
                self._write(f"Warning: this job will not be listed after the app is restarted. {error}")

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

    def outcome(self, kept: str) -> str:
        """HTML that says how the job ended. `kept` says what a job leaves that did not finish."""
        sentence = {
            "finished": f"Finished after {self.seconds} s.",
            "failed": f"Failed after {self.seconds} s.",
            "stopped": f"Stopped after {self.seconds} s. {kept}",
            "unfinished": f"The app was closed before this job had finished. {kept}",
        }[self.record.status]
        return fragment("outcome", sentence, [self.error] if self.error else [])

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
