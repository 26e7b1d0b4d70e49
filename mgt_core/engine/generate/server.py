"""Writing texts with any server that speaks OpenAI's API, such as vLLM, Ollama or OpenAI itself."""

import contextlib
import functools
import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlsplit

import httpx2

from mgt_core.contracts import InputError, Monitor, Prompt, Written
from mgt_core.contracts.events import silent
from mgt_core.contracts.settings import CHAT
from mgt_core.engine.cache import Entry, ResultCache
from mgt_core.engine.client import Client, Limits, Unanswered
from mgt_core.engine.generate.requests import (
    Deliver,
    Generator,
    Sampling,
    as_instruction,
    estimated_tokens,
    reply_tokens,
)
from mgt_core.models.costs import Work
from mgt_core.models.runtime import OPENAI, name_and_address
from mgt_core.store.builds import stored_reply
from mgt_core.store.cache import PaidReplies
from mgt_core.text.replies import END, closes_unopened

_OLLAMA, _LLAMA_CPP, _ANTHROPIC, _TRANSFORMERS = "Ollama", "llama.cpp", "Anthropic", "transformers serve"
_SAMPLING = ("temperature", "top_p", "top_k", "repetition_penalty", "seed")
_IGNORED = {
    _OLLAMA: ("top_k", "repetition_penalty"),
    _LLAMA_CPP: ("repetition_penalty",),  # it calls this repeat_penalty
    _ANTHROPIC: ("repetition_penalty", "seed"),
}
_ABOUT_ONE_TEXT = re.compile(r"context.(length|window)|content.(filter|policy|management)|too long", re.IGNORECASE)
_LENGTH_FIELDS = ("max_tokens", "max_completion_tokens")
# Easy enough for any model to finish thinking about within the limit.
_TRIAL = Prompt(
    text="What is 2 plus 3? Reply with the number alone.",
    origin="",
    seed=0,
    temperature=0.6,
    top_p=0.95,
    repetition_penalty=1,  # not 1.0, which would give the stored answers another key
)
_TRIAL_TOKENS, _FEWER_TOKENS, _TRIAL_RETRIES = 1024, 192, 2
_PLUGIN_LIMITS = Limits(concurrency=4, timeout=120, retries=3)
# More than one text asks for, so that a text which the server cannot handle is a refusal and not the end of the run.
_FAILURES_IN_A_ROW = 40


