"""Writing texts with any server that speaks OpenAI's API, such as vLLM, Ollama or OpenAI itself."""

import email.utils
import math
import os
import random
import re
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent import futures
from typing import Any
from urllib.parse import urlsplit

import httpx2

from mgt_core.contracts import Cancelled, InputError, Monitor
from mgt_core.contracts.settings import CHAT
from mgt_core.models.writing import Deliver, Request, estimated_tokens
from mgt_core.store.builds import Reply

OPENAI = "https://api.openai.com/v1"
LONGEST_PAUSE_SECONDS = 900
_FIRST_BACKOFF_SECONDS = 1.0
_LONGEST_BACKOFF_SECONDS = 60
_POLL_SECONDS = 0.2
_TRANSIENT = {408, 409, 425, 429, 500, 502, 503, 504, 529}
_ABOUT_ONE_TEXT = re.compile(r"context.(length|window)|content.(filter|policy|management)|too long", re.IGNORECASE)
_KEY_LIKE = re.compile(r"\b(sk|hf|key)[-_][\w*-]{4,}")


def check_address(address: str) -> None:
    """An address is saved with the run, so it must not be able to hold a secret."""
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or parts.query or parts.fragment:
        raise InputError(
            "A server's address must look like http://localhost:8000/v1, without a user, password or query. "
            "Put its key in MGT_API_KEY."
        )


def name_and_address(spec: str) -> tuple[str, str, bool]:
    """The model, its server's address, and whether the spec itself names that address."""
    name, *named = re.split(r"@(?=\w+://)", spec.partition(":")[2], maxsplit=1)
    address = (named[0] if named else os.environ.get("OPENAI_BASE_URL") or OPENAI).rstrip("/")
    check_address(address)
    if not name or re.search(r"@(localhost|[\d.]+)|@[\w.-]+:\d", name):
        raise InputError(f"The generator {spec} is not valid: give openai:MODEL, or openai:MODEL@http://HOST/v1.")
    return name, address, bool(named)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if (value := headers.get("retry-after")) is None:
        return None
    try:
        seconds = float(value)
    except ValueError:
        date = email.utils.parsedate_tz(value)
        seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
    return max(seconds, 0) if math.isfinite(seconds) else None


