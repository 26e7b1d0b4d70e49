"""Writing texts with any server that speaks OpenAI's API, such as vLLM, Ollama or OpenAI itself.

`openai-completions:MODEL[@URL]` uses the endpoint for base models. An address may hold no query but Azure's
`?api-version=`. `transformers serve` is the only real server that has been tried.

After a time-out, a rate limit or a fault, the pause doubles up to a minute. A `Retry-After` of up to 15 minutes is
honoured. A text that the server flags or finds too long is left out and counted. A lasting fault, such as a wrong key,
ends the run. A request that timed out may still have been charged.

Build sends only a seed and the sampling settings that you set. If the server refuses a setting that you did not choose,
it is asked without it. A sweep over a setting that it ignores is an error. Ollama ignores `top_k` and
`repetition_penalty`, llama.cpp the latter, and Anthropic the latter and the seed.

A model's thinking is removed from every reply. It is found by tags such as `<think>`, by a field of its own, or by
English openings such as "Okay, so the user wants me to". A model that runs out of tokens while thinking is asked again
with 8,192 more. `--extra-body '{"max_tokens": N}'` sets your own limit. At the first reply that is cut off, the server
is asked one short question, to learn whether its model starts by thinking.
"""

import contextlib
import functools
import json
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any
from urllib.parse import urlsplit

import httpx2

from mgt_core.contracts import InputError, Monitor, Prompt, Written
from mgt_core.contracts.digests import digest
from mgt_core.contracts.events import silent
from mgt_core.contracts.settings import CHAT
from mgt_core.engine.cache import Entry, ResultCache
from mgt_core.engine.client import Client, Limits, Unanswered
from mgt_core.engine.generate.requests import (
    Deliver,
    Generator,
    Sampling,
    ServerOptions,
    as_instruction,
    estimated_tokens,
    reply_tokens,
)
from mgt_core.models.costs import Work
from mgt_core.models.runtime import OPENAI, name_and_address
from mgt_core.store.builds import stored_reply
from mgt_core.store.cache import PaidReplies
from mgt_core.text.replies import END, answer, closes_unopened

