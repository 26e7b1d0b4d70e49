"""The HTTP client for servers and paid services: several requests at once, retries, and a key that no message shows.

OpenAI's client sends and repeats the requests. It takes a second to import, so import this module only when needed.
"""

import random
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

import httpx2
import openai

from mgt_core.contracts import Cancelled, InputError, Monitor, Refusal, ScoringService
from mgt_core.engine.cache import Entry
from mgt_core.models.costs import Work
from mgt_core.models.runtime import check_address, read_key

Q = TypeVar("Q")
A = TypeVar("A")
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 1.0, 60
# A rate limit usually lasts a minute, which three such pauses outlast.
_RATE_LIMIT_FACTOR = 10
_LONGEST_RETRY_AFTER_SECONDS = 900
_POLL_SECONDS = 0.2
# After this many texts in a row have failed, a scoring service is sent no others.
_SERVICE_FAILURES = 10
_NOTE_CHARACTERS = 100
_KEY_LIKE = re.compile(r"\b(sk|hf|key)[-_][\w*-]{4,}")
_BROKE_OFF = re.compile(rb'"finish_reason":\s*"error"')


class Limits(NamedTuple):
    """How many requests run at once, the seconds that each may take, and how often a failed one is repeated."""

    concurrency: int
    timeout: float
    retries: int


class Unanswered(Exception):
    """A request has used up its retries. Its message is fit for a report: it holds none of the server's own words."""

    def __init__(self, problem: str, attempts: int, server_message: str = "") -> None:
        super().__init__(f"{problem}, {attempts} times")
        self.in_full = f"{problem}: {server_message}, {attempts} times" if server_message else str(self)


