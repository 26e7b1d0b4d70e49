"""Writing texts with any server that speaks OpenAI's API, such as vLLM, Ollama or OpenAI itself."""

import contextlib
import functools
import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlsplit

import httpx2

from mgt_core.contracts import InputError, Monitor, Prompt
from mgt_core.contracts.events import silent
from mgt_core.contracts.settings import CHAT
from mgt_core.engine.cache import Entry, PaidMemo
from mgt_core.engine.generate.requests import (
    Deliver,
    Request,
    Sampling,
    asked_to_continue,
    estimated_tokens,
    reply_tokens,
    request_key,
)
from mgt_core.engine.service import Service, TryAgain, retry_after
from mgt_core.models.costs import Work
from mgt_core.models.servers import OPENAI
from mgt_core.models.servers import name_and_address as name_and_address
from mgt_core.store.builds import Reply
from mgt_core.store.cache import PaidReplies
from mgt_core.text.replies import END, closes_unopened

OLLAMA, LLAMA_CPP, ANTHROPIC, TRANSFORMERS = "Ollama", "llama.cpp", "Anthropic", "transformers serve"
_SAMPLING = ("temperature", "top_p", "top_k", "repetition_penalty", "seed")
_IGNORED = {
    OLLAMA: ("top_k", "repetition_penalty"),
    LLAMA_CPP: ("repetition_penalty",),  # its own name is repeat_penalty
    ANTHROPIC: ("repetition_penalty", "seed"),
}
_TRANSIENT = {408, 409, 425, 429, 500, 502, 503, 504, 529}
_ABOUT_ONE_TEXT = re.compile(r"context.(length|window)|content.(filter|policy|management)|too long", re.IGNORECASE)
_LENGTH_FIELDS = ("max_tokens", "max_completion_tokens")
# Easy enough for any model to finish thinking about within the limit.
_TRIAL = Request("What is 2 plus 3? Reply with the number alone.", "", 0, Sampling(0.6, 0.95, 0, 1), 0)
_TRIAL_TOKENS, _FEWER_TOKENS, _TRIAL_RETRIES = 1024, 192, 2
_CONCURRENCY, _TIMEOUT_SECONDS, _RETRIES = 4, 120, 3
# More than one text asks for, so that a text which the server cannot handle is a refusal and not the end of the run.
_FAILURES_IN_A_ROW = 40


def at_address(address: str) -> str | None:
    """The software, if the address gives it away."""
    return ANTHROPIC if urlsplit(address).hostname == "api.anthropic.com" else None


def behind(response: httpx2.Response) -> str | None:
    """The software, if a completion gives it away."""
    completion, server = response.json(), response.headers.get("server")
    if completion.get("system_fingerprint") == "fp_ollama":
        return OLLAMA
    if server == "uvicorn" and completion.get("id") == response.headers.get("x-request-id", ""):
        return TRANSFORMERS
    return LLAMA_CPP if server == LLAMA_CPP else None


def settings_applied(sent: Mapping[str, Any], software: str | None) -> dict[str, Any]:
    """The sampling settings of a request, as they take effect. Those that the server chooses are absent."""
    settings = {name: sent[name] for name in _SAMPLING if name in sent and name not in _IGNORED.get(software or "", ())}
    if software == ANTHROPIC and "temperature" in settings:
        settings["temperature"] = min(settings["temperature"], 1.0)
    return settings


