"""Running a job on a ZeroGPU Space, which lends a GPU only to a forked process, and only for a stated time.

The job runs whole in that process, and its events and its result are sent back. One that needs longer is stopped in
time and started again, which costs little, as every verb goes on from what it has stored.
"""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import gradio as gr

from mgt_core.contracts import Cancelled, Event, InputError, Monitor
from mgt_core.store.files import VISITOR_LIMITS, VisitorLimits
from mgt_core.workflows.calls import Call

_WORKING_SHARE = 0.75
"""The rest of a loan is left for ending a batch and saving."""
_BEAT_SECONDS = 0.25


def is_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


@dataclass(frozen=True)
class _End:
    """How a loan ended. With neither a result nor an error, the time ran out."""

    warnings: list[str]
    result: Any = None
    error: str | None = None


class BorrowedGpu:
    """Runs calls in loans of `seconds`. It must exist before the app starts, or ZeroGPU stops the Space."""

    def __init__(self, seconds: int, explain: Callable[[Exception], str]) -> None:
        import spaces  # every Space has it, and it changes torch as it is imported

        self._seconds, self._explain = seconds, explain

        def loan(call: Call, visitor: VisitorLimits | None) -> Iterator[Event | _End | None]:
            VISITOR_LIMITS.set(visitor)  # the process may have served another visitor before
            yield from self._work(call)

        self._loan = spaces.GPU(duration=seconds)(loan)

    def run(self, call: Call, monitor: Monitor) -> Any:
        """The call's result. Its events reach the monitor as they happen, and the monitor can stop it."""
        while True:
            end = self._borrow(call, monitor)
            monitor.warnings = end.warnings
            if end.error:
                raise InputError(end.error)
            if end.result is not None:
                return end.result
            if getattr(call.config, "no_cache", False):  # so it would start from nothing each time
                raise InputError(f"This server lends its GPU for {self._seconds} s at a time: give fewer texts.")
            monitor.log("The GPU's time is up. Asking for it again, to go on from here.")

    def _borrow(self, call: Call, monitor: Monitor) -> _End:
        monitor.check()
        monitor.losses = []
        try:
            with closing(self._loan(call, VISITOR_LIMITS.get())) as messages:
                for message in messages:
                    monitor.check()
                    if isinstance(message, _End):
                        end = message
                    elif message:
                        monitor.emit(message)
        except gr.Error as error:  # such as a visitor's quota that is used up
            raise InputError(f"ZeroGPU gave no GPU, or took it back: {error.message!s}") from None
        return end

    def _work(self, call: Call) -> Iterator[Event | _End | None]:
        """The forked process's part. It yields None while nothing happens, as only then does it hear of a stop."""
        messages = queue.SimpleQueue[Event | _End]()
        monitor, deadline = Monitor(messages.put), time.monotonic() + _WORKING_SHARE * self._seconds

        def work() -> None:
            result = error = None
            try:
                result = call.run(monitor)
            except Cancelled:
                pass
            except Exception as fault:  # noqa: BLE001 - ZeroGPU would log its message, which may quote a text
                error = self._explain(fault)
            messages.put(_End(monitor.warnings, result, error))

        (worker := threading.Thread(target=copy_context().run, args=(work,))).start()
        try:
            while worker.is_alive() or not messages.empty():
                if time.monotonic() > deadline:
                    monitor.cancel()
                try:
                    yield messages.get(timeout=_BEAT_SECONDS)
                except queue.Empty:
                    yield None
        finally:
            monitor.cancel()
            worker.join()