class Client:
    """One service, for one run. `ask` runs a function on several threads, and that function calls `post`."""

    def __init__(
        self, name: str, address: str, key_variable: str, limits: Limits, monitor: Monitor, key_header: str = ""
    ) -> None:
        """Without a `key_header`, the key is sent as a bearer token."""
        check_address(address, key_variable)
        self.name, self.address, self.key_variable, self.key = name, address, key_variable, read_key(key_variable)
        self.failures_in_a_row, self.was_reached = 0, False
        self._limits, self._monitor, self._key_header = limits, monitor, key_header
        self._stop, self._paused_until = threading.Event(), 0.0

    def ask(self, questions: Sequence[Q], ask_one: Callable[[Q], A], deliver: Callable[[int, A], None]) -> None:
        """Deliver each answer, with its question's index, as soon as it arrives. An `InputError` stops them all."""

        def attempt(question: Q) -> A | None:
            try:
                return ask_one(question)
            except Cancelled:
                return None
            except InputError:
                self._stop.set()
                raise

        self._stop.clear()
        # Unlike the one that OpenAI's client would make, this follows no redirect, which could take the key elsewhere.
        http = httpx2.Client(
            limits=httpx2.Limits(max_connections=self._limits.concurrency),
            event_hooks={"request": [self._before_sending], "response": [self._note_reached, _check_success]},
        )
        base, _, query = self.address.partition("?")
        self._openai = _OpenAI(
            base_url=base,
            default_query=dict(parse_qsl(query)),
            api_key="replaced before sending",
            timeout=self._limits.timeout,
            max_retries=self._limits.retries,
            on_retry=self._pause,
            http_client=http,
        )
        with self._openai, futures.ThreadPoolExecutor(self._limits.concurrency) as pool:
            waiting = {pool.submit(attempt, question): index for index, question in enumerate(questions)}
            try:
                while waiting:
                    self._monitor.check()
                    self._monitor.progress(f"Asking {self.name}", len(questions) - len(waiting), len(questions))
                    for future in futures.wait(waiting, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                        index = waiting.pop(future)
                        if (answer := future.result()) is not None:
                            deliver(index, answer)
            finally:
                # What has been sent will be paid for, so it is waited for and kept.
                self._stop.set()
                for future in futures.as_completed(waiting):
                    if not future.exception() and (answer := future.result()) is not None:
                        deliver(waiting[future], answer)

    def post(self, path: str, body: Mapping[str, Any]) -> httpx2.Response:
        """The response, if it is a success or an error that no retry can cure. Otherwise this raises `Unanswered`."""
        attempts = self._limits.retries + 1
        try:
            response = self._openai.post(path, cast_to=httpx2.Response, body=body)
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            self.failures_in_a_row += 1
            problem = type(error.__cause__).__name__
            if isinstance(error, openai.APITimeoutError):
                problem = f"no answer within {self._limits.timeout:g} s"
            raise Unanswered(problem, attempts) from None
        if not _is_transient(response):
            self.failures_in_a_row = 0
            return response
        if (pause := self._openai.retry_after(response)) > _LONGEST_RETRY_AFTER_SECONDS:
            raise self.failure(response, f"It asks for a pause of {pause:,.0f} s, so wait")
        self.failures_in_a_row += 1
        raise Unanswered(f"status {response.status_code}", attempts, self.message(response))

    def _without_key(self, text: str) -> str:
        """Servers quote a wrong key in their errors, whole or in part. This blanks it."""
        return _KEY_LIKE.sub("[key]", text.replace(self.key, "[key]") if self.key else text)

    def message(self, response: httpx2.Response) -> str:
        """What the server says about an error, on one line and without the key."""
        message = _json(response)
        if message and isinstance(message, list):  # as Gemini sends it
            message = message[0]
        if isinstance(message, dict):
            message = message.get("error") or message.get("detail") or message
        if isinstance(message, dict):
            message = message.get("message", message)
        return " ".join(self._without_key(str(message or response.reason_phrase)).split())[:300]

    def failure(self, problem: str | httpx2.Response, fix: str) -> InputError:
        """The error for a fault that every request would meet, which ends the run."""
        if isinstance(problem, httpx2.Response):
            problem = f"status {problem.status_code}: {self.message(problem)}"
        return InputError(
            f"{self.name} at {self.address} gave {problem}. {fix}, and run the same command again: it resumes."
        )

    def _before_sending(self, request: httpx2.Request) -> None:
        while not self._stop.is_set() and (pause := self._paused_until - time.monotonic()) > 0:
            self._stop.wait(pause)
        if self._stop.is_set():
            raise Cancelled
        del request.headers["Authorization"]
        if self._key_header:
            request.headers[self._key_header] = self.key
        elif self.key:
            request.headers["Authorization"] = f"Bearer {self.key}"
            if "api-version" in request.url.params:  # Azure takes a key in this header, and a token in the other
                request.headers["api-key"] = self.key

    def _note_reached(self, response: httpx2.Response) -> None:
        self.was_reached = True

    def _pause(self, retry: openai.RetryEvent) -> None:
        factor, jitter = (_RATE_LIMIT_FACTOR, (1, 1.25)) if retry.status_code == 429 else (1, (0.5, 1))
        backoff = min(factor * _FIRST_BACKOFF_SECONDS * 2 ** (retry.attempt - 1), _LONGEST_BACKOFF_SECONDS)
        pause = backoff * random.SystemRandom().uniform(*jitter) if retry.server_delay is None else retry.server_delay
        problem = f"status {retry.status_code}" if retry.reason == "http" else "no answer"
        self._monitor.log(f"{self.name} gave {problem}. Trying again in {max(pause, 0):.1f} s.")
        if retry.server_delay is None:
            self._stop.wait(pause)
        else:  # the server means the whole client, so every thread waits
            self._paused_until = max(self._paused_until, time.monotonic() + pause)


class ServiceClient(Client):
    """Scores texts with a paid service. An entry's value is a score with its note, or the reason for a refusal."""

    def __init__(self, service: ScoringService, monitor: Monitor) -> None:
        name, variable, limits = service.name, service.key_variable, Limits(concurrency=2, timeout=60, retries=3)
        super().__init__(name, service.address, variable, limits, monitor, service.key_header)
        self._service = service
        if not self.key:
            raise InputError(f"{name} needs a key: set {variable}, or type it into the app's password field.")

    def score(self, texts: Sequence[str], keep: Callable[[dict[int, Entry]], None]) -> None:
        """Keep each text's entry as soon as it arrives."""
        self.ask(texts, self._score_one, lambda index, entry: keep({index: entry}))

    def _score_one(self, text: str) -> Entry:
        if self.failures_in_a_row >= _SERVICE_FAILURES:
            return Entry(f"not sent, as {self.name} had failed on {_SERVICE_FAILURES} texts in a row", Work())
        began = time.perf_counter()
        try:
            response = self.post(self._service.path, self._service.body(text))
        except Unanswered as unanswered:
            return Entry(f"{self.name} gave {unanswered}", Work())
        if response.status_code in (401, 402, 403):
            raise self.failure(response, f"Check {self.key_variable} and its plan")
        work = Work(time.perf_counter() - began)
        if not response.is_success:
            # An error's own words are left out: they may quote the text, and reasons go into shared reports.
            return Entry(f"{self.name} gave status {response.status_code}", work)
        try:
            score, note = self._service.read(_json(response))
        except Refusal as refusal:
            return Entry(self._without_key(str(refusal)), work)
        return Entry([score, self._without_key(note)[:_NOTE_CHARACTERS]], work)


class _OpenAI(openai.OpenAI):
    """OpenAI's client, made fit for any server and for a run that can be stopped."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """Its own include OPENAI_ORG_ID and OPENAI_CUSTOM_HEADERS, which must not reach other servers."""
        return {"Accept": "application/json", "Content-Type": "application/json"}

    def retry_after(self, response: httpx2.Response) -> float:
        """The seconds that the server asks to be left alone."""
        return self._parse_retry_after_header(response.headers) or 0

    def _should_retry(self, response: httpx2.Response) -> bool:
        return _is_transient(response) and not self.retry_after(response) > _LONGEST_RETRY_AFTER_SECONDS

    def _calculate_retry_timeout(self, *arguments: Any, **options: Any) -> float:
        """Nothing can wake it from its own sleep, so `Client._pause` does the waiting."""
        return 0


class BrokenReply(httpx2.TransportError):
    """The server failed after it had sent status 200. It is retried like a lost connection."""


def _check_success(response: httpx2.Response) -> None:
    """A gateway such as OpenRouter has sent status 200 before its provider fails. The true status is in the body."""
    if not response.is_success:
        return
    if _BROKE_OFF.search(response.read()):
        raise BrokenReply("The reply broke off with an error.")
    if isinstance(body := _json(response), dict) and (error := body.get("error")) and not body.get("choices"):
        code = error.get("code") if isinstance(error, dict) else None
        response.status_code = code if isinstance(code, int) and 400 <= code < 600 else 502


def _json(response: httpx2.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


def _is_transient(response: httpx2.Response) -> bool:
    may_pass = response.status_code in (408, 409, 425, 429) or response.is_server_error
    return may_pass and "insufficient_quota" not in response.text
