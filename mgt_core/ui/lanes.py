"""Whose turn it is. Jobs of one lane run one after another, in the order of their arrival."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mgt_core.contracts import InputError, Monitor

QUICK, LONG, READING = "quick", "long", "reading"
"""Two long jobs would spoil each other's timings. A quick one goes beside them, and so does one without a model."""
_LANES = {"detect": QUICK, "try": QUICK, "data": READING, "audit": READING, "report": READING}
_PATIENCE_SECONDS = 0.25


def lane_of(verb: str) -> str:
    return _LANES.get(verb, LONG)


class Lane:
    def __init__(self, length: int | None) -> None:
        self._length = length
        self._jobs: list[Monitor] = []
        self._moved = threading.Condition()

    @contextmanager
    def turn(self, monitor: Monitor, waiting: Callable[[int], None]) -> Iterator[None]:
        """`waiting` is told how many are ahead."""
        with self._moved:
            if self._length and len(self._jobs) >= self._length:
                raise InputError(f"This server's queue is full, at {self._length}: try again in a few minutes.")
            self._jobs.append(monitor)
        try:
            with self._moved:
                while ahead := self._jobs.index(monitor):
                    waiting(ahead)
                    monitor.check()
                    self._moved.wait(_PATIENCE_SECONDS)
            waiting(0)
            monitor.check()
            yield
        finally:
            with self._moved:
                self._jobs.remove(monitor)
                self._moved.notify_all()