class ServerWriter(Service[Request, Reply]):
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
        replies: PaidReplies,
        monitor: Monitor,
        tolerance: int = 0,
    ) -> None:
        self._chat = spec.startswith(CHAT)
        name, address, named = name_and_address(spec)
        variable = "MGT_API_KEY" if named else "OPENAI_API_KEY"
        super().__init__(name, address, variable, concurrency, timeout, retries, monitor)
        if not self._key and address == OPENAI:
            raise InputError(f"{spec} needs a key: set {variable}. For another server, add @URL to the name.")
        if extra.get("model") not in (None, name) or extra.keys() & {"messages", "prompt"}:
            raise InputError("extra_body cannot set the model or the prompt, which the records name: leave them out.")
        self._spec, self._software = spec, at_address(address)
        self.identity: object = [address, self._chat, name, dict(extra)]
        self._extra, self._replies, self._length_field = extra, replies, "max_tokens"
        self._tolerance, self._failed = tolerance, 0

    def write(self, requests: Sequence[Request], deliver: Deliver) -> None:
        """Only those requests are sent that no run has had answered."""
        memo, keys = PaidMemo(self._replies), {request: request_key(self, request) for request in requests}
        memo.fetch(keys.values())
        known = {request: Reply(**memo.held[key].value) for request, key in keys.items() if key in memo.held}
        if known:
            self._monitor.log(f"{len(known):,} earlier replies of {self.name} are used again. --no-cache asks afresh.")
        for request, reply in known.items():
            deliver(request, reply)

        def keep(request: Request, reply: Reply) -> None:
            try:
                if reply.ran:
                    memo.keep({keys[request]: Entry(reply.model_dump(), Work())}, "generations")
            finally:  # the two may lie on different disks, and either spares paying again
                deliver(request, reply)

        self.ask([request for request in keys if request not in known], keep)

    def was_thinking(self, text: str, cut_off: bool) -> bool:
        """A reply that ran out of tokens is, if it shows nothing for them, or if the model always starts to think."""
        return cut_off and (not text.strip() or self._starts_inside_thinking)

    @functools.cached_property
    def _starts_inside_thinking(self) -> bool:
        """The server's chat template cannot be seen, but a reply that has room to end shows what it does."""
        if not self._chat:
            return False
        extra = {key: value for key, value in self._extra.items() if key not in _LENGTH_FIELDS}
        # With a monitor of its own it is also asked for a run that was stopped, and is saving what it has.
        asker = ServerWriter(self._spec, 1, self._timeout, _TRIAL_RETRIES, extra, self._replies, silent())
        replies: list[Reply] = []
        with contextlib.suppress(InputError):
            asker.write([replace(_TRIAL, max_tokens=_TRIAL_TOKENS)], lambda request, reply: replies.append(reply))
        if not any(reply.ran for reply in replies):
            # Its context may be too small. A server that fails on this too ends the run, with nothing taken on trust.
            asker.write([replace(_TRIAL, max_tokens=_FEWER_TOKENS)], lambda request, reply: replies.append(reply))
        return any(closes_unopened(reply.text) for reply in replies)

    def applied(self, sampling: Sampling, reply: Reply | None = None) -> dict[str, Any]:
        body = self._body(Request("", "", 0, sampling, 0))[1]
        found = settings_applied(body, reply.settings.get("software") if reply else self._software)
        return {name: value for name, value in found.items() if name in asdict(sampling)}

    def recorded(self, request: Request, reply: Reply) -> dict[str, Any]:
        sent, named = reply.settings["sent"], reply.settings.get("software", self._software)
        applied = settings_applied(sent, named)
        for name in asdict(request.sampling):
            if applied.get(name) != sent.get(name):
                self._monitor.warn(f"{named} does not apply {name}={sent[name]}, so the records do not give it.")
        return applied

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}"} if self._key else {}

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
        body |= self._extra
        if self._software == TRANSFORMERS:  # or it is greedy, whatever the temperature
            given = json.loads(self._extra.get("generation_config") or "{}")
            body["generation_config"] = json.dumps({"do_sample": True} | given)
        return prompt, {key: value for key, value in body.items() if value is not None}

    def _attempt(self, client: httpx2.Client, question: Request) -> Reply:
        prompt, body = self._body(question)
        response = self._post(client, f"{'chat/' * self._chat}completions", body)
        if response.is_success:
            self._failed = 0
            reply = self._reply(response, prompt, body)
            # The first answer shows what the server needs to be told in order to sample.
            was_greedy = body.get("generation_config") != self._body(question)[1].get("generation_config")
            return self._attempt(client, question) if was_greedy else reply
        status, message = response.status_code, self._message(response)
        if status == 400 and "max_completion_tokens" in message and "max_tokens" in body.keys() - self._extra:
            self._length_field = "max_completion_tokens"  # the only name that OpenAI's newer models take
            return self._attempt(client, question)
        if status == 413 or (status == 400 and _ABOUT_ONE_TEXT.search(message)):
            return Reply(prompt=prompt, refused="the server rejected the prompt for its length or content")
        if status not in _TRANSIENT or "insufficient_quota" in response.text:
            fix = f"Check {self._variable}" if status in (401, 403) else "Check the model, address and settings"
            raise self._failure(f"status {status}: {message}", fix)
        raise TryAgain(f"status {status}: {message}", retry_after(response.headers))

    def _give_up(self, question: Request, problem: str, failures: int) -> Reply:
        self._failed += 1
        if self._failed <= self._tolerance:
            refused = f"the server gave {problem.partition(':')[0]}, {failures} times"
            return Reply(prompt=self._body(question)[0], refused=refused)
        fix = "Check the server" + ("" if self._tolerance else ", or raise --timeout or --retries")
        raise self._failure(f"{problem}, {failures} times", fix)

    def _reply(self, response: httpx2.Response, prompt: str, body: dict[str, Any]) -> Reply:
        try:
            choice = response.json()["choices"][0]
            text = _written(choice["message"]) if self._chat else choice["text"] or ""
            declined = choice.get("finish_reason") == "content_filter" or (
                self._chat and choice["message"].get("refusal")
            )
            text = self._hide_key(text.rstrip())
            if choice.get("finish_reason") == "error":
                raise TryAgain("a reply that broke off with an error")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("an answer that is not a completion", "Check that the address ends in /v1") from None
        sent = {key: value for key, value in body.items() if key not in ("model", "messages", "prompt")}
        self._software = self._software or behind(response)
        settings = {"server": self._address, "sent": sent} | ({"software": self._software} if self._software else {})
        refused, cut_off = "the generator refused" if declined else None, choice.get("finish_reason") == "length"
        return Reply(prompt=prompt, text=text, settings=settings, refused=refused, cut_off=cut_off)

    def _hide_key(self, text: str) -> str:
        # Local servers take placeholders such as "none" for a key, and those are ordinary words.
        return text.replace(self._key, "[key]") if len(self._key) >= 12 else text


