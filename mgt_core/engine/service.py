"""Asking a service over HTTP: several requests at once, bounded retries, and a key that no message shows."""

import email.utils
import math
import random
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any, Generic, TypeVar

import httpx2

from mgt_core.contracts import Cancelled, InputError, Monitor
from mgt_core.models.servers import check_address as check_address
from mgt_core.models.servers import read_key
from mgt_core.models.servers import typed_keys as typed_keys

Q = TypeVar("Q")
A = TypeVar("A")
LONGEST_PAUSE_SECONDS = 900
_FIRST_BACKOFF_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 60
_POLL_SECONDS = 0.2
_KEY_LIKE = re.compile(r"\b(sk|hf|key)[-_][\w*-]{4,}")


def retry_after(headers: Mapping[str, str]) -> float | None:
    if (value := headers.get("retry-after")) is None:
        return None
    try:
        seconds = float(value)
    except ValueError:
        date = email.utils.parsedate_tz(value)
        seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
    return max(seconds, 0) if math.isfinite(seconds) else None


class TryAgain(Exception):
    """A fault that may pass. The message says what the service gave, and `pause` how long it asked to be left."""

    def __init__(self, problem: str, pause: float | None = None) -> None:
        super().__init__(problem)
        self.pause = pause


class Service(ABC, Generic[Q, A]):
    """Turns questions into answers. An `InputError` is a fault that every request would meet, and ends the run."""

    def __init__(
        self, name: str, address: str, variable: str, concurrency: int, timeout: float, retries: int, monitor: Monitor
    ) -> None:
        self.name, self._address, self._variable = name, address, variable
        self._key = read_key(variable)
        self._concurrency, self._timeout, self._retries, self._monitor = concurrency, timeout, retries, monitor
        self._stop = threading.Event()
        self._not_before = 0.0

    @abstractmethod
    def _headers(self) -> dict[str, str]: ...

    @abstractmethod
    def _attempt(self, client: httpx2.Client, question: Q) -> A:
        """Ask once. It may raise `TryAgain`."""

    @abstractmethod
    def _give_up(self, question: Q, problem: str, failures: int) -> A:
        """The answer that stands for a question whose retries are used up."""

    def ask(self, questions: Sequence[Q], deliver: Callable[[Q, A], None]) -> None:
        """Deliver each answer as soon as it arrives."""
        limits = httpx2.Limits(max_connections=self._concurrency)
        self._stop.clear()
        with (
            httpx2.Client(headers=self._headers(), timeout=self._timeout, limits=limits) as client,
            futures.ThreadPoolExecutor(self._concurrency) as pool,
        ):
            waiting = {pool.submit(self._ask, client, question): question for question in questions}
            try:
                while waiting:
                    self._monitor.check()
                    self._monitor.progress(f"Asking {self.name}", len(questions) - len(waiting), len(questions))
                    for future in futures.wait(waiting, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                        question = waiting.pop(future)
                        if (answer := future.result()) is not None:
                            deliver(question, answer)
            finally:
                # What has been sent will be paid for, so it is waited for and kept.
                self._stop.set()
                for future in futures.as_completed(waiting):
                    if not future.exception() and (answer := future.result()) is not None:
                        deliver(waiting[future], answer)

    def _ask(self, client: httpx2.Client, question: Q) -> A | None:
        """None if the run ended first."""
        try:
            return self._ask_until_answered(client, question)
        except Cancelled:
            return None
        except InputError:
            self._stop.set()
            raise

    def _ask_until_answered(self, client: httpx2.Client, question: Q) -> A:
        failures = 0
        while True:
            while not self._stop.is_set() and (pause := self._not_before - time.monotonic()) > 0:
                self._stop.wait(pause)
            if self._stop.is_set():
                raise Cancelled
            try:
                return self._attempt(client, question)
            except TryAgain as fault:
                failures += 1
                if failures > self._retries:
                    return self._give_up(question, str(fault), failures)
                self._back_off(str(fault), failures, fault.pause)

    def _post(self, client: httpx2.Client, path: str, body: Mapping[str, Any]) -> httpx2.Response:
        try:
            return client.post(f"{self._address}/{path}", json=body)
        except httpx2.RequestError as error:
            timed_out = isinstance(error, httpx2.TimeoutException)
            raise TryAgain(f"no answer within {self._timeout:g} s" if timed_out else type(error).__name__) from None

    def _back_off(self, problem: str, failures: int, asked_pause: float | None) -> None:
        if asked_pause is not None and asked_pause > LONGEST_PAUSE_SECONDS:
            raise self._failure(problem, f"It asks for a pause of {asked_pause:,.0f} s, so wait")
        backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** (failures - 1), _LONGEST_BACKOFF_SECONDS)
        pause = backoff * random.SystemRandom().uniform(0.5, 1) if asked_pause is None else asked_pause
        self._monitor.log(f"{self.name} gave {problem}. Trying again in {pause:.1f} s.")
        if asked_pause is None:
            self._stop.wait(pause)
        else:  # the server means the whole client, so every thread waits
            self._not_before = max(self._not_before, time.monotonic() + pause)

    def _without_key(self, text: str) -> str:
        return _KEY_LIKE.sub("[key]", text.replace(self._key, "[key]") if self._key else text)

    def _message(self, response: httpx2.Response) -> str:
        """Servers quote a wrong key in their errors, whole or in part."""
        try:
            found = response.json()
            message = found.get("error") or found.get("detail") or found
            message = message.get("message", message) if isinstance(message, dict) else message
        except (ValueError, AttributeError):
            message = response.reason_phrase
        return " ".join(self._without_key(str(message)).split())[:300]

    def _failure(self, problem: str, fix: str) -> InputError:
        return InputError(
            f"{self.name} at {self._address} gave {problem}. {fix}, and run the same command again: it resumes."
        )