_OLLAMA, _LLAMA_CPP, _ANTHROPIC, _TRANSFORMERS = "Ollama", "llama.cpp", "Anthropic", "transformers serve"
_SAMPLING = ("temperature", "top_p", "top_k", "repetition_penalty", "seed")
_IGNORED = {
    _OLLAMA: ("top_k", "repetition_penalty"),
    _LLAMA_CPP: ("repetition_penalty",),  # it calls this repeat_penalty
    _ANTHROPIC: ("repetition_penalty", "seed"),
}
_TOO_LONG = re.compile(r"context.(length|window|size)|too long", re.IGNORECASE)
_FLAGGED = re.compile(
    r"content.(filter|policy|management)|usage polic|invalid_prompt|moderation|flagged|prohibited.content",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content_filter|refusal|safety|prohibited_content|recitation|blocklist", re.IGNORECASE)
_RAN_OUT = "could not finish the message"
# A server that objects to several fields at once, as Claude does to temperature with top_p, loses them in this order.
_DROPPABLE = ("seed", "top_p", "temperature")
_THINKING_TOKENS = (8192, 2048, 0)
"""Added to the limit of a model that thinks. If the server refuses one as too many, the next is tried."""
_LENGTH_FIELDS = ("max_tokens", "max_completion_tokens")
# Easy enough for any model to finish thinking about within the limit.
_TRIAL = Prompt(
    text="What is 2 plus 3? Reply with the number alone.",
    origin="",
    seed=0,
    temperature=0.6,
    top_p=0.95,
    repetition_penalty=1,  # not 1.0, which would give the stored answers another key
    optional=("temperature", "top_p"),
)
_TRIAL_TOKENS, _FEWER_TOKENS, _TRIAL_RETRIES = 1024, 192, 2
# More than one text asks for, so that a text which the server cannot handle is a refusal and not the end of the run.
_FAILURES_IN_A_ROW = 40


class ServerGenerator(Generator):
    """`openai:MODEL` goes to OPENAI_BASE_URL with OPENAI_API_KEY, and `openai:MODEL@URL` there with MGT_API_KEY.

    The two variables differ so that a key for OpenAI is never sent to a server that was named in passing.
    `for_build`, a request that has used up its retries ends the run. Otherwise it is a refusal.
    The sampling settings that are `unset` are left to the server.
    """

    is_paid = True

    def __init__(
        self,
        spec: str,
        paid: PaidReplies,
        monitor: Monitor,
        options: ServerOptions,
        *,
        for_build: bool = False,
        unset: Collection[str] = (),
    ) -> None:
        self._spec, self._paid, self._monitor, self._options, self._unset = spec, paid, monitor, options, unset
        self._chat, self._extra, self._length_field = spec.startswith(CHAT), options.fields, "max_tokens"
        if "max_completion_tokens" in self._extra:
            self._length_field = "max_completion_tokens"
        self._tolerated_failures = 0 if for_build else _FAILURES_IN_A_ROW
        self._may_add_room, self._thinks = self._extra.keys().isdisjoint(_LENGTH_FIELDS), False
        self._refused = set[str]()
        self.name, address, named = name_and_address(spec)
        self.identity = [address, self._chat, self.name, self._extra]
        variable = "MGT_API_KEY" if named else "OPENAI_API_KEY"
        self._client = Client(self.name, address, variable, Limits(*options[:3]), monitor)
        self._software = _ANTHROPIC if urlsplit(address).hostname == "api.anthropic.com" else None
        if not self._client.key and address == OPENAI:
            raise InputError(f"{spec} needs a key: set {variable}. For another server, add @URL to the name.")
        if self._extra.get("model") not in (None, self.name) or self._extra.keys() & {"messages", "prompt"}:
            raise InputError("extra_body cannot set the model or the prompt, which the records name: leave them out.")

    def write(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        """A reply whose thinking used up its tokens is asked for again with more, and then delivered a second time."""
        last, cut = time.perf_counter(), dict[int, Written]()

        def arrived(index: int, reply: Written) -> None:
            nonlocal last
            began, last = last, time.perf_counter()  # requests overlap, so each is charged the time since the last
            deliver({index: reply}, Work(last - began))
            if self._may_add_room and reply.cut_off and "thinking_tokens_allowed" not in reply.settings:
                cut[index] = reply

        def write_one(prompt: Prompt) -> Written:
            if (reply := self._write_one(prompt)).cut_off and _shows_thinking(reply):
                self._thinks = True  # at once, so that no later request is wasted
            return reply

        self._client.ask(prompts, write_one, arrived)
        if again := [index for index, reply in cut.items() if _shows_thinking(reply) or self.was_thinking(reply)]:
            self._thinks = True
            self._monitor.log(f"{self.name} thinks first, so it may use up to {_THINKING_TOKENS[0]:,} more tokens.")
            self._client.ask([prompts[n] for n in again], self._write_one, lambda n, reply: arrived(again[n], reply))

    def journal_key(self, prompt: Prompt) -> str:
        """The first release sent its defaults, so `build_key` cannot tell a request without them from one with them."""
        return digest(self.build_key(prompt), sorted(self._unset)) if self._unset else self.build_key(prompt)

    def recall_or_write(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        results, keys = ResultCache(self._paid), list(map(self.journal_key, prompts))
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
        options = self._options._replace(retries=_TRIAL_RETRIES, extra_body=json.dumps(extra))
        trial = ServerGenerator(self._spec, self._paid, silent(), options, for_build=True)
        trial._may_add_room = False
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
        body = self._body(replace(_TRIAL, **asdict(sampling), optional=()))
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

    def _body(self, prompt: Prompt, room: int = 0) -> dict[str, Any]:
        text, tokens = self._text(prompt), reply_tokens(estimated_tokens(prompt.text))
        if prompt.as_long_as:
            tokens = estimated_tokens(prompt.as_long_as) + 64
        body = {
            "model": self.name,
            **({"messages": [{"role": "user", "content": text}]} if self._chat else {"prompt": text}),
            "temperature": prompt.temperature,
            "top_p": prompt.top_p,
            "seed": prompt.seed % 2**31,
            self._length_field: (prompt.max_tokens or tokens) + room,
            # These two are not in OpenAI's API, and a strict server refuses them, so they go only if they are set.
            "top_k": prompt.top_k or None,
            "repetition_penalty": None if prompt.repetition_penalty == 1 else prompt.repetition_penalty,
        }
        body |= dict.fromkeys([*self._unset, *(name for name in self._droppable(prompt) if name in self._refused)])
        if given := [self._extra[name] for name in _LENGTH_FIELDS[::-1] if name in self._extra]:
            body[self._length_field] = given[0]  # under whichever of the two names the server takes
        body |= {name: value for name, value in self._extra.items() if name not in _LENGTH_FIELDS}
        if self._software == _TRANSFORMERS:  # or it is greedy, whatever the temperature
            config = json.loads(self._extra.get("generation_config") or "{}")
            body["generation_config"] = json.dumps({"do_sample": True} | config)
        return {key: value for key, value in body.items() if value is not None}

    def _droppable(self, prompt: Prompt) -> list[str]:
        """The fields that a request can do without: the seed, and the settings that are neutral or nobody's choice."""
        free = (name for name in _DROPPABLE if name not in self._extra)
        return [name for name in free if name == "seed" or name in prompt.optional or getattr(prompt, name) == 1]

    def _write_one(self, prompt: Prompt, rooms: Sequence[int] = _THINKING_TOKENS) -> Written:
        thinks = self._thinks and self._may_add_room
        client, text, body = self._client, self._text(prompt), self._body(prompt, room := rooms[0] if thinks else 0)
        try:
            response = client.post("chat/completions" if self._chat else "completions", body)
        except Unanswered as unanswered:
            if client.failures_in_a_row <= self._tolerated_failures and client.was_reached:
                return Written("", prompt=text, refused=f"the server gave {unanswered}")
            raise client.failure(unanswered.in_full, "Check the server, or raise --timeout or --retries") from None
        sent = {key: value for key, value in body.items() if key not in ("model", "messages", "prompt")}
        settings = {"server": client.address, "sent": sent} | ({"thinking_tokens_allowed": room} if thinks else {})
        if response.is_success:
            reply = self._read(response, text, settings)
            # The first answer shows what the server needs to be told in order to sample.
            was_greedy = body.get("generation_config") != self._body(prompt).get("generation_config")
            return self._write_one(prompt) if was_greedy else reply
        status, message = response.status_code, client.message(response)
        if status in (400, 403, 451) and _FLAGGED.search(response.text):
            return Written("", prompt=text, refused="the server rejected the prompt for its content")
        if status in (400, 422):
            if _RAN_OUT in message.lower():
                return Written("", cut_off=True, prompt=text, settings=settings)
            if self._adapt(prompt, body, message):
                return self._write_one(prompt, rooms)
            if room and (_TOO_LONG.search(message) or "tokens" in message):
                return self._write_one(prompt, rooms[1:])
        if status == 413 or (status == 400 and _TOO_LONG.search(message)):
            return Written("", prompt=text, refused="the server rejected the prompt for its length")
        fix = f"Check {client.key_variable}" if status in (401, 403) else "Check the model, address and settings"
        if status in (400, 422) and (named := _named(message, _SAMPLING, body)):
            fix = f"Leave {named[0]} at its default"
        raise client.failure(response, fix)

    def _adapt(self, prompt: Prompt, body: Mapping[str, Any], message: str) -> bool:
        """Learn from a server's objection to a field, and say whether the next request will differ."""
        if "max_completion_tokens" in message and "max_tokens" in body:
            # It is the only name that OpenAI's reasoning models take.
            self._length_field, self._thinks = "max_completion_tokens", True
        elif named := _named(message, self._droppable(prompt), body):
            self._refused.add(name := named[0])
            if name == "seed":
                self._monitor.warn(f"{self.name} takes no seed, so only its stored replies can be repeated.")
            elif body[name] != 1:
                self._monitor.warn(f"{self.name} refuses {name}={body[name]:g}, so it wrote with its own {name}.")
        return self._body(prompt).keys() != body.keys()

    def _read(self, response: httpx2.Response, prompt: str, settings: dict[str, Any]) -> Written:
        client = self._client
        try:
            completion = response.json()
            # A filter may leave out the choice, or its message.
            choice = (completion["choices"] or [{}])[0]
            message, finish = choice.get("message") or {}, choice.get("finish_reason") or ""
            text = (_with_thinking(message) if self._chat else choice.get("text") or "").rstrip()
            declined = _FILTERED.match(finish) or message.get("refusal")
            facts = {
                "served_model": completion.get("model"),
                "thinking_tokens": _hidden_tokens(completion.get("usage")),
            }
        except (ValueError, LookupError, TypeError, AttributeError):
            raise client.failure("an answer that is not a completion", "Check that the address ends in /v1") from None
        if len(client.key) >= 12:  # local servers take placeholders such as "none", which are ordinary words
            text = text.replace(client.key, "[key]")
        self._software = self._software or _software_behind(response)
        settings |= {name: value for name, value in (facts | {"software": self._software}).items() if value}
        refused = "the generator refused" if declined else None
        return Written(text, cut_off=finish == "length", prompt=prompt, refused=refused, settings=settings)


def _named(message: str, fields: Sequence[str], body: Mapping[str, Any]) -> list[str]:
    return [name for name in fields if name in body and re.search(rf"\b{name}\b", message, re.IGNORECASE)]


def _hidden_tokens(usage: Mapping[str, Any] | None) -> int:
    """The tokens spent on thinking, which OpenAI counts apart and Gemini shows only in the total."""
    usage = usage or {}
    total, *shown = (usage.get(f"{kind}_tokens") or 0 for kind in ("total", "prompt", "completion"))
    return int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or max(total - sum(shown), 0))


def _shows_thinking(reply: Written) -> bool:
    return not reply.text or "thinking_tokens" in reply.settings or answer(reply.text, reply.prompt)[1]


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