class ServerWriter:
    """`openai:MODEL` goes to OPENAI_BASE_URL with OPENAI_API_KEY, and `openai:MODEL@URL` there with MGT_API_KEY.

    The two variables differ so that a key for OpenAI is never sent to a server that was named in passing.
    A request that has used up its retries ends the run, unless `tolerance` lets so many in a row be refusals.
    """

    free_rows = 0

    def __init__(
        self,
        spec: str,
        concurrency: int,
        timeout: float,
        retries: int,
        extra: Mapping[str, Any],
        monitor: Monitor,
        tolerance: int = 0,
    ) -> None:
        self._chat = spec.startswith(CHAT)
        self.name, self._address, named = name_and_address(spec)
        self._variable = "MGT_API_KEY" if named else "OPENAI_API_KEY"
        self._key = os.environ.get(self._variable, "").strip()
        if not self._key and self._address == OPENAI:
            raise InputError(f"{spec} needs a key: set {self._variable}. For another server, add @URL to the name.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self._variable} holds a character that no key has: set it again.")
        self.identity: object = [self._address, self._chat, self.name, dict(extra)]
        self._concurrency, self._timeout, self._retries = concurrency, timeout, retries
        self._extra, self._monitor = extra, monitor
        self._length_field = "max_tokens"
        self._stop = threading.Event()
        self._not_before = 0.0
        self._tolerance, self._failed = tolerance, 0

    def write(self, requests: Sequence[Request], deliver: Deliver) -> None:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        limits = httpx2.Limits(max_connections=self._concurrency)
        self._stop.clear()
        with (
            httpx2.Client(headers=headers, timeout=self._timeout, limits=limits) as client,
            futures.ThreadPoolExecutor(self._concurrency) as pool,
        ):
            waiting = {pool.submit(self._ask, client, request): request for request in requests}
            try:
                while waiting:
                    self._monitor.check()
                    self._monitor.progress(f"Asking {self.name}", len(requests) - len(waiting), len(requests))
                    for future in futures.wait(waiting, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                        request = waiting.pop(future)
                        if reply := future.result():
                            deliver(request, reply)
            finally:
                # What has been sent will be paid for, so it is waited for and kept.
                self._stop.set()
                for future in futures.as_completed(waiting):
                    if not future.exception() and (reply := future.result()):
                        deliver(waiting[future], reply)

    def _body(self, request: Request) -> tuple[str, dict[str, Any]]:
        sampling = request.sampling
        prompt = request.prompt if self._chat else request.opening or request.prompt
        body = {
            "model": self.name,
            **({"messages": [{"role": "user", "content": prompt}]} if self._chat else {"prompt": prompt}),
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed % 2**31,
            self._length_field: request.max_tokens or estimated_tokens(request.like) + 64,
            # These two are not in OpenAI's API, and a strict server refuses them, so they go only if they are set.
            "top_k": sampling.top_k or None,
            "repetition_penalty": None if sampling.repetition_penalty == 1 else sampling.repetition_penalty,
        }
        return prompt, {key: value for key, value in (body | dict(self._extra)).items() if value is not None}

    def _ask(self, client: httpx2.Client, request: Request) -> Reply | None:
        """None if the run ended first. A fault that every request would meet ends it."""
        try:
            return self._ask_until_answered(client, request)
        except Cancelled:
            return None
        except InputError:
            self._stop.set()
            raise

    def _ask_until_answered(self, client: httpx2.Client, request: Request) -> Reply:
        url = f"{self._address}/{'chat/' * self._chat}completions"
        failures = 0
        while True:
            while not self._stop.is_set() and (pause := self._not_before - time.monotonic()) > 0:
                self._stop.wait(pause)
            if self._stop.is_set():
                raise Cancelled
            prompt, body = self._body(request)
            asked_pause = None
            try:
                response = client.post(url, json=body)
            except httpx2.RequestError as error:
                timed_out = isinstance(error, httpx2.TimeoutException)
                problem = f"no answer within {self._timeout:g} s" if timed_out else type(error).__name__
            else:
                if response.is_success:
                    self._failed = 0
                    return self._reply(response, prompt, body)
                status, message = response.status_code, self._message(response)
                if status == 400 and "max_completion_tokens" in message and "max_tokens" in body.keys() - self._extra:
                    self._length_field = "max_completion_tokens"  # the only name that OpenAI's newer models take
                    continue
                if status == 413 or (status == 400 and _ABOUT_ONE_TEXT.search(message)):
                    return Reply(prompt=prompt, refused="the server rejected the prompt for its length or content")
                problem, asked_pause = f"status {status}: {message}", _retry_after(response.headers)
                if status not in _TRANSIENT or "insufficient_quota" in response.text:
                    fix = f"Check {self._variable}" if status in (401, 403) else "Check the model, address and settings"
                    raise self._failure(problem, fix)
            failures += 1
            if failures > self._retries:
                self._failed += 1
                if self._failed <= self._tolerance:
                    return Reply(
                        prompt=prompt, refused=f"the server gave {problem.partition(':')[0]}, {failures} times"
                    )
                fix = "Check the server" + ("" if self._tolerance else ", or raise --timeout or --retries")
                raise self._failure(f"{problem}, {failures} times", fix)
            self._back_off(problem, failures, asked_pause)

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

    def _reply(self, response: httpx2.Response, prompt: str, body: dict[str, Any]) -> Reply:
        try:
            choice = response.json()["choices"][0]
            text = (choice["message"].get("content") if self._chat else choice["text"]) or ""
            declined = choice.get("finish_reason") == "content_filter" or (
                self._chat and choice["message"].get("refusal")
            )
            text = self._hide_key(text.rstrip())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("an answer that is not a completion", "Check that the address ends in /v1") from None
        sent = {key: value for key, value in body.items() if key not in ("model", "messages", "prompt")}
        settings = {"server": self._address, "sent": sent}
        refused, cut_off = "the generator refused" if declined else None, choice.get("finish_reason") == "length"
        return Reply(prompt=prompt, text=text, settings=settings, refused=refused, cut_off=cut_off)

    def _hide_key(self, text: str) -> str:
        # Local servers take placeholders such as "none" for a key, and those are ordinary words.
        return text.replace(self._key, "[key]") if len(self._key) >= 12 else text

    def _message(self, response: httpx2.Response) -> str:
        """Servers quote a wrong key in their errors, whole or in part."""
        try:
            found = response.json()
            message = found.get("error") or found.get("detail") or found
            message = message.get("message", message) if isinstance(message, dict) else message
        except (ValueError, AttributeError):
            message = response.reason_phrase
        text = str(message).replace(self._key, "[key]") if self._key else str(message)
        return " ".join(_KEY_LIKE.sub("[key]", text).split())[:300]

    def _failure(self, problem: str, fix: str) -> InputError:
        return InputError(
            f"{self.name} at {self._address} gave {problem}. {fix}, and run the same command again: it resumes."
        )
