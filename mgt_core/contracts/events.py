"""How work reports its progress, learns that it should stop, and ends early."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

NOT_FINITE = "the model's output is not a finite number"
"""The reason for a refusal when a model overflows, as it can in 16 bits."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the fix."""


class Cancelled(Exception):
    """The user stopped the run."""


class Refusal(Exception):
    """One text cannot be handled. The message is the reason; it is counted and the run goes on."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question that names the nearest of the known names, or nothing if none is near."""
    return "".join(f"Did you mean {close!r}?" for close in get_close_matches(name, list(known), n=1))


@dataclass(frozen=True)
class Message:
    """A line for the log."""

    text: str
    level: Literal["info", "warning"] = "info"


@dataclass(frozen=True)
class Progress:
    """`done` of `total` steps of a task are finished. A total of 0 is unknown."""

    task: str
    done: int
    total: int


@dataclass(frozen=True)
class Loss:
    """One point of a loss curve."""

    series: Literal["training", "validation"]
    step: int
    value: float
    accuracy: float | None = None
    """On the validation texts, by the sign of the raw value."""
    part: str = ""
    """Which network it belongs to, if a detector has several."""


Event = Message | Progress | Loss


def duration(seconds: float) -> str:
    """An estimate of time, in words."""
    if seconds < 60:
        return "under a minute"
    if seconds < 175:
        return f"about {round(seconds, -1):.0f} seconds"
    minutes = round(seconds / 60)
    return f"about {minutes} minutes" if minutes < 120 else f"about {minutes / 60:,.1f} hours"


def _to_logger(event: Event) -> None:
    if isinstance(event, Message):
        level = logging.WARNING if event.level == "warning" else logging.INFO
        logging.getLogger("mgt_core").log(level, event.text)


class Monitor:
    """Receives a run's events, and stops the run at its next batch once `cancel` is called from any thread.

    Without a listener, messages go to the `mgt_core` logger.
    """

    def __init__(self, listener: Callable[[Event], None] = _to_logger) -> None:
        self.warnings: list[str] = []
        self.losses: list[Loss] = []
        self._listener, self._topic, self._is_muted = listener, "", False
        self._stop = threading.Event()

    def emit(self, event: Event) -> None:
        """Pass an event to the listener. Losses are also kept for the run's record."""
        if isinstance(event, Loss):
            self.losses.append(event)
        self._listener(event)

    def cancel(self) -> None:
        """Make the next `check` raise `Cancelled`."""
        self._stop.set()

    def check(self) -> None:
        """Raise `Cancelled` if the run should stop."""
        if self._stop.is_set():
            raise Cancelled("The run was stopped.")

    def log(self, text: str) -> None:
        """Report a line that is not kept."""
        self.emit(Message(text))

    def warn(self, text: str) -> None:
        """Report a warning once, and keep it for the run's record."""
        text = self._topic + text
        if text not in self.warnings and not self._is_muted:
            self.warnings.append(text)
            self.emit(Message(text, "warning"))

    @contextmanager
    def about(self, topic: str) -> Iterator[None]:
        """Begin this block's warnings with what they are about."""
        outer, self._topic = self._topic, f"{topic}: "
        try:
            yield
        finally:
            self._topic = outer

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Drop this block's warnings, because later work will give them again."""
        self._is_muted = True
        try:
            yield
        finally:
            self._is_muted = False

    def progress(self, task: str, done: int, total: int) -> None:
        """Report that `done` of `total` steps of a task are finished."""
        self.emit(Progress(task, done, total))


def silent() -> Monitor:
    """A monitor that reports nothing, for a step whose messages would only repeat those of the run."""
    return Monitor(lambda event: None)