class ServerGenerator(Generator):
    """`openai:MODEL` goes to OPENAI_BASE_URL with OPENAI_API_KEY, and `openai:MODEL@URL` there with MGT_API_KEY.

    The two variables differ so that a key for OpenAI is never sent to a server that was named in passing.
    With the user's own `limits`, a request that has used up its retries ends the run. Without, it is a refusal.
    """

    def __init__(
        self,
        spec: str,
        paid: PaidReplies,
        monitor: Monitor,
        limits: Limits | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self._spec, self._paid, self._monitor = spec, paid, monitor
        self._chat, self._extra, self._length_field = spec.startswith(CHAT), dict(extra_body or {}), "max_tokens"
        self._limits, self._tolerated_failures = (limits, 0) if limits else (_PLUGIN_LIMITS, _FAILURES_IN_A_ROW)
        self.name, address, named = name_and_address(spec)
        self.identity = [address, self._chat, self.name, self._extra]
        variable = "MGT_API_KEY" if named else "OPENAI_API_KEY"
        self._client = Client(self.name, address, variable, self._limits, monitor)
        self._software = _ANTHROPIC if urlsplit(address).hostname == "api.anthropic.com" else None
        if not self._client.key and address == OPENAI:
            raise InputError(f"{spec} needs a key: set {variable}. For another server, add @URL to the name.")
        if self._extra.get("model") not in (None, self.name) or self._extra.keys() & {"messages", "prompt"}:
            raise InputError("extra_body cannot set the model or the prompt, which the records name: leave them out.")

    def write(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        """Requests overlap, so each reply is charged the time since the one before."""
        last = time.perf_counter()

        def arrived(index: int, reply: Written) -> None:
            nonlocal last
            began, last = last, time.perf_counter()
            deliver({index: reply}, Work(last - began))

        self._client.ask(prompts, self._write_one, arrived)

    def recall_or_write(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        results, keys = ResultCache(self._paid), list(map(self.build_key, prompts))
        results.fetch(keys)
        known = {index: Written(**results.held[key].value) for index, key in enumerate(keys) if key in results.held}
        if known:
            self._monitor.log(f"{len(known):,} earlier replies of {self.name} are used again. --no-cache asks afresh.")
            deliver(known, Work())
        missing = [index for index in range(len(prompts)) if index not in known]

        def keep(arrived: Mapping[int, Written], work: Work) -> None:
            replies = {missing[place]: reply for place, reply in arrived.items()}
            try:
                entries = {keys[n]: Entry(stored_reply(reply), Work()) for n, reply in replies.items() if reply.ran}
                results.keep(entries, "generations")
            finally:  # the journal may lie on another disk, and either copy spares paying again
                deliver(replies, work)

        self.write([prompts[index] for index in missing], keep)

    def was_thinking(self, reply: Written) -> bool:
        """A reply that ran out of tokens is, if it shows nothing for them, or if the model always starts to think."""
        return reply.cut_off and (not reply.text.strip() or self._starts_inside_thinking)

    @functools.cached_property
    def _starts_inside_thinking(self) -> bool:
        """The server's chat template cannot be seen, but a reply that has room to end shows what it does."""
        if not self._chat:
            return False
        extra = {key: value for key, value in self._extra.items() if key not in _LENGTH_FIELDS}
        # It gets a monitor of its own, as it is also asked while a stopped run saves what it has.
        trial = ServerGenerator(self._spec, self._paid, silent(), self._limits._replace(retries=_TRIAL_RETRIES), extra)
        replies: list[Written] = []

        def ask(tokens: int) -> None:
            trial.recall_or_write([replace(_TRIAL, max_tokens=tokens)], lambda arrived, _: replies.append(arrived[0]))

        with contextlib.suppress(InputError):
            ask(_TRIAL_TOKENS)
        if not any(reply.ran for reply in replies):
            # Its context may be too small. A server that fails on this too ends the run, with nothing taken on trust.
            ask(_FEWER_TOKENS)
        return any(closes_unopened(reply.text) for reply in replies)

    def applied(self, sampling: Sampling, reply: Written | None = None) -> dict[str, Any]:
        body = self._body(replace(_TRIAL, **asdict(sampling)))
        settings = _settings_applied(body, reply.settings.get("software") if reply else self._software)
        return {name: value for name, value in settings.items() if name != "seed"}

    def recorded(self, prompt: Prompt, reply: Written) -> dict[str, Any]:
        sent, software = reply.settings["sent"], reply.settings.get("software", self._software)
        applied = _settings_applied(sent, software)
        for name in asdict(Sampling.of(prompt)):
            if applied.get(name) != sent.get(name):
                self._monitor.warn(f"{software} does not apply {name}={sent[name]}, so the records do not give it.")
        return applied

    def _text(self, prompt: Prompt) -> str:
        return as_instruction(prompt) if self._chat else prompt.opening or prompt.text

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        text, tokens = self._text(prompt), reply_tokens(estimated_tokens(prompt.text))
        if prompt.as_long_as:
            tokens = estimated_tokens(prompt.as_long_as) + 64
        body = {
            "model": self.name,
            **({"messages": [{"role": "user", "content": text}]} if self._chat else {"prompt": text}),
            "temperature": prompt.temperature,
            "top_p": prompt.top_p,
            "seed": prompt.seed % 2**31,
            self._length_field: prompt.max_tokens or tokens,
            # These two are not in OpenAI's API, and a strict server refuses them, so they go only if they are set.
            "top_k": prompt.top_k or None,
            "repetition_penalty": None if prompt.repetition_penalty == 1 else prompt.repetition_penalty,
        }
        body |= self._extra
        if self._software == _TRANSFORMERS:  # or it is greedy, whatever the temperature
            given = json.loads(self._extra.get("generation_config") or "{}")
            body["generation_config"] = json.dumps({"do_sample": True} | given)
        return {key: value for key, value in body.items() if value is not None}

    def _write_one(self, prompt: Prompt) -> Written:
        client, text, body = self._client, self._text(prompt), self._body(prompt)
        try:
            response = client.post("chat/completions" if self._chat else "completions", body)
        except Unanswered as unanswered:
            if client.failures_in_a_row <= self._tolerated_failures:
                return Written("", prompt=text, refused=f"the server gave {unanswered}")
            fix = (
                "Check the server" if self._tolerated_failures else "Check the server, or raise --timeout or --retries"
            )
            raise client.failure(unanswered.in_full, fix) from None
        if response.is_success:
            reply = self._read(response, text, body)
            # The first answer shows what the server needs to be told in order to sample.
            was_greedy = body.get("generation_config") != self._body(prompt).get("generation_config")
            return self._write_one(prompt) if was_greedy else reply
        status, message = response.status_code, client.message(response)
        if status == 400 and "max_completion_tokens" in message and "max_tokens" in body.keys() - self._extra:
            self._length_field = "max_completion_tokens"  # the only name that OpenAI's newer models take
            return self._write_one(prompt)
        if status == 413 or (status == 400 and _ABOUT_ONE_TEXT.search(message)):
            return Written("", prompt=text, refused="the server rejected the prompt for its length or content")
        fix = f"Check {client.key_variable}" if status in (401, 403) else "Check the model, address and settings"
        raise client.failure(response, fix)

    def _read(self, response: httpx2.Response, prompt: str, body: dict[str, Any]) -> Written:
        client = self._client
        try:
            choice = response.json()["choices"][0]
            text = (_with_thinking(choice["message"]) if self._chat else choice["text"] or "").rstrip()
            finish = choice.get("finish_reason")
            declined = finish == "content_filter" or (self._chat and choice["message"].get("refusal"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise client.failure("an answer that is not a completion", "Check that the address ends in /v1") from None
        if len(client.key) >= 12:  # local servers take placeholders such as "none", which are ordinary words
            text = text.replace(client.key, "[key]")
        sent = {key: value for key, value in body.items() if key not in ("model", "messages", "prompt")}
        self._software = self._software or _software_behind(response)
        settings = {"server": client.address, "sent": sent} | ({"software": self._software} if self._software else {})
        refused = "the generator refused" if declined else None
        return Written(text, cut_off=finish == "length", prompt=prompt, refused=refused, settings=settings)


def _software_behind(response: httpx2.Response) -> str | None:
    """The server's software, if a completion gives it away."""
    completion, server = response.json(), response.headers.get("server")
    if completion.get("system_fingerprint") == "fp_ollama":
        return _OLLAMA
    if server == "uvicorn" and completion.get("id") == response.headers.get("x-request-id", ""):
        return _TRANSFORMERS
    return _LLAMA_CPP if server == _LLAMA_CPP else None


def _settings_applied(sent: Mapping[str, Any], software: str | None) -> dict[str, Any]:
    """The sampling settings of a request, as they take effect. Those that the server chooses are absent."""
    settings = {name: sent[name] for name in _SAMPLING if name in sent and name not in _IGNORED.get(software or "", ())}
    if software == _ANTHROPIC and "temperature" in settings:
        settings["temperature"] = min(settings["temperature"], 1.0)
    return settings


def _with_thinking(message: dict[str, Any]) -> str:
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