def _written(message: dict[str, Any]) -> str:
    """All that the model wrote. Thinking that the server set apart comes first, and is closed with a tag."""
    content = message.get("content") or ""
    thought = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(content, list):
        thought = thought or [part for part in content if part["type"] != "text"]
        content = "".join(part["text"] for part in content if part["type"] == "text")
    if not thought:
        return str(content)
    # Some servers repeat unfinished thinking as the content.
    return f"{thought}{END}{content.strip().removeprefix(str(thought).strip())}"


class Served:
    def __init__(self, spec: str, replies: PaidReplies, monitor: Monitor) -> None:
        self.writer = ServerWriter(
            spec, _CONCURRENCY, _TIMEOUT_SECONDS, _RETRIES, {}, replies, monitor, _FAILURES_IN_A_ROW
        )

    def write(self, prompts: Sequence[Prompt], keep: Callable[[dict[int, Entry]], None]) -> None:
        """Keep each reply as it arrives. It is charged the time since the one before."""
        requests = [_request(prompt) for prompt in prompts]
        for asked in {request.sampling for request in requests}:
            if (most := self.writer.applied(asked)["temperature"]) != asked.temperature:
                raise InputError(f"{self.writer.name} would cap the temperature at {most:g}: give that or less.")
        places = {id(request): index for index, request in enumerate(requests)}
        last = time.perf_counter()

        def deliver(request: Request, reply: Reply) -> None:
            nonlocal last
            began, last = last, time.perf_counter()
            value = reply.refused or [reply.text, None, None, reply.cut_off]
            keep({places[id(request)]: Entry(value, Work(last - began), paid=reply.ran)})

        self.writer.ask(requests, deliver)


def _request(prompt: Prompt) -> Request:
    return Request(
        prompt=asked_to_continue(prompt.text) if prompt.continues else prompt.text,
        like="",
        words=0,
        sampling=Sampling(prompt.temperature, prompt.top_p, 0, 1),
        seed=prompt.seed,
        opening=prompt.text if prompt.continues else "",
        max_tokens=prompt.max_tokens or reply_tokens(estimated_tokens(prompt.text)),
    )
